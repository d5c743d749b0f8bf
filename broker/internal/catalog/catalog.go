// Package catalog answers questions about jobs and batches from both places that hold them: the
// core has the live runs, and the archive the finished ones. It changes nothing, and reads the
// core in short steps.
//
// A run moves only from the core to the archive. So a reader that takes the live runs first, then
// flushes, and then reads the archive misses none, though it may meet one twice.
package catalog

import (
	"cmp"
	"context"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// chunk is the most jobs that one step reads.
const chunk = 250

// A Catalog serves one request. After an error from View or Snapshot, their callbacks may still run.
type Catalog struct {
	// Tenant, if it is not empty, hides the jobs of all others.
	Tenant  string
	Archive *archive.Archive
	// View runs a short callback on the core's loop.
	View func(ctx context.Context, read func(*core.Core)) error
	// Flush returns when the archive has every run that had finished before the call.
	Flush func(ctx context.Context) error
	// Snapshot reads both so that each run is in exactly one of them.
	Snapshot func(ctx context.Context, readLive func(*core.Core), readArchive func()) error
}

func view[T any](ctx context.Context, c Catalog, read func(*core.Core) T) (none T, err error) {
	var value T
	if err := c.View(ctx, func(c *core.Core) { value = read(c) }); err != nil {
		return none, err
	}
	return value, nil
}

func (c Catalog) confined(f api.Filter) api.Filter {
	f.Tenant = cmp.Or(c.Tenant, f.Tenant)
	return f
}

func (c Catalog) sees(tenant string) bool { return c.Tenant == "" || c.Tenant == tenant }

func takesLive(f api.Filter) bool {
	return f.State == "" || f.State == protocol.Queued || f.State == protocol.Running
}

func takesFinished(f api.Filter) bool { return f.State == "" || !takesLive(f) }

// livePage is one step along the live jobs. Next is 0 at the end.
type livePage struct {
	jobs []views.Listed
	next uint64
}

func (c Catalog) livePage(ctx context.Context, f api.Filter, from uint64, limit int, newestFirst bool) (livePage, error) {
	f = c.confined(f)
	return view(ctx, c, func(c *core.Core) (p livePage) {
		p.jobs, p.next = c.LiveJobs(f, from, limit, newestFirst)
		return p
	})
}

// eachLive visits the live jobs that meet a filter, newest first, so that it ends however fast new ones come.
func (c Catalog) eachLive(ctx context.Context, f api.Filter, visit func([]views.Listed) error) error {
	for from := uint64(0); takesLive(f); {
		p, err := c.livePage(ctx, f, from, chunk, true)
		if err == nil {
			err = visit(p.jobs)
		}
		if from = p.next; err != nil || from == 0 {
			return err
		}
	}
	return nil
}

// A Finished is an archived run, which the archive takes for the latest of its ID.
type Finished struct {
	archive.Run
	later      uint64 // the Seq of a run in the core that has replaced it, or 0
	laterMeets bool   // that run meets the query's filter
}

// Replaced says whether the ID has been run again.
func (f *Finished) Replaced() bool { return f.later != 0 }

func (c Catalog) finishedPage(ctx context.Context, q archive.Query, after archive.Cursor, limit int) ([]Finished, archive.Cursor, error) {
	q.Filter = c.confined(q.Filter)
	runs, next, err := c.Archive.List(ctx, q, after, limit)
	if err != nil || len(runs) == 0 {
		return nil, next, err
	}
	page, err := view(ctx, c, func(c *core.Core) []Finished {
		page := make([]Finished, len(runs))
		for i, r := range runs {
			page[i].Run = r
			page[i].later, page[i].laterMeets = c.Successor(r.Request.ID(), r.Seq, q.Filter)
		}
		return page
	})
	return page, next, err
}

// EachFinished flushes, and then visits the finished runs that meet a filter, oldest first. It
// ends at the Seq of the newest run that had finished by then, so visit may start new runs.
func (c Catalog) EachFinished(ctx context.Context, f api.Filter, visit func(*Finished) error) error {
	last, err := c.LastFinished(ctx)
	if err != nil {
		return err
	}
	return c.EachFinishedUpTo(ctx, f, last, visit)
}

// LastFinished flushes, and returns the highest Seq in the archive.
func (c Catalog) LastFinished(ctx context.Context) (uint64, error) {
	if err := c.Flush(ctx); err != nil {
		return 0, err
	}
	newest, _, err := c.Archive.List(ctx, archive.Query{AllRuns: true, Descending: true}, archive.Cursor{}, 1)
	if err != nil || len(newest) == 0 {
		return 0, err
	}
	return newest[0].Seq, nil
}

// EachFinishedUpTo is [Catalog.EachFinished] with no flush, and with a given last Seq.
func (c Catalog) EachFinishedUpTo(ctx context.Context, f api.Filter, last uint64, visit func(*Finished) error) error {
	for at := (archive.Cursor{}); takesFinished(f); {
		page, next, err := c.finishedPage(ctx, archive.Query{Filter: f}, at, chunk)
		for i := 0; err == nil && i < len(page); i++ {
			if page[i].Seq > last {
				return nil
			}
			err = visit(&page[i])
		}
		if at = next; err != nil || at == (archive.Cursor{}) {
			return err
		}
	}
	return nil
}

// optionValues returns the values that a request gives to each of the named options.
func optionValues(request records.Request, names ...string) [][]string {
	values := make([][]string, len(names))
	for _, header := range request.Meant(nil) {
		option, value := protocol.FindOption(header)
		for i, name := range names {
			if option != nil && option.Name == name {
				values[i] = append(values[i], value)
			}
		}
	}
	return values
}
