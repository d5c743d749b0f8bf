// Package storetest holds the one test suite that every storage engine passes.
// It knows engines only through the store contract.
package storetest

import (
	"context"
	"errors"
	"flag"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// An Opener opens the same store at each call.
type Opener func() (store.Store, error)

// Run tests an engine. Each call of create makes a place for a new, empty store.
func Run(t *testing.T, create func(*testing.T) Opener) {
	run := func(name string, test func(*testing.T, *subject)) {
		t.Run(name, func(t *testing.T) {
			s := &subject{open: create(t)}
			s.reopen(t)
			defer s.close(t)
			test(t, s)
		})
	}
	run("edges", edges)
	run("large batch", largeBatch)
	run("load stops", loadStops)
	run("load is a snapshot", loadIsASnapshot)
	run("load sees whole batches", loadSeesWholeBatches)
	run("model", model)
}

type subject struct {
	store.Store
	open Opener
}

func (s *subject) close(t T) {
	if s.Store == nil {
		return
	}
	if err := s.Close(); err != nil {
		t.Fatalf("close: %v", err)
	}
	s.Store = nil
}

func (s *subject) reopen(t T) {
	s.close(t)
	opened, err := s.open()
	if err != nil {
		t.Fatalf("open: %v", err)
	}
	s.Store = opened
}

func edges(t *testing.T, s *subject) {
	Expect(t, s)
	Commit(t, s)
	var want []store.Record
	for _, kind := range store.Kinds {
		for _, key := range []uint64{0, 255, 256, 1 << 32, math.MaxInt64} {
			want = append(want, store.Record{Kind: kind, Key: key, Value: "\x00\xff'\\" + strconv.FormatUint(key, 10)})
		}
	}
	batch := append(slices.Clone(want), store.Record{Kind: store.Report, Key: 7})
	slices.Reverse(batch)
	Commit(t, s, batch...)
	Commit(t, s, batch...)
	clear(batch) // the slice is the caller's again
	Expect(t, s, want...)
	s.reopen(t)
	Expect(t, s, want...)
}

func largeBatch(t *testing.T, s *subject) {
	want := slices.Concat(Requests(0, 1, 10), Requests(1, 5000, 200), Requests(5001, 1, 5<<20), Requests(5002, 1, 10))
	Commit(t, s, want[0])
	Commit(t, s, want[1:5002]...)
	Commit(t, s, want[5002])
	Expect(t, s, want...)
	s.reopen(t)
	Expect(t, s, want...)
}

func loadStops(t *testing.T, s *subject) {
	want := Requests(1, 10, 10)
	Commit(t, s, want...)
	enough, visits := errors.New("enough"), 0
	err := s.Load(t.Context(), func(store.Record) error { visits++; return enough })
	if !errors.Is(err, enough) || visits != 1 {
		t.Errorf("a refusing visitor: %v after %d visits", err, visits)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Load(ctx, func(store.Record) error { return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled load: %v", err)
	}
	Expect(t, s, want...)
}

// The commits come from inside the visitor, so a load that blocks them hangs.
func loadIsASnapshot(t *testing.T, s *subject) {
	want := Requests(1, 200, 100)
	Commit(t, s, want[:100]...)
	Commit(t, s, want[100:]...)
	var got []store.Record
	err := s.Load(t.Context(), func(r store.Record) error {
		if got = append(got, r); len(got) == 1 {
			Commit(t, s, store.Record{Kind: store.Request, Key: 99}, store.Record{Kind: store.Request, Key: 199})
			for i := range uint64(10) {
				Commit(t, s, Requests(150+i*100, 100, 10_000)...)
			}
		}
		return nil
	})
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("loaded %d records that differ from the %d at the start: %v", len(got), len(want), err)
	}
}

func loadSeesWholeBatches(t *testing.T, s *subject) {
	generation := func(n int) []store.Record {
		value := strings.Repeat(strconv.Itoa(n), 1+n%7*3000)
		return []store.Record{{Kind: store.Control, Value: value}, {Kind: store.Report, Key: 9, Value: value}}
	}
	Commit(t, s, generation(0)...)
	done := make(chan error, 1)
	go func() {
		var err error
		for n := 1; n < 100 && err == nil; n++ {
			err = s.Commit(t.Context(), generation(n))
		}
		done <- err
	}()
	for len(done) == 0 {
		if got := Load(t, s); len(got) != 2 || got[0].Value != got[1].Value {
			t.Error("a load saw part of a batch")
			break
		}
	}
	if err := <-done; err != nil {
		t.Fatal(err)
	}
}

// Seed makes properties repeatable and quick, unless the command line says otherwise.
func Seed(t T, checks int) {
	values := map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"}
	flag.Visit(func(f *flag.Flag) { delete(values, f.Name) })
	for name, value := range values {
		if err := flag.Lookup(name).Value.Set(value); err != nil {
			t.Fatalf("-%s: %v", name, err)
		}
	}
}

// Batches draws batches over few keys, so that records are often replaced and deleted.
func Batches() *rapid.Generator[[]store.Record] {
	record := rapid.Custom(func(t *rapid.T) store.Record {
		size := rapid.SampledFrom([]int{0, 0, 1, 100, 3000}).Draw(t, "size")
		return store.Record{
			Kind:  rapid.SampledFrom(store.Kinds).Draw(t, "kind"),
			Key:   rapid.Uint64Range(0, 12).Draw(t, "key"),
			Value: strings.Repeat(string(rapid.SliceOfN(rapid.Byte(), 1, 4).Draw(t, "text")), size),
		}
	})
	return rapid.SliceOfNDistinct(record, 0, 20, store.Record.Name)
}

func model(t *testing.T, s *subject) {
	Seed(t, 10)
	rapid.Check(t, func(t *rapid.T) {
		leftovers := Load(t, s)
		for i := range leftovers {
			leftovers[i].Value = ""
		}
		Commit(t, s, leftovers...)
		want := Model{}
		commit := func(t *rapid.T) {
			batch := Batches().Draw(t, "batch")
			Commit(t, s, batch...)
			want.Apply(batch...)
		}
		t.Repeat(map[string]func(*rapid.T){
			"commit": commit,
			"burst":  func(t *rapid.T) { commit(t); commit(t); commit(t) },
			"load":   func(t *rapid.T) { Expect(t, s, want.Records()...) },
			"reopen": func(t *rapid.T) { s.reopen(t) },
		})
		Expect(t, s, want.Records()...)
	})
}
