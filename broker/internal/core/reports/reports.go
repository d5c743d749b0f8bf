// Package reports owns what the frontend has not taken yet: the report of each outcome, and
// reports of faults in the fleet. It says what to send and when. Package report does the sending.
package reports

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/commit"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/outbox"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// shortMessage bounds a report's message in a list, and in a report that is made
// while limits.report_bytes is used up.
const shortMessage = 4 << 10

// Reports is the pending and the parked reports.
//
// The reports about one job ID form a line, and only the oldest is sent. The next goes
// once the deletion of that one is committed. Any sooner, and a crash could bring the
// older report back after the frontend has had the newer one.
type Reports struct {
	*env.Env
	history *history.History

	pending, parked reportList
	lines           lines
	failing         failing
	unstored        *commit.Queue[*report]
	errors          clock.Allowance
}

// A report is kept in the store until the frontend has taken it.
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
	waiting               // for an older report, or for notifier.address to be set
	sent                  // the sender tries it until it is taken or parked
	parked
	deleted
)

// New returns Reports with none to deliver.
func New(e *env.Env, h *history.History) *Reports {
	rs := &Reports{Env: e, history: h, lines: lines{}}
	rs.unstored = commit.NewQueue(e.Commit, commit.Reports, rs.stored)
	return rs
}

// Restore takes a stored report. They come oldest first.
func (rs *Reports) Restore(key uint64, value string) error {
	stored, err := records.DecodeReport(value)
	r := &report{Report: stored, key: key}
	rs.lines.join(r)
	if r.Parked {
		r.stage = parked
		rs.parked.add(r)
		rs.dropIfParked(r.older)
	} else {
		rs.pending.add(r)
		rs.stored(r)
	}
	return err
}

// Counts returns how many reports are pending, and how many are parked.
func (rs *Reports) Counts() (pending, parked int) { return rs.pending.Len(), rs.parked.Len() }

func (rs *Reports) haveFrontend() bool { return rs.Config.Notifier.Address != "" }

// CheckRoom says why the broker takes on no work that would add a report.
func (rs *Reports) CheckRoom() error {
	switch limits := &rs.Config.Limits; {
	case !rs.haveFrontend(): // no report is made
		return nil
	case rs.pending.Len() >= limits.Reports:
		return refusal.New(refusal.ErrLimit, "The frontend has not taken the last %d reports (limits.reports).", limits.Reports)
	case rs.tooLarge(&rs.pending):
		return refusal.New(refusal.ErrLimit, "The reports that the frontend has not taken hold over %d bytes (limits.report_bytes).", limits.ReportBytes)
	}
	return nil
}

func (rs *Reports) tooLarge(l *reportList) bool {
	return rs.Config.Limits.ReportBytes > 0 && l.bytes > rs.Config.Limits.ReportBytes
}

// Outcome puts the report of a run's outcome in the open batch.
func (rs *Reports) Outcome(run *jobs.Run) {
	if !rs.haveFrontend() || run.Request().Origin() == records.Rebuild {
		return
	}
	r := &report{Report: records.Report{JobID: run.ID(), OK: run.State() == records.Succeeded}, about: run}
	if !r.OK {
		r.Message = run.Status().Message
	}
	if rs.tooLarge(&rs.pending) { // jobs that were accepted earlier still end
		r.Message = clip.Noted(r.Message, shortMessage, "by limits.report_bytes")
	}
	rs.add(r)
}

// Fault tells the frontend of a fault in the fleet. ReCodEx e-mails its administrator.
func (rs *Reports) Fault(message string) {
	if !rs.haveFrontend() || rs.CheckRoom() != nil {
		return
	}
	allowed := rs.errors.Take(rs.Clock.Now(), time.Minute, rs.Config.Limits.ErrorReports)
	if allowed {
		rs.add(&report{Report: records.Report{Message: message}})
	}
}

// Withdraw deletes the report of a run that was rejected after all, if it has one.
func (rs *Reports) Withdraw(run *jobs.Run) {
	for r := rs.lines[run.ID()]; r != nil; r = r.older {
		if r.about == run && r.stage != deleted {
			rs.delete(r)
			return
		}
	}
}

func (rs *Reports) add(r *report) {
	r.key, r.Created = rs.Commit.NewKey(), rs.Clock.Wall()
	rs.lines.join(r)
	rs.queue(r)
}

func (rs *Reports) queue(r *report) {
	r.stage, r.Parked, r.Reason = unstored, false, ""
	rs.pending.add(r)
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
	if r.older == nil && rs.haveFrontend() {
		r.stage = sent
		rs.Out.Reports = append(rs.Out.Reports, outbox.Report{Seq: r.key, JobID: r.JobID, OK: r.OK, Message: r.Message})
	}
}

// Taken deletes a report that the frontend has taken.
func (rs *Reports) Taken(key uint64) {
	if r, known := rs.pending.Get(key); known {
		rs.delete(r)
	}
}

func (rs *Reports) delete(r *report) {
	rs.pending.remove(r)
	rs.parked.remove(r)
	rs.failing.forget(r)
	r.stage = deleted
	rs.Commit.Delete(store.Report, r.key)
	if r.newer == nil {
		rs.lines.leave(r)
		return
	}
	rs.Commit.OnceStored(func() {
		next := r.newer
		rs.lines.leave(r)
		rs.sendInTurn(next)
	})
}
