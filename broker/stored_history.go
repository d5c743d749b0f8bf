package broker

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/files/backup"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/bolt"
	"github.com/evalbroker/evalbroker/config"
)

// historyItems returns an archive as the items of a backup. Read the live store first: a run
// leaves that only after it is in the archive, so none falls between the two.
func historyItems(ctx context.Context, from *archive.Archive) backup.Source {
	return func(visit func(backup.Item) error) error {
		number := 0
		return from.Dump(ctx, store.Damaged)(func(page []byte) error {
			number++
			return visit(backup.Item{Folder: backup.History, Name: strconv.Itoa(number), Size: int64(len(page)), Content: bytes.NewReader(page)})
		})
	}
}

// historyIn returns the history in what follows a backup's records, or nil if there is none.
func historyIn(rest *io.SectionReader) archive.Source {
	pages := func(visit func([]byte) error) error {
		items := backup.FromAppendix(io.NewSectionReader(rest, 0, rest.Size()))
		if items == nil {
			return nil
		}
		return items(func(item backup.Item) error {
			if item.Folder != backup.History {
				return nil
			}
			page, err := io.ReadAll(item.Content)
			if err != nil {
				return err
			}
			return visit(page)
		})
	}
	found := errors.New("it has a page")
	if err := pages(func([]byte) error { return found }); !errors.Is(err, found) {
		return nil
	}
	return pages
}

// unpackHistory gives a restored backup's directory its archive.
func unpackHistory(ctx context.Context, dir string, rest *io.SectionReader) error {
	if pages := historyIn(rest); pages != nil {
		return archive.Install(ctx, dir, archive.Reading{Pages: pages, Found: store.Damaged})
	}
	return nil
}

// readHistory checks the archive, and copies it if there is a target. Live has the keys of the
// jobs in the live store, sorted, which are counted already.
func (r *storeReader) readHistory(ctx context.Context, live []uint64) error {
	var to *config.Store
	if r.target != nil {
		to = &r.target.Store
	}
	reading := archive.Reading{Pages: archive.Inspect(ctx, r.at.Store, r.damaged), Found: r.damaged, Seen: func(seq uint64) {
		if _, counted := slices.BinarySearch(live, seq); !counted {
			r.summary.Jobs++
		}
	}}
	if r.at.Store.Engine != config.EngineDisk {
		return archive.Import(ctx, to, reading)
	}
	return bolt.Rest(r.at.Store.Path, func(rest *io.SectionReader) (bool, error) {
		if pages := historyIn(rest); pages != nil { // no broker has opened this backup yet
			reading.Pages = func(visit func([]byte) error) error { return r.tolerateCut(pages(visit)) }
		}
		return false, archive.Import(ctx, to, reading)
	})
}

// tolerateCut makes one finding of a backup that is cut short, however often it is read.
func (r *storeReader) tolerateCut(err error) error {
	switch {
	case !errors.Is(err, backup.ErrBrokenBackup):
		return err
	case slices.Contains(r.summary.Damage, err.Error()):
		return nil
	}
	return r.damaged(err.Error())
}
