// Package gates takes a queued run past each thing that it may have to wait for. Each gate
// owns the runs that wait at it, and most live in the package that knows when they can go on.
//
// To add a reason to wait, write a [Checkpoint] and add it to the list in core.New.
package gates

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A Checkpoint is a gate that every queued run must pass.
type Checkpoint interface {
	jobs.Gate
	// Stops says whether the run cannot pass. The checkpoint has then made it wait, or failed it.
	Stops(*jobs.Run) bool
}

// An Explainer is a gate that can say more of one run's wait than [jobs.Gate.Why], at a higher cost.
type Explainer interface {
	Explain(*jobs.Run, *api.Waiting)
}

// A Line is the checkpoints in their order. The last is the queue for a worker, which stops every run.
type Line struct {
	checkpoints []Checkpoint
	fail        func(r *jobs.Run, message string)
	onEnter     []func(*jobs.Run)
}

// NewLine returns a line with no checkpoints yet. A run that can never pass goes to fail.
func NewLine(fail func(r *jobs.Run, message string)) *Line { return &Line{fail: fail} }

// Set gives the line its checkpoints.
func (l *Line) Set(checkpoints ...Checkpoint) { l.checkpoints = checkpoints }

// OnEnter has reset called for a run each time that it starts along the line.
func (l *Line) OnEnter(reset func(*jobs.Run)) { l.onEnter = append(l.onEnter, reset) }

// Enter sends a queued run along the line from its start.
func (l *Line) Enter(r *jobs.Run) {
	r.StopWaiting()
	for _, reset := range l.onEnter {
		reset(r)
	}
	for _, c := range l.checkpoints {
		if c.Stops(r) {
			return
		}
	}
}

// Resume is [Line.Enter] for a run that may have left a gate since that decided to let it go.
func (l *Line) Resume(r *jobs.Run, from jobs.Gate) {
	if r.Gate() == from {
		l.Enter(r)
	}
}

// Fail gives a live run its outcome, for a reason that is not a worker's result.
func (l *Line) Fail(r *jobs.Run, message string) { l.fail(r, message) }
