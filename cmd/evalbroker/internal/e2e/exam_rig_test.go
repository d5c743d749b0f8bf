package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

var errNoVerdict = errors.New("no verdict")

// evalOnce submits as the ReCodEx API does: on a new connection, and with no second
// try. It returns the reason of a reject, or "" for an accept.
func evalOnce(address string, job protocol.Eval, patience time.Duration) (reason string, err error) {
	socket, err := zmq.NewSocket(zmq.DEALER)
	if err != nil {
		return "", err
	}
	defer socket.Close()
	if err := errors.Join(socket.SetLinger(0), socket.Connect(address)); err != nil {
		return "", err
	}
	if _, err := socket.SendMessage(job.Frames()); err != nil {
		return "", err
	}
	var frames []string
	for _, limit := range []time.Duration{patience / 4, patience} { // for the ack and the verdict
		if err := socket.SetRcvtimeo(limit); err != nil {
			return "", err
		}
		answer, err := socket.RecvMessage(0)
		if err != nil {
			return "", errNoVerdict
		}
		frames = append(frames, answer...)
	}
	switch {
	case slices.Equal(frames, []string{"ack", "accept"}):
		return "", nil
	case len(frames) == 3 && slices.Equal(frames[:2], []string{"ack", "reject"}):
		return frames[2], nil
	}
	return "", fmt.Errorf("the answers were %q", frames)
}

func examJob(id, env string) protocol.Eval {
	return protocol.Eval{ID: id, Headers: []string{"env=" + env}, Payload: []string{"in", "out"}}
}

// examSettings let a job that was lost on the wire run again soon, and as often as a test needs.
const examSettings = "workers: {grace: 4s, max_request_failures: 100}\n"

// An exam is a steady stream of ReCodEx's jobs, workers and reports at one address.
type exam struct {
	t        testing.TB
	at       *Broker
	frontend *Frontend
	workers  []*ReCodExWorker
	stop     func()

	mu       sync.Mutex
	accepted []string
}

func startExam(t testing.TB, at *Broker, frontend *Frontend) *exam {
	e := &exam{t: t, at: at, frontend: frontend}
	for i := range 8 {
		w := &ReCodExWorker{Name: fmt.Sprint("quick-", i), Headers: []string{"env=quick"}, Interval: 250 * time.Millisecond}
		e.workers = append(e.workers, w.Start(t, at.Workers))
	}
	ctx, cancel := context.WithCancel(t.Context())
	var students sync.WaitGroup
	for student := range 3 {
		students.Go(func() {
			for n, pace := 0, time.Tick(15*time.Millisecond); ctx.Err() == nil; n++ {
				e.submit(fmt.Sprintf("student_%d_%d", student, n))
				<-pace
			}
		})
	}
	e.stop = func() { cancel(); students.Wait() }
	t.Cleanup(e.stop)
	return e
}

func (e *exam) submit(id string) {
	switch reason, err := evalOnce(e.at.Clients, examJob(id, "quick"), time.Second); {
	case err == nil && reason == "":
		e.mu.Lock()
		defer e.mu.Unlock()
		e.accepted = append(e.accepted, id)
	case err != nil && !errors.Is(err, errNoVerdict):
		e.t.Errorf("job %s: %v", id, err)
	}
}

func (e *exam) count() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.accepted)
}

// goOn waits until n more jobs are accepted.
func (e *exam) goOn(n int) {
	e.t.Helper()
	target := e.count() + n
	Eventually(e.t, "jobs to be accepted", func() bool { return e.count() >= target })
}

// finish checks that each accepted job has one outcome, and that each report tells it.
func (e *exam) finish() {
	e.t.Helper()
	e.stop()
	Eventually(e.t, "all jobs and reports to be done", func() bool {
		o, err := e.at.API().Overview(e.t.Context())
		return err == nil && o.Queued+o.Running+o.Reports == 0
	})
	reports := map[string]int{}
	for _, r := range e.frontend.Reports() {
		if reports[r.Job]++; r.Job != "" && r.Status != "OK" {
			e.t.Errorf("the frontend got %+v", r)
		}
	}
	runs := map[string]int{}
	for _, w := range e.workers {
		for _, id := range w.Ran() {
			runs[id]++
		}
	}
	var rerun, repeated int
	for _, id := range e.accepted {
		job, err := e.at.API().Job(e.t.Context(), id)
		results := 0
		for _, attempt := range job.Attempts {
			if attempt.Status == "ok" {
				results++
			}
		}
		if err != nil || job.State != protocol.Succeeded || results != 1 || reports[id] == 0 || runs[id] == 0 || runs[id] > len(job.Attempts) {
			e.t.Fatalf("%s ran %d times, has %d reports, and is %+v, %v", id, runs[id], reports[id], job, err)
		}
		rerun, repeated = rerun+runs[id]-1, repeated+reports[id]-1
	}
	e.t.Logf("%d jobs were accepted; %d runs and %d reports were repeated", len(e.accepted), rerun, repeated)
}

// A longJob runs on a ReCodEx worker until the test lets it end. A second such worker
// stands idle, so that nothing keeps the broker from running the job twice.
type longJob struct {
	t       testing.TB
	id      string
	workers []*ReCodExWorker
	end     func()
}

func startLongJob(t testing.TB, at *Broker, id string) *longJob {
	t.Helper()
	gate := make(chan struct{})
	j := &longJob{t: t, id: id, end: sync.OnceFunc(func() { close(gate) })}
	for i := range 2 {
		w := &ReCodExWorker{Name: fmt.Sprint(id, "-", i), Headers: []string{"env=" + id}, Interval: 250 * time.Millisecond}
		w.Do = func(ctx context.Context, _ protocol.Run) (protocol.Status, string) {
			select {
			case <-gate:
			case <-ctx.Done():
			}
			return protocol.StatusOK, ""
		}
		j.workers = append(j.workers, w.Start(t, at.Workers))
	}
	j.awaitWorkers(at)
	Eventually(t, "job "+id+" to be accepted", func() bool {
		reason, err := evalOnce(at.Clients, examJob(id, id), time.Second)
		return err == nil && reason == ""
	})
	Eventually(t, "job "+id+" to start", func() bool { return j.runs() > 0 })
	return j
}

// awaitWorkers returns once the broker knows both workers, so that a done will arrive.
func (j *longJob) awaitWorkers(at *Broker) {
	j.t.Helper()
	Eventually(j.t, "the workers of job "+j.id, func() bool {
		return !slices.ContainsFunc(j.workers, func(w *ReCodExWorker) bool { return at.joinedAt(w.Name).IsZero() })
	})
}

func (j *longJob) runs() int { return len(j.workers[0].Ran()) + len(j.workers[1].Ran()) }

func (j *longJob) expectOnce(frontend *Frontend) {
	j.t.Helper()
	j.end()
	if report := frontend.Await(j.id); report.Status != "OK" || j.runs() != 1 {
		j.t.Errorf("job %s ran %d times, and the frontend got %+v", j.id, j.runs(), report)
	}
}

// together runs subtests all at once, whatever -parallel says, since they mostly wait.
func together(t *testing.T, tests map[string]func(*testing.T)) {
	var group sync.WaitGroup
	for name, test := range tests {
		group.Go(func() { t.Run(name, test) })
	}
	group.Wait()
}
