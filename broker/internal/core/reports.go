package core

import (
	"cmp"
	"fmt"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/tidwall/btree"
)

// shortMessage bounds a report's message in a list, and in a report that is made
// while limits.report_bytes is used up.
const shortMessage = 4 << 10

// A report is kept in the store until the frontend has taken it.
type report struct {
	Report
	created time.Time
	stage   reportStage
	reason  string // why it is parked
	about   *task  // until the report is stored

	older, newer *report // about other runs of the same job ID
}

type reportStage uint8

const (
	reportUnstored reportStage = iota // new or replayed, and not committed yet
	reportWaiting                     // for an older report, or for notifier.address to be set
	reportSent                        // the sender tries it until it is taken or parked
	reportParked
	reportDeleted
)

func (r *report) size() int64 { return int64(len(r.JobID) + len(r.Message)) }

// A reportList is reports in the order of their creation.
type reportList struct {
	btree.Map[uint64, *report]
	bytes int64
}

func (l *reportList) add(r *report) {
	l.Set(r.Seq, r)
	l.bytes += r.size()
}

func (l *reportList) remove(r *report) {
	if _, listed := l.Delete(r.Seq); listed {
		l.bytes -= r.size()
	}
}

// reports is all that the frontend has not taken.
//
// The reports about one job ID form a line, and only the oldest is sent. The next goes
// once the deletion of that one is committed. Any sooner, and a crash could bring the
// older report back after the frontend has had the newer one.
type reports struct {
	pending, parked reportList
	newest          map[string]*report // the end of each job ID's line
	errors          allowance
}

func (rs *reports) joinLine(r *report) {
	if r.JobID == "" {
		return
	}
	if rs.newest == nil {
		rs.newest = map[string]*report{}
	}
	r.older = rs.newest[r.JobID]
	if r.older != nil {
		r.older.newer = r
	}
	rs.newest[r.JobID] = r
}

func (rs *reports) leaveLine(r *report) {
	if r.older != nil {
		r.older.newer = r.newer
	}
	switch {
	case r.newer != nil:
		r.newer.older = r.older
	case r.older != nil:
		rs.newest[r.JobID] = r.older
	default:
		delete(rs.newest, r.JobID)
	}
	r.older, r.newer = nil, nil
}

// checkReportRoom says why the broker takes on no work that would add a report.
func (c *Core) checkReportRoom() error {
	switch limits := &c.cfg.Limits; {
	case c.cfg.Notifier.Address == "": // no report is made
		return nil
	case c.reports.pending.Len() >= limits.Reports:
		return refuse(ErrLimit, "The frontend has not taken the last %d reports (limits.reports).", limits.Reports)
	case c.pastReportBytes(c.reports.pending.bytes):
		return refuse(ErrLimit, "The reports that the frontend has not taken hold over %d bytes (limits.report_bytes).", limits.ReportBytes)
	}
	return nil
}

func (c *Core) pastReportBytes(bytes int64) bool {
	return c.cfg.Limits.ReportBytes > 0 && bytes > c.cfg.Limits.ReportBytes
}

func (c *Core) report(t *task) {
	if c.cfg.Notifier.Address == "" {
		return
	}
	r := &report{Report: Report{JobID: t.id, OK: t.status.State == job.Succeeded}, about: t}
	if !r.OK {
		r.Message = t.status.Message
	}
	if c.pastReportBytes(c.reports.pending.bytes) { // jobs that were accepted earlier still end
		r.Message = shortened(r.Message, "by limits.report_bytes")
	}
	c.newReport(r)
}

// shortened cuts a long message, and ends it with a note that says so.
func shortened(message, cause string) string {
	if len(message) <= shortMessage {
		return message
	}
	return fmt.Sprintf("%s [cut %s; the whole message has %d bytes]", cut(message, shortMessage), cause, len(message))
}

// reportError tells the frontend of a fault in the fleet. It e-mails the administrator.
func (c *Core) reportError(message string) {
	if c.cfg.Notifier.Address == "" || c.checkReportRoom() != nil {
		return
	}
	allowed := c.reports.errors.take(c.now, time.Minute, c.cfg.Limits.ErrorReports)
	if allowed {
		c.newReport(&report{Report: Report{Message: message}})
	}
}

func (c *Core) newReport(r *report) {
	r.Seq, r.created = c.next(), c.wall
	c.reports.joinLine(r)
	c.queueReport(r)
}

func (c *Core) queueReport(r *report) {
	r.stage, r.reason = reportUnstored, ""
	c.reports.pending.add(r)
	c.saveReport(r)
	c.open.reports = append(c.open.reports, r)
}

// sendReport takes a report that is now committed.
func (c *Core) sendReport(r *report) {
	r.about = nil
	if r.stage == reportUnstored {
		r.stage = reportWaiting
		c.sendInTurn(r)
	}
}

// sendInTurn sends a waiting report if it is the first in its line. The report may be nil.
func (c *Core) sendInTurn(r *report) {
	if r == nil || r.stage != reportWaiting {
		return
	}
	c.dropIfParked(r.older)
	if r.older == nil && c.cfg.Notifier.Address != "" {
		r.stage = reportSent
		c.out.Reports = append(c.out.Reports, r.Report)
	}
}

// dropIfParked takes a report, or nil, whose job has a newer report in the store. If it
// stayed parked, a replay would make the outdated outcome the frontend's last word.
func (c *Core) dropIfParked(older *report) {
	if older == nil || older.stage != reportParked {
		return
	}
	c.log.Warn().Uint64("report", older.Seq).Str("job", older.JobID).Str("status", older.status()).
		Msg("a parked report is dropped, because a newer run of its job has ended")
	c.deleteReport(older)
}

