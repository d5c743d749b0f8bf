package archive

import (
	"context"
	"database/sql"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// A Batch sums up its members, which are the latest run of each ID in it.
type Batch struct {
	Name      string
	Tenant    string         // of its runs, or [SeveralTenants]
	FirstSeq  uint64         // of its first run, which orders the batches
	Counts    records.Counts // by outcome, with the forgotten members
	Forgotten int            // members that are counted and can no longer be read
	Arrived   time.Time      // its first run
	Finished  time.Time      // its last outcome
	Ran       time.Duration  // the attempts of its members, in all

	emptied sql.NullInt64 // the number of its last tombstone, once every member is forgotten
}

// Total returns the number of its members.
func (b *Batch) Total() int {
	return b.Counts[records.Succeeded] + b.Counts[records.Failed] + b.Counts[records.Cancelled]
}

// Batch returns a batch, or nil if the archive has no run of it. It takes constant time.
func (a *Archive) Batch(ctx context.Context, name string) (*Batch, error) {
	found, err := a.BatchesNamed(ctx, []string{name})
	return found[name], err
}

// BatchesNamed returns those of the named batches that the archive has.
func (a *Archive) BatchesNamed(ctx context.Context, names []string) (found map[string]*Batch, err error) {
	var stored []string
	for _, name := range names {
		stored = append(stored, shortName(name))
	}
	found, loaded := map[string]*Batch{}, map[string]*Batch{}
	err = a.engine.read(ctx, func(s session) error { return loadBatches(s, stored, loaded) })
	for i, name := range names {
		if b := loaded[stored[i]]; b != nil {
			found[name] = b
		}
	}
	return found, err
}

// Batches returns up to limit batches whose FirstSeq is below before, newest first. For the
// first page, before is 0. A page that is not full is the last.
func (a *Archive) Batches(ctx context.Context, before uint64, limit int) (page []Batch, err error) {
	if before == 0 {
		before = math.MaxInt64
	}
	err = a.engine.read(ctx, func(s session) (err error) {
		page, err = readBatches(s, `first_seq < ? ORDER BY first_seq DESC LIMIT ?`, int64(before), limit)
		return err
	})
	return page, err
}

var batchColumns = []string{"name", "tenant", "first_seq", "arrived", "finished", "succeeded", "failed", "cancelled", "forgotten", "ran", "emptied"}

func readBatches(s session, where string, args ...any) (list []Batch, err error) {
	var b Batch
	var name, tenant []byte
	var arrived, finished, ran int64
	into := []any{
		&name, &tenant, &b.FirstSeq, &arrived, &finished,
		&b.Counts[records.Succeeded], &b.Counts[records.Failed], &b.Counts[records.Cancelled], &b.Forgotten, &ran, &b.emptied,
	}
	err = s.each(selectSQL("evalbroker_batches", batchColumns)+` WHERE `+where, args, into, func() error {
		b.Name, b.Tenant, b.Ran = string(name), string(tenant), time.Duration(ran)*time.Microsecond
		b.Arrived, b.Finished = time.UnixMicro(arrived).UTC(), time.UnixMicro(finished).UTC()
		list = append(list, b)
		return nil
	})
	return list, err
}

func loadBatches(s session, names []string, into map[string]*Batch) error {
	for part := range slices.Chunk(names, listLength) {
		list, err := readBatches(s, `name IN (`+repeated("?", len(part))+`)`, blobs(part)...)
		if err != nil {
			return err
		}
		for i := range list {
			into[list[i].Name] = &list[i]
		}
	}
	return nil
}

// openBatches reads the batches of runs into the ledger, which stores them again at its end.
func (l *ledger) openBatches(runs []Run) error {
	names := map[string]bool{}
	for i := range runs {
		if name := runs[i].Batch; name != "" && l.batches[name] == nil {
			names[name] = true
		}
	}
	return loadBatches(l, slices.Collect(maps.Keys(names)), l.batches)
}

// settleBatches stores the ledger's batches, and deletes those that it has set to nil.
func (l *ledger) settleBatches() error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(l.batches)), listLength) {
		var values []any
		for _, name := range names {
			if b := l.batches[name]; b != nil {
				values = append(values, []byte(name), orNull(b.Tenant), int64(b.FirstSeq), b.Arrived.UnixMicro(), b.Finished.UnixMicro(),
					b.Counts[records.Succeeded], b.Counts[records.Failed], b.Counts[records.Cancelled], b.Forgotten, b.Ran.Microseconds(), b.emptied)
			}
		}
		if err := l.exec(`DELETE FROM evalbroker_batches WHERE name IN (`+repeated("?", len(names))+`)`, blobs(names)...); err != nil {
			return err
		}
		if err := l.insert("evalbroker_batches", batchColumns, values); err != nil {
			return err
		}
	}
	clear(l.batches)
	return nil
}

