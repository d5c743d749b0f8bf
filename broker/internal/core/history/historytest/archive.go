// Package historytest has an archive in memory, for tests and simulations that drive a core.
package historytest

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/config"
)

// An Archive keeps every run, and answers as if it had forgotten those past its limits.
type Archive struct {
	Limits config.History

	bySeq  map[uint64]records.Finished
	latest map[string]uint64
}

// Put takes runs, and replaces those that it has.
func (a *Archive) Put(runs []records.Finished) {
	if a.bySeq == nil {
		a.bySeq, a.latest = map[uint64]records.Finished{}, map[string]uint64{}
	}
	for _, f := range runs {
		a.bySeq[f.Seq], a.latest[f.Request.ID()] = f, max(a.latest[f.Request.ID()], f.Seq)
	}
}

// Len counts the runs that it has taken.
func (a *Archive) Len() int { return len(a.bySeq) }

// Has says whether it has taken a run.
func (a *Archive) Has(seq uint64) bool { return a.bySeq[seq].Seq != 0 }

// Find returns the latest run of each ID, or why it is forgotten.
func (a *Archive) Find(ids []string, now time.Time) (found []records.Finished, forgotten map[string]string) {
	forgotten = map[string]string{}
	for _, id := range ids {
		f, known := a.bySeq[a.latest[id]]
		switch {
		case !known:
		case a.keeps(f, now):
			found = append(found, f)
		default:
			forgotten[id] = "The history has forgotten it."
		}
	}
	return found, forgotten
}

func (a *Archive) keeps(f records.Finished, now time.Time) bool {
	newer := 0
	for _, seq := range a.latest {
		if seq > f.Seq {
			newer++
		}
	}
	status, err := records.DecodeStatus(f.Status)
	return err != nil || newer < a.Limits.MaxJobs && now.Sub(status.Finished) < a.Limits.MaxAge
}

// Slim turns the runs that were found into their slim forms, but for those whose IDs are in whole.
func Slim(found []records.Finished, whole []string) {
	for i, f := range found {
		status, err := records.DecodeStatus(f.Status)
		if err == nil && !slices.Contains(whole, f.Request.ID()) {
			found[i] = f.Slimmed(status)
		}
	}
}
