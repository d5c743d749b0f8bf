package archive

import (
	"context"
	"slices"
)

// ReadWhole returns the runs with the first of these Seqs, in their order, up to a page's bytes.
// Taken says how many Seqs that covers. A run that the archive lacks is left out.
func (a *Archive) ReadWhole(ctx context.Context, seqs []uint64) (runs []Run, taken int, err error) {
	err = a.engine.read(ctx, func(s session) error {
		var seq uint64
		var size, total int64
		sizes := map[uint64]int64{}
		err := s.each(`SELECT seq, bytes FROM evalbroker_runs WHERE seq IN (`+numbers(seqs)+`)`, nil, []any{&seq, &size}, func() error {
			sizes[seq] = size
			return nil
		})
		if err != nil {
			return err
		}
		wanted := make([]Run, len(seqs))
		for taken = 0; taken < len(seqs) && total < pageBytes; taken++ {
			wanted[taken].Seq = seqs[taken]
			total += sizes[seqs[taken]]
		}
		runs, err = readWhole(s, wanted[:taken])
		return err
	})
	return runs, taken, err
}

// CountAmong returns the number of a query's runs that have one of these IDs.
func (a *Archive) CountAmong(ctx context.Context, q Query, ids []string) (total int, err error) {
	for part := range slices.Chunk(ids, listLength) {
		var keys []any
		for _, id := range part {
			keys = append(keys, idKey(id))
		}
		w := a.walk(q, Cursor{})
		w.from, w.few = " FROM evalbroker_runs AS r INDEXED BY evalbroker_runs_id", true
		w.indexed = w.indexed.and("id IN ("+repeated("?", len(keys))+")", keys...)
		for !w.done {
			runs, err := w.next(ctx, pageRows)
			if err != nil {
				return 0, err
			}
			total += len(runs)
		}
	}
	return total, nil
}
