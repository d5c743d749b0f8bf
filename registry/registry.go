// Package registry knows the workers: who is connected and who has departed, what
// each can run, and how much of it is in use or reserved. It knows no jobs, and
// has no sockets, clock or locks. The caller says what time it is.
package registry

import (
	"container/list"
	"encoding/hex"
	"iter"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/tidwall/btree"
)

// keptDepartures bounds the departed workers that are remembered.
const keptDepartures = 1000

// A Worker is one connection that has registered.
type Worker struct {
	Peer string // the connection
	Name string // a ReCodEx worker's description, which need not be unique
	// Instance is empty for a ReCodEx worker. See [protocol.Init].
	Instance string
	Profile  *Profile
	Joined   time.Time // for the caller to set
	// Heard is when its last message came, on a clock of the caller's choice.
	Heard time.Duration
	// Departure is nil while the worker is connected.
	Departure *Departure

	inOrder      *list.Element // in Registry.heard, or in Registry.departed
	allocations  int
	busySlots    int
	used         map[string]protocol.Amount
	taken        map[unit]int
	stocks       map[string]*stock
	reservations []*Reservation
	within       map[*Reservation][]*Allocation // also of those that have left
	aside        *aside
}

// A Departure says when and why a worker went.
type Departure struct {
	Time   time.Time
	Reason string
	Left   bool // it said bye; otherwise it died
}

// A Registry holds the connected workers, and the latest to depart. The zero
// value is empty, and ready for use.
type Registry struct {
	// Forgotten, if set, is called for each worker that the registry no longer knows.
	Forgotten func(*Worker)

	byName   btree.Map[string, []*Worker] // oldest connection first
	heard    list.List                    // the connected, longest silent first
	departed list.List                    // oldest first
	left     int                          // how many of the departed said bye
}

// Join registers the worker that sent init.
func (r *Registry) Join(peer string, init protocol.Init, profile *Profile, now time.Duration) *Worker {
	w := &Worker{Peer: peer, Name: init.Description, Profile: profile, Heard: now}
	switch {
	case init.Instance != "":
		w.Name, w.Instance = init.Name, init.Instance
		w.SetUnits(init.Units)
	case w.Name == "":
		w.Name = madeUpName(peer)
	}
	namesakes := r.Named(w.Name)
	if i := slices.IndexFunc(namesakes, func(o *Worker) bool { return o.Departure != nil }); i >= 0 {
		r.forget(namesakes[i]) // it is back
	}
	r.byName.Set(w.Name, append(r.Named(w.Name), w))
	w.inOrder = r.heard.PushBack(w)
	return w
}

func madeUpName(peer string) string { return "unnamed-" + hex.EncodeToString([]byte(peer)) }

// Anonymous says whether the worker gave no name, so that it has a new one on each connection.
func (w *Worker) Anonymous() bool { return w.Name == madeUpName(w.Peer) }

// Hear notes that a message came from a connected worker.
func (r *Registry) Hear(w *Worker, now time.Duration) {
	w.Heard = now
	r.heard.MoveToBack(w.inOrder)
}

// SilentSince returns a connected worker that was last heard before t, or nil.
func (r *Registry) SilentSince(t time.Duration) *Worker {
	if e := r.heard.Front(); e != nil && e.Value.(*Worker).Heard < t {
		return e.Value.(*Worker)
	}
	return nil
}

// HeardSince yields the connected workers that were heard at t or later, the latest first.
func (r *Registry) HeardSince(t time.Duration) iter.Seq[*Worker] {
	return func(yield func(*Worker) bool) {
		for e := r.heard.Back(); e != nil && e.Value.(*Worker).Heard >= t; e = e.Prev() {
			if !yield(e.Value.(*Worker)) {
				return
			}
		}
	}
}

// Remove takes a connected worker out. With a departure, it is remembered until
// a worker of that name joins.
func (r *Registry) Remove(w *Worker, d *Departure) {
	r.heard.Remove(w.inOrder)
	if d == nil {
		r.unname(w)
		return
	}
	w.Departure = d
	r.keepDeparted(w)
}

// Remember adds a worker that has a departure and never joined this registry, as one from before a restart.
func (r *Registry) Remember(w *Worker) {
	r.byName.Set(w.Name, slices.Insert(r.Named(w.Name), 0, w))
	r.keepDeparted(w)
}

func (r *Registry) keepDeparted(w *Worker) {
	w.inOrder = r.departed.PushBack(w)
	if w.Departure.Left {
		r.left++
	}
	if r.departed.Len() > keptDepartures {
		r.forget(r.departed.Front().Value.(*Worker))
	}
}

func (r *Registry) forget(w *Worker) {
	r.departed.Remove(w.inOrder)
	if w.Departure.Left {
		r.left--
	}
	r.unname(w)
}

func (r *Registry) unname(w *Worker) {
	if rest := slices.DeleteFunc(r.Named(w.Name), func(o *Worker) bool { return o == w }); len(rest) > 0 {
		r.byName.Set(w.Name, rest)
	} else {
		r.byName.Delete(w.Name)
	}
	if r.Forgotten != nil {
		r.Forgotten(w)
	}
}

// Named returns the workers with a name, connected or departed, in the order in
// which they joined. The slice is valid until the registry changes.
func (r *Registry) Named(name string) []*Worker {
	workers, _ := r.byName.Get(name)
	return workers
}

// From yields the workers, connected or departed, by name, from that name on.
func (r *Registry) From(name string) iter.Seq[*Worker] {
	return func(yield func(*Worker) bool) {
		r.byName.Ascend(name, func(_ string, workers []*Worker) bool {
			return !slices.ContainsFunc(workers, func(w *Worker) bool { return !yield(w) })
		})
	}
}

// Departed counts the remembered workers that died, and those that left.
func (r *Registry) Departed() (died, left int) { return r.departed.Len() - r.left, r.left }
