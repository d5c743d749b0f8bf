// Package bolt is the disk engine: a bbolt file behind a write-ahead journal.
// It owns the store's directory, and knows nothing of what records mean.
//
// A bbolt transaction costs two syncs and rewrites whole pages, so a commit is
// one synced write to the journal. The journal has two halves: while one fills,
// the other is folded into the bbolt file in a single transaction.
package bolt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A Store is a [store.Store] in a directory.
type Store struct {
	dir     *directory
	tree    *tree
	journal *journal

	// These belong to the caller of Commit and Close.
	last    uint64     // the number of the last commit
	folding chan error // the result of folding the half that is not being filled, if one is due
	// direct sends the next commit past the journal, with all that is pending.
	// That marks the file as open, and voids the entry that a failed commit may
	// have left, so the journal is trusted again only after such a commit.
	direct bool

	mu      sync.Mutex
	pending []change // in the journal but not yet in the tree, oldest first
}

// Open opens the store in dir, and creates it if there is none. It refuses a
// store that is in use, damaged, or of a newer format.
func Open(dir string) (*Store, error) {
	s, err := open(dir, journalSize)
	return s, inDirectory(dir, err)
}

func inDirectory(dir string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store %s: %w", dir, err)
}

func open(path string, journalSize int64) (_ *Store, err error) {
	dir, err := createDirectory(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, dir.unlock())
		}
	}()
	if dir.isNew() {
		if err := dir.install(noRecords); err != nil {
			return nil, err
		}
	}
	found, err := inspectWhole(dir)
	if err != nil {
		return nil, err
	}
	if !found.hasJournal {
		if err := createJournal(dir, found.header.ID, journalSize); err != nil {
			return nil, err
		}
	}
	s := &Store{dir: dir, last: found.last, pending: found.pending, direct: true}
	if s.journal, err = openJournal(dir.join(journalName), found.header.ID); err != nil {
		return nil, err
	}
	if s.tree, err = openTree(dir.join(FileName)); err != nil {
		return nil, errors.Join(err, s.journal.close())
	}
	s.tree.unsure = true // the last broker may have ended before a sync, or after a failed one
	return s, nil
}

// Commit makes the batch durable. It waits for the bbolt file only when the
// journal is full or the batch is larger than half of it.
func (s *Store) Commit(ctx context.Context, batch []store.Record) error {
	if len(batch) == 0 {
		return nil
	}
	commit := s.commitToJournal
	if s.direct || entrySize(batch) > s.journal.half {
		commit = s.commitToTree
	}
	err := commit(ctx, batch)
	s.last++ // also after an error, since the commit may have landed
	s.direct = err != nil
	return err
}

func (s *Store) commitToJournal(ctx context.Context, batch []store.Record) error {
	if entrySize(batch) > s.journal.room() {
		if err := s.awaitFold(ctx); err != nil {
			return err
		}
		s.journal.turn()
		done, through := make(chan error, 1), s.last
		s.folding = done
		go func() { done <- s.fold(through, nil, true) }()
	}
	if err := s.journal.append(s.last+1, batch); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = appendChanges(s.pending, s.last+1, batch)
	return nil
}

func (s *Store) commitToTree(ctx context.Context, batch []store.Record) error {
	if err := s.awaitFold(ctx); s.folding != nil {
		return err // a fold that merely failed is repeated as part of the next
	}
	if err := s.fold(s.last+1, batch, true); err != nil {
		return err
	}
	s.journal.rewind()
	return nil
}

// awaitFold returns nil once the other half of the journal may be overwritten.
func (s *Store) awaitFold(ctx context.Context) error {
	if s.folding == nil {
		return nil
	}
	select {
	case err := <-s.folding:
		s.folding = nil
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// fold moves the commits up to the given number into the tree. A batch, if
// there is one, is the last of them.
func (s *Store) fold(through uint64, batch []store.Record, stillOpen bool) error {
	s.mu.Lock()
	folded := s.pending[:countThrough(s.pending, through)]
	s.mu.Unlock()
	changes := appendChanges(slices.Clip(folded), through, batch)
	if err := s.tree.apply(newest(changes), through, stillOpen); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = slices.Delete(s.pending, 0, len(folded))
	return nil
}

// Load visits a snapshot of the tree with the journal's commits laid over it.
func (s *Store) Load(ctx context.Context, visit func(store.Record) error) error {
	// Under the lock, no fold can drop changes that the snapshot lacks.
	s.mu.Lock()
	pending := slices.Clone(s.pending)
	snap, err := s.tree.snapshot()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	defer snap.close()
	pending = pending[countThrough(pending, snap.header.Folded):]
	return overlay(snap.scan, newest(pending))(cancellable(ctx, visit))
}

// Close folds the journal, so that the bbolt file alone is the whole store. If
// that fails nothing is lost: the next Open replays the journal.
func (s *Store) Close() error {
	_ = s.awaitFold(context.Background()) // a fold that failed is repeated below
	err := s.fold(s.last, nil, false)
	return inDirectory(s.dir.path, errors.Join(err, s.tree.close(), s.journal.close(), s.dir.unlock()))
}
