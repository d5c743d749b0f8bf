// Package memory is the storage engine that keeps records only for the life of
// the process. It touches no file, and shares values with its caller.
package memory

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A Store is a [store.Store] in memory. It stays usable after Close, so a test
// can restart a broker on it.
type Store struct {
	mu     sync.Mutex
	tables map[store.Kind]map[uint64]string
}

// New returns an empty store.
func New() *Store {
	s := &Store{tables: map[store.Kind]map[uint64]string{}}
	for _, kind := range store.Kinds {
		s.tables[kind] = map[uint64]string{}
	}
	return s
}

// Load visits a copy of the tables, so a slow visitor holds up no commit.
func (s *Store) Load(ctx context.Context, visit func(store.Record) error) error {
	tables := s.snapshot()
	for _, kind := range store.Kinds {
		table := tables[kind]
		for _, key := range slices.Sorted(maps.Keys(table)) {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := visit(store.Record{Kind: kind, Key: key, Value: table[key]}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) snapshot() map[store.Kind]map[uint64]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	tables := map[store.Kind]map[uint64]string{}
	for kind, table := range s.tables {
		tables[kind] = maps.Clone(table)
	}
	return tables
}

// Commit applies the batch. It never fails.
func (s *Store) Commit(_ context.Context, batch []store.Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range batch {
		if r.Value == "" {
			delete(s.tables[r.Kind], r.Key)
		} else {
			s.tables[r.Kind][r.Key] = r.Value
		}
	}
	return nil
}

// Close does nothing.
func (s *Store) Close() error { return nil }
