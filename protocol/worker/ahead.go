package worker

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A line is the jobs that the worker holds ahead, the next one first. See [protocol.FeatureAhead].
type line struct {
	waiting []waitingRun
	expiry  *time.Timer // rings no later than the first of them must go back
	armed   bool
	quiet   int // dones that have been left to wait for others
}

type waitingRun struct {
	attempt *attempt
	run     protocol.Run
	since   time.Time
}

func newLine() line { return line{expiry: time.NewTimer(protocol.AheadLimit), armed: true} }

// advanceLine runs after each event. It starts what has a slot, or gives everything back.
func (s *session) advanceLine() {
	l := &s.line
	if len(l.waiting) == 0 {
		return
	}
	left := protocol.AheadLimit - time.Since(l.waiting[0].since)
	if left <= 0 || s.stopping || s.quitting != nil || s.obstacle() != "" {
		s.giveLineBack()
		return
	}
	for slots := max(s.capacity.Load().Slots, 1); len(l.waiting) > 0 && s.running < slots; {
		next := l.waiting[0]
		l.waiting[0], l.waiting = waitingRun{}, l.waiting[1:]
		s.launch(next.attempt, next.run)
	}
	if len(l.waiting) > 0 && !l.armed {
		l.expiry.Reset(left)
		l.armed = true
	}
}

func (s *session) giveLineBack() {
	for _, w := range s.line.waiting {
		s.giveBack(w.attempt)
	}
	s.line.waiting = nil
}

// leaveLine gives back one attempt, and says whether it was in line.
func (s *session) leaveLine(a *attempt) bool {
	if !a.started.IsZero() {
		return false
	}
	s.line.waiting = slices.DeleteFunc(s.line.waiting, func(w waitingRun) bool { return w.attempt == a })
	s.giveBack(a)
	return true
}

// giveBack may have no connection to say it on. The next init then leaves the attempt out.
func (s *session) giveBack(a *attempt) {
	delete(s.attempts, a.Attempt)
	s.broker.send(protocol.Unstarted{Attempt: a.Attempt})
}

// mayDelay says whether a done can wait a moment for the next ones, so that they share a
// message and a commit. That is so until half of the line is used up.
func (l *line) mayDelay() bool {
	if l.quiet++; l.quiet < len(l.waiting) {
		return true
	}
	l.quiet = 0
	return false
}
