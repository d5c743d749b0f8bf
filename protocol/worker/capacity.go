package worker

import (
	"cmp"
	"sync"
)

// An offer is what the worker tells the broker that it can take. It is safe for concurrent use.
type offer struct {
	mu       sync.Mutex
	whole    Capacity
	withheld int
	reason   string
}

// Withhold takes some slots out of the worker's [Capacity] until the next call, as while they are
// being prepared. If it is called before a handler returns, no job is sent for them in the
// meantime. With no slot left, the worker takes no jobs, and gives operators the reason.
func (w *Worker) Withhold(slots int, reason string) {
	w.changeOffer(func(o *offer) { o.withheld, o.reason = slots, reason })
}

func (w *Worker) changeOffer(change func(*offer)) {
	o := &w.offer
	o.mu.Lock()
	defer o.mu.Unlock()
	change(o)
	left := o.whole
	if o.withheld > 0 {
		left.Slots = max(left.Slots-o.withheld, 1)
	}
	w.capacity.Store(&left)
	ring(w.changed)
}

// obstacle says why the worker takes no jobs for now. It is empty if it does.
func (s *session) obstacle() string { return cmp.Or(s.trouble.reason, s.offer.obstacle()) }

func (o *offer) obstacle() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.withheld < max(o.whole.Slots, 1) {
		return ""
	}
	return cut(cmp.Or(o.reason, "all its slots are withheld"), reasonBytes)
}

// registerChanges sends an init if the capacity has changed since the last.
func (s *session) registerChanges() {
	select {
	case <-s.changed:
		s.register()
	default:
	}
}
