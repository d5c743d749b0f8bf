// Package shelf keeps files and folders ready for a worker's jobs, within a size limit.
// It lends a copy to one job at a time, or to many that only read it, and never lends a copy
// that has changed. Callers make the copies: it knows nothing of what is in them.
package shelf

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// A Maker makes a new copy at a path that does not exist.
type Maker func(path string) error

// A Shelf is a folder of copies. It is safe for concurrent use.
type Shelf struct {
	dir   string
	limit int64

	mu     sync.Mutex
	copies map[string][]*item       // by key
	making map[string]chan struct{} // the keys whose shared copy is being made
	idle   list.List                // the copies that nobody uses, the longest unused first
	bytes  int64                    // of all copies, used or not
}

// An item is one copy.
type item struct {
	key, home string
	state     state

	users  int
	shared bool          // its users only read it
	gone   bool          // it is lent no more, and is deleted after its last use
	place  *list.Element // in idle
	walked time.Time     // when it was last found whole; zero after a use that could have changed it
}

// trustedFor is how long a copy that is only read goes without a walk through all its entries.
const trustedFor = 10 * time.Second

// A Loan is the use of a copy, until [Loan.Return].
type Loan struct {
	Path string // where the copy is

	shelf *Shelf
	item  *item
}

// New returns a shelf in a folder of its own, which is made when it is needed. Only copies in
// use take it past the limit.
func New(dir string, limit int64) *Shelf {
	return &Shelf{dir: dir, limit: limit, copies: map[string][]*item{}, making: map[string]chan struct{}{}}
}

// Lend moves a copy to a path on the same file system, for one user who may change it.
// With no path, the copy stays on the shelf.
func (s *Shelf) Lend(key, path string, maker Maker) (*Loan, error) {
	it := s.take(key, false)
	if it == nil {
		var err error
		if it, err = s.add(key, false, maker); err != nil {
			return nil, err
		}
	}
	loan := &Loan{it.home, s, it}
	if path == "" {
		return loan, nil
	}
	if err := it.state.move(it.home, path); err != nil {
		s.release(it, false)
		return nil, err
	}
	loan.Path = path
	return loan, nil
}

// Share lends a copy that its users only read. Callers that come at once wait for one maker.
func (s *Shelf) Share(ctx context.Context, key string, maker Maker) (*Loan, error) {
	if it := s.take(key, true); it != nil {
		return &Loan{it.home, s, it}, nil
	}
	done, err := s.awaitTurn(ctx, key)
	if err != nil {
		return nil, err
	}
	defer done()
	it := s.take(key, true)
	if it == nil {
		if it, err = s.add(key, true, maker); err != nil {
			return nil, err
		}
	}
	return &Loan{it.home, s, it}, nil
}

func (s *Shelf) awaitTurn(ctx context.Context, key string) (done func(), err error) {
	for mine := make(chan struct{}); ; {
		s.mu.Lock()
		other := s.making[key]
		if other == nil {
			s.making[key] = mine
		}
		s.mu.Unlock()
		if other == nil {
			return func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.making, key)
				close(mine)
			}, nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Return puts the copy back if it is as it was, and otherwise forgets it. A copy that was
// moved and is not put back is the caller's to delete.
func (l *Loan) Return() {
	it := l.item
	good := it.shared || it.state.matches(l.Path)
	if good && l.Path != it.home {
		good = it.state.move(l.Path, it.home) == nil
	}
	l.shelf.release(it, good)
}

// take returns a copy that has not changed, or nil. A cleaner, or a process that an earlier
// job left behind, can reach a copy on the shelf too.
func (s *Shelf) take(key string, shared bool) *item {
	for {
		it, walk := s.claim(key, shared)
		if it == nil || it.state.rootMatches(it.home) && (!walk || it.state.matches(it.home)) {
			s.noteWalk(it, walk && shared)
			return it
		}
		s.release(it, false)
	}
}

func (s *Shelf) noteWalk(it *item, trust bool) {
	if trust {
		s.mu.Lock()
		defer s.mu.Unlock()
		it.walked = time.Now()
	}
}

// Doubt has each copy walked before its next use, as after a cleaner has been about.
func (s *Shelf) Doubt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, copies := range s.copies {
		for _, it := range copies {
			it.walked = time.Time{}
		}
	}
}

// claim also says whether the copy is due for a walk.
func (s *Shelf) claim(key string, shared bool) (_ *item, walk bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range s.copies[key] {
		if it.users == 0 {
			s.idle.Remove(it.place)
			it.shared = shared
		} else if !shared || !it.shared {
			continue
		}
		if it.users++; !shared {
			it.walked = time.Time{}
		}
		return it, time.Since(it.walked) > trustedFor
	}
	return nil, false
}

// add makes a copy that is in use. On a full disk, it clears the shelf and tries once more.
func (s *Shelf) add(key string, shared bool, maker Maker) (*item, error) {
	it := &item{key: key, home: filepath.Join(s.dir, rand.Text()), users: 1, shared: shared}
	err := s.fill(it, maker)
	if transfer.IsDiskFull(err) && s.Clear() {
		err = s.fill(it, maker)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.copies[key] = append(s.copies[key], it)
	s.bytes += it.state.bytes
	s.mu.Unlock()
	s.trim(s.limit)
	return it, nil
}

func (s *Shelf) fill(it *item, maker Maker) error {
	err := os.MkdirAll(s.dir, 0o700)
	if err == nil {
		err = maker(it.home)
	}
	if err != nil {
		return errors.Join(err, transfer.RemoveAll(it.home))
	}
	it.state = seal(it.home)
	return nil
}

func (s *Shelf) release(it *item, good bool) {
	s.mu.Lock()
	if !good {
		s.forget(it)
	}
	it.users--
	unwanted := it.users == 0 && it.gone
	if it.users == 0 && !it.gone {
		it.place = s.idle.PushBack(it)
	}
	s.mu.Unlock()
	if unwanted {
		_ = transfer.RemoveAll(it.home)
	}
	s.trim(s.limit)
}

// forget needs mu.
func (s *Shelf) forget(it *item) {
	if it.gone {
		return
	}
	if it.users == 0 {
		s.idle.Remove(it.place)
	}
	it.gone, s.bytes = true, s.bytes-it.state.bytes
	s.copies[it.key] = slices.DeleteFunc(s.copies[it.key], func(other *item) bool { return other == it })
	if len(s.copies[it.key]) == 0 {
		delete(s.copies, it.key)
	}
}

// trim deletes unused copies until all fit in the limit, and says whether it deleted any.
func (s *Shelf) trim(limit int64) bool {
	var unwanted []string
	s.mu.Lock()
	for s.bytes > limit && s.idle.Len() > 0 {
		it := s.idle.Front().Value.(*item)
		s.forget(it)
		unwanted = append(unwanted, it.home)
	}
	s.mu.Unlock()
	for _, path := range unwanted {
		_ = transfer.RemoveAll(path)
	}
	return len(unwanted) > 0
}

// Clear deletes every copy that is not in use, and says whether there was one.
func (s *Shelf) Clear() bool { return s.trim(-1) }

// Forget ends the lending of a key's copies. It returns the work of deleting those that are
// not in use, which may take long. The others are deleted after their use.
func (s *Shelf) Forget(key string) (remove func()) {
	var unwanted []string
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, it := range slices.Clone(s.copies[key]) {
		if s.forget(it); it.users == 0 {
			unwanted = append(unwanted, it.home)
		}
	}
	return func() {
		for _, path := range unwanted {
			_ = transfer.RemoveAll(path)
		}
	}
}
