package logs

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
)

var errDeposed = errors.New("this broker no longer leads")

// copyIdle is how long a working copy that the bucket has too stays in the folder unused.
const copyIdle = time.Minute

// fetch makes a working copy of a file that only the bucket has.
func (s *Store) fetch(ctx context.Context, e *entry, which Stream) error {
	f := &e.files[which]
	if f.local || !f.remote {
		return nil
	}
	err := copyFile(ctx, s.opts.Bucket, s.opts.Folder, fileName(e.token, which))
	if errors.Is(err, fs.ErrNotExist) {
		f.remote, e.files[evicted].remote = false, true // as by a rule of the bucket's own
		return nil
	}
	if err != nil {
		return err
	}
	f.local = true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.copies[e] = true
	return nil
}

// save gives the bucket a working copy that has changed.
func (s *Store) save(ctx context.Context, e *entry, which Stream) error {
	f := &e.files[which]
	if !f.dirty {
		return nil
	}
	if !s.opts.Leads() {
		return errDeposed
	}
	err := copyFile(ctx, s.opts.Folder, s.opts.Bucket, fileName(e.token, which))
	if err == nil {
		f.remote, f.dirty = true, false
	}
	return err
}

func copyFile(ctx context.Context, from, to shelf.Shelf, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	content, _, err := from.Open(ctx, name)
	if err != nil {
		return err
	}
	defer content.Close()
	return shelf.Put(ctx, to, name, content)
}

// Flush gives the bucket the logs of running attempts too, so that another broker can go on
// with them, and removes the working copies that are idle. It returns the last failure.
func (s *Store) Flush(ctx context.Context) (failure error) {
	s.mu.Lock()
	copies := slices.Collect(maps.Keys(s.copies))
	s.mu.Unlock()
	for _, e := range copies {
		if err := s.flush(ctx, e); err != nil {
			failure = err
		}
	}
	return failure
}

func (s *Store) flush(ctx context.Context, e *entry) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for which := Stdout; which <= evicted; which++ {
		if err := s.save(ctx, e, which); err != nil {
			return err
		}
	}
	if e.removed || time.Since(e.used) < copyIdle {
		return nil
	}
	for which := Stdout; which <= evicted; which++ {
		if err := s.opts.Folder.Delete(ctx, fileName(e.token, which)); err != nil {
			return err
		}
		e.files[which].local = false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.copies, e)
	return nil
}
