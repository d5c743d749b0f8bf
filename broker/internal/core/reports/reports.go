// Package reports owns what the frontend and the callbacks have not taken yet: the report of each outcome,
// and reports of faults in the fleet. It says what to send and when. Package report does the sending.
package reports

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/commit"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/outbox"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// shortMessage bounds a report's message in a list, and in a report that is made
// while limits.report_bytes is used up.
const shortMessage = 4 << 10

// Reports is the pending and the parked reports.
//
// A destination's reports about one job ID form a line, and only the oldest is sent. The next goes
// once the deletion of that one is committed. Any sooner, and a crash could bring the
// older report back after the destination has had the newer one.
type Reports struct {
	*env.Env
	history *history.History

	pending, parked btree.Map[uint64, *report] // of all destinations
	frontend        destination
	callbacks       map[string]*destination
	failing         failing
	unstored        *commit.Queue[*report]
	errors          clock.Allowance
}

// A report is kept in the store until its destination has taken it.
type report struct {
	records.Report
	key   uint64
	stage stage
	about *jobs.Run // until the report is stored

	older, newer *report // about other runs of the same job ID
}

type stage uint8

const (
	unstored stage = iota // new or replayed, and not committed yet
	waiting               // for an older report, or for its destination to be configured
	sent                  // the sender tries it until it is taken or parked
	parked
	deleted
)

// New returns Reports with none to deliver.
func New(e *env.Env, h *history.History) *Reports {
	rs := &Reports{Env: e, history: h, callbacks: map[string]*destination{}}
	rs.frontend = destination{configured: e.Config.Notifier.Address != "", lines: lines{}}
	rs.SetCallbacks(e.Config.Callbacks)
	rs.unstored = commit.NewQueue(e.Commit, commit.Reports, rs.stored)
	return rs
}

// Restore takes a stored report. They come oldest first.
func (rs *Reports) Restore(key uint64, value string) error {
	stored, err := records.DecodeReport(value)
	r := &report{Report: stored, key: key}
	rs.to(r).lines.join(r)
	rs.list(r)
	if r.Parked {
		r.stage = parked
		rs.dropIfParked(r.older)
	} else {
		rs.stored(r)
	}
	return err
}

// Counts returns how many reports are pending, and how many are parked.
func (rs *Reports) Counts() (pending, parked int) { return rs.pending.Len(), rs.parked.Len() }

// Outcome puts the frontend's report of a run's outcome in the open batch.
func (rs *Reports) Outcome(run *jobs.Run) {
	if !rs.frontend.configured || run.Request().Origin() == records.Rebuild {
		return
	}
	r := &report{Report: records.Report{JobID: run.ID(), OK: run.State() == records.Succeeded}, about: run}
	if !r.OK {
		r.Message = run.Status().Message
	}
	if rs.tooLarge(rs.frontend.pendingBytes) { // jobs that were accepted earlier still end
		r.Message = clip.Noted(r.Message, shortMessage, "by limits.report_bytes")
	}
	rs.add(r)
}

// Fault tells the frontend of a fault in the fleet. ReCodEx e-mails its administrator.
func (rs *Reports) Fault(message string) {
	if !rs.frontend.configured || rs.CheckRoom() != nil {
		return
	}
	allowed := rs.errors.Take(rs.Clock.Now(), time.Minute, rs.Config.Limits.ErrorReports)
	if allowed {
		rs.add(&report{Report: records.Report{Message: message}})
	}
}

// Withdraw deletes the reports of a run that was rejected after all, if it has any.
func (rs *Reports) Withdraw(run *jobs.Run) {
	rs.withdrawFrom(&rs.frontend, run)
	if d := rs.callbacks[run.Spec().Callback]; d != nil {
		rs.withdrawFrom(d, run)
	}
}

func (rs *Reports) withdrawFrom(d *destination, run *jobs.Run) {
	for r := d.lines[run.ID()]; r != nil; r = r.older {
		if r.about == run && r.stage != deleted {
			rs.delete(r)
			return
		}
	}
}

func (rs *Reports) add(r *report) {
	r.key, r.Created = rs.Commit.NewKey(), rs.Clock.Wall()
	rs.to(r).lines.join(r)
	rs.queue(r)
}

func (rs *Reports) queue(r *report) {
	r.stage, r.Parked, r.Reason = unstored, false, ""
	rs.list(r)
	rs.Commit.Save(r.key, &r.Report)
	rs.unstored.Add(r)
}

func (rs *Reports) stored(r *report) {
	r.about = nil
	if r.stage == unstored {
		r.stage = waiting
		rs.sendInTurn(r)
	}
}

// sendInTurn sends a waiting report if it is the first in its line. The report may be nil.
func (rs *Reports) sendInTurn(r *report) {
	if r == nil || r.stage != waiting {
		return
	}
	rs.dropIfParked(r.older)
	if r.older != nil || !rs.to(r).configured {
		return
	}
	r.stage = sent
	out := outbox.Report{Seq: r.key, JobID: r.JobID, OK: r.OK, Message: r.Message}
	if r.Callback == nil {
		rs.Out.Reports = append(rs.Out.Reports, out)
		return
	}
	out.Message = r.Callback.Body
	rs.Out.Callbacks = append(rs.Out.Callbacks, outbox.Callback{Name: r.Callback.Name, Report: out})
}

// Taken deletes a report that its destination has taken.
func (rs *Reports) Taken(key uint64) {
	if r, known := rs.pending.Get(key); known {
		rs.delete(r)
	}
}

func (rs *Reports) delete(r *report) {
	rs.unlist(r)
	r.stage = deleted
	rs.Commit.Delete(store.Report, r.key)
	if r.newer == nil {
		rs.to(r).lines.leave(r)
		return
	}
	rs.Commit.OnceStored(func() {
		next := r.newer
		rs.to(r).lines.leave(r)
		rs.sendInTurn(next)
	})
}
