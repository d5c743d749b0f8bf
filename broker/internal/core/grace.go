package core

import "time"

// The grace for absent workers stands still while an operator has paused the broker, so
// that a fleet can be taken down and brought back with no job failing meanwhile.
type graceClock struct {
	stoppedFor time.Duration
}

// graceNow is the time, without the operators' pauses.
func (c *Core) graceNow() time.Duration { return c.now - c.grace.stoppedFor }

// inFirstGrace says whether workers may still be on their way back after the start.
func (c *Core) inFirstGrace() bool { return c.graceNow() < c.graceEnd }

// afterGrace is rearm for a wait that stands still during a pause.
func (c *Core) afterGrace(field **timer, wait time.Duration, fire func()) {
	end := c.graceNow() + wait
	var check func()
	check = func() {
		if left := end - c.graceNow(); left > 0 {
			if c.control.paused {
				left = max(left, c.beat)
			}
			*field = c.after(left, check)
		} else {
			fire()
		}
	}
	c.rearm(field, wait, check)
}
