package core

import (
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/registry"
	"github.com/tidwall/btree"
)

// reservationOf returns the reservation that a job names, or nil if that has ended.
// A later one of the same name is not the job's.
func (c *Core) reservationOf(t *task) *reservation {
	if t.kind.Reservation == "" {
		return nil
	}
	if r, exists := c.reservations.Get(t.kind.Reservation); exists && r.seq < t.seq {
		return r
	}
	return nil
}

// on returns the reservation as the registry knows it, if it is on that worker.
func (r *reservation) on(w *worker) *registry.Reservation {
	if r == nil || r.worker != w {
		return nil
	}
	return &r.Reservation
}

func (c *Core) checkReserved(k *kind) error {
	r, exists := c.reservations.Get(k.Reservation)
	if !exists {
		return refuse(ErrConflict, "No reservation is named %s. It may have expired.", quote(k.Reservation))
	}
	if why := r.whyUnfit(k); why != "" {
		return refuse(ErrConflict, "%s", why)
	}
	return nil
}

// whyUnfit says why a job could never run in the reservation.
func (r *reservation) whyUnfit(k *kind) string {
	for _, name := range slices.Sorted(maps.Keys(k.Needs)) {
		if len(r.Needs) > 0 && k.Needs[name] > r.Needs[name] {
			return fmt.Sprintf("The reservation %s has too little %s: the job needs %v.", quote(r.Name), name, k.Needs[name])
		}
	}
	if r.worker == nil {
		return ""
	}
	obstacle := r.worker.Profile.Mismatch(k.headers, k.Avoid)
	if _, short := r.worker.Profile.Amounts(k.Needs); short != "" {
		obstacle = "has too little " + short
	}
	if obstacle == "" {
		return ""
	}
	return fmt.Sprintf("The worker of the reservation %s %s.", quote(r.Name), obstacle)
}

func (c *Core) enqueueReserved(t *task) {
	r := c.reservationOf(t)
	if r == nil {
		c.fail(t, fmt.Sprintf("The reservation %s has ended.", quote(t.kind.Reservation)))
		return
	}
	t.waits = forReservation
	c.nudge(r)
}

// nudge has the next round of placement look at a reservation.
func (c *Core) nudge(r *reservation) {
	if !r.nudged {
		r.nudged, c.nudged = true, append(c.nudged, r)
	}
}

// nudgeWorker follows any change to a worker that may let it take a job.
func (c *Core) nudgeWorker(w *worker) {
	for _, r := range w.blocked {
		r.blockedOn = nil
		c.nudge(r)
	}
	w.blocked = nil
}

func (c *Core) placeReserved() {
	nudged := c.nudged
	c.nudged = nil
	for _, r := range nudged {
		r.nudged = false
		t, _ := r.next()
		if w := r.worker; t != nil && t.waits == forReservation && w != nil && !c.offer(t, r) && r.blockedOn != w {
			r.blockedOn, w.blocked = w, append(w.blocked, r)
		}
	}
}

// offer starts a reservation's next job, or fails it, unless it has to wait for the worker.
func (c *Core) offer(t *task, r *reservation) (settled bool) {
	w := r.worker
	if !w.takesJobs() || w.asks.unconfirmed || !w.member.Allows(sched.Together) {
		return false
	}
	if why := r.whyUnfit(t.kind); why != "" {
		c.fail(t, why)
		return true
	}
	if amounts, _ := w.Profile.Amounts(t.kind.Needs); !w.Free(r.on(w)).Fits(amounts) {
		return false
	}
	c.start(t, w, c.sched.Start(w.member, t.kind.queue.Tenant(), w.Allocate(t.kind.Needs, nil, r.on(w))))
	return true
}

func (r *reservation) add(t *task) {
	r.jobs.Set(t.seq, t)
	if depth := t.tied().depth; depth > 0 {
		r.nested = append(r.nested, make([]btree.Map[uint64, *task], max(depth-len(r.nested), 0))...)
		r.nested[depth-1].Set(t.seq, t)
	}
}

func (r *reservation) remove(t *task) {
	if _, had := r.jobs.Delete(t.seq); had && t.tied().depth > 0 {
		r.nested[t.depth-1].Delete(t.seq)
	}
}

// next returns the job whose turn it is, and the running ones that have let it in.
// The order is strict, except that a job which waits lets in those that it waits
// for, and those that are nested deeper.
func (r *reservation) next() (t *task, waiting []*task) {
	for _, t, _ = r.jobs.Min(); t != nil && t.attempt != nil && t.attempt.awaits.Len() > 0; t = r.letInBy(t) {
		waiting = append(waiting, t)
	}
	return t, waiting
}

// letInBy returns the first of the later jobs that a waiting one lets in, or nil.
func (r *reservation) letInBy(waiting *task) (first *task) {
	consider := func(seq uint64, t *task) (more bool) {
		if seq > waiting.seq && (first == nil || seq < first.seq) {
			first = t
		}
		return false
	}
	waiting.attempt.awaits.Ascend(waiting.seq, func(seq uint64, _ *child) bool {
		t, here := r.jobs.Get(seq)
		return !here || consider(seq, t)
	})
	for depth := waiting.tied().depth; depth < len(r.nested); depth++ {
		r.nested[depth].Ascend(waiting.seq, consider)
	}
	return first
}

// position returns a queued job's place in the reservation, where 1 is next.
func (r *reservation) position(t *task) int {
	position := 1 + sort.Search(r.jobs.Len(), func(i int) bool {
		seq, _, _ := r.jobs.GetAt(i)
		return seq >= t.seq
	})
	first, waiting := r.next()
	for _, ahead := range append(waiting, first) {
		if ahead != nil && ahead.attempt != nil && ahead.seq < t.seq {
			position--
		}
	}
	return position
}
