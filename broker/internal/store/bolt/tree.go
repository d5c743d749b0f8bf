package bolt

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A tree is the bbolt file.
type tree struct {
	db     *bbolt.DB
	unsure bool // the newest meta page may be in memory only
}

// openTree opens the file of a running store. Growing bbolt's map waits for every
// reader, so the map is large from the start. That costs only address space.
func openTree(path string) (*tree, error) { return mapTree(path, min(64<<30, math.MaxInt/4)) }

// newTree opens a file that is only to be filled, whose map can grow with it.
func newTree(path string) (*tree, error) { return mapTree(path, 0) }

func mapTree(path string, mapBytes int) (*tree, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{
		Timeout:         time.Second,
		PageSize:        pageSize,
		FreelistType:    bbolt.FreelistMapType,
		NoStatistics:    true,
		InitialMmapSize: mapBytes,
	})
	if err != nil {
		return nil, err
	}
	db.AllocSize = 1 << 20
	return &tree{db: db}, nil
}

func (t *tree) close() error { return t.db.Close() }

// guard reports the panics and memory faults with which bbolt meets a file that
// was damaged after Open had checked it.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = store.Damaged(fmt.Sprintf("%s is unreadable (%v)", FileName, cause))
		}
	}()
	return f()
}

func (t *tree) create(id uint64) error {
	return t.db.Update(func(tx *bbolt.Tx) error {
		b, err := tx.CreateBucket(bucketName)
		if err != nil {
			return err
		}
		return b.Put(headerKey, encodeValue(header{Format: format, ID: id}.record()))
	})
}

func readHeader(b *bbolt.Bucket) (header, error) {
	r, err := decodeRecord(headerKey, b.Get(headerKey))
	if err != nil {
		return header{}, store.Damaged("the header of " + FileName + " is unreadable")
	}
	return decodeHeader(r)
}

// secureMeta writes the newest meta page again. After a failed sync, bbolt goes by that
// page and reuses those which it freed. But the kernel has given up on writing it, so
// the disk still holds the one before, which needs them.
func (t *tree) secureMeta() error {
	f, err := os.OpenFile(t.db.Path(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	m, _ := newestMeta(f)
	page, at := make([]byte, pageSize), int64(m.Tx%2)*pageSize
	if _, err = f.ReadAt(page, at); err == nil {
		_, err = f.WriteAt(page, at)
	}
	if err == nil {
		err = datasync(f)
	}
	return errors.Join(err, f.Close())
}

// apply writes changes, which come from [newest], in one transaction.
func (t *tree) apply(changes []change, folded uint64, open bool) error {
	if t.unsure {
		if err := t.secureMeta(); err != nil {
			return err
		}
	}
	return guard(func() error {
		tx, err := t.db.Begin(true)
		if err != nil {
			return err
		}
		// Not DB.Update: after a panic it reads the damaged file again, and a
		// second panic would leave the writer's lock held.
		defer tx.Rollback() //nolint:errcheck // fails only after Commit
		b := tx.Bucket(bucketName)
		b.FillPercent = 0.95 // keys rise, so little is inserted into a full page
		h, err := readHeader(b)
		if err != nil {
			return err
		}
		// A transaction that landed despite an error is not undone by older changes.
		changes = slices.DeleteFunc(changes, func(c change) bool { return c.commit <= h.Folded })
		if err := applyChanges(b, changes, &h.Tally); err != nil {
			return err
		}
		// The first commit after a start comes here, so no record is newer than the format says.
		h.Format, h.Folded, h.Open = format, folded, open
		if err := b.Put(headerKey, encodeValue(h.record())); err != nil {
			return err
		}
		err = tx.Commit()
		t.unsure = err != nil
		return err
	})
}

func applyChanges(b *bbolt.Bucket, changes []change, sum *tally) error {
	cursor := b.Cursor()
	var key, next, old []byte // next is the first stored key at or after the last one sought
	for i, c := range changes {
		key = appendKey(key[:0], c.Record)
		// A run of new keys needs one search to learn that none of them exists.
		if i == 0 || next != nil && bytes.Compare(key, next) >= 0 {
			next, old = cursor.Seek(key)
		}
		exists := bytes.Equal(key, next)
		if exists {
			sum.remove(storedChecksum(old))
		}
		var err error
		switch {
		case c.Value != "":
			value := encodeValue(c.Record)
			sum.add(storedChecksum(value))
			err = b.Put(key, value)
		case exists:
			err = cursor.Delete()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name(), err)
		}
	}
	return nil
}

// A snapshot is the tree at one moment.
type snapshot struct {
	tx     *bbolt.Tx
	header header
}

func (t *tree) snapshot() (*snapshot, error) {
	s := &snapshot{}
	err := guard(func() (err error) {
		if s.tx, err = t.db.Begin(false); err == nil {
			s.header, err = readHeader(s.tx.Bucket(bucketName))
		}
		return err
	})
	if err != nil && s.tx != nil {
		s.close()
	}
	return s, err
}

func (s *snapshot) close() { _ = s.tx.Rollback() } // fails only when called twice

var errEnd = errors.New("no more records")

func (s *snapshot) scan(visit func(store.Record) error) error {
	var (
		cursor *bbolt.Cursor
		r      store.Record
		found  tally
	)
	// The visitor stays outside the guard: its panics are not damage.
	next := func() (err error) {
		if cursor == nil {
			cursor = s.tx.Bucket(bucketName).Cursor()
			cursor.Seek(headerKey)
		}
		key, value := cursor.Next()
		if key == nil {
			return errEnd
		}
		if r, err = decodeRecord(key, value); err != nil {
			return store.Damaged(err.Error())
		}
		found.add(storedChecksum(value))
		return nil
	}
	err := guard(next)
	for ; err == nil; err = guard(next) {
		if err := visit(r); err != nil {
			return err
		}
	}
	if !errors.Is(err, errEnd) {
		return err
	}
	if err := s.header.Tally.differences(found); err != nil {
		return store.Damaged(err.Error())
	}
	return nil
}
