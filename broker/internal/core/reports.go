package core

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/tidwall/btree"
)

// A report is kept in the store until the frontend has taken it.
type report struct {
	Report
	created time.Time
	parked  bool
	reason  string
	about   *task // until the report is stored
}

type reports struct {
	pending, parked btree.Map[uint64, *report]
	errors          allowance
}

func (c *Core) report(t *task) {
	if c.cfg.Notifier.Address == "" {
		return
	}
	r := &report{Report: Report{JobID: t.id, OK: t.status.State == job.Succeeded}, about: t}
	if !r.OK {
		r.Message = t.status.Message
	}
	c.newReport(r)
}

// reportError tells the frontend of a fault in the fleet. It e-mails the administrator.
func (c *Core) reportError(message string) {
	if c.cfg.Notifier.Address != "" && c.reports.pending.Len() < c.cfg.Limits.Reports &&
		c.reports.errors.take(c.now, time.Minute, c.cfg.Limits.ErrorReports) {
		c.newReport(&report{Report: Report{Message: message}})
	}
}

func (c *Core) newReport(r *report) {
	r.Seq, r.created = c.next(), c.wall
	c.queueReport(r)
}

func (c *Core) queueReport(r *report) {
	c.reports.pending.Set(r.Seq, r)
	c.saveReport(r)
	c.open.reports = append(c.open.reports, r)
}

func (c *Core) sendReport(r *report) {
	r.about = nil
	if c.cfg.Notifier.Address != "" {
		c.out.Reports = append(c.out.Reports, r.Report)
	}
}

// dropIfWithdrawn deletes the report of a job that was rejected after all.
func (c *Core) dropIfWithdrawn(r *report) bool {
	withdrawn := r.about != nil && r.about.gone
	if withdrawn {
		c.reports.pending.Delete(r.Seq)
		c.put(store.Report, r.Seq, "")
	}
	return withdrawn
}

// Reported tells that the frontend has taken a report, or that it is parked, and why.
func (c *Core) Reported(seq uint64, parked bool, reason string) {
	r, known := c.reports.pending.Delete(seq)
	if !known {
		return
	}
	if !parked {
		c.put(store.Report, seq, "")
		return
	}
	r.parked, r.reason = true, reason
	c.reports.parked.Set(seq, r)
	c.saveReport(r)
	for c.reports.parked.Len() > c.cfg.Limits.Parked {
		_, oldest, _ := c.reports.parked.PopMin()
		c.put(store.Report, oldest.Seq, "")
		c.log.Error().Str("job", oldest.JobID).Msg("the oldest parked report is dropped (limits.parked)")
	}
}

func (c *Core) unpark(seq uint64) (*report, error) {
	if r, parked := c.reports.parked.Delete(seq); parked {
		return r, nil
	}
	return nil, refuse(ErrNotFound, "No parked report has the ID %d.", seq)
}

// Replay sends a parked report again.
func (c *Core) Replay(id uint64) error {
	r, err := c.unpark(id)
	if err == nil {
		r.parked, r.reason = false, ""
		c.queueReport(r)
	}
	return err
}

// Discard deletes a parked report.
func (c *Core) Discard(id uint64) error {
	_, err := c.unpark(id)
	if err == nil {
		c.put(store.Report, id, "")
	}
	return err
}

// Reports lists the reports that the frontend has not taken, oldest first. Next is
// the cursor of the page that follows, or 0.
func (c *Core) Reports(parkedOnly bool, cursor uint64, limit int) (page []api.Report, next uint64) {
	lists := []*btree.Map[uint64, *report]{&c.reports.parked, &c.reports.pending}
	if parkedOnly {
		lists = lists[:1]
	}
	page = []api.Report{}
	for seq, r := range merged(lists, cursor, false) {
		if len(page) == limit {
			return page, seq
		}
		page = append(page, r.view())
	}
	return page, 0
}

func (r *report) view() api.Report {
	status := "FAILED"
	if r.JobID == "" {
		status = "ERROR"
	} else if r.OK {
		status = "OK"
	}
	return api.Report{ID: r.Seq, Job: r.JobID, Status: status, Message: r.Message, CreatedAt: r.created.UTC(), Parked: r.parked, Reason: r.reason}
}

func (c *Core) saveReport(r *report) {
	w := &c.encoder
	w.Text(r.JobID)
	w.Bool(r.OK)
	w.Text(r.Message)
	w.Time(r.created)
	w.Bool(r.parked)
	w.Text(r.reason)
	c.put(store.Report, r.Seq, w.Finish())
}

func (c *Core) restoreReport(seq uint64, in *codec.Reader) {
	r := &report{
		Report:  Report{Seq: seq, JobID: in.Text(), OK: in.Bool(), Message: in.Text()},
		created: in.Time(), parked: in.Bool(), reason: in.Text(),
	}
	if r.parked {
		c.reports.parked.Set(seq, r)
	} else {
		c.reports.pending.Set(seq, r)
		c.sendReport(r)
	}
}
