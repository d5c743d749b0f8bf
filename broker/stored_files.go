package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/evalbroker/evalbroker/broker/internal/files/backup"
	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/bolt"
	"github.com/evalbroker/evalbroker/config"
)

// shelves are where a store's files and logs last, by their folder. A postgres store with no bucket has none.
type shelves map[string]shelf.Shelf

func (p StorePlace) shelves() (shelves, error) {
	found := shelves{}
	for _, folder := range []string{backup.Files, backup.Logs} {
		switch {
		case p.Files.URL != "":
			bucket, err := shelf.NewBucket(p.Files, folder)
			if err != nil {
				return nil, err
			}
			found[folder] = bucket
		case p.Store.Engine == config.EngineDisk:
			found[folder] = shelf.Folder(filepath.Join(p.Store.Path, folder))
		}
	}
	return found, nil
}

// eachItem visits the files and logs of a stopped store, with those of a backup that no broker has opened yet.
func (p StorePlace) eachItem(ctx context.Context, visit func(backup.Item) error) error {
	from, err := p.shelves()
	if err != nil {
		return err
	}
	shelved := backup.Join(backup.FromShelf(ctx, from[backup.Files], backup.Files), backup.FromShelf(ctx, from[backup.Logs], backup.Logs))
	if err := shelved(visit); err != nil || p.Store.Engine != config.EngineDisk {
		return err
	}
	return bolt.Rest(p.Store.Path, func(rest *io.SectionReader) (bool, error) {
		if appendix := backup.FromAppendix(rest); appendix != nil {
			return false, appendix(onlyShelved(visit))
		}
		return false, nil
	})
}

// onlyShelved passes over a backup's history.
func onlyShelved(visit func(backup.Item) error) func(backup.Item) error {
	return func(item backup.Item) error {
		if item.Folder == backup.History {
			return nil
		}
		return visit(item)
	}
}

// unpackBackup moves the history, the files and the logs out of a restored backup, before the store is opened.
// If it is interrupted, the next start does it again.
func unpackBackup(ctx context.Context, at StorePlace) error {
	to, err := at.shelves()
	if err != nil {
		return err
	}
	return bolt.Rest(at.Store.Path, func(rest *io.SectionReader) (bool, error) {
		appendix := backup.FromAppendix(rest)
		if appendix == nil {
			return false, nil
		}
		err := appendix(onlyShelved(func(item backup.Item) error { return item.CopyTo(ctx, to[item.Folder]) }))
		if err == nil {
			err = unpackHistory(ctx, at.Store.Path, rest)
		}
		if backup.IsDamage(err) || errors.Is(err, backup.ErrBrokenBackup) {
			err = store.Damaged(err.Error())
		}
		if err != nil {
			return false, fmt.Errorf("restoring the backup in %s: %w", at.Store.Path, err)
		}
		return true, nil
	})
}

// readFiles checks the files and logs, and copies them if there is a target.
func (r *storeReader) readFiles(ctx context.Context) (err error) {
	var to shelves
	if r.target != nil {
		if to, err = r.target.shelves(); err != nil {
			return err
		}
		if r.at.Files.URL != "" && r.at.Files.URL == r.target.Files.URL {
			return nil // The two stores share their bucket.
		}
	}
	err = r.at.eachItem(ctx, func(item backup.Item) error {
		if r.target != nil && to[item.Folder] == nil {
			if item.Folder == backup.Logs {
				r.summary.LogsLeft++
				return nil
			}
			return errors.New("the store has files, which the postgres engine keeps in an S3 bucket; name one for the copy with --to-files")
		}
		err := item.CopyTo(ctx, to[item.Folder])
		switch {
		case backup.IsDamage(err):
			return r.damaged(err.Error())
		case err != nil:
			return err
		case item.Folder == backup.Files:
			r.needed.found[item.Name] = true
			r.summary.Files++
		default:
			r.summary.Logs++
		}
		return nil
	})
	err = r.tolerateCut(err)
	for _, finding := range r.needed.missing() {
		if err == nil {
			err = r.damaged(finding)
		}
	}
	return err
}

// damaged notes a finding, and returns an error if the reader does not tolerate any.
func (r *storeReader) damaged(finding string) error {
	r.summary.Damage = append(r.summary.Damage, finding)
	if r.tolerant {
		return nil
	}
	return store.Damaged(finding)
}
