package catalog

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// pageBytes is how much text ends a page before its limit.
const pageBytes = 4 << 20

// A Cursor is the place of the first job of a page. The zero value is both the start and the end.
type Cursor = archive.Cursor

// A step is a part of a list, and the place to go on from.
type step struct {
	jobs   []api.Job
	places []Cursor
	next   Cursor
}

// Jobs lists the latest run of each ID that meets a filter: the oldest first if it asks for a
// live state, and otherwise the newest first. With byOutcome it lists only finished jobs, the
// latest outcome first.
func (c Catalog) Jobs(ctx context.Context, f api.Filter, byOutcome bool, from Cursor, limit int) (page []api.Job, next Cursor, err error) {
	page = []api.Job{}
	for bytes := 0; ; {
		s, err := c.step(ctx, f, byOutcome, from, min(chunk, limit-len(page)))
		if err != nil {
			return nil, Cursor{}, err
		}
		for i, job := range s.jobs {
			if len(page) == limit || bytes >= pageBytes {
				return page, s.places[i], nil
			}
			page, bytes = append(page, job), bytes+sizeOf(job)
		}
		if from = s.next; from == (Cursor{}) || len(page) == limit {
			return page, from, nil
		}
	}
}

// sizeOf is about the size of a listed job in JSON.
func sizeOf(job api.Job) int {
	const fields = 200
	size := fields + len(job.ID) + len(job.Class) + len(job.Tenant) + len(job.Batch) + len(job.Message)
	for _, a := range job.Attempts {
		size += fields + len(a.Worker) + len(a.Message)
	}
	return size
}

func (c Catalog) step(ctx context.Context, f api.Filter, byOutcome bool, from Cursor, limit int) (s step, err error) {
	var live livePage
	for at := from.Seq; takesLive(f) && !byOutcome && len(live.jobs) < limit; at = live.next {
		p, err := c.livePage(ctx, f, at, limit-len(live.jobs), f.State == "")
		if err != nil {
			return s, err
		}
		if live.jobs, live.next = append(live.jobs, p.jobs...), p.next; p.next == 0 {
			break
		}
	}
	if takesFinished(f) {
		if s, err = c.finishedStep(ctx, archive.Query{Filter: f, ByOutcome: byOutcome, Descending: true}, from, limit); err != nil {
			return s, err
		}
	}
	if len(live.jobs) == 0 {
		return s, nil
	}
	return merge(s, live), nil
}

func (c Catalog) finishedStep(ctx context.Context, q archive.Query, from Cursor, limit int) (s step, err error) {
	if err := c.Flush(ctx); err != nil {
		return s, err
	}
	if from != (Cursor{}) {
		from.Seq++ // The archive's cursor is the place before the first run.
	}
	page, last, err := c.finishedPage(ctx, q, from, limit)
	if err != nil {
		return s, err
	}
	place := func(at Cursor) Cursor {
		if !q.ByOutcome {
			at.Finished = 0
		}
		return at
	}
	if last != (Cursor{}) {
		s.next = place(Cursor{Finished: last.Finished, Seq: last.Seq - 1})
	}
	for i := range page {
		job, err := views.Archived(page[i].Finished, false)
		if err != nil {
			return s, err
		}
		if !page[i].Replaced() {
			s.jobs, s.places = append(s.jobs, job), append(s.places, place(page[i].Cursor()))
		}
	}
	return s, nil
}

// merge joins two lists that go from the newest to the oldest, as far as both have been read. The
// finished ones may be none, and the live ones are then in either order.
func merge(finished step, live livePage) (s step) {
	s.next = Cursor{Seq: max(finished.next.Seq, live.next)}
	all := live.jobs
	if len(finished.jobs) > 0 || finished.next != (Cursor{}) {
		all = nil
		for i, job := range finished.jobs {
			all = append(all, views.Listed{Seq: finished.places[i].Seq, Job: job})
		}
		all = append(all, live.jobs...) // They were read first, so a run that is in both shows as finished.
		slices.SortStableFunc(all, func(a, b views.Listed) int { return cmp.Compare(b.Seq, a.Seq) })
		all = slices.CompactFunc(all, func(a, b views.Listed) bool { return a.Seq == b.Seq })
		all = slices.DeleteFunc(all, func(l views.Listed) bool { return l.Seq <= s.next.Seq })
	}
	for _, l := range all {
		s.jobs, s.places = append(s.jobs, l.Job), append(s.places, Cursor{Seq: l.Seq})
	}
	return s
}

