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
	byName map[part]*Live
}

// A part is the runs of one tenant in a batch, or with no tenant all its runs.
type part struct{ name, tenant string }

// New returns Batches that follow a table by themselves.
func New(table *jobs.Table) *Batches {
	b := &Batches{table: table, byName: map[part]*Live{}}
	table.OnCount(b.count)
	return b
}

func (b *Batches) count(r *jobs.Run, change int) {
	name, tenant := r.Spec().Batch, r.Spec().Tenant
	if name == "" {
		return
	}
	b.countIn(part{name, ""}, r, change)
	if tenant != "" {
		b.countIn(part{name, tenant}, r, change)
	}
}

func (b *Batches) countIn(p part, r *jobs.Run, change int) {
	live := b.byName[p]
	if live == nil {
		live = &Live{Name: p.name, Since: r.Request().Time()}
		b.byName[p] = live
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
		delete(b.byName, p)
	}
}

// Replace notes that a new run takes the place of the previous run of its ID, which may be nil.
func (b *Batches) Replace(r, previous *jobs.Run) {
	if name := r.Spec().Batch; name != "" && previous != nil && previous.Spec().Batch == name {
		r.Status().Replaces = previous.State()
		b.byName[part{name, ""}].Replaced[previous.State()]++
		if tenant := r.Spec().Tenant; tenant != "" {
			b.byName[part{name, tenant}].Replaced[previous.State()]++
		}
		b.table.Save(r)
	}
}

// Named returns a batch's live runs, which may be none. If tenant is not empty, only its runs count.
func (b *Batches) Named(name, tenant string) Live {
	if live := b.byName[part{name, tenant}]; live != nil {
		return *live
	}
	return Live{Name: name}
}

// Newest returns the batches whose live runs came last.
func (b *Batches) Newest(tenant string, limit int) []Live {
	newest := paging.NewShortlist(limit, func(a, b Live) int { return cmp.Or(b.Since.Compare(a.Since), strings.Compare(a.Name, b.Name)) })
	for p, live := range b.byName {
		if p.tenant == tenant {
			newest.Add(*live)
		}
	}
	return newest.Sorted()
}
