package gates

import (
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

// A Delay is the checkpoint for meta.delay.
type Delay struct {
	*Timed
	line *Line
}

// NewDelay returns that checkpoint.
func NewDelay(c *clock.Clock, line *Line) Delay {
	return Delay{NewTimed(c, func(r *jobs.Run) string { return fmt.Sprintf("It is delayed by %v.", r.Spec().Delay) }), line}
}

// Stops implements [Checkpoint].
func (d Delay) Stops(r *jobs.Run) bool {
	if r.Spec().Delay == 0 {
		return false
	}
	left := r.Spec().Delay - r.Age(d.clock.Wall())
	if left > 0 {
		d.Wait(r, left, d.line.Enter)
	}
	return left > 0
}
