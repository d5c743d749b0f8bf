// Package jobs owns the live runs: their phases, their indexes and their counts. A run
// changes its phase only through [Table.Move]. Why it does so is decided elsewhere.
package jobs

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/protocol"
)

// A Run is one life of a job ID, from its eval to its outcome. There may be millions, so it
// holds only what every run has. Other packages keep what they know of a run in their own maps.
type Run struct {
	seq     uint64
	request records.Request
	status  *records.Status // nil until something happens to it
	spec    *specs.Spec
	gate    Gate

	idEnd      uint32 // the ID is request[idStart:idEnd]
	idStart    uint8
	phase      Phase
	durability Durability
	listed     records.State // the index that has it: Queued, Running, or none if it is an outcome
}

// A Gate is something that runs wait for. It owns the set of those that do.
type Gate interface {
	// Drop takes a run out of that set.
	Drop(*Run)
	// Why says, with no search, why the run waits.
	Why(*Run) string
}

func newRun(seq uint64, request records.Request) *Run {
	start, end := request.IDSpan()
	return &Run{seq: seq, request: request, idStart: uint8(start), idEnd: uint32(end)}
}

// Lost returns a stand-in for a run that others refer to, and that a salvage has lost.
func Lost(id string) *Run {
	r := newRun(0, new(records.Encoder).Request(records.Submitted, time.Time{}, protocol.Eval{ID: id}, nil, false))
	r.phase = Gone
	return r
}

// FromArchive returns a finished run that has left the store.
func FromArchive(seq uint64, request records.Request, status *records.Status, spec *specs.Spec) *Run {
	r := newRun(seq, request)
	r.status, r.spec, r.phase, r.durability, r.listed = status, spec, Finished, Archived, status.State
	return r
}

// SetRecords gives a finished run its slim form, or its whole one again.
func (r *Run) SetRecords(request records.Request, status *records.Status) {
	start, end := request.IDSpan()
	r.request, r.status, r.idStart, r.idEnd = request, status, uint8(start), uint32(end)
}

// Seq returns the run's key in the store, which is also its place in the order of arrival.
func (r *Run) Seq() uint64 { return r.seq }

// ID returns the job's ID.
func (r *Run) ID() string { return string(r.request[r.idStart:r.idEnd]) }

// Request returns the job as it was submitted.
func (r *Run) Request() records.Request { return r.request }

// Found says whether a worker brought the job along, so that its payload is unknown.
func (r *Run) Found() bool { return r.request.Origin() == records.Found }

// RepeatedBy says whether an eval with the run's ID asks for the same. If all that is left of
// the run is its slim form, it is taken to.
func (r *Run) RepeatedBy(eval protocol.Eval) bool {
	return !r.Found() && (r.status != nil && r.status.Slim || r.request.Repeats(eval))
}

// Spec returns the run's parsed headers and options.
func (r *Run) Spec() *specs.Spec { return r.spec }

// Named parses the run's options, for those that are its alone and so are not in its spec.
// If it has none of those, or they cannot be read, it returns the zero value.
func (r *Run) Named() protocol.Options {
	named, _ := specs.Named(r.request.Meant(nil))
	return named
}

// Phase returns where the run stands.
func (r *Run) Phase() Phase { return r.phase }

// Durability returns whether its request is stored.
func (r *Run) Durability() Durability { return r.durability }

// Accepted says whether the broker has promised the run an outcome.
func (r *Run) Accepted() bool { return r.durability != Unstored }

// Live says whether the run has yet to get its outcome.
func (r *Run) Live() bool { return r.phase < Finishing }

// State returns the run's state, including an outcome that is not stored yet.
func (r *Run) State() records.State {
	if r.status == nil {
		return records.Queued
	}
	return r.status.State
}

// Shown returns the state that peers and operators see. They see an outcome only once it is stored.
func (r *Run) Shown() records.State { return r.listed }

// Status returns the run's attempts and outcome. Call [Table.Save] after a change.
func (r *Run) Status() *records.Status {
	if r.status == nil {
		r.status = new(records.Status)
	}
	return r.status
}

// Attempts returns the run's attempts, oldest first.
func (r *Run) Attempts() []records.Attempt {
	if r.status == nil {
		return nil
	}
	return r.status.Attempts
}

// Begun is [Run.Attempts] without one that only waits on its worker.
func (r *Run) Begun() []records.Attempt {
	if all := r.Attempts(); r.phase == GoingAhead || r.phase == Ahead {
		return all[:len(all)-1]
	}
	return r.Attempts()
}

// Failures returns how many of its attempts have counted against it.
func (r *Run) Failures() int {
	if r.status == nil {
		return 0
	}
	return r.status.Failures
}

// Replaces returns the outcome of the run that this one replaces in its batch, if that is final.
func (r *Run) Replaces() records.State {
	if r.status == nil {
		return records.Queued
	}
	return r.status.Replaces
}

// Dispatched says whether the run may ever have reached a worker.
func (r *Run) Dispatched() bool {
	n := len(r.Attempts())
	return n > 1 || n == 1 && !r.phase.Unsent()
}

// Priority returns the priority that an operator has set, or else the job's own.
func (r *Run) Priority() int {
	if r.status != nil && r.status.HasPriority {
		return r.status.Priority
	}
	return r.spec.Priority
}

// Age returns the time since the job arrived.
func (r *Run) Age(now time.Time) time.Duration { return max(now.Sub(r.request.Time()), 0) }

// Gate returns what the run waits for, or nil.
func (r *Run) Gate() Gate { return r.gate }

// WaitAt notes that a gate has taken the run into its set.
func (r *Run) WaitAt(g Gate) {
	r.StopWaiting()
	r.gate = g
}

// StopWaiting takes the run out of its gate, if it is at one. Every change of phase does so too.
func (r *Run) StopWaiting() {
	if g := r.gate; g != nil {
		r.gate = nil
		g.Drop(r)
	}
}

// Released notes that the run's gate has already taken it out of its set.
func (r *Run) Released() { r.gate = nil }
