package bolt

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sort"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A change is a put or a delete, with the number of the commit that made it.
type change struct {
	store.Record
	commit uint64
}

func appendChanges(changes []change, commit uint64, batch []store.Record) []change {
	for _, r := range batch {
		changes = append(changes, change{r, commit})
	}
	return changes
}

// countThrough counts the changes up to a commit, in a list that is oldest first.
func countThrough(changes []change, commit uint64) int {
	return sort.Search(len(changes), func(i int) bool { return changes[i].commit > commit })
}

func comparePlaces(a, b store.Record) int {
	if a.Kind != b.Kind {
		return cmp.Compare(a.Kind, b.Kind)
	}
	return cmp.Compare(a.Key, b.Key)
}

// newest returns each record's last change, by kind and then by key. The changes are oldest first.
func newest(changes []change) (kept []change) {
	last := map[store.Kind]map[uint64]int{} // where each key's is
	for i, c := range changes {
		ofKind := last[c.Kind]
		if ofKind == nil {
			ofKind = map[uint64]int{}
			last[c.Kind] = ofKind
		}
		ofKind[c.Key] = i
	}
	for _, kind := range slices.Sorted(maps.Keys(last)) {
		ofKind := last[kind]
		kept = slices.Grow(kept, len(ofKind))
		for _, key := range slices.Sorted(maps.Keys(ofKind)) {
			kept = append(kept, changes[ofKind[key]])
		}
	}
	return kept
}

// A source visits records by kind and then by key.
type source func(visit func(store.Record) error) error

func noRecords(func(store.Record) error) error { return nil }

// overlay returns base as it is after changes, which come from [newest].
func overlay(base source, changes []change) source {
	return func(visit func(store.Record) error) error {
		rest := changes
		visitChanges := func(n int) error {
			for _, c := range rest[:n] {
				if c.Value == "" {
					continue
				}
				if err := visit(c.Record); err != nil {
					return err
				}
			}
			rest = rest[n:]
			return nil
		}
		err := base(func(r store.Record) error {
			n := 0
			for n < len(rest) && comparePlaces(rest[n].Record, r) <= 0 {
				n++
			}
			replaced := n > 0 && comparePlaces(rest[n-1].Record, r) == 0
			if err := visitChanges(n); err != nil || replaced {
				return err
			}
			return visit(r)
		})
		if err != nil {
			return err
		}
		return visitChanges(len(rest))
	}
}

func cancellable(ctx context.Context, visit func(store.Record) error) func(store.Record) error {
	return func(r store.Record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(r)
	}
}
