// Package fleet owns the connected workers: their profiles, whether they are alive, what
// keeps them from taking jobs, and how far they are trusted. It counts the jobs on each
// worker, and does not know which jobs those are.
package fleet

import (
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/reports"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// A Fleet is the workers, the profiles that are known, and the cordons.
type Fleet struct {
	*env.Env
	sched   *sched.Scheduler
	reports *reports.Reports

	registry    registry.Registry
	workers     map[string]*Worker // by connection
	states      map[api.WorkerState]int
	quarantined btree.Map[string, *Worker] // by connection
	draining    btree.Map[string, *Worker] // by connection
	profiles    profiles
	cordons     cordons
	roster      *roster
	watchers    []Watcher
}

// A Watcher follows the workers. Each of its functions may be nil.
type Watcher struct {
	Joined  func(*Worker)
	Changed func(*Worker) // in any way that may let it take a job
	Removed func(*Worker)
}

// New returns a fleet with no workers.
func New(e *env.Env, s *sched.Scheduler, r *reports.Reports) *Fleet {
	f := &Fleet{Env: e, sched: s, reports: r, workers: map[string]*Worker{}, states: map[api.WorkerState]int{}}
	f.profiles = profiles{Env: e, sched: s, cordons: &f.cordons, known: map[string]*profile{}}
	f.cordons = cordons{fleet: f, byWorker: map[string]*cordon{}}
	f.roster = newRoster(f)
	return f
}

// Watch adds a watcher.
func (f *Fleet) Watch(w Watcher) { f.watchers = append(f.watchers, w) }

// RestoreProfile takes a stored profile, whose workers have the grace to come back.
func (f *Fleet) RestoreProfile(key uint64, value string) error { return f.profiles.restore(key, value) }

// RestoreCordon takes a stored drain or quarantine.
func (f *Fleet) RestoreCordon(key uint64, value string) error { return f.cordons.restore(key, value) }

// On returns the worker on a connection, or nil.
func (f *Fleet) On(peer string) *Worker { return f.workers[peer] }

// Len counts the connected workers.
func (f *Fleet) Len() int { return len(f.workers) }

// All yields the connected workers, those heard from last coming first.
func (f *Fleet) All() iter.Seq[*Worker] {
	return func(yield func(*Worker) bool) {
		for w := range f.registry.HeardSince(clock.Never) {
			if !yield(f.workers[w.Peer]) {
				return
			}
		}
	}
}

// From yields the connected workers by name, from that name on.
func (f *Fleet) From(name string) iter.Seq[*Worker] {
	return func(yield func(*Worker) bool) {
		for w := range f.registry.From(name) {
			if w.Departure == nil && !yield(f.workers[w.Peer]) {
				return
			}
		}
	}
}

// Named returns the connected workers with a name, in the order in which they joined.
func (f *Fleet) Named(name string) []*Worker {
	var workers []*Worker
	for _, w := range f.registry.Named(name) {
		if w.Departure == nil {
			workers = append(workers, f.workers[w.Peer])
		}
	}
	return workers
}

// Remove takes out a worker whose successor is registering, and keeps no trace of it.
func (f *Fleet) Remove(w *Worker) { f.remove(w, nil) }

// Leave takes out a worker that has said bye.
func (f *Fleet) Leave(w *Worker) {
	f.Log.Info().Str("worker", w.Name()).Str("address", w.address).Msg("worker left")
	w.emit(protocol.WorkerLeft, "")
	f.remove(w, &registry.Departure{Time: f.Clock.Wall(), Reason: "It said bye.", Left: true})
}

func (f *Fleet) remove(w *Worker, d *registry.Departure) {
	f.setState(w, "")
	f.Clock.Stop(w.conduct.rest)
	delete(f.workers, w.Peer())
	f.registry.Remove(w.registered, d)
	if d != nil {
		f.roster.note(w.registered)
	}
	w.setProfile(nil)
	for _, watcher := range f.watchers {
		if watcher.Removed != nil {
			watcher.Removed(w)
		}
	}
}

func (f *Fleet) setState(w *Worker, state api.WorkerState) {
	if state == w.state {
		return
	}
	if w.state != "" {
		f.states[w.state]--
	}
	if state != "" {
		f.states[state]++
	}
	if list := f.listOf(w.state); list != nil {
		list.Delete(w.Peer())
	}
	if list := f.listOf(state); list != nil {
		list.Set(w.Peer(), w)
	}
	w.state = state
}

// listOf returns the workers in a state, or nil if they are only counted.
func (f *Fleet) listOf(state api.WorkerState) *btree.Map[string, *Worker] {
	switch state {
	case api.WorkerQuarantined:
		return &f.quarantined
	case api.WorkerDraining:
		return &f.draining
	}
	return nil
}

// Draining yields the connected workers that are drained or leaving.
func (f *Fleet) Draining() iter.Seq[*Worker] { return slices.Values(f.draining.Values()) }
