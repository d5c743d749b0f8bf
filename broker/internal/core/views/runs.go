package views

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Latest returns the Seq of the latest accepted run of an ID that is in memory, or 0.
func (v *Views) Latest(id string) uint64 {
	if r := v.of.History.Find(id); r != nil && r.Accepted() {
		return r.Seq()
	}
	return 0
}

// Successor returns the Seq of a run that has replaced an archived one in a filter's list, or 0.
// In a batch's list, only a run of that batch replaces another.
func (v *Views) Successor(id string, seq uint64, f api.Filter) (later uint64, meetsFilter bool) {
	r := v.of.History.Find(id)
	if r == nil || !r.Accepted() || r.Seq() <= seq || f.Batch != "" && f.Batch != r.Spec().Batch {
		return 0, false
	}
	return r.Seq(), meets(r, f)
}

// LiveRun returns a run as a list shows it, if it is queued or running.
func (v *Views) LiveRun(seq uint64) (Listed, bool) {
	r := v.liveRun(seq)
	if r == nil {
		return Listed{}, false
	}
	return Listed{seq, r.Request(), summary(r, listedMessage)}, true
}

func (v *Views) liveRun(seq uint64) *jobs.Run {
	r, queued := v.of.Table.Queued().Get(seq)
	if !queued {
		r, _ = v.of.Table.Running().Get(seq)
	}
	return r
}

// Reaches says whether reports for a callback, or with "" for the frontend, have an address to be sent to.
func (v *Views) Reaches(callback string) bool { return v.of.Reports.Reaches(callback) }