func (c *Core) deleteReport(r *report) {
	c.reports.pending.remove(r)
	c.reports.parked.remove(r)
	r.stage = reportDeleted
	c.put(store.Report, r.Seq, "")
	if r.newer == nil {
		c.reports.leaveLine(r)
		return
	}
	c.onceStored(func() {
		next := r.newer
		c.reports.leaveLine(r)
		c.sendInTurn(next)
	})
}

// dropIfWithdrawn deletes the report of a job that was rejected after all.
func (c *Core) dropIfWithdrawn(r *report) bool {
	withdrawn := r.about != nil && r.about.gone
	if withdrawn && r.stage != reportDeleted {
		c.deleteReport(r)
	}
	return withdrawn
}

// Reported tells that the frontend has taken a report, or that it is parked, and why.
func (c *Core) Reported(seq uint64, parked bool, reason string) {
	r, known := c.reports.pending.Get(seq)
	if !known {
		return
	}
	if !parked {
		c.deleteReport(r)
		return
	}
	r.stage, r.reason = reportParked, reason
	c.reports.pending.remove(r)
	c.reports.parked.add(r)
	c.saveReport(r)
	c.sendInTurn(r.newer)
	c.trimParked()
}

func (c *Core) trimParked() {
	for parked := &c.reports.parked; parked.Len() > 0; {
		setting := "limits.parked"
		if c.pastReportBytes(parked.bytes) {
			setting = "limits.report_bytes"
		} else if parked.Len() <= c.cfg.Limits.Parked {
			return
		}
		_, oldest, _ := parked.Min()
		c.deleteReport(oldest)
		c.log.Error().Str("job", oldest.JobID).Msgf("the oldest parked report is dropped (%s)", setting)
	}
}

// outdated says whether a newer run of the report's job has ended. Such a report is
// still parked if the newer run made no report, or if an earlier version wrote the store.
func (c *Core) outdated(r *report) bool {
	latest := c.jobs[r.JobID]
	return latest != nil && latest.seq > r.Seq && latest.shown.Final()
}

func notParked(id uint64) error {
	return refuse(ErrNotFound, "No parked report has the ID %d. A parked report is dropped when a newer run of its job ends.", id)
}

// Replay sends a parked report again.
func (c *Core) Replay(id uint64) error {
	r, parked := c.reports.parked.Get(id)
	if !parked {
		return notParked(id)
	}
	if c.outdated(r) {
		return refuse(ErrConflict, "A newer run of the job %s has ended, so this report can only be discarded.", quote(r.JobID))
	}
	c.reports.parked.remove(r)
	c.queueReport(r)
	return nil
}

// Discard deletes a report that is parked, or that waits to be sent.
func (c *Core) Discard(id uint64) error {
	r, known := c.reports.parked.Get(id)
	if !known {
		r, known = c.reports.pending.Get(id)
	}
	if !known {
		return notParked(id)
	}
	if c.whyNotSent(r) == "" {
		return refuse(ErrNotFound, "No parked report has the ID %d: it is being delivered.", id)
	}
	c.deleteReport(r)
	return nil
}

// whyNotSent is empty for a report that is being delivered.
func (c *Core) whyNotSent(r *report) string {
	switch {
	case r.stage == reportParked && c.outdated(r):
		return "a newer run of the job has ended, so this report can only be discarded"
	case r.stage == reportParked:
		return cmp.Or(r.reason, "it is parked")
	case c.cfg.Notifier.Address == "":
		return "notifier.address is not set"
	case r.stage == reportWaiting:
		return "it waits for the report of an earlier run of the job"
	}
	return ""
}

// Reports lists the reports that the frontend has not taken, oldest first. Next is
// the cursor of the page that follows, or 0.
func (c *Core) Reports(parkedOnly bool, cursor uint64, limit int) (page []api.Report, next uint64) {
	lists := []*btree.Map[uint64, *report]{&c.reports.parked.Map, &c.reports.pending.Map}
	if parkedOnly {
		lists = lists[:1]
	}
	page = []api.Report{}
	for seq, r := range merged(lists, cursor, false) {
		if len(page) == limit {
			return page, seq
		}
		page = append(page, api.Report{
			ID: r.Seq, Job: r.JobID, Status: r.status(), Message: shortened(r.Message, "in this list"),
			CreatedAt: r.created.UTC(), Parked: r.stage == reportParked, Reason: c.whyNotSent(r),
		})
	}
	return page, 0
}

func (r *report) status() string {
	switch {
	case r.JobID == "":
		return "ERROR"
	case r.OK:
		return "OK"
	}
	return "FAILED"
}

func (c *Core) saveReport(r *report) {
	w := &c.encoder
	w.Text(r.JobID)
	w.Bool(r.OK)
	w.Text(r.Message)
	w.Time(r.created)
	w.Bool(r.stage == reportParked)
	w.Text(r.reason)
	c.put(store.Report, r.Seq, w.Finish())
}

// restoreReport takes the stored reports, oldest first.
func (c *Core) restoreReport(seq uint64, in *codec.Reader) {
	r := &report{Report: Report{Seq: seq, JobID: in.Text(), OK: in.Bool(), Message: in.Text()}, created: in.Time()}
	parked := in.Bool()
	r.reason = in.Text()
	c.reports.joinLine(r)
	if parked {
		r.stage = reportParked
		c.reports.parked.add(r)
		c.dropIfParked(r.older)
	} else {
		c.reports.pending.add(r)
		c.sendReport(r)
	}
}
