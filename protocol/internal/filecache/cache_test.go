package filecache

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// A rig is a cache whose copies are a folder with sub/file, or for the key "file" that file alone.
type rig struct {
	*Cache
	t    *testing.T
	made atomic.Int32
}

func newRig(t *testing.T, limit int64) *rig {
	return &rig{Cache: New(filepath.Join(t.TempDir(), "cache"), limit), t: t}
}

func (r *rig) maker(key string) Maker {
	return func(path string) error {
		r.made.Add(1)
		file := fileOf(key, path)
		return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte("original"), 0o644))
	}
}

func fileOf(key, root string) string {
	if key == "file" {
		return root
	}
	return filepath.Join(root, "sub", "file")
}

func (r *rig) lend(key string) *Loan {
	r.t.Helper()
	dir := r.t.TempDir()
	r.t.Cleanup(func() { _ = transfer.RemoveAll(dir) })
	loan, err := r.Lend(key, filepath.Join(dir, "copy"), r.maker(key))
	must(r.t, err)
	if text, err := os.ReadFile(fileOf(key, loan.Path)); string(text) != "original" {
		r.t.Fatalf("the copy holds %q, %v", text, err)
	}
	return loan
}

func (r *rig) want(made, kept int) {
	r.t.Helper()
	if entries, _ := os.ReadDir(r.dir); int(r.made.Load()) != made || len(entries) != kept {
		r.t.Errorf("%d copies were made and %d are kept, want %d and %d", r.made.Load(), len(entries), made, kept)
	}
}

func TestACopyIsLentAgainAndNeverToTwoAtOnce(t *testing.T) {
	for _, key := range []string{"file", "folder"} {
		r := newRig(t, 1<<20)
		for range 5 {
			r.lend(key).Return()
		}
		r.want(1, 1)
		first, second := r.lend(key), r.lend(key)
		first.Return()
		second.Return()
		r.want(2, 2)
	}
}

func TestAChangedCopyIsNeverLent(t *testing.T) {
	changes := map[string]func(file string) error{
		"the same size": func(file string) error { return os.WriteFile(file, []byte("tampered"), 0o644) },
		"emptied":       func(file string) error { return os.Truncate(file, 0) },
		"its mode":      func(file string) error { return os.Chmod(file, 0o600) },
		"removed":       os.Remove,
		"renamed":       func(file string) error { return os.Rename(file, file+"2") },
		"linked":        func(file string) error { return os.Link(file, filepath.Join(t.TempDir(), "link")) },
		"replaced": func(file string) error {
			return errors.Join(os.Remove(file), os.WriteFile(file, []byte("tampered"), 0o644))
		},
		"its time put back": func(file string) error {
			before, err := stampOf(file)
			info, _ := os.Stat(file)
			for now := before; err == nil && now.ctime == before.ctime; now, _ = stampOf(file) { // until the clock steps
				err = errors.Join(os.WriteFile(file, []byte("tampered"), 0o644), os.Chtimes(file, info.ModTime(), info.ModTime()))
			}
			return err
		},
	}
	for name, change := range changes {
		for _, key := range []string{"file", "folder"} {
			t.Run(name+" in a "+key, func(t *testing.T) {
				r := newRig(t, 1<<20)
				loan := r.lend(key)
				must(t, change(fileOf(key, loan.Path)))
				loan.Return()
				r.want(1, 0)
				loan = r.lend(key)
				loan.Return()
				must(t, change(fileOf(key, loan.item.home))) // in the cache, as by a cleaner
				if r.lend(key); r.made.Load() != 3 {
					t.Error("a copy that changed in the cache was lent")
				}
			})
		}
	}
	for _, added := range []string{"new", "sub/new"} {
		r := newRig(t, 1<<20)
		loan := r.lend("folder")
		must(t, os.Mkdir(filepath.Join(loan.Path, added), 0o500))
		loan.Return()
		r.want(1, 0)
	}
}

func TestReadersShareOneCopy(t *testing.T) {
	r := newRig(t, 1<<20)
	loans := make([]*Loan, 8)
	var group sync.WaitGroup
	for i := range loans {
		group.Go(func() { loans[i], _ = r.Share(t.Context(), "folder", r.maker("folder")) })
	}
	group.Wait()
	r.want(1, 1)
	r.lend("folder") // A writer gets another.
	r.Forget("folder")()
	for _, loan := range loans {
		r.want(2, 1)
		loan.Return()
	}
	r.want(2, 0)
}

func TestASharedCopyIsWalkedAgainAfterACleaner(t *testing.T) {
	r := newRig(t, 1<<20)
	share := func() string {
		loan, err := r.Share(t.Context(), "folder", r.maker("folder"))
		must(t, err)
		loan.Return()
		return fileOf("folder", loan.Path)
	}
	share()
	must(t, os.Remove(share()))
	r.Doubt()
	_, err := os.Stat(share())
	must(t, err)
	r.want(2, 1)
}

func TestTheLongestUnusedCopyGoesFirst(t *testing.T) {
	r := newRig(t, 2*3*blockBytes) // two folders
	for _, key := range []string{"a", "b", "a", "c", "a"} {
		r.lend(key).Return()
	}
	r.want(3, 2)
	r.lend("b").Return()
	r.want(4, 2)

	r = newRig(t, 1)
	r.lend("too large to keep").Return()
	r.want(1, 0)
}

func TestAFullDiskClearsTheCache(t *testing.T) {
	r := newRig(t, 1<<20)
	r.lend("old").Return()
	tries := 0
	_, err := r.Lend("new", "", func(path string) error {
		tries++
		return errors.Join(os.WriteFile(path, nil, 0o600), syscall.ENOSPC)
	})
	if r.want(1, 0); tries != 2 || !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v after %d tries", err, tries)
	}
}
