package gates

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A Timed is a gate at which each run waits for a time of its own.
type Timed struct {
	clock  *clock.Clock
	why    func(*jobs.Run) string
	timers map[*jobs.Run]*clock.Timer
}

// NewTimed returns such a gate, with the reason that it gives for a wait.
func NewTimed(c *clock.Clock, why func(*jobs.Run) string) *Timed {
	return &Timed{clock: c, why: why, timers: map[*jobs.Run]*clock.Timer{}}
}

// Wait keeps a run for that long, and then hands it to next.
func (t *Timed) Wait(r *jobs.Run, long time.Duration, next func(*jobs.Run)) {
	r.WaitAt(t)
	t.timers[r] = t.clock.After(long, func() {
		r.StopWaiting()
		next(r)
	})
}

// Drop implements [jobs.Gate].
func (t *Timed) Drop(r *jobs.Run) {
	t.clock.Stop(t.timers[r])
	delete(t.timers, r)
}

// Why implements [jobs.Gate].
func (t *Timed) Why(r *jobs.Run) string { return t.why(r) }

// Explain implements [Explainer].
func (t *Timed) Explain(r *jobs.Run, view *api.Waiting) {
	view.EstimatedStart = new(t.clock.WallAt(t.timers[r].At()))
}
