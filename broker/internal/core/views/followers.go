package views

import "github.com/evalbroker/evalbroker/broker/internal/core/jobs"

// Followers are the live runs that end at once if another one does, by their Seqs.
type Followers struct {
	Dependants []uint64 // they fail unless it succeeds
	Nested     []uint64 // they are cancelled if it is
}

// Followers returns those of a run, which has none unless it is live.
func (v *Views) Followers(seq uint64) (f Followers) {
	r := v.liveRun(seq)
	if r == nil {
		return f
	}
	for dependant := range v.of.Graph.Reliant(r) {
		f.Dependants = append(f.Dependants, dependant.Seq())
	}
	addNested := func(child *jobs.Run) {
		if child.Live() {
			f.Nested = append(f.Nested, child.Seq())
		}
	}
	for child := range v.of.Attempts.Awaited(r, 0) {
		addNested(child)
	}
	for _, child := range v.of.Graph.Children(r) {
		addNested(child)
	}
	return f
}
