package registry

import (
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Reservation sets aside a worker for one job at a time: all of it, or one
// slot and some resources.
type Reservation struct {
	Name  string
	Needs map[string]protocol.Amount // with none, the whole worker
}

// Reserve sets the reservation aside. Jobs that already run there go on.
func (w *Worker) Reserve(r *Reservation) { w.reservations = append(w.reservations, r) }

// Unreserve ends a reservation. A job that runs in it goes on.
func (w *Worker) Unreserve(r *Reservation) {
	w.reservations = slices.DeleteFunc(w.reservations, func(o *Reservation) bool { return o == r })
}

// Reservations returns the worker's reservations, oldest first.
func (w *Worker) Reservations() []*Reservation { return w.reservations }

// Unreserved returns the room that the worker would have with no jobs on it.
func (w *Worker) Unreserved() Room {
	room := w.capacity()
	for _, r := range w.reservations {
		room.subtract(w.size(r))
	}
	return room
}

func (w *Worker) size(r *Reservation) Room {
	room := w.capacity()
	if len(r.Needs) > 0 {
		room.Slots = 1
		for i, resource := range w.Profile.Resources {
			room.Amounts[i] = resource.round(r.Needs[resource.Name])
		}
	}
	return room
}

// unused returns the part of a reservation that its own jobs do not hold.
func (w *Worker) unused(r *Reservation) Room {
	room := w.size(r)
	for _, a := range w.allocations {
		if a.within != r {
			continue
		}
		if !a.lent {
			room.Slots--
		}
		for i, resource := range w.Profile.Resources {
			room.Amounts[i] -= a.holds(resource.Name)
		}
	}
	return room
}

// limitTo cuts the worker's free room to what a reservation's next job may take.
func (w *Worker) limitTo(r *Reservation, room Room) Room {
	unused := w.unused(r)
	if unused.Slots < w.size(r).Slots || len(r.Needs) == 0 && w.busySlots > 0 {
		room.Slots = 0
	}
	for i, amount := range unused.Amounts {
		room.Amounts[i] = min(room.Amounts[i], amount)
	}
	return room
}
