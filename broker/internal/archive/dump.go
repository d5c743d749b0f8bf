package archive

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A dump is an archive as a series of pages, which is the same on both engines: the runs in the
// order of their arrival, the batches, and the tombstones. A page is a kind, items, and a checksum
// that also covers its number. All this is part of the store's format.
const (
	runsPage       = 1
	batchesPage    = 2
	tombstonesPage = 3
)

// A Source visits the pages of a dump in order, and stops at the first error.
type Source func(visit func(page []byte) error) error

// Dump returns one state of the archive, whose transaction lasts while its pages are visited.
// It tells found of each damage, and goes on without what that has cost if found returns nil.
func (a *Archive) Dump(ctx context.Context, found func(finding string) error) Source {
	return func(visit func([]byte) error) error {
		d := &dumper{visit: visit, found: found}
		err := a.engine.snapshot(ctx, func(s session) error {
			d.session = s
			for _, part := range []func() error{d.runs, d.batches, d.tombstones} {
				if err := d.tolerate(part()); err != nil {
					return err
				}
			}
			return nil
		})
		return d.tolerate(err)
	}
}

type dumper struct {
	session
	visit func([]byte) error
	found func(string) error
	page  codec.Writer
	pages uint64
}

// tolerate turns damage into a finding.
func (d *dumper) tolerate(err error) error {
	if cause, ok := errors.AsType[damage](err); ok {
		return d.found(string(cause))
	}
	return err
}

func writePage[T any](d *dumper, kind uint64, items []T, write func(*codec.Writer, *T)) error {
	if len(items) == 0 {
		return nil
	}
	d.page.Uint(kind)
	for i := range items {
		write(&d.page, &items[i])
	}
	d.pages++
	return d.visit(seal(d.pages, d.page.Finish()).([]byte))
}

func (d *dumper) runs() error {
	for after := int64(0); ; {
		last, err := d.pageEnd(after)
		if last > after {
			var wholeErr error
			if last, wholeErr = d.runsUpTo(after, last); wholeErr != nil {
				err = wholeErr
			}
		}
		switch {
		case errors.As(err, new(damage)):
			if err := d.found(fmt.Sprintf("%s cannot be read after the finished run %d", FileName, last)); err != nil {
				return err
			}
			last = d.nextReadable(last)
		case err != nil || last == after:
			return err
		}
		after = last
	}
}

// pageEnd returns the last run of the page that begins after a run. With an error, it is the last one before that.
func (d *dumper) pageEnd(after int64) (last int64, err error) {
	var seq, bytes, total int64
	last = after
	err = d.each(`SELECT seq, bytes FROM evalbroker_runs WHERE seq > ? ORDER BY seq LIMIT ?`, []any{after, stepRuns}, []any{&seq, &bytes}, func() error {
		if seq <= last {
			return damage(FileName + " has runs out of order")
		}
		if total < pageBytes {
			last, total = seq, total+bytes
		}
		return nil
	})
	return last, err
}

// runsUpTo writes a page of runs, and returns the last that it has read.
func (d *dumper) runsUpTo(after, last int64) (int64, error) {
	var w row
	var runs []Run
	readErr := d.each(wholeSQL+` FROM evalbroker_runs WHERE seq > ? AND seq <= ? ORDER BY seq`,
		[]any{after, last}, w.places(), func() error {
			after = max(after, w.seq)
			r, err := w.run()
			if err == nil {
				runs = append(runs, r)
			}
			return d.tolerate(err)
		})
	if err := writePage(d, runsPage, runs, writeRun); err != nil {
		return after, err
	}
	return after, readErr
}

// nextReadable returns the first number after a damaged place from which runs can be read again.
func (d *dumper) nextReadable(bad int64) int64 {
	readable := func(after int64) bool {
		var w row
		return d.each(wholeSQL+` FROM evalbroker_runs WHERE seq > ? ORDER BY seq LIMIT 1`, []any{after}, w.places(), nil) == nil
	}
	good := bad + 1
	for jump := int64(1); !readable(good); jump *= 2 {
		if good > math.MaxInt64/2 {
			return math.MaxInt64
		}
		bad, good = good, good+jump
	}
	for good-bad > 1 {
		if middle := bad + (good-bad)/2; readable(middle) {
			good = middle
		} else {
			bad = middle
		}
	}
	return good
}

func (d *dumper) batches() error {
	for after := ""; ; {
		page, err := readBatches(d, `name > ? ORDER BY name LIMIT ?`, []byte(after), stepRuns)
		if err := errors.Join(writePage(d, batchesPage, page, writeBatch), err); err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].Name
	}
}

type tombstone struct {
	number, hash, reason, state, ran int64
	batch                            []byte
}

func (d *dumper) tombstones() error {
	for t := (tombstone{}); ; {
		var page []tombstone
		err := d.each(`SELECT number, hash, reason, batch, coalesce(state, 0), coalesce(ran, 0) FROM evalbroker_tombstones
			WHERE number > ? ORDER BY number LIMIT ?`, []any{t.number, 10 * stepRuns}, []any{&t.number, &t.hash, &t.reason, &t.batch, &t.state, &t.ran},
			func() error { page = append(page, t); return nil })
		if err := errors.Join(writePage(d, tombstonesPage, page, writeTombstone), err); err != nil || len(page) == 0 {
			return err
		}
	}
}

func writeRun(w *codec.Writer, r *Run) {
	w.Uint(r.Seq)
	w.Int(int64(r.Priority))
	for _, text := range []string{string(r.Request), r.Status, r.Progress, r.Class, r.Tenant, r.Batch} {
		w.Text(text)
	}
}

func readRun(r *codec.Reader) records.Finished {
	return records.Finished{
		Seq: r.Uint(), Priority: int(r.Int()), Request: records.Request(r.Text()), Status: r.Text(), Progress: r.Text(),
		Class: r.Text(), Tenant: r.Text(), Batch: r.Text(),
	}
}

func writeBatch(w *codec.Writer, b *Batch) {
	w.Text(b.Name)
	w.Text(b.Tenant)
	w.Uint(b.FirstSeq)
	w.Time(b.Arrived)
	w.Time(b.Finished)
	for _, n := range slices.Concat(b.Counts[records.Succeeded:], []int{int(b.Ran.Microseconds()), int(b.emptied.Int64)}) {
		w.Int(int64(n))
	}
}

func readBatch(r *codec.Reader) Batch {
	b := Batch{Name: r.Text(), Tenant: r.Text(), FirstSeq: r.Uint(), Arrived: r.Time(), Finished: r.Time()}
	for state := records.Succeeded; state <= records.Cancelled; state++ {
		b.Counts[state] = int(r.Int())
	}
	b.Ran, b.emptied.Int64 = time.Duration(r.Int())*time.Microsecond, r.Int()
	b.emptied.Valid = b.emptied.Int64 != 0
	return b
}

func writeTombstone(w *codec.Writer, t *tombstone) {
	w.Int(t.number)
	w.Int(t.hash)
	w.Int(t.reason)
	w.Text(string(t.batch))
	w.Int(t.state)
	w.Int(t.ran)
}

// readTombstone returns the values for tombstoneColumns.
func readTombstone(r *codec.Reader) []any {
	return []any{r.Int(), r.Int(), r.Int(), orNull(r.Text()), r.Int(), r.Int()}
}

// A damage is a finding that keeps a reading from going on.
type damage string

func (d damage) Error() string { return d.Unwrap().Error() }
func (d damage) Unwrap() error { return store.Damaged(string(d)) }
