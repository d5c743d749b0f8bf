// Package usage accounts for finished runs: how many there were, how long they waited, and what
// they took of the workers. It reads each run once and keeps none.
package usage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// By is what runs are grouped by. The empty value gives the total alone.
type By string

// The groupings.
const (
	ByTenant By = "tenant"
	ByBatch  By = "batch"
	ByClass  By = "class"
	ByWorker By = "worker"
)

// mostGroups bounds an account's memory. Further groups share one row.
const mostGroups = 10_000

// An account sums up the runs that it is given.
type account struct {
	by            By
	total, others row
	groups        map[string]*row
	demand        demand
	unknownWaits  int
}

// A row is an [api.UsageRow] in the making.
type row struct {
	api.UsageRow
	waits timeline.Waits
	level level
}

// Of accounts for the runs whose outcome fell in a period.
func Of(ctx context.Context, history *archive.Archive, period api.Period, by By) (api.Usage, error) {
	a := &account{by: by, groups: map[string]*row{}}
	err := timeline.Ended(ctx, history, period, func(r *timeline.Run) error {
		a.add(r)
		return nil
	})
	if err != nil {
		return api.Usage{}, err
	}
	return a.summary(), nil
}

// add counts a run. Runs come newest outcome first.
func (a *account) add(r *timeline.Run) {
	a.demand.sweepTo(r.Status.Finished)
	group := a.groupOf(r)
	a.total.addRun(r)
	if group != nil {
		group.addRun(r)
	}
	for _, attempt := range r.Attempts {
		a.addAttempt(attempt, group)
	}
	if len(r.Attempts) == 0 {
		a.addDemand(r.Ready, r.Status.Finished, group)
	} else if _, known := r.Wait(); !known {
		a.unknownWaits++
	}
}

// addDemand counts a job that waited or ran. A job that waits is no worker's, so the demand on a
// worker is only what it ran.
func (a *account) addDemand(from, to time.Time, group *row) {
	a.demand.add(from, to, &a.demand.all)
	if group != nil && a.by != ByWorker {
		a.demand.add(from, to, &group.level)
	}
}

func (a *account) addAttempt(attempt timeline.Attempt, group *row) {
	a.addDemand(attempt.Queued, attempt.End, group)
	a.demand.add(attempt.Start, attempt.End, &a.demand.running)
	if a.by == ByWorker {
		group = a.group(attempt.Worker)
		a.demand.add(attempt.Start, attempt.End, &group.level)
	}
	a.total.addAttempt(attempt)
	if group != nil {
		group.addAttempt(attempt)
	}
}

// groupOf returns nil if the account has no groups.
func (a *account) groupOf(r *timeline.Run) *row {
	switch a.by {
	case ByTenant:
		return a.group(r.Tenant)
	case ByBatch:
		return a.group(r.Batch)
	case ByClass:
		return a.group(r.Class)
	case ByWorker:
		if decisive := r.Status.Decisive(); decisive != nil {
			return a.group(decisive.Worker)
		}
		return a.group("")
	}
	return nil
}

func (a *account) group(name string) *row {
	if known := a.groups[name]; known != nil {
		return known
	}
	if len(a.groups) == mostGroups {
		return &a.others
	}
	g := &row{UsageRow: api.UsageRow{Name: strings.Clone(name)}}
	a.groups[g.Name] = g
	return g
}

func (w *row) addRun(r *timeline.Run) {
	w.Jobs++
	switch r.Status.State {
	case records.Succeeded:
		w.Succeeded++
	case records.Cancelled:
		w.Cancelled++
	default:
		w.Failed++
	}
	if wait, known := r.Wait(); known {
		w.waits.Add(wait)
	}
}

func (w *row) addAttempt(a timeline.Attempt) {
	w.Attempts++
	w.SlotSeconds += a.End.Sub(a.Start).Seconds()
	if used := a.Usage(); used.Measured {
		w.CPUAttempts++
		w.CPUSeconds += used.CPU.Seconds()
	}
}

func (w *row) summary() api.UsageRow {
	summary := w.UsageRow
	summary.Waits, summary.PeakDemand = w.waits.Summary(), w.level.peak
	summary.SlotSeconds, summary.CPUSeconds = timeline.Rounded(w.SlotSeconds), timeline.Rounded(w.CPUSeconds)
	if w.level.peak > 0 {
		summary.PeakAt = time.Unix(0, w.level.peakAt).UTC()
	}
	return summary
}

func (a *account) summary() api.Usage {
	a.demand.sweepTo(time.Unix(0, 0))
	a.total.level = a.demand.all
	u := api.Usage{Total: a.total.summary(), By: string(a.by), Groups: []api.UsageRow{}, Notes: []string{}}
	u.Demand, u.StepSeconds = a.demand.chart.summary()
	for _, g := range a.groups {
		u.Groups = append(u.Groups, g.summary())
	}
	slices.SortFunc(u.Groups, func(a, b api.UsageRow) int {
		return cmp.Or(cmp.Compare(b.SlotSeconds, a.SlotSeconds), cmp.Compare(a.Name, b.Name))
	})
	if a.others.Jobs+a.others.Attempts > 0 {
		u.Others = new(a.others.summary())
		u.Notes = append(u.Notes, fmt.Sprintf("Only the %d groups with the latest runs have a row each, and the others share one. Narrow the period or add a filter to see them.", mostGroups))
	}
	if a.unknownWaits > 0 {
		u.Notes = append(u.Notes, timeline.NoteUnknownWaits(a.unknownWaits))
	}
	return u
}
