package clock

import (
	"time"
)

// grace measures how long workers have been absent. It stands still while an operator has
// paused the broker, so that a fleet can be taken down and brought back with no job failing.
type grace struct {
	length  time.Duration
	stopped bool
	lost    time.Duration // how long it has stood still in all
}

// StopGrace makes the grace stand still, or run again.
func (c *Clock) StopGrace(stopped bool) { c.grace.stopped = stopped }

// GraceNow is [Clock.Now] without the time in which the grace stood still.
func (c *Clock) GraceNow() time.Duration { return c.now - c.grace.lost }

// InFirstGrace says whether workers may still be on their way back after the broker's start.
func (c *Clock) InFirstGrace() bool { return c.GraceNow() < c.grace.length }

// AfterGrace is [Clock.Rearm] for a wait that stands still with the grace.
func (c *Clock) AfterGrace(field **Timer, wait time.Duration, fire func()) {
	end := c.GraceNow() + wait
	var check func()
	check = func() {
		left := end - c.GraceNow()
		switch {
		case left <= 0:
			fire()
		case c.grace.stopped:
			*field = c.After(max(left, c.beat), check)
		default:
			*field = c.After(left, check)
		}
	}
	c.Rearm(field, wait, check)
}
