// Package backup moves the files and logs of a whole store: into a backup, out of one,
// and from shelf to shelf.
package backup

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
)

// The folders of files and logs, in store.path, under files.url and in a backup.
const (
	Files = "files"
	Logs  = "logs"
)

// History is the folder of a backup that has the pages of its finished jobs. They belong on no shelf.
const History = "history"

// An Item is one file, one stream of a log, or one page of the history.
type Item struct {
	Folder, Name string
	Size         int64
	Content      io.Reader
}

// valid also keeps a name from leading out of its folder.
func (i Item) valid() bool {
	return i.Folder == Files && files.IsSum(i.Name) || i.Folder == Logs && logs.IsFileName(i.Name)
}

// A Source visits items, and stops at the first error.
type Source func(visit func(Item) error) error

// Join returns the items of several sources.
func Join(sources ...Source) Source {
	return func(visit func(Item) error) error {
		for _, source := range sources {
			if err := source(visit); err != nil {
				return err
			}
		}
		return nil
	}
}

// FromShelf returns the items on a shelf, which may be nil.
func FromShelf(ctx context.Context, from shelf.Shelf, folder string) Source {
	return func(visit func(Item) error) error {
		if from == nil {
			return nil
		}
		objects, err := from.List(ctx)
		for _, object := range objects {
			if item := (Item{Folder: folder, Name: object.Name}); err == nil && item.valid() {
				err = visitObject(ctx, from, item, visit)
			}
		}
		return err
	}
}

func visitObject(ctx context.Context, from shelf.Shelf, item Item, visit func(Item) error) error {
	content, size, err := from.Open(ctx, item.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It was being deleted during the listing.
	}
	if err != nil {
		return err
	}
	defer content.Close()
	item.Size, item.Content = size, content
	return errors.Join(visit(item), ctx.Err())
}

// FromLogs returns the items of a log store that is in use.
func FromLogs(ctx context.Context, from *logs.Store) Source {
	return func(visit func(Item) error) error {
		return from.Each(ctx, func(name string, content []byte) error {
			return visit(Item{Logs, name, int64(len(content)), bytes.NewReader(content)})
		})
	}
}

// IsDamage says whether an error of [Item.CopyTo] is a fault of the item itself.
func IsDamage(err error) bool {
	return errors.Is(err, files.ErrChecksum) || errors.Is(err, logs.ErrDamaged)
}

// CopyTo checks an item, and stores it on a shelf unless that is nil or the item is damaged.
func (i Item) CopyTo(ctx context.Context, to shelf.Shelf) error {
	if to == nil {
		return i.check(io.Discard)
	}
	draft, err := to.Draft()
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := i.check(draft); err != nil {
		return err
	}
	return draft.Commit(ctx, i.Name)
}

func (i Item) check(copyTo io.Writer) error {
	if i.Folder == Files {
		return files.CopyChecked(copyTo, i.Content, i.Name, i.Size)
	}
	return logs.CopyChecked(copyTo, i.Content, i.Name, i.Size)
}
