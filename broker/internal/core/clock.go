package core

import (
	"container/heap"
	"math"
	"time"
)

const (
	never   = time.Duration(math.MinInt64 / 2) // long before the start
	forever = time.Duration(math.MaxInt64)
)

// The clock counts only the time in which the broker was awake, so that its own
// pause makes no deadline pass. Wall time is for records and people.
type clock struct {
	now      time.Duration
	wall     time.Time
	beat     time.Duration // no round is further than this from the last, except by a pause
	pausedAt time.Duration // the end of the last pause that may have made workers reconnect
	graceEnd time.Duration // of the grace after the start
	newStore bool          // at that start
	timers   timers
	armed    uint64
}

// Advance starts a round.
func (c *Core) Advance(now time.Time) {
	passed, before := max(now.Sub(c.wall), 0), c.now
	if c.wall = now; passed <= 2*c.beat {
		c.now += passed
	} else if c.now += c.beat; passed > c.window()*3/4 {
		c.pausedAt = c.now
		c.log.Warn().Dur("pause", passed).Msg("the broker was not running; no deadline counts that time")
	}
	if c.control.paused {
		c.grace.stoppedFor += c.now - before
	}
	c.sched.SetTime(c.now)
}

// window is how long a worker may be silent.
func (c *Core) window() time.Duration {
	return time.Duration(c.cfg.Workers.MaxLiveness) * c.cfg.Workers.PingInterval
}

// wallAt returns the wall time of a moment on the clock.
func (c *Core) wallAt(t time.Duration) time.Time { return c.wall.Add(t - c.now).UTC() }

type timer struct {
	at    time.Duration
	order uint64 // among timers for the same moment
	index int    // in the heap, or -1
	fire  func()
}

func (c *clock) after(wait time.Duration, fire func()) *timer {
	c.armed++
	t := &timer{at: c.now + max(wait, 0), order: c.armed, fire: fire}
	heap.Push(&c.timers, t)
	return t
}

// stop disarms a timer, which may be nil or have fired.
func (c *clock) stop(t *timer) {
	if t != nil && t.index >= 0 {
		heap.Remove(&c.timers, t.index)
	}
}

// rearm replaces the timer in a field.
func (c *clock) rearm(field **timer, wait time.Duration, fire func()) {
	c.stop(*field)
	*field = c.after(wait, fire)
}

func (c *clock) fireTimers() (done bool) {
	for range roundBudget {
		if c.timers[0].at > c.now { // the beat keeps the heap from being empty
			return true
		}
		heap.Pop(&c.timers).(*timer).fire()
	}
	return false
}

type timers []*timer

func (h timers) Len() int { return len(h) }

func (h timers) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timers) Push(t any) {
	t.(*timer).index = len(*h)
	*h = append(*h, t.(*timer))
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.index, (*h)[last], *h = -1, nil, (*h)[:last]
	return t
}

// An allowance lets some number of things happen in each period.
type allowance struct {
	until time.Duration
	spent int
}

func (a *allowance) take(now, period time.Duration, most int) bool {
	if now >= a.until {
		*a = allowance{until: now + period}
	}
	a.spent++
	return a.spent <= most
}
