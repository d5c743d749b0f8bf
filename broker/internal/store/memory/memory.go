// Package memory is the storage engine that keeps records only for the life of
// the process. It touches no file, and shares values with its caller.
package memory

import (
	"context"
	"sync"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

type table = btree.Map[uint64, string]

// A Store is a [store.Store] in memory. It stays usable after Close, so a test
// can restart a broker on it.
type Store struct {
	mu     sync.Mutex
	tables map[store.Kind]*table
}

// New returns an empty store.
func New() *Store {
	s := &Store{tables: map[store.Kind]*table{}}
	for _, kind := range store.Kinds {
		s.tables[kind] = new(table)
	}
	return s
}

// Load visits a copy of the tables, so a slow visitor holds up no commit.
func (s *Store) Load(ctx context.Context, visit func(store.Record) error) (err error) {
	for i, t := range s.snapshot() {
		t.Scan(func(key uint64, value string) bool {
			if err = ctx.Err(); err == nil {
				err = visit(store.Record{Kind: store.Kinds[i], Key: key, Value: value})
			}
			return err == nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// snapshot takes no time, since a table is copied only where it is later written.
func (s *Store) snapshot() (tables []*table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kind := range store.Kinds {
		tables = append(tables, s.tables[kind].Copy())
	}
	return tables
}

// Commit applies the batch. It never fails.
func (s *Store) Commit(_ context.Context, batch []store.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range batch {
		if r.Value == "" {
			s.tables[r.Kind].Delete(r.Key)
		} else {
			s.tables[r.Kind].Set(r.Key, r.Value)
		}
	}
	return nil
}

// Close does nothing.
func (s *Store) Close() error { return nil }
