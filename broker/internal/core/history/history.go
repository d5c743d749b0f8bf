// Package history owns the finished runs that are in memory. It hands each to the archive, lets
// it go a little later, and brings it back when an event names it.
//
// The archive is on disk and outside the core. So whoever needs a run that may have finished
// long ago goes through [History.Recall], and only then calls [History.Find].
package history

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
)

// A finished run stays in memory and in the store within these bounds, and those of the
// history settings. Most of the questions about a job come soon after its outcome.
// Under load, a run then leaves the store before the disk engine has moved it from its journal
// to its tree, which saves that work.
const (
	recentAge   = time.Minute
	recentRuns  = 1024
	recentBytes = 16 << 20
	// unseenAge is how long a run is known while a worker may still have it. A ReCodEx worker
	// that turns up with an unknown job gets that job's result reported.
	unseenAge = time.Hour
)

// A History is those runs.
type History struct {
	*env.Env
	table *jobs.Table
	specs *specs.Specs
	graph *graph.Graph

	byID    map[string]*entry // the latest finished run of each ID
	byRun   map[*jobs.Run]*entry
	recent  ring
	holds   map[*jobs.Run]int
	pins    map[*jobs.Run]int
	early   map[*jobs.Run]bool // replaced before their outcomes were stored
	due     []*entry           // no longer recent, and perhaps free to go
	backlog backlog
	recalls recalls

	onSlimmed []func(*jobs.Run)
}

type entry struct {
	run          *jobs.Run
	older, newer *entry        // nil once it is no longer recent
	since        time.Duration // in memory
	bytes        int64
	unarchived   int  // how often it is in the backlog
	slimInStore  bool // the store has only its slim form
	replaced     bool // a newer run of its ID was accepted
}

// New returns an empty history.
func New(e *env.Env, table *jobs.Table, ss *specs.Specs, g *graph.Graph) *History {
	h := &History{
		Env: e, table: table, specs: ss, graph: g,
		byID: map[string]*entry{}, byRun: map[*jobs.Run]*entry{}, holds: map[*jobs.Run]int{}, pins: map[*jobs.Run]int{},
		early: map[*jobs.Run]bool{},
	}
	h.recent.init()
	h.recalls.byPeer = map[string]int{}
	g.OnUnneeded(h.reconsider)
	table.OnGone(func(r *jobs.Run) {
		delete(h.early, r)
		delete(h.holds, r)
	})
	return h
}

// Find returns the latest run of an ID that is in memory, live or finished, or nil.
func (h *History) Find(id string) *jobs.Run {
	if r := h.table.Latest(id); r != nil {
		return r
	}
	if e := h.byID[id]; e != nil {
		return e.run
	}
	return nil
}

// Get is [History.Find] with a refusal in place of nil.
func (h *History) Get(id string) (*jobs.Run, error) {
	if r := h.Find(id); r != nil {
		return r, nil
	}
	return nil, h.Unknown(id)
}

// Unknown returns the refusal for an ID with no run.
func (h *History) Unknown(id string) error {
	return refusal.New(refusal.ErrNotFound, "No job has the ID %s.%s", clip.Quote(id), h.WhyUnknown(id))
}

// Len counts the finished runs in memory.
func (h *History) Len() int { return len(h.byRun) }

// Add takes a finished run from the table. Extra is the bytes that other packages keep for it.
func (h *History) Add(r *jobs.Run, extra int) {
	e := h.enter(r, extra)
	if s := r.Status(); s.Slim {
		e.slimInStore = true
	} else {
		h.backlog.add(e)
	}
	if h.early[r] || r.Status().Superseded {
		delete(h.early, r)
		h.Replace(r)
		return
	}
	h.byID[r.ID()] = e
	if slices.ContainsFunc(r.Attempts(), func(a records.Attempt) bool { return !a.End.Reported() }) {
		left := min(unseenAge, h.Config.History.MaxAge) - h.Clock.Wall().Sub(r.Status().Finished)
		h.Hold(r)
		h.Clock.After(left, func() { h.Release(r) })
	}
}

func (h *History) enter(r *jobs.Run, extra int) *entry {
	e := &entry{run: r}
	h.byRun[r] = e
	h.refresh(e, extra)
	return e
}

// refresh makes an entry the most recent one.
func (h *History) refresh(e *entry, extra int) {
	h.recent.remove(e)
	e.since, e.bytes = h.Clock.Now(), int64(sizeOf(e.run)+extra)
	h.recent.add(e)
}

func sizeOf(r *jobs.Run) int { return len(r.Request()) + r.Status().Size() }

// Replace notes that a newer run of a run's ID is accepted. The archive keeps both.
func (h *History) Replace(r *jobs.Run) {
	if r.Phase() == jobs.Gone {
		return
	}
	e := h.byRun[r]
	if h.needed(r) && !r.Status().Superseded { // it may stay in the store for longer than the newer one
		r.Status().Superseded = true
		h.save(r)
	}
	if e == nil {
		h.early[r] = true
		return
	}
	e.replaced = true
	h.unlist(e)
	h.recent.remove(e)
	h.due = append(h.due, e)
}

func (h *History) unlist(e *entry) {
	if id := e.run.ID(); h.byID[id] == e {
		delete(h.byID, id)
	}
}

// Hold keeps a run in memory, if only in its slim form, until [History.Release] or [History.Replace].
func (h *History) Hold(r *jobs.Run) { h.holds[r]++ }

// Release takes back one [History.Hold].
func (h *History) Release(r *jobs.Run) {
	if h.holds[r] > 1 {
		h.holds[r]--
		return
	}
	delete(h.holds, r)
	h.reconsider(r)
}

// Pin keeps a run in memory and in the store until [History.Unpin], even if it is replaced.
func (h *History) Pin(r *jobs.Run) { h.pins[r]++ }

// Unpin takes back one [History.Pin].
func (h *History) Unpin(r *jobs.Run) {
	h.pins[r]--
	if h.pins[r] == 0 {
		delete(h.pins, r)
		h.reconsider(r)
	}
}

func (h *History) needed(r *jobs.Run) bool { return h.graph.Needed(r) || h.pins[r] > 0 }

func (h *History) reconsider(r *jobs.Run) {
	if e := h.byRun[r]; e != nil && !e.isRecent() {
		h.due = append(h.due, e)
	}
}
