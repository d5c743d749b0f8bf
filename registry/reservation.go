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

	on *Worker
}

// An aside is the sum of a worker's reservations, in the terms of one profile.
type aside struct {
	profile      *Profile
	size, unused Room
}

// Reserve sets the reservation aside. Jobs that already run there go on. It must
// not be on any worker yet.
func (w *Worker) Reserve(r *Reservation) {
	r.on = w
	w.countAside(r, 1)
	w.reservations = append(w.reservations, r)
}

// Unreserve ends a reservation, if the worker has it. A job that runs in it goes on.
func (w *Worker) Unreserve(r *Reservation) {
	if i := slices.Index(w.reservations, r); i >= 0 {
		w.countAside(r, -1)
		r.on, w.reservations = nil, slices.Delete(w.reservations, i, i+1)
	}
}

// setAside returns the sums, and makes them anew if the profile has changed.
func (w *Worker) setAside() *aside {
	if w.aside == nil || w.aside.profile != w.Profile {
		n := len(w.Profile.Resources)
		w.aside = &aside{w.Profile, Room{Amounts: make([]protocol.Amount, n)}, Room{Amounts: make([]protocol.Amount, n)}}
		for _, r := range w.reservations {
			w.countAside(r, 1)
		}
	}
	return w.aside
}

func (w *Worker) countAside(r *Reservation, sign int) {
	if r.on == w {
		sums := w.setAside()
		sums.size.add(w.size(r), sign)
		sums.unused.add(w.unused(r), sign)
	}
}

// countWithin lists an allocation under its reservation, or with -1 takes it out.
func (w *Worker) countWithin(a *Allocation, sign int) {
	r := a.within
	w.countAside(r, -1)
	if w.within == nil {
		w.within = map[*Reservation][]*Allocation{}
	}
	if sign > 0 {
		w.within[r] = append(w.within[r], a)
	} else if w.within[r] = slices.DeleteFunc(w.within[r], func(o *Allocation) bool { return o == a }); len(w.within[r]) == 0 {
		delete(w.within, r)
	}
	w.countAside(r, 1)
}

// Reservations returns the worker's reservations, oldest first.
func (w *Worker) Reservations() []*Reservation { return w.reservations }

// Unreserved returns the room that the worker would have with no jobs on it.
func (w *Worker) Unreserved() Room {
	room := w.capacity()
	if len(w.reservations) > 0 {
		room.add(w.setAside().size, -1)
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
	for _, a := range w.within[r] {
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