// A place is an ID in a batch, and a member is the run that is counted there.
type (
	place  struct{ batch, key string }
	member struct {
		seq   uint64
		state records.State
		ran   time.Duration
	}
)

// countMembers counts sorted runs in their batches, in place of the members that they follow or repeat.
func (l *ledger) countMembers(runs []Run) error {
	var batched []Run
	for i := range runs {
		if runs[i].Batch != "" {
			batched = append(batched, runs[i])
		}
	}
	if err := l.openBatches(batched); err != nil {
		return err
	}
	members, err := l.members(batched)
	if err != nil {
		return err
	}
	for i := range batched {
		r := &batched[i]
		b := l.batches[r.Batch]
		if b == nil {
			b = newBatch(r)
			l.batches[r.Batch] = b
		}
		b.span(r)
		at := placeOf(r)
		old, taken := members[at]
		if taken && old.seq > r.Seq {
			continue
		}
		if taken {
			b.Counts[old.state]--
			b.Ran -= old.ran
		}
		m := member{r.Seq, r.Outcome.State, ran(r.Outcome)}
		members[at] = m
		b.Counts[m.state]++
		b.Ran += m.ran
	}
	return nil
}

func newBatch(r *Run) *Batch {
	return &Batch{Name: r.Batch, Tenant: r.Tenant, FirstSeq: r.Seq, Arrived: r.Request.Time()}
}

func placeOf(r *Run) place { return place{r.Batch, string(idKey(r.Request.ID()))} }

// span widens the batch's times to include a run.
func (b *Batch) span(r *Run) {
	b.emptied = sql.NullInt64{}
	if b.FirstSeq = min(b.FirstSeq, r.Seq); b.Tenant != r.Tenant {
		b.Tenant = SeveralTenants
	}
	if at := r.Request.Time(); at.Before(b.Arrived) {
		b.Arrived = at
	}
	if r.Outcome.Finished.After(b.Finished) {
		b.Finished = r.Outcome.Finished
	}
}

// members finds the members that are counted in the places of runs, forgotten ones too.
func (l *ledger) members(runs []Run) (map[place]member, error) {
	members := map[place]member{}
	var key, batch, status []byte
	var seq uint64
	var state records.State
	note := func() error {
		at := place{string(batch), string(key)}
		if seq > members[at].seq {
			members[at] = member{seq, state, ran(statusIn(seq, status))}
		}
		return nil
	}
	for part := range slices.Chunk(runs, listLength) {
		var keys []any
		for i := range part {
			keys = append(keys, idKey(part[i].Request.ID()))
		}
		err := l.each(`SELECT id, batch, seq, `+stateSQL+`, status FROM evalbroker_runs INDEXED BY evalbroker_runs_id
			WHERE id IN (`+repeated("?", len(keys))+`)`, keys, []any{&key, &batch, &seq, &state, &status}, note)
		if err != nil {
			return nil, err
		}
	}
	return members, l.reviveMembers(runs, members)
}

// stateSQL is a run's outcome, as a [records.State].
const stateSQL = `coalesce(failure, 2)`
