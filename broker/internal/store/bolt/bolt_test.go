package bolt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/memory"
	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
)

// smallJournal turns every few commits.
const smallJournal = block + 16*block

func must(t storetest.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func openSmall(t storetest.T, dir string) *Store {
	t.Helper()
	s, err := open(dir, smallJournal)
	must(t, err)
	return s
}

// crash lets go of a store as a killed process would.
func crash(t storetest.T, s *Store) {
	t.Helper()
	_ = s.awaitFold(context.Background()) // a fold may fail on a full disk
	must(t, errors.Join(s.tree.close(), s.journal.close(), s.dir.unlock()))
}

func expectIn(t storetest.T, dir string, want ...store.Record) {
	t.Helper()
	s := openSmall(t, dir)
	storetest.Expect(t, s, want...)
	must(t, s.Close())
}

func TestContract(t *testing.T) {
	for _, size := range []int64{journalSize, smallJournal} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			storetest.Run(t, func(t *testing.T) storetest.Opener {
				dir := t.TempDir()
				return func() (store.Store, error) { return open(dir, size) }
			})
		})
	}
}

func TestCrashesLoseNothing(t *testing.T) {
	storetest.Seed(t, 10)
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		s, want := openSmall(t, dir), storetest.Model{}
		for range 6 {
			for _, batch := range rapid.SliceOfN(storetest.Batches(), 0, 15).Draw(t, "batches") {
				storetest.Commit(t, s, batch...)
				want.Apply(batch...)
			}
			crash(t, s)
			s = openSmall(t, dir)
			storetest.Expect(t, s, want.Records()...)
		}
		must(t, s.Close())
	})
}

func TestNewStoreIsPrivateAndTakenOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state", "evalbroker")
	s, err := Open(dir)
	must(t, err)
	for name, want := range map[string]os.FileMode{"..": 0o700, ".": 0o700, FileName: 0o600, journalName: 0o600, pidName: 0o600} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if got := info.Mode().Perm(); got != want {
			t.Errorf("%s has mode %o, want %o", name, got, want)
		}
	}
	_, err = Open(dir)
	if want := fmt.Sprintf("store %s: in use by another evalbroker (pid %d)", dir, os.Getpid()); err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("a second Open: %v, want %s", err, want)
	}
	must(t, s.Close())
	expectIn(t, dir)
}

func TestDiskUseLevelsOff(t *testing.T) {
	dir := t.TempDir()
	s := openSmall(t, dir)
	old := store.Record{Kind: store.Request, Key: 0, Value: "a job that waits for ever"}
	storetest.Commit(t, s, old)
	var sizes []int64
	for step := 11; step < 611; step++ {
		storetest.Commit(t, s, storetest.Churn(step, 50, 10)...)
		if step%300 == 10 {
			must(t, s.awaitFold(t.Context()))
			snap, err := s.tree.snapshot()
			must(t, err)
			sizes = append(sizes, snap.tx.Size())
			snap.close()
		}
	}
	if sizes[1] > sizes[0]*5/4 || sizes[1] > 1<<20 {
		t.Errorf("7 MB of churn over 500 jobs grew the file from %d to %d bytes", sizes[0], sizes[1])
	}
	if got := storetest.Load(t, s)[0]; got != old {
		t.Errorf("the oldest record is %v", got)
	}
	must(t, s.Close())
}

func TestBackupIsAStore(t *testing.T) {
	disk := openSmall(t, t.TempDir())
	want := storetest.Requests(1, 5000, 1000)
	for _, from := range []store.Store{memory.New(), disk} {
		storetest.Commit(t, from, want[:4999]...)
		storetest.Commit(t, from, want[4999]) // stays in the journal
		var backup bytes.Buffer
		must(t, WriteBackup(t.Context(), from, &backup))
		must(t, from.Close())
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, FileName), backup.Bytes(), 0o600))
		expectIn(t, dir, want...)
	}
}

// The other ways to make one record durable are the yardsticks.
func BenchmarkOneRecord(b *testing.B) {
	record := func(i int) []store.Record { return storetest.Requests(uint64(i), 1, 200) }
	b.Run("append", func(b *testing.B) {
		f, err := os.Create(filepath.Join(b.TempDir(), "log"))
		must(b, err)
		for i := 0; b.Loop(); i++ {
			_, err := f.WriteString(record(i)[0].Value)
			must(b, errors.Join(err, datasync(f)))
		}
		must(b, f.Close())
	})
	for _, name := range []string{"bbolt", "journal"} {
		b.Run(name, func(b *testing.B) {
			s, err := Open(b.TempDir())
			must(b, err)
			for i := 0; b.Loop(); i++ {
				s.direct = s.direct || name == "bbolt"
				storetest.Commit(b, s, record(i)...)
			}
			must(b, s.Close())
		})
	}
}

func BenchmarkChurn(b *testing.B) {
	for _, n := range []int{32, 256} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			s, err := Open(b.TempDir())
			must(b, err)
			storetest.BenchmarkChurn(b, s, n)
			must(b, s.Close())
		})
	}
}

func BenchmarkOpenAndLoadAMillion(b *testing.B) {
	dir := b.TempDir()
	s, err := Open(dir)
	must(b, err)
	for i := range uint64(1000) {
		storetest.Commit(b, s, storetest.Requests(i*1000, 1000, 200)...)
	}
	must(b, s.Close())
	for b.Loop() {
		s, err := Open(dir)
		must(b, err)
		must(b, s.Load(b.Context(), func(store.Record) error { return nil }))
		must(b, s.Close())
	}
}

// No test can make a sync fail, so this one takes away the name by which the meta page is written again.
func TestNoPageIsReusedUntilTheMetaPageIsSecured(t *testing.T) {
	dir := t.TempDir()
	path, s := filepath.Join(dir, FileName), openSmall(t, dir)
	large := store.Record{Kind: store.Request, Key: 1, Value: strings.Repeat("x", 4<<20)}
	expectHeldBack := func(when string) {
		must(t, os.Rename(path, path+".away"))
		if err := s.Commit(t.Context(), []store.Record{large}); !errors.Is(err, os.ErrNotExist) {
			t.Fatalf("a commit %s: %v", when, err)
		}
		must(t, os.Rename(path+".away", path))
	}
	expectHeldBack("after a start")
	small := store.Record{Kind: store.Control, Key: 1, Value: "x"}
	storetest.Commit(t, s, small)
	s.tree.db.MaxSize = 1
	if s.Commit(t.Context(), []store.Record{large}) == nil {
		t.Fatal("the file grew past its limit")
	}
	s.tree.db.MaxSize = 0
	expectHeldBack("after a failed one")
	storetest.Commit(t, s, large)
	crash(t, s)
	expectIn(t, dir, small, large)
}
