package graph

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
)

// A Finder returns the latest run of an ID, or nil.
type Finder interface {
	Find(id string) *jobs.Run
	// WhyUnknown returns what can be added to a message about an ID with no run.
	WhyUnknown(id string) string
}

// Resolve finds the runs that a client's new job names. They all exist before it does, so no
// cycle can form. A parent that is not live is ignored.
func (g *Graph) Resolve(named protocol.Options, peer string, runs Finder) (Ties, error) {
	var ties Ties
	if named.Parent != "" {
		if parent := runs.Find(named.Parent); parent != nil && parent.Live() {
			ties.Parent = parent
		}
	}
	if depth := g.Depth(ties.Parent); ties.Parent != nil && depth >= g.Config.Limits.NestingDepth {
		return Ties{}, refusal.New(refusal.ErrLimit, "Jobs are nested %d deep already (limits.nesting_depth).", depth)
	}
	for _, id := range Predecessors(named) {
		before := runs.Find(id)
		if before == nil {
			return Ties{}, refusal.New(refusal.ErrUnknownName, "The job comes after %s, which the broker does not know (meta.after).%s", clip.Quote(id), runs.WhyUnknown(id))
		}
		if peer != "" && g.read(before).refusedTo == peer {
			return Ties{}, refusal.New(refusal.ErrConflict, "The job comes after %s, which was rejected (meta.after).", clip.Quote(id))
		}
		ties.add(before, named)
	}
	return ties, nil
}

// Recall is [Graph.Resolve] for a stored job, which is never refused.
func Recall(named protocol.Options, runs Finder) Ties {
	var ties Ties
	if named.Parent != "" {
		ties.Parent = runs.Find(named.Parent)
	}
	for _, id := range Predecessors(named) {
		before := runs.Find(id)
		if before == nil {
			before = jobs.Lost(id)
		}
		ties.add(before, named)
	}
	return ties
}

// Predecessors returns the IDs of the jobs that a job comes after, each once.
func Predecessors(named protocol.Options) []string {
	ids := slices.Concat(named.After, named.AfterAny)
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (t *Ties) add(before *jobs.Run, named protocol.Options) {
	t.After = append(t.After, before)
	if len(named.AfterAny) == 0 || slices.Contains(named.After, before.ID()) {
		return
	}
	if t.lenient == nil {
		t.lenient = map[*jobs.Run]bool{}
	}
	t.lenient[before] = true
}

// NoteRejected keeps a client whose job was rejected from depending on the earlier run of
// that ID, which may be nil. The client sends a pipeline without waiting for verdicts, so
// its next jobs mean the run that it failed to make.
func (g *Graph) NoteRejected(earlier *jobs.Run, peer string) {
	if earlier != nil && peer != "" {
		g.edit(earlier).refusedTo = strings.Clone(peer)
	}
}

// NoteRepeated undoes [Graph.NoteRejected], since the client has asked for this very run.
func (g *Graph) NoteRepeated(r *jobs.Run, peer string) {
	if n := g.nodes[r]; n != nil && n.refusedTo == peer {
		n.refusedTo = ""
	}
}

// CheckRetry refuses a new run of a finished job if that would fail at once.
func CheckRetry(finished *jobs.Run, runs Finder) error {
	for _, id := range finished.Named().After {
		if before := runs.Find(id); before != nil && !before.Live() && before.State() != records.Succeeded {
			return refusal.New(refusal.ErrConflict, "The job %s comes after %s, which did not succeed: retry that one first.",
				clip.Quote(finished.ID()), clip.Quote(id))
		}
	}
	return nil
}
