package jobs

import (
	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// An Index is runs in the order of their arrival.
type Index = btree.Map[uint64, *Run]

// A Table holds the runs whose outcomes are not stored yet.
type Table struct {
	*env.Env
	specs *specs.Specs

	byID            map[string]*Run // the latest run of each ID
	queued, running Index
	queuedBytes     int64

	onMove, onGone []func(*Run)
	onCount        []func(r *Run, change int)
}

// NewTable returns a table with no runs.
func NewTable(e *env.Env, s *specs.Specs) *Table {
	return &Table{Env: e, specs: s, byID: map[string]*Run{}}
}

// OnGone has forget called for each run that is gone, so that no package keeps anything of it.
func (t *Table) OnGone(forget func(*Run)) { t.onGone = append(t.onGone, forget) }

// OnMove has notice called for a run after each change of its phase.
func (t *Table) OnMove(notice func(*Run)) { t.onMove = append(t.onMove, notice) }

// OnCount has count called with 1 when a run comes to be shown as queued or as running, and with -1 when that ends.
func (t *Table) OnCount(count func(r *Run, change int)) { t.onCount = append(t.onCount, count) }

// Add makes a queued run, and puts its request in the open batch. The spec must be open.
func (t *Table) Add(request records.Request, spec *specs.Spec) *Run {
	r := newRun(t.Commit.NewKey(), request)
	r.spec = spec
	t.byID[r.ID()] = r
	t.list(r, records.Queued)
	t.Commit.SaveEncoded(store.Request, r.seq, string(request))
	return r
}

// Promise accepts a run ahead of its commit. It stays, even if that commit fails.
func (t *Table) Promise(r *Run) {
	r.durability = Promised
	t.Commit.OnceStored(func() { r.durability = Stored })
}

// MarkStored notes that a run's request is committed.
func (t *Table) MarkStored(r *Run) { r.durability = Stored }

// Latest returns the latest run of an ID, or nil if the table has none.
func (t *Table) Latest(id string) *Run { return t.byID[id] }

// Reinstate makes a run the latest of its ID again, after the next one was withdrawn.
func (t *Table) Reinstate(r *Run) {
	if r.phase == Finishing {
		t.byID[r.ID()] = r
	}
}

// Queued returns the runs that are shown as queued, for reading.
func (t *Table) Queued() *Index { return &t.queued }

// Running returns the runs that are shown as running, for reading.
func (t *Table) Running() *Index { return &t.running }

// QueuedBytes returns the size of the queued runs' requests.
func (t *Table) QueuedBytes() int64 { return t.queuedBytes }

// Save puts a run's status in the open batch.
func (t *Table) Save(r *Run) { t.Commit.Save(r.seq, r.Status()) }

// Store puts both records of a finished run in the open batch, in its whole or its slim form.
func (t *Table) Store(r *Run, request records.Request, status *records.Status) {
	r.durability = Stored
	t.Commit.SaveEncoded(store.Request, r.seq, string(request))
	t.Commit.Save(r.seq, status)
}

// SetSpec gives a live run another open spec. It must not be in a scheduler's queue.
func (t *Table) SetSpec(r *Run, spec *specs.Spec) {
	t.unlist(r)
	r.spec = spec
	t.list(r, r.listed)
}

// Finish gives a live run its outcome.
func (t *Table) Finish(r *Run, outcome records.State, message string) {
	s := r.Status()
	s.State, s.Finished, s.Message = outcome, t.Clock.Wall(), message
	t.Move(r, Finishing)
}

// Move takes a run out of its gate and into another phase. It brings the indexes, the counts
// and the store up to date.
func (t *Table) Move(r *Run, to Phase) {
	t.check(r, to)
	r.StopWaiting()
	r.phase = to
	switch to {
	case Queued:
		t.setState(r, records.Queued, records.Queued)
	case GoingAhead, Ahead: // after a restart, it may have started
		t.setState(r, records.Queued, records.Running)
	case Starting, Running, Unclaimed:
		t.setState(r, records.Running, records.Running)
	case Finishing:
		t.Save(r)
	case Finished:
		t.remove(r)
	case Gone:
		t.remove(r)
		t.delete(r)
	}
	for _, notice := range t.onMove {
		notice(r)
	}
}

func (t *Table) setState(r *Run, shown, stored records.State) {
	if r.listed != shown {
		t.unlist(r)
		t.list(r, shown)
	}
	if r.State() != stored {
		r.Status().State = stored
		t.Save(r)
	}
}

func (t *Table) remove(r *Run) {
	if r.listed.Final() && r.phase == Gone {
		return // it left the table when it finished
	}
	t.unlist(r)
	if r.phase == Finished {
		r.listed = r.status.State
	}
	if id := r.ID(); t.byID[id] == r {
		delete(t.byID, id)
	}
}

func (t *Table) delete(r *Run) {
	for _, forget := range t.onGone {
		forget(r)
	}
	if r.durability == Archived {
		return
	}
	t.Commit.Delete(store.Request, r.seq)
	if r.status != nil {
		t.Commit.Delete(store.Status, r.seq)
	}
}

func (t *Table) list(r *Run, state records.State) {
	r.listed = state
	switch state {
	case records.Queued:
		t.queued.Set(r.seq, r)
	case records.Running:
		t.running.Set(r.seq, r)
	}
	t.count(r, 1)
}

func (t *Table) unlist(r *Run) {
	switch r.listed {
	case records.Queued:
		t.queued.Delete(r.seq)
	case records.Running:
		t.running.Delete(r.seq)
	}
	t.count(r, -1)
}

func (t *Table) count(r *Run, change int) {
	switch r.listed {
	case records.Queued:
		t.queuedBytes += int64(change * len(r.request))
		t.specs.CountQueued(r.spec, change)
	case records.Running:
		t.specs.CountRunning(r.spec, change)
	default:
		return
	}
	for _, count := range t.onCount {
		count(r, change)
	}
}
