// Package timeline says when a finished run could have started, waited and ran. It is the one
// definition of a wait, for both usage and plan. It only reads, and never on the broker's loop.
package timeline

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// A Run is a finished run with its times worked out. Its texts point into the stored record,
// so clone those that you keep.
type Run struct {
	records.Finished
	Status  *records.Status
	Headers []string // its requirements: sorted, with no meta. ones
	Options protocol.Options

	Arrived time.Time
	After   []Dependency // those that the history still has
	// Ready is when it could have started: its delay and its at had passed, and its dependencies had their outcomes.
	// If one of them is forgotten or unfinished, this is a guess that gives it no wait.
	Ready    time.Time
	Attempts []Attempt

	guessed bool
}

// An Attempt is a recorded attempt with its times in order, even if the clock was set back.
type Attempt struct {
	*records.Attempt
	Queued, Start, End time.Time
}

// Wait returns how long the run waited for its first attempt, if it had one and that is known.
func (r *Run) Wait() (wait time.Duration, known bool) {
	if len(r.Attempts) == 0 || r.guessed {
		return 0, false
	}
	return r.Attempts[0].Start.Sub(r.Attempts[0].Queued), true
}

// read works out the times of a run, and hands it to visit.
func (rd *reader) read(ctx context.Context, stored *archive.Run, visit func(*Run) error) error {
	r := &Run{Finished: stored.Finished, Status: stored.Outcome, Arrived: stored.Request.Time()}
	headers := stored.Request.Meant(nil)
	r.Options, _ = protocol.ParseOptions(headers) // the broker too runs a stored job without options that it cannot read
	r.Headers = slices.DeleteFunc(headers, func(h string) bool { return strings.HasPrefix(h, protocol.MetaPrefix) })
	slices.Sort(r.Headers)
	r.Headers = slices.Compact(r.Headers)

	r.Ready = later(r.Arrived.Add(r.Options.Delay), r.Options.At)
	r.guessed = r.Status.Omitted > 0 || stored.Request.Origin() == records.Found
	for _, id := range slices.Concat(r.Options.After, r.Options.AfterAny) {
		before, err := rd.dependency(ctx, id, r.Seq)
		if err != nil {
			return err
		}
		r.comeAfter(before)
	}
	r.orderAttempts()
	return visit(r)
}

func (r *Run) comeAfter(before Dependency) {
	if before.Seq == 0 {
		r.guessed = true
		return
	}
	r.After = append(r.After, before)
	r.Ready = later(r.Ready, before.Finished)
}

func (r *Run) orderAttempts() {
	if r.guessed {
		r.Ready = r.Status.Finished
		if len(r.Status.Attempts) > 0 {
			r.Ready = r.Status.Attempts[0].Started
		}
	}
	r.Attempts = make([]Attempt, len(r.Status.Attempts))
	queued, failures := r.Ready, 0
	for i := range r.Attempts {
		a := &r.Status.Attempts[i]
		end := later(a.Started, a.Ended)
		r.Attempts[i] = Attempt{a, earlier(queued, a.Started), a.Started, end}
		queued = end
		if a.Counted {
			failures++
			queued = end.Add(a.Backoff(r.Options.Backoff, failures, r.Seq))
		}
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
