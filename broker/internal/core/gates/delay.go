package gates

import (
	"fmt"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

// recheck bounds one wait for a time of day. Timers do not count the time in which the
// machine sleeps, and do not follow a clock that is set.
const recheck = 5 * time.Minute

// A Delay is the checkpoint for the options delay and at.
type Delay struct {
	*Timed
	line *Line
}

// NewDelay returns that checkpoint.
func NewDelay(c *clock.Clock, line *Line) Delay {
	d := Delay{NewTimed(c, whyDelayed), line}
	d.until = NotBefore
	return d
}

func whyDelayed(r *jobs.Run) string {
	if r.Spec().Scheduled {
		return "It starts no sooner than " + NotBefore(r).Format(time.RFC3339) + "."
	}
	return fmt.Sprintf("It is delayed by %v.", r.Spec().Delay)
}

// NotBefore returns the earliest time at which a run may start.
func NotBefore(r *jobs.Run) time.Time {
	start := r.Request().Time().Add(r.Spec().Delay)
	if r.Spec().Scheduled {
		if at := r.Named().At; at.After(start) {
			start = at
		}
	}
	return start.UTC()
}

// Stops implements [Checkpoint].
func (d Delay) Stops(r *jobs.Run) bool {
	spec := r.Spec()
	if spec.Delay == 0 && !spec.Scheduled {
		return false
	}
	left := spec.Delay - r.Age(d.clock.Wall())
	if spec.Scheduled {
		left = max(left, min(r.Named().At.Sub(d.clock.Wall()), recheck))
	}
	if left > 0 {
		d.Wait(r, left, d.line.Enter)
	}
	return left > 0
}
