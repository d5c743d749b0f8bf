package archive

import (
	"context"
	"maps"
	"slices"
)

// Totals are what the archive holds.
type Totals struct {
	Runs    int64
	Bytes   int64  // as they count against history.max_bytes
	LastSeq uint64 // the highest that it has ever held

	forgotten int64 // the number of the newest tombstone
}

// Totals takes constant time.
func (a *Archive) Totals(ctx context.Context) (t Totals, err error) {
	err = a.engine.read(ctx, func(s session) error { return t.read(s) })
	return t, err
}

func (t *Totals) read(s session) error {
	return s.each(`SELECT runs, bytes, last_seq, forgotten FROM evalbroker_history`, nil, []any{&t.Runs, &t.Bytes, &t.LastSeq, &t.forgotten}, nil)
}

// A holding is a tenant's part of the totals, or a change to it.
type holding struct{ runs, bytes int64 }

// A ledger is one write. It gathers the changes to the totals, the tenants and the batches,
// and stores them in the same transaction as the rows that they count.
type ledger struct {
	session
	Totals
	tenants map[string]holding
	batches map[string]*Batch
}

func (a *Archive) write(ctx context.Context, f func(*ledger) error) error {
	return a.engine.write(ctx, func(s session) error {
		l := &ledger{session: s, tenants: map[string]holding{}, batches: map[string]*Batch{}}
		if err := l.Totals.read(s); err != nil {
			return err
		}
		if err := f(l); err != nil {
			return err
		}
		return l.settle()
	})
}

func (l *ledger) count(tenant string, runs, bytes int64) {
	h := l.tenants[tenant]
	l.tenants[tenant] = holding{h.runs + runs, h.bytes + bytes}
	l.Runs, l.Bytes = l.Runs+runs, l.Bytes+bytes
}

// add inserts whole runs that are not in the archive.
func (l *ledger) add(runs []Run) error {
	values, headers := make([]any, 0, min(len(runs), 1024)*len(runColumns)), make([]string, 0, 32)
	for part := range slices.Chunk(runs, 1024) {
		var ties []any
		values = values[:0]
		for i := range part {
			r := &part[i]
			values = appendRow(values, r)
			for _, id := range earlier(r.Request, headers) {
				ties = append(ties, int64(r.Seq), idKey(id))
			}
			l.count(r.Tenant, 1, r.bytes)
			l.LastSeq = max(l.LastSeq, r.Seq)
		}
		if err := l.insert("evalbroker_runs", runColumns, values); err != nil {
			return err
		}
		if err := l.insert("evalbroker_ties", []string{"seq", "earlier"}, ties); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes runs that were read from the archive.
func (l *ledger) remove(runs []Run) error {
	for part := range slices.Chunk(runs, listLength) {
		for i := range part {
			l.count(part[i].Tenant, -1, -part[i].bytes)
		}
		for _, table := range []string{"evalbroker_runs", "evalbroker_ties"} {
			if err := l.exec(`DELETE FROM ` + table + ` WHERE seq IN (` + numbers(seqsOf(part)) + `)`); err != nil {
				return err
			}
		}
	}
	return nil
}

func seqsOf(runs []Run) []uint64 {
	seqs := make([]uint64, len(runs))
	for i := range runs {
		seqs[i] = runs[i].Seq
	}
	return seqs
}

func (l *ledger) settle() error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(l.tenants)), listLength) {
		if err := l.settleTenants(names); err != nil {
			return err
		}
	}
	if err := l.settleBatches(); err != nil {
		return err
	}
	return l.exec(`UPDATE evalbroker_history SET runs = ?, bytes = ?, last_seq = ?, forgotten = ?`, l.Runs, l.Bytes, int64(l.LastSeq), l.forgotten)
}

func (l *ledger) settleTenants(names []string) error {
	var values, shrunk []any
	for _, name := range names {
		change := l.tenants[name]
		values = append(values, []byte(name), change.runs, change.bytes)
		if change.runs < 0 {
			shrunk = append(shrunk, []byte(name))
		}
	}
	err := l.exec(`INSERT INTO evalbroker_tenants AS t (name, runs, bytes) VALUES `+repeated("(?,?,?)", len(names))+
		` ON CONFLICT (name) DO UPDATE SET runs = t.runs + excluded.runs, bytes = t.bytes + excluded.bytes`, values...)
	if err != nil || len(shrunk) == 0 {
		return err
	}
	return l.exec(`DELETE FROM evalbroker_tenants WHERE runs = 0 AND name IN (`+repeated("?", len(shrunk))+`)`, shrunk...)
}
