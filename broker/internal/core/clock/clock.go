// Package clock owns the core's time: its timers, and long work that is done in steps.
// It never reads the system's clock. Its owner tells it the time at the start of each round.
package clock

import (
	"math"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

// Times before and after all others.
const (
	Never   = time.Duration(math.MinInt64 / 2)
	Forever = time.Duration(math.MaxInt64)
)

// RoundBudget bounds the timers, steps and placements of one round, so that messages
// are still answered while a million jobs fail.
const RoundBudget = 2000

// A Clock counts only the time in which the broker ran. So when the broker stalls, as in
// a frozen virtual machine, no deadline passes. Wall time is for records and people.
type Clock struct {
	now       time.Duration
	wall      time.Time
	beat      time.Duration
	window    time.Duration
	stalledAt time.Duration

	timers timers
	armed  uint64
	chores []func() (more bool)
	grace  grace
}

// New returns a clock at zero, for workers with these settings.
func New(wall time.Time, workers config.Workers) *Clock {
	return &Clock{
		wall: wall, stalledAt: Never, grace: grace{length: workers.Grace},
		beat: min(workers.PingInterval, time.Second), window: time.Duration(workers.MaxLiveness) * workers.PingInterval,
	}
}

// Start sets the wall time without counting the time that loading the store took.
func (c *Clock) Start(wall time.Time) { c.wall = wall }

// Advance starts a round. It returns the length of a stall that was long enough to make
// workers reconnect, and otherwise 0.
func (c *Clock) Advance(wall time.Time) (stall time.Duration) {
	passed := max(wall.Sub(c.wall), 0)
	counted := passed
	if passed > 2*c.beat {
		counted = c.beat
	}
	c.wall, c.now = wall, c.now+counted
	if c.grace.stopped {
		c.grace.lost += counted
	}
	if counted == passed || passed <= c.window*3/4 {
		return 0
	}
	c.stalledAt = c.now
	return passed
}

// Now returns how long the broker has run.
func (c *Clock) Now() time.Duration { return c.now }

// Wall returns the time of day at the start of this round.
func (c *Clock) Wall() time.Time { return c.wall }

// WallAt returns the time of day of a moment on the clock.
func (c *Clock) WallAt(t time.Duration) time.Time { return c.wall.Add(t - c.now).UTC() }

// WallIn returns the time of day in so many seconds, or in some thirty years if that is sooner.
func (c *Clock) WallIn(seconds float64) time.Time {
	return c.WallAt(c.now + time.Duration(min(seconds, 1e9)*float64(time.Second)))
}

// Beat is the longest time between two rounds, unless the broker stalls.
func (c *Clock) Beat() time.Duration { return c.beat }

// Window is how long a worker may be silent.
func (c *Clock) Window() time.Duration { return c.window }

// StalledAt returns the end of the last stall that [Clock.Advance] reported, or [Never].
func (c *Clock) StalledAt() time.Duration { return c.stalledAt }

// Run fires the timers that are due and takes steps of long work, up to the round's
// budget. It says whether that was all.
func (c *Clock) Run() (done bool) {
	timers := c.fireTimers()
	return c.doChores() && timers
}

// Due returns when [Clock.Run] next has something to do.
func (c *Clock) Due() time.Duration {
	switch {
	case len(c.chores) > 0:
		return c.now
	case len(c.timers) > 0:
		return c.timers[0].at
	}
	return Forever
}

// An Allowance lets some number of things happen in each period.
type Allowance struct {
	until time.Duration
	spent int
}

// Take says whether one more thing may happen now.
func (a *Allowance) Take(now, period time.Duration, most int) bool {
	if now >= a.until {
		*a = Allowance{until: now + period}
	}
	a.spent++
	return a.spent <= most
}
