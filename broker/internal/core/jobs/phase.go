package jobs

import (
	"fmt"
	"slices"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
)

// A Phase is where a run stands. docs/architecture.md has a diagram.
type Phase uint8

// The phases. A run is live in the first six.
const (
	Queued     Phase = iota // it waits at a gate
	GoingAhead              // it is to wait on a busy worker, which gets it once that is stored
	Ahead                   // that worker has been sent it, and has no free slot yet
	Starting                // it has a worker, which gets it once that is stored
	Running                 // its worker has been sent it, or has claimed it
	Unclaimed               // it was running, and its worker has the grace to come back and claim it
	Finishing               // it has its outcome, which no one is told until it is stored
	Finished                // its outcome is stored, and it belongs to the history
	Gone                    // its records are deleted: it was withdrawn, or only the archive has it now
)

func (p Phase) String() string {
	return [...]string{"queued", "going ahead", "ahead", "starting", "running", "unclaimed", "finishing", "finished", "gone"}[p]
}

// Unsent says whether the run has an attempt that its worker is yet to be sent.
func (p Phase) Unsent() bool { return p == Starting || p == GoingAhead }

// moves lists the phases that may follow each one.
var moves = [...][]Phase{
	Queued:     {Starting, GoingAhead, Running, Unclaimed, Finishing, Gone}, // a worker can turn up with the job
	GoingAhead: {Ahead, Starting, Running, Queued, Finishing, Gone},
	Ahead:      {Running, Queued, Unclaimed, Finishing, GoingAhead},
	Starting:   {Running, Queued, Finishing, Gone},
	Running:    {Finishing, Queued, Unclaimed, Running, Starting}, // another worker claims it; it could not be sent
	Unclaimed:  {Running, Queued, Finishing},
	Finishing:  {Finished, Gone},
	Finished:   {Gone},
	Gone:       {},
}

// A Durability says whether a run's request is stored.
type Durability uint8

// The durabilities.
const (
	Unstored Durability = iota // the client waits for its verdict, and a failed commit withdraws the run
	Promised                   // accepted ahead of its commit, as an operator's retry is
	Stored
	Archived // it has left the store, and was recalled from the archive
)

// check reports a move that no run may make. That is a bug in the core. A test stops at it,
// and a broker logs it and goes on, since its other jobs are not affected.
func (t *Table) check(r *Run, to Phase) {
	needsAccept := to == Ahead || to == Running || to == Unclaimed || to == Finished
	if slices.Contains(moves[r.phase], to) && (r.Accepted() || !needsAccept) {
		return
	}
	fault := fmt.Sprintf("the job %s may not go from %v to %v (accepted: %v)", clip.Quote(r.ID()), r.phase, to, r.Accepted())
	if testing.Testing() {
		panic(fault)
	}
	t.Log.Error().Msg("a bug: " + fault)
}
