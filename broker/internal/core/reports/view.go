package reports

import (
	"cmp"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// List returns a page of the reports, oldest first. Next is the cursor of the page that follows, or 0.
func (rs *Reports) List(parkedOnly bool, cursor uint64, limit int) (page []api.Report, next uint64) {
	lists := []*btree.Map[uint64, *report]{&rs.parked, &rs.pending}
	if parkedOnly {
		lists = lists[:1]
	}
	page = []api.Report{}
	for key, r := range paging.Merged(lists, cursor, false) {
		if len(page) == limit {
			return page, key
		}
		page = append(page, api.Report{
			ID: key, Job: r.JobID, Status: r.status(), Message: clip.Noted(r.Message, shortMessage, "in this list"),
			CreatedAt: r.Created.UTC(), Parked: r.stage == parked, Reason: rs.whyNotSent(r),
			Tries: rs.failing.of(r).tries, Error: rs.failing.of(r).reason, Callback: rs.to(r).callback,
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

// whyNotSent is empty for a report that is being delivered.
func (rs *Reports) whyNotSent(r *report) string {
	switch {
	case r.stage == parked && rs.outdated(r):
		return "a newer run of the job has ended, so this report can only be discarded"
	case r.stage == parked:
		return cmp.Or(r.Reason, "it is parked")
	case r.Callback == nil && !rs.frontend.configured:
		return "notifier.address is not set"
	case !rs.to(r).configured:
		return "the config has no " + rs.to(r).String()
	case r.stage == waiting:
		return "it waits for the report of an earlier run of the job"
	}
	return ""
}