// Count returns the number of jobs that [Catalog.Jobs] lists. A job that finishes meanwhile may be
// missed, unless the filter is only a batch and a state.
func (c Catalog) Count(ctx context.Context, f api.Filter) (total int, err error) {
	f = c.confined(f)
	if f.Batch != "" && reflect.DeepEqual(f, api.Filter{Batch: f.Batch, State: f.State, Tenant: c.Tenant}) {
		b, err := c.batch(ctx, f.Batch)
		if err != nil || b.Forgotten == 0 {
			return map[protocol.State]int{
				"": b.Total, protocol.Queued: b.Queued, protocol.Running: b.Running,
				protocol.Succeeded: b.Succeeded, protocol.Failed: b.Failed, protocol.Cancelled: b.Cancelled,
			}[f.State], err
		}
	}
	if takesFinished(f) {
		if total, err = c.countFinished(ctx, f); err != nil {
			return 0, err
		}
	}
	err = c.eachLive(ctx, f, func(jobs []views.Listed) error { total += len(jobs); return nil })
	return total, err
}

// countFinished leaves out the archived runs whose IDs are live again.
func (c Catalog) countFinished(ctx context.Context, f api.Filter) (total int, err error) {
	if err := c.Flush(ctx); err != nil {
		return 0, err
	}
	if total, err = c.Archive.Count(ctx, archive.Query{Filter: f}); err != nil || total == 0 {
		return 0, err
	}
	err = c.eachLive(ctx, api.Filter{Batch: f.Batch}, func(jobs []views.Listed) error {
		ids := make([]string, len(jobs))
		for i := range jobs {
			ids[i] = jobs[i].ID
		}
		replaced, err := c.Archive.CountAmong(ctx, archive.Query{Filter: f}, ids)
		total -= replaced
		return err
	})
	return max(total, 0), err
}

// AddPast gives a job, whose run has this Seq, what only the archive knows: the earlier runs
// of its ID, and the finished jobs that came after it.
func (c Catalog) AddPast(ctx context.Context, job *api.Job, seq uint64) error {
	const mostRuns, mostDependants = 20, 1000
	if err := c.Flush(ctx); err != nil {
		return err
	}
	runs, err := c.Archive.Runs(ctx, job.ID, mostRuns+2)
	if err != nil {
		return err
	}
	runs = slices.DeleteFunc(runs, func(r archive.Run) bool { return r.Seq >= seq || !c.sees(r.Tenant) })
	job.EarlierCut = len(runs) > mostRuns
	for _, r := range runs[:min(len(runs), mostRuns)] {
		j, err := views.Archived(r.Finished, false)
		if err != nil {
			return err
		}
		job.Earlier = append(job.Earlier, api.Run{
			State: j.State, Message: j.Message, SubmittedAt: j.SubmittedAt, FinishedAt: j.FinishedAt, Attempts: j.Attempts, Changes: views.Changes(r.Outcome),
		})
	}
	if job.FinishedAt.IsZero() {
		return nil
	}
	// Looking for the live ones means passing every live job, which only a short queue allows.
	live, err := c.livePage(ctx, api.Filter{After: job.ID}, 0, mostDependants, false)
	if err != nil {
		return err
	}
	finished, _, err := c.finishedPage(ctx, archive.Query{Filter: api.Filter{After: job.ID}}, Cursor{}, mostDependants)
	seen := map[string]bool{}
	known := job.Dependants
	job.Dependants = nil
	add := func(id string, state protocol.State) {
		if !seen[id] && len(job.Dependants) < mostDependants {
			seen[id], job.Dependants = true, append(job.Dependants, api.Link{ID: id, State: state})
		}
	}
	for i := range finished {
		if !finished[i].Replaced() {
			add(finished[i].Request.ID(), finished[i].Outcome.State.Name())
		}
	}
	for _, l := range live.jobs {
		add(l.ID, l.State)
	}
	for _, link := range known {
		add(link.ID, link.State)
	}
	return err
}
