// Package graph owns the ties between runs: which comes after which, and which is nested in
// which. It is the gate at which a run waits for its dependencies.
package graph

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// shownDependants bounds the dependants that a job's page lists.
const shownDependants = 1000

// A Graph has a node for each run that has any tie.
type Graph struct {
	*env.Env
	line       *gates.Line
	nodes      map[*jobs.Run]*node
	onUnneeded []func(*jobs.Run)
}

type node struct {
	after      []*jobs.Run
	unmet      int                // how many of those it still waits for
	lenient    map[*jobs.Run]bool // those for which any outcome will do
	dependants []*jobs.Run        // some may have finished
	needed     int                // how many of those are live
	refusedTo  string             // the client whose latest job with this ID was rejected

	depth    int         // of nesting
	children []*jobs.Run // while it is live; some may have finished
}

// Ties are the runs that a new one names.
type Ties struct {
	Parent *jobs.Run // nil for none
	After  []*jobs.Run

	lenient map[*jobs.Run]bool // those of After that only after_any names
}

// New returns a graph with no ties.
func New(e *env.Env, table *jobs.Table, line *gates.Line) *Graph {
	g := &Graph{Env: e, line: line, nodes: map[*jobs.Run]*node{}}
	table.OnGone(g.forget)
	return g
}

// OnUnneeded has release called for a run when the last live run that comes after it has ended.
func (g *Graph) OnUnneeded(release func(*jobs.Run)) { g.onUnneeded = append(g.onUnneeded, release) }

// read returns a copy of a run's node, which is empty if it has none.
func (g *Graph) read(r *jobs.Run) node {
	if n := g.nodes[r]; n != nil {
		return *n
	}
	return node{}
}

func (g *Graph) edit(r *jobs.Run) *node {
	n := g.nodes[r]
	if n == nil {
		n = new(node)
		g.nodes[r] = n
	}
	return n
}

func (g *Graph) forget(r *jobs.Run) {
	if !g.Needed(r) {
		delete(g.nodes, r)
	}
}

// Needed says whether a live run comes after this one. It is then kept, with its output.
func (g *Graph) Needed(r *jobs.Run) bool { return g.read(r).needed > 0 }

// After returns the runs that a live one comes after.
func (g *Graph) After(r *jobs.Run) []*jobs.Run { return g.read(r).after }

// Dependants returns the first of the runs that come after this one.
func (g *Graph) Dependants(r *jobs.Run) []*jobs.Run {
	all := g.read(r).dependants
	return all[:min(len(all), shownDependants)]
}

// Depth returns how deeply a run is nested, which is 0 for one with no parent.
func (g *Graph) Depth(r *jobs.Run) int { return g.read(r).depth }

// Children returns the runs that a live one has submitted. Some may have finished.
func (g *Graph) Children(r *jobs.Run) []*jobs.Run { return g.read(r).children }

// Bind gives a live run its ties.
func (g *Graph) Bind(r *jobs.Run, ties Ties) {
	if ties.Parent != nil {
		g.edit(r).depth = g.Depth(ties.Parent) + 1
		g.addChild(ties.Parent, r)
	}
	if len(ties.After) == 0 {
		return
	}
	n := g.edit(r)
	n.after, n.lenient = ties.After, ties.lenient
	for _, before := range ties.After {
		g.addDependant(before, r)
		if n.metBy(before) {
			continue
		}
		n.unmet++
		if !before.Live() {
			g.tell([]*jobs.Run{r}, before)
		}
	}
}

// metBy says whether a run that this one comes after has ended in a way that lets it go on.
func (n *node) metBy(before *jobs.Run) bool {
	return before.State() == records.Succeeded || n.lenient[before] && before.State().Final()
}

// Endings returns how the runs that a live one comes after have ended, if any outcome of some would do.
func (g *Graph) Endings(r *jobs.Run) (endings []protocol.Ending) {
	if n := g.read(r); len(n.lenient) > 0 {
		for _, before := range n.after {
			endings = append(endings, protocol.Ending{ID: before.ID(), State: before.State().Name()})
		}
	}
	return endings
}

func ended(r *jobs.Run) bool { return !r.Live() }

func (g *Graph) addDependant(before, r *jobs.Run) {
	n := g.edit(before)
	if len(n.dependants) > 2*n.needed+shownDependants {
		n.dependants = slices.DeleteFunc(slices.Clone(n.dependants), ended) // tell may be reading the old slice
	}
	n.dependants = append(n.dependants, r)
	n.needed++
}

func (g *Graph) addChild(parent, child *jobs.Run) {
	if !parent.Live() {
		return
	}
	n := g.edit(parent)
	if len(n.children) == cap(n.children) {
		live := slices.DeleteFunc(n.children, ended)
		n.children = slices.Grow(live, len(live))
	}
	n.children = append(n.children, child)
}

// Unbind takes a run that is ending. It no longer needs those that it came after, and
// those that come after it go on or fail.
func (g *Graph) Unbind(r *jobs.Run) {
	n := g.nodes[r]
	if n == nil {
		return
	}
	for _, before := range n.after {
		g.release(before)
	}
	n.after, n.lenient, n.children = nil, nil, nil
	g.tell(n.dependants, r)
}

func (g *Graph) release(before *jobs.Run) {
	n := g.nodes[before]
	n.needed--
	switch {
	case n.needed > 0:
	case before.Phase() == jobs.Gone:
		delete(g.nodes, before)
	default:
		for _, release := range g.onUnneeded {
			release(before)
		}
	}
}
