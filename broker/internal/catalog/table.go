package catalog

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// mostRows bounds the rows of all open tables together, each of which keeps a [key] in memory.
const mostRows = 4_000_000

// A Table is the results of some jobs. Its rows and columns are settled when it is opened, and
// the cells are read as it is written.
type Table struct {
	Forgotten int // jobs of its batch that can have no row

	catalog Catalog
	keys    []key
	columns columns
	held    *atomic.Int64 // the rows of all open tables
	holds   int64
}

// A key stands for one row.
type key struct {
	index, seq uint64
	id         uint64 // a hash
}

// Results opens a table, which the caller closes. Held is shared by all tables.
func (c Catalog) Results(ctx context.Context, f api.Filter, held *atomic.Int64) (*Table, error) {
	t := &Table{catalog: c, held: held}
	if f.Batch != "" {
		b, err := c.Batch(ctx, f.Batch)
		if err != nil {
			return nil, err
		}
		t.Forgotten = b.Forgotten
	}
	if err := t.gather(ctx, f); err != nil {
		t.Close()
		return nil, err
	}
	// An ID that finished or ran again meanwhile has several keys, of which the latest stays.
	slices.SortFunc(t.keys, func(a, b key) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(b.seq, a.seq)) })
	t.keys = slices.CompactFunc(t.keys, func(a, b key) bool { return a.id == b.id })
	slices.SortFunc(t.keys, func(a, b key) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.seq, b.seq)) })
	return t, nil
}

// Close gives the table's room to others.
func (t *Table) Close() { t.held.Add(-t.holds) }

// Rows returns the number of rows.
func (t *Table) Rows() int { return len(t.keys) }

func (t *Table) gather(ctx context.Context, f api.Filter) error {
	seed := maphash.MakeSeed()
	add := func(seq uint64, request records.Request) error {
		if t.holds++; t.held.Add(1) > mostRows {
			return refusal.New(refusal.ErrLimit, "The tables that are being read have more than %d rows; narrow the filter, or try again later.", mostRows)
		}
		index, row := indexAndRow(request)
		k := key{math.MaxUint64, seq, maphash.String(seed, request.ID())}
		if n, err := strconv.ParseUint(index, 10, 64); err == nil && f.Batch != "" {
			k.index = n
		}
		t.keys = append(t.keys, k)
		return t.columns.learn(row, k)
	}
	err := t.catalog.eachLive(ctx, f, func(jobs []views.Listed) (err error) {
		for i := 0; err == nil && i < len(jobs); i++ {
			err = add(jobs[i].Seq, jobs[i].Request)
		}
		return err
	})
	if err != nil || !takesFinished(f) {
		return err
	}
	if err := t.catalog.Flush(ctx); err != nil {
		return err
	}
	// There is no last Seq, since a job that is retried meanwhile moves to the archive's end.
	return t.catalog.EachFinishedUpTo(ctx, f, math.MaxUint64, func(r *Finished) error {
		if r.Replaced() && !r.laterMeets {
			return nil
		}
		return add(max(r.Seq, r.later), r.Request)
	})
}

func indexAndRow(request records.Request) (index, row string) {
	values := optionValues(request, "index", "row")
	return cmp.Or(values[0]...), cmp.Or(values[1]...)
}

// each visits the rows' jobs in order.
func (t *Table) each(ctx context.Context, visit func(views.Listed) error) error {
	for keys := t.keys; len(keys) > 0; {
		jobs, taken, err := t.read(ctx, keys[:min(len(keys), chunk)])
		for i := 0; err == nil && i < taken; i++ {
			job, found := jobs[keys[i].seq]
			if !found {
				job.State, job.ResultGone = protocol.Unknown, "The history forgot a job while this table was being written."
			}
			err = visit(job)
		}
		if err != nil {
			return err
		}
		keys = keys[taken:]
	}
	return nil
}

// read returns the jobs of the first few keys, by their Seqs.
func (t *Table) read(ctx context.Context, keys []key) (jobs map[uint64]views.Listed, taken int, err error) {
	seqs := make([]uint64, len(keys))
	for i, k := range keys {
		seqs[i] = k.seq
	}
	jobs, err = view(ctx, t.catalog, func(c *core.Core) map[uint64]views.Listed {
		jobs := make(map[uint64]views.Listed, len(seqs))
		for _, seq := range seqs {
			if job, live := c.LiveRun(seq); live {
				jobs[seq] = job
			}
		}
		return jobs
	})
	if err != nil || len(jobs) == len(seqs) {
		return jobs, len(seqs), err
	}
	for flushed := false; ; flushed = true {
		runs, taken, err := t.catalog.Archive.ReadWhole(ctx, seqs)
		if err != nil {
			return nil, 0, err
		}
		for i := range runs {
			job, err := views.Archived(runs[i].Finished, true)
			if err != nil {
				return nil, 0, err
			}
			jobs[runs[i].Seq] = views.Listed{Seq: runs[i].Seq, Request: runs[i].Request, Job: job}
		}
		if flushed || !slices.ContainsFunc(seqs[:taken], func(seq uint64) bool { return jobs[seq].Seq == 0 }) {
			return jobs, taken, nil
		}
		if err := t.catalog.Flush(ctx); err != nil {
			return nil, 0, err
		}
	}
}
