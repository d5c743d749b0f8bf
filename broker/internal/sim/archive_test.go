package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/history/historytest"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

var errArchive = errors.New("disk I/O error")

// An archive is the one in memory, behind writes and look-ups that take time, fail or hang.
type archive struct {
	*world
	historytest.Archive
	failsUntil, hangsUntil time.Duration

	writing   []records.Finished // nil once it has landed or been lost
	restUntil time.Duration      // the broker gathers runs between its writes
	lookups   int                // under way
	forgotten map[string]uint64  // by ID, the latest run that it has called forgotten
}

func newArchive(w *world) *archive {
	return &archive{world: w, Archive: historytest.Archive{Limits: w.cfg.History}, forgotten: map[string]uint64{}}
}

func (a *archive) falter() {
	if until := a.spell(50*ms, 15*time.Second); a.chance(0.5) {
		a.failsUntil = until
	} else {
		a.hangsUntil = until
	}
}

// later takes one step of a write or a look-up, unless the broker crashes first.
func (a *archive) later(step func()) {
	took, life := a.between(100*time.Microsecond, pick(a.world, 3*ms, 300*ms)), a.host.life
	a.sawIf(a.now < a.hangsUntil, "archive that hangs")
	a.after(max(a.hangsUntil-a.now, 0)+took, func() {
		if life == a.host.life && a.host.survives() {
			step()
		}
	})
}

// begin starts the next write, if one is due.
func (a *archive) begin() {
	if a.now < a.restUntil {
		return
	}
	chunk := a.host.core.TakeFinished(pick(a.world, 1, 3, 1000, 1000))
	if len(chunk) == 0 {
		return
	}
	a.require(a.writing == nil, "the core gave a chunk while another was being written")
	for _, f := range chunk {
		a.ledger.checkFinished(f)
	}
	a.writing = chunk
	a.later(func() {
		var err error
		if a.now < a.failsUntil {
			err = errArchive
			a.perhapsLand("failed write of the archive")
		} else {
			a.land()
		}
		a.host.post(a.host.life, func() {
			a.logf("the archive's write: %v", err)
			a.restUntil = a.now + a.between(ms, pick(a.world, 10*ms, time.Second))
			a.host.core.Archived(err)
		})
	})
}

func (a *archive) crashed() {
	if a.lookups = 0; a.writing != nil {
		a.perhapsLand("crash with a write of the archive")
	}
}

func (a *archive) perhapsLand(what string) {
	if a.chance(0.5) {
		a.saw(what + " that landed")
		a.land()
	} else {
		a.saw(what + " that did not land")
		a.writing = nil
	}
}

func (a *archive) land() {
	a.Put(a.writing)
	for _, f := range a.writing {
		a.logf("archived: %s (%d)", f.Request.ID(), f.Seq)
		a.ledger.runs[f.Seq].archived = true
	}
	a.writing = nil
}

// lookUp reads at one time and answers at a later one, so its answer can be out of date.
func (a *archive) lookUp(ids []string) {
	a.require(a.lookups == 0, "the core asks for a look-up while another is under way")
	a.logf("look-up of %q", ids)
	a.lookups, ids = 1, slices.Clone(ids)
	a.later(func() {
		found, forgotten := a.Find(ids, a.wall())
		var err error
		if a.now < a.failsUntil {
			a.saw("failed look-up")
			found, forgotten, err = nil, nil, errArchive
		}
		a.sawIf(len(found) > 0, "recalled run")
		a.sawIf(len(forgotten) > 0, "forgotten run")
		for id := range forgotten {
			a.forgotten[id] = a.ledger.lastArchived(id).key
		}
		a.later(func() {
			a.host.post(a.host.life, func() {
				a.logf("the look-up finds %d: %v", len(found), err)
				a.lookups = 0
				a.host.core.Recalled(found, forgotten, err)
			})
		})
	})
}

func (l *ledger) lastArchived(id string) *run {
	for _, r := range slices.Backward(l.byID[id]) {
		if r.archived {
			return r
		}
	}
	return nil
}

// checkFinished requires that the archive gets a run whole, and with its one stored outcome.
func (l *ledger) checkFinished(f records.Finished) {
	r := l.runs[f.Seq]
	l.require(r != nil && r.finished(), "the archive gets %s before its outcome is stored", f.Request.ID())
	s, err := records.DecodeStatus(f.Status)
	l.require(err == nil, "the archive cannot read the status of %s: %v", r.id, err)
	l.require(!s.Slim && f.Request == r.request, "the archive gets %s in its slim form", r.id)
	l.require(sameOutcome(s, &r.status), "the archive gets a second outcome of %s: %s after %s", r.id, s.State.Name(), r.status.State.Name())
	l.require(f.Batch == r.options.Batch, "the archive gets %s in the batch %q", r.id, f.Batch)
	l.sawIf(r.archived, "run that is archived again")
}

func sameOutcome(s, first *records.Status) bool {
	return s.State == first.State && s.Finished.Equal(first.Finished) && (s.Slim || s.Message == first.Message && s.Result == first.Result)
}

// checkLatest requires that an ID does not mean an older run than its latest sure one.
// After a recall, it must also be known, unless the archive has forgotten it.
func (l *ledger) checkLatest(id string, recalled bool) {
	for _, r := range slices.Backward(l.byID[id]) {
		if !r.sure() {
			continue
		}
		view, err := l.host.core.Job(id)
		if err != nil {
			l.require(!recalled || l.archive.forgotten[id] >= r.key, "%s is unknown, though the archive has not forgotten it", id)
			return
		}
		l.sawIf(len(l.byID[id]) > 1 && r.finished(), "latest of several runs")
		l.require(!view.SubmittedAt.Before(r.request.Time()), "%s means its run of %v, and not that of %v", id, view.SubmittedAt.Sub(epoch), r.request.Time().Sub(epoch))
		return
	}
}
