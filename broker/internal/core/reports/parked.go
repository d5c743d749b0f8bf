package reports

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
)

// Park sets aside a report that its destination keeps refusing, until an operator replays or discards it.
func (rs *Reports) Park(key uint64, reason string) {
	r, known := rs.pending.Get(key)
	if !known {
		return
	}
	rs.unlist(r)
	r.stage, r.Parked, r.Reason = parked, true, reason
	rs.list(r)
	rs.Commit.Save(r.key, &r.Report)
	rs.sendInTurn(r.newer)
	rs.trimParked(&rs.to(r).parked)
}

func (rs *Reports) trimParked(list *reportList) {
	for list.Len() > 0 {
		setting := "limits.parked"
		if rs.tooLarge(list.bytes) {
			setting = "limits.report_bytes"
		} else if list.Len() <= rs.Config.Limits.Parked {
			return
		}
		_, oldest, _ := list.Min()
		rs.delete(oldest)
		rs.Log.Error().Str("job", oldest.JobID).Msgf("the oldest parked report is dropped (%s)", setting)
	}
}

// dropIfParked takes a report, or nil, whose job has a newer report in the store. If it
// stayed parked, a replay would make the outdated outcome its destination's last word.
func (rs *Reports) dropIfParked(older *report) {
	if older == nil || older.stage != parked {
		return
	}
	rs.Log.Warn().Uint64("report", older.key).Str("job", older.JobID).Str("status", older.status()).
		Msg("a parked report is dropped, because a newer run of its job has ended")
	rs.delete(older)
}

// outdated says whether a newer run of the report's job has ended. Such a report is
// still parked if the newer run made no report, or if an earlier version wrote the store.
// A callback hears only of the runs that name it, so a run that did not outdates nothing there.
func (rs *Reports) outdated(r *report) bool {
	if r.Callback != nil {
		return false
	}
	latest := rs.history.Find(r.JobID)
	return latest != nil && latest.Seq() > r.key && latest.Phase() == jobs.Finished
}

func notParked(id uint64) error {
	return refusal.New(refusal.ErrNotFound, "No parked report has the ID %d. A parked report is dropped when a newer run of its job ends.", id)
}

// Replay sends a parked report again.
func (rs *Reports) Replay(id uint64) error {
	r, known := rs.parked.Get(id)
	if !known {
		return notParked(id)
	}
	if rs.outdated(r) {
		return refusal.New(refusal.ErrConflict, "A newer run of the job %s has ended, so this report can only be discarded.", clip.Quote(r.JobID))
	}
	rs.unlist(r)
	rs.queue(r)
	return nil
}

// Discard deletes a report that is parked, or that waits to be sent.
func (rs *Reports) Discard(id uint64) error {
	r, known := rs.parked.Get(id)
	if !known {
		r, known = rs.pending.Get(id)
	}
	if !known {
		return notParked(id)
	}
	if rs.whyNotSent(r) == "" {
		return refusal.New(refusal.ErrNotFound, "No parked report has the ID %d: it is being delivered.", id)
	}
	rs.delete(r)
	return nil
}
