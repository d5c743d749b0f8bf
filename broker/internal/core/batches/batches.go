// Package batches owns the counts of each batch's live runs. The archive counts the finished ones.
package batches

import (
	"cmp"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// Live is what a batch has beside its archived runs.
type Live struct {
	Name            string
	Queued, Running int
	Replaced        records.Counts // the archived runs that are being run again, by their outcomes
	Since           time.Time      // no later than the arrival of the oldest
}

// Batches is the batches that have live runs.
type Batches struct {
	table  *jobs.Table
	byName map[string]*Live
}

// New returns Batches that follow a table by themselves.
func New(table *jobs.Table) *Batches {
	b := &Batches{table: table, byName: map[string]*Live{}}
	table.OnCount(b.count)
	return b
}

func (b *Batches) count(r *jobs.Run, change int) {
	name := r.Spec().Batch
	if name == "" {
		return
	}
	live := b.byName[name]
	if live == nil {
		live = &Live{Name: name, Since: r.Request().Time()}
		b.byName[name] = live
	}
	if r.Shown() == records.Queued {
		live.Queued += change
	} else {
		live.Running += change
	}
	if replaced := r.Replaces(); replaced.Final() {
		live.Replaced[replaced] += change
	}
	if live.Queued+live.Running == 0 {
		delete(b.byName, name)
	}
}

// Replace notes that a new run takes the place of the previous run of its ID, which may be nil.
func (b *Batches) Replace(r, previous *jobs.Run) {
	if name := r.Spec().Batch; name != "" && previous != nil && previous.Spec().Batch == name {
		r.Status().Replaces = previous.State()
		b.byName[name].Replaced[previous.State()]++
		b.table.Save(r)
	}
}

// Named returns a batch's live runs, which may be none.
func (b *Batches) Named(name string) Live {
	if live := b.byName[name]; live != nil {
		return *live
	}
	return Live{Name: name}
}

// Newest returns the batches whose live runs came last.
func (b *Batches) Newest(limit int) []Live {
	newest := paging.NewShortlist(limit, func(a, b Live) int { return cmp.Or(b.Since.Compare(a.Since), strings.Compare(a.Name, b.Name)) })
	for _, live := range b.byName {
		newest.Add(*live)
	}
	return newest.Sorted()
}
