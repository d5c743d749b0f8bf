package reservations

import (
	"fmt"
	"maps"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/registry"
)

// of returns the reservation that a run names, or nil if it names none or that has ended.
// A later reservation of the same name is not the run's.
func (rs *Reservations) of(run *jobs.Run) *reservation {
	if run.Spec().Reservation == "" {
		return nil
	}
	if r, exists := rs.byName.Get(run.Spec().Reservation); exists && r.key < run.Seq() {
		return r
	}
	return nil
}

// Within returns a run's reservation as the worker knows it, or nil if it has none on that worker.
func (rs *Reservations) Within(run *jobs.Run, w *fleet.Worker) *registry.Reservation {
	if r := rs.of(run); r != nil && r.worker == w {
		return &r.aside
	}
	return nil
}

// Check refuses a new job that could not run in the reservation that it names.
func (rs *Reservations) Check(spec *specs.Spec) error {
	r, exists := rs.byName.Get(spec.Reservation)
	if !exists {
		return unknown(refusal.ErrUnknownName, spec.Reservation)
	}
	if why := r.whyUnfit(spec); why != "" {
		return refusal.New(refusal.ErrConflict, "%s", why)
	}
	return nil
}

// whyUnfit says why a job could never run in the reservation, or is empty.
func (r *reservation) whyUnfit(spec *specs.Spec) string {
	for _, name := range slices.Sorted(maps.Keys(spec.Needs)) {
		if len(r.Needs) > 0 && spec.Needs[name] > r.Needs[name] {
			return fmt.Sprintf("The reservation %s has too little %s: the job needs %v.", clip.Quote(r.Name), name, spec.Needs[name])
		}
	}
	if r.worker == nil {
		return ""
	}
	obstacle := spec.Unfit(r.worker.Profile())
	if obstacle == "" {
		return ""
	}
	return fmt.Sprintf("The worker of the reservation %s %s.", clip.Quote(r.Name), obstacle)
}

// Add gives a live run its place in its reservation, if it names one. It keeps that place
// while it waits at other gates, so that the jobs run in the order of their arrival.
func (rs *Reservations) Add(run *jobs.Run) {
	r := rs.of(run)
	if r == nil {
		return
	}
	r.runs.Set(run.Seq(), run)
	if depth := rs.graph.Depth(run); depth > 0 {
		r.nested = append(r.nested, make([]jobs.Index, max(depth-len(r.nested), 0))...)
		r.nested[depth-1].Set(run.Seq(), run)
	}
}

// Remove undoes [Reservations.Add] for a run that is ending.
func (rs *Reservations) Remove(run *jobs.Run) {
	r := rs.of(run)
	if r == nil {
		return
	}
	r.runs.Delete(run.Seq())
	if depth := rs.graph.Depth(run); depth > 0 {
		r.nested[depth-1].Delete(run.Seq())
	}
	rs.markDue(r)
}

// turn returns the run whose turn it is, and the running ones that have let it in. The order
// is strict, except that a run which waits lets in the runs that it waits for, and those that
// are nested deeper.
func (rs *Reservations) turn(r *reservation) (run *jobs.Run, waiting []*jobs.Run) {
	_, run, _ = r.runs.Min()
	for run != nil && rs.attempts.Lends(run) {
		waiting = append(waiting, run)
		run = rs.letInBy(r, run)
	}
	return run, waiting
}

// letInBy returns the first of the later runs that a waiting one lets in, or nil.
func (rs *Reservations) letInBy(r *reservation, waiting *jobs.Run) (first *jobs.Run) {
	later := waiting.Seq() + 1
	for awaited := range rs.attempts.Awaited(waiting, later) {
		if _, here := r.runs.Get(awaited.Seq()); here {
			first = awaited
			break
		}
	}
	for depth := rs.graph.Depth(waiting); depth < len(r.nested); depth++ {
		r.nested[depth].Ascend(later, func(seq uint64, run *jobs.Run) bool {
			if first == nil || seq < first.Seq() {
				first = run
			}
			return false
		})
	}
	return first
}
