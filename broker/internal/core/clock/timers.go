package clock

import (
	"container/heap"
	"time"
)

// A Timer calls a function once, in the first round at or after its time.
type Timer struct {
	at    time.Duration
	order uint64 // among timers for the same moment
	index int    // in the heap, or -1
	fire  func()
}

// At returns when the timer fires.
func (t *Timer) At() time.Duration { return t.at }

// Armed says whether the timer, which may be nil, has yet to fire.
func (t *Timer) Armed() bool { return t != nil && t.index >= 0 }

// After returns a new timer.
func (c *Clock) After(wait time.Duration, fire func()) *Timer {
	c.armed++
	t := &Timer{at: c.now + max(wait, 0), order: c.armed, fire: fire}
	heap.Push(&c.timers, t)
	return t
}

// Stop disarms a timer, which may be nil or have fired.
func (c *Clock) Stop(t *Timer) {
	if t.Armed() {
		heap.Remove(&c.timers, t.index)
	}
}

// Rearm replaces the timer in a field.
func (c *Clock) Rearm(field **Timer, wait time.Duration, fire func()) {
	c.Stop(*field)
	*field = c.After(wait, fire)
}

func (c *Clock) fireTimers() (done bool) {
	for range RoundBudget {
		if len(c.timers) == 0 || c.timers[0].at > c.now {
			return true
		}
		heap.Pop(&c.timers).(*Timer).fire()
	}
	return false
}

type timers []*Timer

func (h timers) Len() int { return len(h) }

func (h timers) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].order < h[j].order
}

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timers) Push(t any) {
	t.(*Timer).index = len(*h)
	*h = append(*h, t.(*Timer))
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.index, (*h)[last], *h = -1, nil, (*h)[:last]
	return t
}
