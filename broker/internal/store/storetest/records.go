package storetest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// T is what the helpers need of a test or a property.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A Model is what a store should hold.
type Model map[store.Record]string // by kind and key, with an empty Value

// Apply changes the model as a commit would.
func (m Model) Apply(batch ...store.Record) {
	for _, r := range batch {
		place := store.Record{Kind: r.Kind, Key: r.Key}
		if r.Value == "" {
			delete(m, place)
		} else {
			m[place] = r.Value
		}
	}
}

// Records lists the model in the order of a load.
func (m Model) Records() []store.Record {
	records := slices.SortedFunc(maps.Keys(m), func(a, b store.Record) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	})
	for i, place := range records {
		records[i].Value = m[place]
	}
	return records
}

// Commit commits a batch, or fails the test.
func Commit(t T, s store.Store, batch ...store.Record) {
	t.Helper()
	if err := s.Commit(context.Background(), batch); err != nil {
		t.Fatalf("commit: %v", err)
	}
}

// Load returns all of a store's records, or fails the test.
func Load(t T, s store.Store) []store.Record {
	t.Helper()
	var records []store.Record
	err := s.Load(context.Background(), func(r store.Record) error {
		records = append(records, r)
		return nil
	})
	if err != nil {
		t.Fatalf("load: %v", err)
	}
	return records
}

// Expect fails the test unless the store holds exactly these records.
func Expect(t T, s store.Store, want ...store.Record) {
	t.Helper()
	got := Load(t, s)
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("loaded %s = %.40q, want %s = %.40q", got[i].Name(), got[i].Value, want[i].Name(), want[i].Value)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("loaded %d records, want %d", len(got), len(want))
	}
}

// Requests returns n requests of the given size, with keys that rise from first.
func Requests(first uint64, n, size int) []store.Record {
	records := make([]store.Record, n)
	for i := range records {
		key := first + uint64(i)
		records[i] = store.Record{Kind: store.Request, Key: key, Value: strings.Repeat(string(rune('a'+key%26)), size)}
	}
	return records
}

// Churn returns a step of a busy broker: n jobs arrive, the n before them
// finish, and the n that arrived history steps ago are pruned.
func Churn(step, n, history int) []store.Record {
	batch := slices.Grow(Requests(uint64(step*n), n, 200), 3*n)
	for i := range n {
		if step > 0 {
			batch = append(batch, store.Record{Kind: store.Status, Key: uint64((step-1)*n + i), Value: "one attempt, which succeeded on a worker"})
		}
		if step >= history {
			key := uint64((step-history)*n + i)
			batch = append(batch, store.Record{Kind: store.Request, Key: key}, store.Record{Kind: store.Status, Key: key})
		}
	}
	return batch
}

// BenchmarkChurn commits the lives of jobs, n at a time, over a history of 20,000.
func BenchmarkChurn(b *testing.B, s store.Store, n int) {
	for step := 0; b.Loop(); step++ {
		Commit(b, s, Churn(step, n, 20_000/n)...)
	}
	b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "jobs/s")
}
