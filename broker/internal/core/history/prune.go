package history

import (
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

const pruneBudget = 10 * clock.RoundBudget

// Prune lets go the runs that are archived and no longer recent. It waits while a look-up is
// under way, since that leaves out the runs which were in memory when it began.
func (h *History) Prune() {
	if h.recalls.asked > 0 {
		return
	}
	for budget := pruneBudget; budget > 0 && h.recent.count > 0; budget-- {
		oldest := h.recent.oldest()
		if oldest.unarchived > 0 || h.staysRecent(oldest) {
			break
		}
		h.recent.remove(oldest)
		h.retire(oldest)
	}
}

// Settle is the history's work of each round. It lets go the runs that were replaced or are no
// longer needed, and starts a look-up if one is wanted.
func (h *History) Settle() {
	h.retireDue()
	h.ask()
}

func (h *History) retireDue() {
	for budget := pruneBudget; budget > 0 && len(h.due) > 0 && h.recalls.asked == 0; budget-- {
		e := h.due[0]
		h.due[0], h.due = nil, h.due[1:]
		if e.unarchived == 0 && !e.isRecent() && e.run.Phase() != jobs.Gone {
			h.retire(e)
		}
	}
}

func (h *History) staysRecent(oldest *entry) bool {
	limits := &h.Config.History
	return h.recent.count <= min(recentRuns, limits.MaxJobs) && h.recent.bytes <= min(recentBytes, limits.MaxBytes) &&
		h.Clock.Now()-oldest.since < recentAge && h.Clock.Wall().Sub(oldest.run.Status().Finished) < limits.MaxAge
}

// retire deletes a run from memory and from the store. If something still needs it, only its long texts go.
func (h *History) retire(e *entry) {
	r := e.run
	if !h.needed(r) && (h.holds[r] == 0 || e.replaced) {
		h.unlist(e)
		delete(h.byRun, r)
		h.table.Move(r, jobs.Gone)
		return
	}
	if e.bytes > smallRun && !r.Status().Slim {
		for _, forget := range h.onSlimmed {
			forget(r)
		}
		request, status := h.slimForm(r)
		h.setRecords(e, request, status)
		if !e.slimInStore {
			h.store(e, request, status)
		}
	}
}

// OnSlimmed has forget called for each run that loses its long texts, which the archive has.
func (h *History) OnSlimmed(forget func(*jobs.Run)) { h.onSlimmed = append(h.onSlimmed, forget) }

// smallRun is the size in bytes up to which a run is not worth slimming.
const smallRun = 1 << 10

func (h *History) slimForm(r *jobs.Run) (records.Request, *records.Status) {
	if r.Spec().Rebuild { // it may have to run again
		return records.Request(strings.Clone(string(r.Request()))), r.Status().Slimmed()
	}
	return h.Commit.Encoder.Slimmed(r.Request()), r.Status().Slimmed()
}

// setRecords also renews the key of the index, which would keep the old request in memory.
func (h *History) setRecords(e *entry, request records.Request, status *records.Status) {
	listed := h.byID[e.run.ID()] == e
	h.unlist(e)
	e.run.SetRecords(request, status)
	if listed {
		h.byID[e.run.ID()] = e
	}
}

func (h *History) store(e *entry, request records.Request, status *records.Status) {
	e.slimInStore = status.Slim
	h.table.Store(e.run, request, status)
}

// Keep puts a recalled run back in the store, since a live run now comes after it and must
// find it after a restart.
func (h *History) Keep(r *jobs.Run) {
	switch {
	case r.Durability() != jobs.Archived:
	case sizeOf(r) > smallRun:
		request, status := h.slimForm(r)
		h.store(h.byRun[r], request, status)
	default:
		h.store(h.byRun[r], r.Request(), r.Status())
	}
}

// Amend stores a change to a run that has its outcome, and has the archive take that too.
func (h *History) Amend(r *jobs.Run) {
	h.save(r)
	if e := h.byRun[r]; e != nil && !r.Status().Slim {
		h.backlog.add(e)
	}
}

func (h *History) save(r *jobs.Run) {
	if e := h.byRun[r]; e != nil && (e.slimInStore || r.Durability() == jobs.Archived) {
		h.store(e, r.Request(), r.Status())
	} else {
		h.table.Save(r)
	}
}
