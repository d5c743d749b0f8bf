// Package report delivers reports to the frontend over HTTP, and retries each
// until it is delivered or parked. It keeps nothing on disk, and knows nothing
// of jobs but their IDs.
package report

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

// closeGrace is how long Close waits for requests in flight. The frontend may
// have acted on one that is cut off, and would repeat its e-mails after a restart.
const closeGrace = 2 * time.Second

// A Report is a job's outcome, or with no JobID an error for the administrator.
type Report struct {
	Seq     uint64
	JobID   string
	OK      bool
	Message string
}

// A Result says that a report was delivered, or that it was parked and why.
type Result struct {
	Seq    uint64
	Parked bool
	Reason string
}

// A Sender delivers reports. It is safe for concurrent use.
type Sender struct {
	frontend *frontend
	log      zerolog.Logger
	done     func(Result)
	failed   func(seq uint64, reason string)

	changed chan struct{}   // the schedule may have something to start
	closing context.Context // ends when Close is called
	cutOff  context.Context // ends when its grace is over
	stop    func()
	cut     func()
	running sync.WaitGroup

	mu       sync.Mutex
	schedule *schedule
}

// New starts a Sender for a notifier that has an address. It calls done once for
// each report that is delivered or parked, from several goroutines.
func New(cfg config.Notifier, log zerolog.Logger, done func(Result)) *Sender {
	return start(cfg, log, done, standardPolicy)
}

func start(cfg config.Notifier, log zerolog.Logger, done func(Result), p policy) *Sender {
	cfg.Concurrency = max(cfg.Concurrency, 1)
	s := &Sender{frontend: newFrontend(cfg), log: log, done: done, changed: make(chan struct{}, 1), schedule: newSchedule(p, cfg.Concurrency)}
	s.closing, s.stop = context.WithCancel(context.Background())
	s.cutOff, s.cut = context.WithCancel(context.Background())
	started := make(chan *delivery, cfg.Concurrency)
	s.running.Go(func() { s.dispatch(started) })
	for range cfg.Concurrency {
		s.running.Go(func() {
			for d := range started {
				s.try(d)
			}
		})
	}
	return s
}

// OnFailure has failed called for each try after which its report is tried again. Call it before [Sender.Send].
func (s *Sender) OnFailure(failed func(seq uint64, reason string)) { s.failed = failed }

// Send queues a report and never blocks. Reports may pass each other, so the
// caller holds a job's next report back until the one before has its [Result].
func (s *Sender) Send(r Report) {
	s.mu.Lock()
	s.schedule.add(r)
	s.mu.Unlock()
	s.signal()
}

// Probe finds out whether the frontend is up, which is any answer below 500 to a
// GET of its address. It calls answer from another goroutine, unless Close comes first.
func (s *Sender) Probe(answer func(up bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() != nil {
		return
	}
	s.running.Go(func() {
		if up := s.frontend.probe(s.closing); s.closing.Err() == nil {
			answer(up)
		}
	})
}

// Close starts no further request, and gives those in flight a moment to end.
// No callback runs after it returns.
func (s *Sender) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	grace := time.AfterFunc(closeGrace, s.cut)
	s.running.Wait()
	grace.Stop()
	s.cut()
	s.frontend.poster.CloseIdleConnections()
}

func (s *Sender) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// dispatch starts each delivery when the schedule says so.
func (s *Sender) dispatch(started chan<- *delivery) {
	defer close(started)
	for s.closing.Err() == nil {
		s.mu.Lock()
		d, wait := s.schedule.next(time.Now())
		s.mu.Unlock()
		if d != nil {
			started <- d
			continue
		}
		var due <-chan time.Time
		if wait > 0 {
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-s.changed:
		case <-s.closing.Done():
		}
	}
}

func (s *Sender) try(d *delivery) {
	r := d.Report
	a := s.frontend.post(s.cutOff, r)
	if a.verdict == unavailable && s.cutOff.Err() != nil {
		return
	}
	s.mu.Lock()
	wasDown, first := s.schedule.down(), d.failures == 0
	ended := s.schedule.settle(d, a.verdict, time.Now())
	down := s.schedule.down()
	s.mu.Unlock()

	switch {
	case down && !wasDown:
		s.log.Warn().Str("reason", a.reason).Msg("the frontend takes no reports: they are kept, and tried at a trickle")
	case wasDown && !down:
		s.log.Info().Msg("the frontend takes reports again")
	case !ended && first && !down:
		s.log.Warn().Str("job", r.JobID).Str("reason", a.reason).Msg("a report failed, and will be tried again")
	}
	if !ended && s.failed != nil {
		s.failed(r.Seq, a.reason)
	}
	if ended {
		s.done(Result{Seq: r.Seq, Parked: a.verdict != taken, Reason: a.reason})
		s.mu.Lock()
		s.schedule.release()
		s.mu.Unlock()
	}
	s.signal()
}
