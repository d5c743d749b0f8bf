package graph

import (
	"iter"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

// Reliant yields the live runs that fail unless this one succeeds.
func (g *Graph) Reliant(r *jobs.Run) iter.Seq[*jobs.Run] {
	return func(yield func(*jobs.Run) bool) {
		for _, dependant := range g.read(r).dependants {
			if dependant.Live() && !g.read(dependant).lenient[r] && !yield(dependant) {
				return
			}
		}
	}
}
