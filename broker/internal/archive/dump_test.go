package archive

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func pagesOf(t *testing.T, from Source) (pages [][]byte) {
	must(t, from(func(page []byte) error { pages = append(pages, page); return nil }))
	return pages
}

func sourceOf(pages [][]byte) Source {
	return func(visit func([]byte) error) (err error) {
		for i := 0; err == nil && i < len(pages); i++ {
			err = visit(pages[i])
		}
		return err
	}
}

func inDirectory(dir string) *config.Store {
	return &config.Store{Engine: config.EngineDisk, Path: dir}
}

func importAll(t *testing.T, to *config.Store, from Source) (runs int, err error) {
	err = Import(t.Context(), to, Reading{Pages: from, Found: store.Damaged, Seen: func(uint64) { runs++ }})
	return runs, err
}

func dumpsWhole(t *testing.T, a *Archive) {
	put(t, a, randomJobs(rand.New(rand.NewPCG(3, 4)), 1500)...)
	prune(t, a, keep(1200))
	pages, dir := pagesOf(t, a.Dump(t.Context(), store.Damaged)), t.TempDir()
	for _, broken := range [][][]byte{pages[1:], {pages[0], pages[1][1:]}} {
		if _, err := importAll(t, inDirectory(dir), sourceOf(broken)); !errors.Is(err, store.ErrDamaged) {
			t.Errorf("a broken dump gave %v", err)
		}
	}
	runs, err := importAll(t, inDirectory(dir), sourceOf(pages))
	must(t, err)
	expect(t, "the runs", int64(runs), totals(t, a).Runs)
	expect(t, "the copy's dump", pagesOf(t, Inspect(t.Context(), *inDirectory(dir), store.Damaged)), pages)
	left, _ := os.ReadDir(dir)
	expect(t, "the files", len(left), 1)
	if _, err := importAll(t, inDirectory(dir), sourceOf(pages)); !errors.Is(err, store.ErrNotEmpty) {
		t.Errorf("a second copy gave %v", err)
	}
	copied := onDisk(t, dir)
	expect(t, "the copy's totals", totals(t, copied), totals(t, a))
	expect(t, "the copy's batch", batch(t, copied, "x"), batch(t, a, "x"))
	expect(t, "the copy's ties", count(t, copied, api.Filter{After: "j1"}), count(t, a, api.Filter{After: "j1"}))
}

func TestSalvage(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	a := onDisk(t, source)
	jobs := like(job{seq: 1, batch: "b"}, 3000)
	jobs[1500].payload = "the marked job"
	put(t, a, jobs...)
	must(t, a.Close())
	sound, err := os.ReadFile(filepath.Join(source, FileName))
	must(t, err)
	mark := bytes.Index(sound, []byte("the marked job"))
	for name, c := range map[string]struct {
		harm        func([]byte)
		least, most int
	}{
		"a bit":      {func(b []byte) { b[mark]++ }, 2999, 2999},
		"a page":     {func(b []byte) { clear(b[mark/4096*4096:][:4096]) }, 2940, 2990},
		"the header": {func(b []byte) { clear(b[:100]) }, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			from, to, file := t.TempDir(), t.TempDir(), slices.Clone(sound)
			c.harm(file)
			must(t, os.WriteFile(filepath.Join(from, FileName), file, 0o600))
			if _, err := importAll(t, nil, Inspect(t.Context(), *inDirectory(from), store.Damaged)); !errors.Is(err, store.ErrDamaged) {
				t.Errorf("a strict reading gave %v", err)
			}
			findings := 0
			runs, err := importAll(t, inDirectory(to), Inspect(t.Context(), *inDirectory(from), func(string) error { findings++; return nil }))
			if must(t, err); findings == 0 || runs < c.least || runs > c.most {
				t.Fatalf("%d runs were saved, with %d findings", runs, findings)
			}
			if runs == 0 {
				_, err := Open(from)
				expect(t, "a start is refused", errors.Is(err, store.ErrDamaged), true)
				return
			}
			b := batch(t, onDisk(t, to), "b")
			expect(t, "the batch", []int{b.Counts[records.Succeeded], b.Forgotten}, []int{3000, 3000 - runs})
		})
	}
}
