package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
	"github.com/evalbroker/evalbroker/config"
)

// Inspect returns the dump of a store that no broker is using, and changes nothing. A store of
// format 1 has an empty one. Found is as for [Archive.Dump].
func Inspect(ctx context.Context, at config.Store, found func(finding string) error) Source {
	return func(visit func([]byte) error) error {
		a, err := openUnused(at)
		if a == nil || err != nil {
			return err
		}
		defer a.Close()
		if file, local := a.engine.(*sqliteEngine); local {
			if err := file.checkPages(ctx, found); err != nil {
				return err
			}
		}
		return a.Dump(ctx, found)(visit)
	}
}

// openUnused returns nil for a directory with no archive.
func openUnused(at config.Store) (*Archive, error) {
	if at.Engine == config.EngineDisk {
		return openReadOnly(filepath.Join(at.Path, FileName))
	}
	pool, err := postgres.OpenPool(at.URL)
	return &Archive{engine: &postgresEngine{writer: pool, readers: pool}}, err
}

// A Reading is a dump, and what to tell of it.
type Reading struct {
	Pages Source
	Found func(finding string) error // as for [Archive.Dump]
	Seen  func(seq uint64)           // is told of each whole run; it may be nil
}

// Import gives a dump to a store that no broker is using, whole or not at all. It refuses a store
// that has a history. With no target, it only checks the dump.
func Import(ctx context.Context, to *config.Store, from Reading) error {
	if to == nil {
		return from.each(func(page) error { return nil })
	}
	if err := Inspect(ctx, *to, store.Damaged)(func([]byte) error { return store.ErrNotEmpty }); err != nil {
		return err
	}
	if to.Engine == config.EngineDisk {
		return Install(ctx, to.Path, from)
	}
	a, err := openUnused(*to)
	if err != nil {
		return err
	}
	return errors.Join(a.restore(ctx, from), a.Close())
}

// Install makes a dump the archive of a store's directory, in place of any that it has, whole or not at all.
func Install(ctx context.Context, dir string, from Reading) error {
	path, draft := filepath.Join(dir, FileName), filepath.Join(dir, FileName+".new")
	if err := remove(draft, draft+"-journal"); err != nil {
		return err
	}
	defer remove(draft, draft+"-journal") //nolint:errcheck // the next attempt removes them too
	a, err := openFile(draft, drafting)
	if err != nil {
		return err
	}
	if err := errors.Join(a.restore(ctx, from), a.Close()); err != nil {
		return err
	}
	if err := remove(path+"-wal", path+"-shm"); err != nil {
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return syncDirectory(dir)
}

func remove(paths ...string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func syncDirectory(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// restore puts the runs as a broker would, so that every index and count follows from them.
func (a *Archive) restore(ctx context.Context, from Reading) error {
	return a.write(ctx, func(l *ledger) error { return from.each(l.restorePage) })
}

// each visits the pages that are whole.
func (r Reading) each(visit func(page) error) error {
	number := uint64(0)
	return r.Pages(func(sealed []byte) error {
		number++
		p, whole := decodePage(number, sealed)
		if !whole {
			return r.Found(fmt.Sprintf("page %d of the backup's history fails its checksum", number))
		}
		for i := 0; r.Seen != nil && i < len(p.runs); i++ {
			r.Seen(p.runs[i].Seq)
		}
		return visit(p)
	})
}

type page struct {
	runs       []records.Finished
	batches    []Batch
	tombstones []any // values for tombstoneColumns
}

func decodePage(number uint64, sealed []byte) (p page, whole bool) {
	text, err := unseal(number, sealed)
	r := codec.Read(text)
	for kind := r.Uint(); err == nil && r.Rest() != ""; {
		switch kind {
		case runsPage:
			p.runs = append(p.runs, readRun(&r))
		case batchesPage:
			p.batches = append(p.batches, readBatch(&r))
		case tombstonesPage:
			p.tombstones = append(p.tombstones, readTombstone(&r)...)
		default:
			return p, false
		}
	}
	return p, err == nil && r.Err() == nil
}

func (l *ledger) restorePage(p page) error {
	runs, err := decodeRuns(p.runs)
	if err != nil {
		return err
	}
	if err := l.put(runs); err != nil {
		return err
	}
	if err := l.restoreBatches(p.batches); err != nil {
		return err
	}
	if n := len(p.tombstones); n > 0 {
		l.forgotten = p.tombstones[n-len(tombstoneColumns)].(int64)
	}
	if err := l.insert("evalbroker_tombstones", tombstoneColumns, p.tombstones); err != nil {
		return err
	}
	return l.settleBatches()
}

// restoreBatches takes the dump's counts. The members for which no run has come are forgotten ones.
func (l *ledger) restoreBatches(batches []Batch) error {
	var names []string
	for i := range batches {
		names = append(names, batches[i].Name)
	}
	if err := loadBatches(l, names, l.batches); err != nil {
		return err
	}
	for i := range batches {
		b := &batches[i]
		b.Forgotten = b.Total()
		if counted := l.batches[b.Name]; counted != nil {
			b.Forgotten -= counted.Total()
		}
		if b.Forgotten >= 0 {
			l.batches[b.Name] = b
		}
	}
	return nil
}
