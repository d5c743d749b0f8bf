package registry

import "github.com/evalbroker/evalbroker/protocol"

// lentResource is what a waiting job gives back, besides its slot.
const lentResource = "cpu"

// An Allocation is what one attempt holds of its worker: a slot, and its needs.
type Allocation struct {
	Units map[string][]string

	worker  *Worker
	amounts map[string]protocol.Amount
	within  *Reservation
	lent    bool
}

// Allocate takes a slot and needs, whether they are free or not, since a worker
// may return with more than now fits. It picks free units unless they are given.
func (w *Worker) Allocate(needs map[string]protocol.Amount, units map[string][]string, within *Reservation) *Allocation {
	a := &Allocation{Units: units, worker: w, within: within}
	if len(needs) > 0 {
		a.measure(needs)
	}
	w.allocations++
	a.count(1)
	return a
}

func (a *Allocation) measure(needs map[string]protocol.Amount) {
	w := a.worker
	if w.used == nil {
		w.used, w.taken = map[string]protocol.Amount{}, map[unit]int{}
	}
	a.amounts = make(map[string]protocol.Amount, len(needs))
	pick := a.Units == nil
	for name, need := range needs {
		_, named := w.stocks[name]
		a.amounts[name] = Resource{Units: named}.round(need)
		if pick && named && need > 0 {
			if a.Units == nil {
				a.Units = map[string][]string{}
			}
			a.Units[name] = w.freeUnits(name, int(a.amounts[name]/protocol.One))
		}
	}
}

// holds returns how much of a resource the allocation keeps from other jobs now.
func (a *Allocation) holds(resource string) protocol.Amount {
	if a.lent && resource == lentResource && a.Units[resource] == nil {
		return 0
	}
	return a.amounts[resource]
}

// count adds the allocation to its worker's totals, or with -1 takes it out.
func (a *Allocation) count(sign int) {
	w := a.worker
	if !a.lent {
		w.busySlots += sign
	}
	if a.within != nil {
		w.countWithin(a, sign)
	}
	for resource := range a.amounts {
		tally(w.used, resource, protocol.Amount(sign)*a.holds(resource))
		for _, name := range a.Units[resource] {
			w.take(unit{resource, name}, sign)
		}
	}
}

func tally[K comparable, N int | protocol.Amount](totals map[K]N, key K, change N) {
	if totals[key] += change; totals[key] == 0 {
		delete(totals, key)
	}
}

// Lend gives the slot and the CPU back while the job waits, or takes them again.
// Taking them again can overcommit the worker until another job ends.
func (a *Allocation) Lend(lent bool) {
	a.count(-1)
	a.lent = lent
	a.count(1)
}

// Release gives everything back. It is called once.
func (a *Allocation) Release() {
	a.count(-1)
	a.worker.allocations--
}

// Used returns how much of a resource the worker's allocations hold.
func (w *Worker) Used(resource string) protocol.Amount { return w.used[resource] }

// Lends says whether some job on the worker has lent its slot.
func (w *Worker) Lends() bool { return w.busySlots < w.allocations }

// Room is a number of slots, and amounts in the order of a profile's resources.
type Room struct {
	Slots   int
	Amounts []protocol.Amount
}

// Fits says whether there is room for a job that needs the result of [Profile.Amounts].
func (r Room) Fits(amounts []protocol.Amount) bool {
	for i, need := range amounts {
		if need > 0 && need > r.Amounts[i] {
			return false
		}
	}
	return r.Slots > 0
}

// Free returns the room for a job in a reservation or, with nil, for any other job.
func (w *Worker) Free(within *Reservation) Room {
	room := w.capacity()
	room.Slots -= w.busySlots
	for i, r := range w.Profile.Resources {
		room.Amounts[i] -= w.used[r.Name]
	}
	if within != nil {
		return w.limitTo(within, room)
	}
	if len(w.reservations) > 0 {
		room.add(w.setAside().unused, -1)
	}
	return room
}

func (w *Worker) capacity() Room {
	room := Room{w.Profile.Slots, make([]protocol.Amount, len(w.Profile.Resources))}
	for i, r := range w.Profile.Resources {
		room.Amounts[i] = r.Amount
	}
	return room
}

// add adds the parts of other that are not negative, or with -1 takes them away.
func (r *Room) add(other Room, sign int) {
	r.Slots += sign * max(other.Slots, 0)
	for i, amount := range other.Amounts {
		r.Amounts[i] += protocol.Amount(sign) * max(amount, 0)
	}
}
