package worker

import (
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/protocol"
)

// An attempt is held from its run until the broker has recorded its done.
type attempt struct {
	protocol.Attempt
	cancel    context.CancelFunc
	started   time.Time // zero while it is in line
	ahead     bool      // it was sent to wait for a slot
	cancelled bool      // by the broker, which then tells monitors itself

	reservation Reservation

	units    []unit
	hasUnits bool
	granted  chan struct{} // closed once it has them

	done     *protocol.Done // nil while it runs
	steps    []string       // the last progress, until it is sent
	delivery delivery
}

func (s *session) start(run protocol.Run) {
	key := protocol.Attempt{Token: run.Token, ID: run.ID}
	if s.attempts[key] != nil || s.quitting != nil {
		return
	}
	if run.Token == 0 && len(s.attempts) > 0 {
		s.backlog = append(s.backlog, run)
		return
	}
	a := &attempt{Attempt: key, ahead: run.Ahead, reservation: s.reserved.join(run.Setting.Reservation)}
	s.attempts[key] = a
	if run.Ahead {
		s.line.waiting = append(s.line.waiting, waitingRun{a, run, time.Now()})
	} else {
		s.launch(a, run)
	}
}

func (s *session) launch(a *attempt, run protocol.Run) {
	ctx, cancel := context.WithCancel(s.jobs)
	a.cancel, a.started, a.units = cancel, time.Now(), unitsOf(run)
	s.running++
	s.units.acquire(a)
	s.log.Debug().Str("job", run.ID).Msg("job started")
	if u := s.broker.uplink.Load(); u != nil {
		u.sendSoon(protocol.Progress{ID: run.ID, Step: []string{stepStarted}})
	}
	go s.execute(ctx, a, run)
}

func (s *session) finish(end ending) {
	a := end.attempt
	a.cancel()
	s.running, s.idleSince = s.running-1, time.Now()
	s.units.release(a)
	s.noteEnding(end.err) // before the done, which frees a slot
	s.registerChanges()
	done, steps := end.done(s.broker.terms.Load().ResultBytes)
	if a.Token != 0 {
		done.Took = time.Since(a.started).Truncate(time.Microsecond)
	}
	a.done, a.steps, s.unrecorded = &done, steps, 0
	s.logEnd(a)
	// A job that the worker killed on its way out is given back by the bye, for free.
	killed := s.jobs.Err() != nil && done.Status == protocol.StatusInternalError
	if killed || s.attempts[a.Attempt] != a {
		if a.done = nil; end.output.Sum != "" {
			s.files.abandon(end.output)
		}
		s.forget(a)
		return
	}
	s.report(a)
}

func (s *session) logEnd(a *attempt) {
	level := zerolog.InfoLevel
	if a.ahead && a.done.Status == protocol.StatusOK && a.done.Message == "" {
		level = zerolog.DebugLevel // There are hundreds of these in a second, and the broker logs each.
	}
	event := s.log.WithLevel(level).Str("job", a.ID).Str("status", string(a.done.Status)).Str("took", time.Since(a.started).Round(time.Millisecond).String())
	if a.done.Message != "" {
		event = event.Str("reason", a.done.Message)
	}
	event.Msg("job ended")
}

func (s *session) cancel(key protocol.Attempt) {
	a := s.attempts[key]
	if a == nil { // Its run was lost with a connection, and the broker waits for a done.
		s.broker.send(protocol.Done{ID: key.ID, Token: key.Token, Status: protocol.StatusInternalError, Message: cancelledMessage})
		return
	}
	if !s.leaveLine(a) {
		a.cancelled = true
		a.cancel()
	}
}

// recorded also ends an attempt that still runs, since the broker has no use for it.
func (s *session) recorded(key protocol.Attempt) {
	if a := s.attempts[key]; a != nil && !s.leaveLine(a) {
		if !a.delivery.repeated { // The answer to a repeated done may be to its first copy.
			s.uplink.confirm(a.delivery.end)
		}
		s.unrecorded = 0
		a.cancel()
		s.forget(a)
	}
}

func (s *session) forget(a *attempt) {
	if s.attempts[a.Attempt] == a {
		delete(s.attempts, a.Attempt)
	}
	if a.done != nil && a.done.Output.Sum != "" {
		s.files.cache.Release(a.done.Output.Sum)
	}
	for len(s.attempts) == 0 && len(s.backlog) > 0 {
		next := s.backlog[0]
		s.backlog = s.backlog[1:]
		s.start(next)
	}
}
