package graph

import (
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// Stops implements [gates.Checkpoint].
func (g *Graph) Stops(r *jobs.Run) bool {
	if !r.Spec().Dependant || g.read(r).unmet == 0 {
		return false
	}
	r.WaitAt(g)
	return true
}

// Drop implements [jobs.Gate]. The waiting set is the dependants in the nodes, which are checked as they are read.
func (g *Graph) Drop(*jobs.Run) {}

// Why implements [jobs.Gate].
func (g *Graph) Why(r *jobs.Run) string {
	return fmt.Sprintf("It waits for %d of the jobs that it comes after.", g.read(r).unmet)
}

// tell lets dependants know that a run has ended. It works in steps, so that a long
// chain fails in a loop and not in a recursion.
func (g *Graph) tell(dependants []*jobs.Run, before *jobs.Run) {
	clock.Each(g.Clock, dependants, func(r *jobs.Run) {
		switch {
		case !r.Live():
		case g.nodes[r].metBy(before):
			g.meet(r)
		default:
			g.line.Fail(r, fmt.Sprintf("The job %s, which this one comes after, %s.", clip.Quote(before.ID()), howItEnded(before)))
		}
	})
}

func (g *Graph) meet(r *jobs.Run) {
	n := g.nodes[r]
	n.unmet--
	if n.unmet == 0 {
		g.line.Resume(r, g)
	}
}

func howItEnded(r *jobs.Run) string {
	switch {
	case !r.Accepted():
		return "was not accepted"
	case r.State() == records.Cancelled:
		return "was cancelled"
	}
	return "failed"
}
