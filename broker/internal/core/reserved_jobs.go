package core

import (
	"fmt"
	"maps"
	"slices"

	"github.com/evalbroker/evalbroker/registry"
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

func (c *Core) nudgeWorker(w *worker) {
	if len(w.Reservations()) > 0 {
		for _, r := range c.reserved[w.Name] {
			c.nudge(r)
		}
	}
}

func (c *Core) placeReserved() {
	nudged := c.nudged
	c.nudged = nil
	for _, r := range nudged {
		r.nudged = false
		t, w := r.next(), r.worker
		if t == nil || t.waits != forReservation || w == nil || !w.takesJobs() {
			continue
		}
		if why := r.whyUnfit(t.kind); why != "" {
			c.fail(t, why)
			continue
		}
		if amounts, _ := w.Profile.Amounts(t.kind.Needs); w.Free(r.on(w)).Fits(amounts) {
			c.start(t, w, c.sched.Start(w.member, t.kind.queue.Tenant(), w.Allocate(t.kind.Needs, nil, r.on(w))))
		}
	}
}

// next returns the job whose turn it is. The order is strict, except that a job
// which waits lets in those that it waits for, and those that are nested deeper.
func (r *reservation) next() (first *task) {
	var waiting *task
	r.jobs.Scan(func(_ uint64, t *task) bool {
		switch {
		case waiting != nil && t.tied().depth <= waiting.tied().depth && !t.awaitedBy(waiting):
		case t.attempt != nil && len(t.attempt.awaits) > 0:
			waiting = t
		default:
			first = t
		}
		return first == nil
	})
	return first
}

func (t *task) awaitedBy(running *task) bool {
	return slices.ContainsFunc(t.tied().waiters, func(w *waiter) bool { return w.lender == running.attempt })
}
