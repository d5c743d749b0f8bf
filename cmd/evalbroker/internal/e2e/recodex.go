package e2e

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

// A ReCodExWorker acts on the wire as the ReCodEx worker does. It has no identity,
// pings while busy, registers again only when asked or after four unanswered
// pings, sends each done once, and runs a job as often as it is sent. It differs
// in that it does not back off between connections.
type ReCodExWorker struct {
	Name    string // its description
	HWGroup string // "group" if empty
	Headers []string
	// Interval is the time between pings, 100 ms if zero.
	Interval time.Duration
	// Do runs a job, and must return when ctx ends. If it is nil, each job is OK at once.
	Do func(ctx context.Context, job protocol.Run) (status protocol.Status, message string)

	mu   sync.Mutex
	ran  []string
	kill func()
}

// Start connects the worker to a broker's workers port, until the test ends.
func (w *ReCodExWorker) Start(t testing.TB, address string) *ReCodExWorker {
	ctx, cancel := context.WithCancel(context.Background())
	s := &recodexSession{ReCodExWorker: w, address: address, finished: make(chan protocol.Done, 1)}
	s.group.Go(func() {
		if err := s.serve(ctx); err != nil {
			t.Errorf("ReCodEx worker %s: %v", w.Name, err)
		}
	})
	w.kill = func() { cancel(); s.group.Wait() }
	t.Cleanup(w.kill)
	return w
}

// Kill ends the worker without a word to the broker.
func (w *ReCodExWorker) Kill() { w.kill() }

// Ran returns the ID of each job that the worker has started, in order.
func (w *ReCodExWorker) Ran() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.ran)
}

type recodexSession struct {
	*ReCodExWorker
	address  string
	socket   *zmq.Socket
	jobs     []protocol.Run // the first is running
	finished chan protocol.Done
	group    sync.WaitGroup
}

func (s *recodexSession) serve(ctx context.Context) error {
	sockets, err := zmq.NewContext()
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		if s.socket, err = sockets.NewSocket(zmq.DEALER); err != nil {
			break
		}
		err = errors.Join(s.socket.SetLinger(0), s.socket.SetRcvtimeo(10*time.Millisecond), s.socket.Connect(s.address))
		if err == nil {
			s.converse(ctx)
		}
		err = errors.Join(err, s.socket.Close())
	}
	return errors.Join(err, sockets.Term())
}

// converse returns when the broker has fallen silent.
func (s *recodexSession) converse(ctx context.Context) {
	s.introduce()
	ping := time.NewTicker(cmp.Or(s.Interval, 100*time.Millisecond))
	defer ping.Stop()
	for unanswered := 0; unanswered <= 4; {
		select {
		case <-ctx.Done():
			return
		case <-ping.C:
			unanswered++
			s.send(protocol.Ping{})
		case done := <-s.finished:
			s.finish(done)
			s.begin(ctx)
		default:
			if frames, err := s.socket.RecvMessage(0); err == nil {
				unanswered = 0
				s.handle(ctx, frames)
			}
		}
	}
}

func (s *recodexSession) introduce() {
	m := protocol.Init{HWGroup: cmp.Or(s.HWGroup, "group"), Headers: s.Headers, Description: s.Name}
	if len(s.jobs) > 0 {
		m.CurrentJob = s.jobs[0].ID
	}
	s.send(m)
}

func (s *recodexSession) handle(ctx context.Context, frames []string) {
	switch frames[0] {
	case "intro":
		s.introduce()
	case "eval":
		if s.jobs = append(s.jobs, protocol.Run{ID: frames[1], Payload: frames[2:]}); len(s.jobs) == 1 {
			s.begin(ctx)
		}
	}
}

func (s *recodexSession) begin(ctx context.Context) {
	if len(s.jobs) == 0 {
		return
	}
	job := s.jobs[0]
	s.mu.Lock()
	s.ran = append(s.ran, job.ID)
	s.mu.Unlock()
	s.progress(job.ID, "DOWNLOADED", "STARTED")
	if s.Do == nil {
		s.finished <- protocol.Done{ID: job.ID, Status: protocol.StatusOK}
		return
	}
	s.group.Go(func() {
		status, message := s.Do(ctx, job)
		if ctx.Err() == nil {
			s.finished <- protocol.Done{ID: job.ID, Status: status, Message: message}
		}
	})
}

func (s *recodexSession) finish(done protocol.Done) {
	s.progress(done.ID, map[protocol.Status][]string{
		protocol.StatusOK:            {"ENDED", "UPLOADED", "FINISHED"},
		protocol.StatusFailed:        {"FAILED", "FINISHED"},
		protocol.StatusInternalError: {"ABORTED"},
	}[done.Status]...)
	s.send(done)
	s.jobs = s.jobs[1:]
}

func (s *recodexSession) progress(id string, states ...string) {
	for _, state := range states {
		s.send(protocol.Progress{ID: id, Step: []string{state}})
	}
}

// send drops what cannot be queued, as the real worker does when it reconnects.
func (s *recodexSession) send(m protocol.Message) { _, _ = s.socket.SendMessageDontwait(m.Frames()) }
