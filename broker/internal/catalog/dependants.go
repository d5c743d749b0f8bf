package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// mostDependants bounds the jobs that a retry takes along, since they are put in order in memory.
const mostDependants = 200_000

// A Pick is a finished run that is to be run again.
type Pick struct {
	ID    string
	Seq   uint64 // 0 for whichever run is the latest
	Large bool   // its payload or its result is
}

// Pick returns what a retry needs to know of the run.
func (f *Finished) Pick() Pick {
	return Pick{strings.Clone(f.Request.ID()), f.Seq, f.PayloadOmitted || f.Outcome.Slim}
}

// Dependants are the finished jobs that come after some others, directly or not, by their IDs.
type Dependants map[string]*dependant

type dependant struct {
	Pick
	after  []string
	placed bool
}

// AddDependants adds those of one job. The caller has flushed.
func (c Catalog) AddDependants(ctx context.Context, to Dependants, id string) error {
	if to[id] != nil {
		return nil
	}
	for open := []string{id}; len(open) > 0; {
		before := open[len(open)-1]
		open = open[:len(open)-1]
		for at := (Cursor{}); ; {
			page, next, err := c.finishedPage(ctx, archive.Query{Filter: api.Filter{After: before}}, at, chunk)
			if err != nil {
				return err
			}
			for i := range page {
				if pick := page[i].Pick(); !page[i].Replaced() && to.tie(pick, before) {
					open = append(open, pick.ID)
				}
			}
			if len(to) > mostDependants {
				return refusal.New(refusal.ErrLimit, "A retry takes at most %d dependants along; retry them by a filter, such as their batch.", mostDependants)
			}
			if at = next; at == (Cursor{}) {
				break
			}
		}
	}
	return nil
}

// tie notes that a job comes after another, and says whether it is new.
func (d Dependants) tie(job Pick, before string) (isNew bool) {
	if isNew = d[job.ID] == nil; isNew {
		d[job.ID] = &dependant{Pick: job}
	}
	d[job.ID].after = append(d[job.ID].after, before)
	return isNew
}

// InOrder returns each job after those that it comes after, and otherwise in the order of arrival.
func (d Dependants) InOrder() (picks []Pick) {
	var place func(*dependant)
	place = func(job *dependant) {
		if job == nil || job.placed {
			return
		}
		job.placed = true
		for _, before := range job.after {
			place(d[before])
		}
		picks = append(picks, job.Pick)
	}
	for _, job := range slices.SortedFunc(maps.Values(d), func(a, b *dependant) int { return cmp.Compare(a.Seq, b.Seq) }) {
		place(job)
	}
	return picks
}
