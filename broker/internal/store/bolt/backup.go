package bolt

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// WriteBackup writes one consistent state of any engine as a file that is a
// working store when it is named [FileName] in an empty directory. The file is
// built in the temporary directory first, so a slow reader holds no snapshot
// open, and nothing is written to w unless the load succeeds.
func WriteBackup(ctx context.Context, from store.Store, w io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "evalbroker-backup-")
	if err != nil {
		return err
	}
	t, err := newTree(filepath.Join(dir, FileName))
	// Without a name, the file cannot outlast a crash.
	if removeErr := os.RemoveAll(dir); err != nil {
		return errors.Join(err, removeErr)
	}
	defer func() { err = errors.Join(err, t.close()) }()
	if err := t.fill(bind(ctx, from)); err != nil {
		return err
	}
	return t.db.View(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}

// Import makes dir a store with the records of another, whole or not at all. It
// refuses a store that is in use or holds records.
func Import(ctx context.Context, dir string, from store.Loader) (err error) {
	defer func() { err = inDirectory(dir, err) }()
	d, err := createDirectory(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.unlock()) }()
	if !d.isNew() {
		in, err := inspectWhole(d)
		if err != nil {
			return err
		}
		if in.header.Tally.Records > 0 || len(in.pending) > 0 {
			return store.ErrNotEmpty
		}
	}
	return d.install(bind(ctx, from))
}

func bind(ctx context.Context, from store.Loader) source {
	return func(visit func(store.Record) error) error { return from.Load(ctx, visit) }
}

// install puts a new bbolt file in the directory. Its new ID disowns any journal.
func (d *directory) install(records source) error {
	return d.replace(FileName, func(path string) error {
		t, err := newTree(path)
		if err != nil {
			return err
		}
		err = t.fill(records)
		if err == nil {
			err = t.db.Sync()
		}
		return errors.Join(err, t.close())
	})
}

// fill writes records to a new tree, without syncing.
func (t *tree) fill(records source) error {
	const transactionBytes = 4 << 20
	t.db.NoSync, t.db.NoGrowSync = true, true
	var id [8]byte
	rand.Read(id[:])
	if err := t.create(binary.BigEndian.Uint64(id[:])); err != nil {
		return err
	}
	var changes []change
	size := 0
	flush := func() error {
		err := t.apply(changes, 0, false)
		changes, size = changes[:0], 0
		return err
	}
	err := records(func(r store.Record) error {
		changes = append(changes, change{Record: r, commit: 1})
		if size += recordHead + len(r.Value); size < transactionBytes {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	// Once more, so that either meta page leads to all the records.
	return flush()
}
