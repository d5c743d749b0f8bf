package fleet

import (
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// Capacity returns the worker's resources, or nil if it has none.
func (w *Worker) Capacity() map[string]protocol.Amount { return capacity(w.Profile()) }

func capacity(p *registry.Profile) map[string]protocol.Amount {
	if len(p.Resources) == 0 {
		return nil
	}
	amounts := map[string]protocol.Amount{}
	for _, r := range p.Resources {
		amounts[r.Name] = r.Amount
	}
	return amounts
}

// Allocate takes a slot and needs for a job that the scheduler did not place. They are taken
// even if they are not free. Units, the reservation and the tenant may each be nil.
func (w *Worker) Allocate(needs map[string]protocol.Amount, units map[string][]string, within *registry.Reservation, tenant *sched.Tenant) *sched.Use {
	return w.fleet.sched.Start(w.member, tenant, w.registered.Allocate(needs, units, within))
}

// AddJob counts one more attempt on the worker.
func (w *Worker) AddJob() { w.change(func(c *condition) { c.jobs++ }) }

// Started counts its attempts that do not wait for a slot.
func (w *Worker) Started() int { return w.Jobs() - w.member.Ahead() }

// MayHoldAhead says whether jobs may wait on the worker. They may not while a job there waits
// for another, which could be one of them.
func (w *Worker) MayHoldAhead() bool {
	return w.TakesJobs() && w.conduct.failures == 0 && !w.Reserved() && !w.registered.Lends()
}

// RemoveJob undoes [Worker.AddJob], and gives back what the attempt used.
func (w *Worker) RemoveJob(use *sched.Use) {
	w.change(func(c *condition) {
		c.jobs--
		w.fleet.sched.Stop(use)
	})
}

// Lend gives back the slot and the CPU of a job that waits for another, or takes them again.
func (w *Worker) Lend(use *sched.Use, lent bool) {
	w.change(func(*condition) { w.fleet.sched.Lend(use, lent) })
}

// Reserve sets aside the worker, or a part of it.
func (w *Worker) Reserve(r *registry.Reservation) {
	w.change(func(*condition) { w.registered.Reserve(r) })
	w.fleet.sched.Update(w.member)
}

// Unreserve undoes [Worker.Reserve].
func (w *Worker) Unreserve(r *registry.Reservation) {
	w.change(func(*condition) { w.registered.Unreserve(r) })
	w.fleet.sched.Update(w.member)
}

// Reserved says whether the worker has any reservation.
func (w *Worker) Reserved() bool { return len(w.registered.Reservations()) > 0 }

// Unreserved returns the room that no reservation has.
func (w *Worker) Unreserved() registry.Room { return w.registered.Unreserved() }

// allReserved says whether reservations have every slot. They may last for good, so no
// retry waits for such a worker, and it is no stand-in for a quarantined one.
func (w *Worker) allReserved() bool { return w.Reserved() && w.Unreserved().Slots <= 0 }

// HasRoomIn says whether a job with these needs could start in one of its reservations now.
func (w *Worker) HasRoomIn(r *registry.Reservation, needs map[string]protocol.Amount) bool {
	amounts, _ := w.Profile().Amounts(needs)
	return !w.condition.unconfirmed && w.member.Ahead() == 0 && w.member.Allows(sched.Together) && w.registered.Free(r).Fits(amounts)
}
