// Package history owns the finished runs, and decides when they go. Everything else finds a
// run by its ID through [History.Find], and does not know where finished ones are kept.
package history

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
)

// A History is the finished runs, within the limits of the history settings.
type History struct {
	*env.Env
	table *jobs.Table
	graph *graph.Graph

	byID   map[string]*entry // the latest finished run of each ID
	bySeq  jobs.Index        // the same runs
	ring   entry             // joins the ends of the entries that count, which are in the order of their outcomes
	count  int
	bytes  int64
	lapsed map[*jobs.Run]bool // runs that should go, and must first be stored or no longer needed
}

type entry struct {
	run          *jobs.Run
	older, newer *entry // nil once it no longer counts against the limits
	bytes        int64
}

// New returns an empty history.
func New(e *env.Env, table *jobs.Table, g *graph.Graph) *History {
	h := &History{Env: e, table: table, graph: g, byID: map[string]*entry{}, lapsed: map[*jobs.Run]bool{}}
	h.ring.older, h.ring.newer = &h.ring, &h.ring
	g.OnUnneeded(func(r *jobs.Run) {
		if h.lapsed[r] {
			h.expire(r)
		}
	})
	table.OnGone(func(r *jobs.Run) { delete(h.lapsed, r) })
	return h
}

// Find returns the latest run of an ID, live or finished, or nil.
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
	return nil, refusal.New(refusal.ErrNotFound, "No job has the ID %s.", clip.Quote(id))
}

// Runs returns the finished runs, for reading.
func (h *History) Runs() *jobs.Index { return &h.bySeq }

// Add takes a finished run. Extra is the bytes that other packages keep for it.
func (h *History) Add(r *jobs.Run, extra int) {
	if h.lapsed[r] { // a newer run of its ID was accepted first
		h.expire(r)
		return
	}
	e := &entry{run: r, older: h.ring.older, newer: &h.ring, bytes: int64(len(r.Request()) + r.Status().Size() + extra)}
	e.older.newer, h.ring.older = e, e
	h.count, h.bytes = h.count+1, h.bytes+e.bytes
	h.byID[r.ID()] = e
	h.bySeq.Set(r.Seq(), r)
}

// Replace lets a run go, because a newer run of its ID is accepted.
func (h *History) Replace(r *jobs.Run) {
	if r.Phase() != jobs.Gone {
		h.unlist(r)
		h.expire(r)
	}
}

// Prune lets the oldest runs go while the history is past a limit.
func (h *History) Prune() {
	limits := &h.Config.History
	for budget := 10 * clock.RoundBudget; budget > 0 && h.count > 0; budget-- {
		oldest := h.ring.newer
		if h.count <= limits.MaxJobs && h.bytes <= limits.MaxBytes && h.Clock.Wall().Sub(oldest.run.Status().Finished) < limits.MaxAge {
			return
		}
		h.uncount(oldest)
		h.expire(oldest.run)
	}
}

// expire deletes a run, or else notes that it should go as soon as it can.
func (h *History) expire(r *jobs.Run) {
	if r.Phase() != jobs.Finished || h.graph.Needed(r) {
		h.lapsed[r] = true
		return
	}
	h.unlist(r)
	h.table.Move(r, jobs.Gone)
}

func (h *History) unlist(r *jobs.Run) {
	if e := h.byID[r.ID()]; e != nil && e.run == r {
		h.uncount(e)
		delete(h.byID, r.ID())
		h.bySeq.Delete(r.Seq())
	}
}

func (h *History) uncount(e *entry) {
	if e.older != nil {
		e.older.newer, e.newer.older = e.newer, e.older
		e.older, e.newer = nil, nil
		h.count, h.bytes = h.count-1, h.bytes-e.bytes
	}
}
