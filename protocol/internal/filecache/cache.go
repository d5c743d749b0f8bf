// Package filecache keeps files and folders ready for a worker's jobs, within a size limit.
// It lends a copy to one job at a time, or to many that only read it, and never lends a copy
// that has changed. Callers make the copies: it knows nothing of what is in them.
package filecache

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

// A Cache is a folder of copies. It is safe for concurrent use.
type Cache struct {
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

	cache *Cache
	item  *item
}

// New returns a cache in a folder of its own, which is made when it is needed. Only copies in
// use take it past the limit.
func New(dir string, limit int64) *Cache {
	return &Cache{dir: dir, limit: limit, copies: map[string][]*item{}, making: map[string]chan struct{}{}}
}

// Lend moves a copy to a path on the same file system, for one user who may change it.
// With no path, the copy stays in the cache.
func (c *Cache) Lend(key, path string, maker Maker) (*Loan, error) {
	it := c.take(key, false)
	if it == nil {
		var err error
		if it, err = c.add(key, false, maker); err != nil {
			return nil, err
		}
	}
	loan := &Loan{it.home, c, it}
	if path == "" {
		return loan, nil
	}
	if err := it.state.move(it.home, path); err != nil {
		c.release(it, false)
		return nil, err
	}
	loan.Path = path
	return loan, nil
}

// Share lends a copy that its users only read. Callers that come at once wait for one maker.
func (c *Cache) Share(ctx context.Context, key string, maker Maker) (*Loan, error) {
	if it := c.take(key, true); it != nil {
		return &Loan{it.home, c, it}, nil
	}
	done, err := c.awaitTurn(ctx, key)
	if err != nil {
		return nil, err
	}
	defer done()
	it := c.take(key, true)
	if it == nil {
		if it, err = c.add(key, true, maker); err != nil {
			return nil, err
		}
	}
	return &Loan{it.home, c, it}, nil
}

func (c *Cache) awaitTurn(ctx context.Context, key string) (done func(), err error) {
	for mine := make(chan struct{}); ; {
		c.mu.Lock()
		other := c.making[key]
		if other == nil {
			c.making[key] = mine
		}
		c.mu.Unlock()
		if other == nil {
			return func() {
				c.mu.Lock()
				defer c.mu.Unlock()
				delete(c.making, key)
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
	l.cache.release(it, good)
}

// take returns a copy that has not changed, or nil. A cleaner, or a process that an earlier
// job left behind, can reach a copy in the cache too.
func (c *Cache) take(key string, shared bool) *item {
	for {
		it, walk := c.claim(key, shared)
		if it == nil || it.state.rootMatches(it.home) && (!walk || it.state.matches(it.home)) {
			c.noteWalk(it, walk && shared)
			return it
		}
		c.release(it, false)
	}
}

func (c *Cache) noteWalk(it *item, trust bool) {
	if trust {
		c.mu.Lock()
		defer c.mu.Unlock()
		it.walked = time.Now()
	}
}

// Doubt has each copy walked before its next use, as after a cleaner has been about.
func (c *Cache) Doubt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, copies := range c.copies {
		for _, it := range copies {
			it.walked = time.Time{}
		}
	}
}

// claim also says whether the copy is due for a walk.
func (c *Cache) claim(key string, shared bool) (_ *item, walk bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range c.copies[key] {
		if it.users == 0 {
			c.idle.Remove(it.place)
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

// add makes a copy that is in use. On a full disk, it clears the cache and tries once more.
func (c *Cache) add(key string, shared bool, maker Maker) (*item, error) {
	it := &item{key: key, home: filepath.Join(c.dir, rand.Text()), users: 1, shared: shared}
	err := c.fill(it, maker)
	if transfer.IsDiskFull(err) && c.Clear() {
		err = c.fill(it, maker)
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.copies[key] = append(c.copies[key], it)
	c.bytes += it.state.bytes
	c.mu.Unlock()
	c.trim(c.limit)
	return it, nil
}

func (c *Cache) fill(it *item, maker Maker) error {
	err := os.MkdirAll(c.dir, 0o700)
	if err == nil {
		err = maker(it.home)
	}
	if err != nil {
		return errors.Join(err, transfer.RemoveAll(it.home))
	}
	it.state = seal(it.home)
	return nil
}

func (c *Cache) release(it *item, good bool) {
	c.mu.Lock()
	if !good {
		c.forget(it)
	}
	it.users--
	unwanted := it.users == 0 && it.gone
	if it.users == 0 && !it.gone {
		it.place = c.idle.PushBack(it)
	}
	c.mu.Unlock()
	if unwanted {
		_ = transfer.RemoveAll(it.home)
	}
	c.trim(c.limit)
}

// forget needs mu.
func (c *Cache) forget(it *item) {
	if it.gone {
		return
	}
	if it.users == 0 {
		c.idle.Remove(it.place)
	}
	it.gone, c.bytes = true, c.bytes-it.state.bytes
	c.copies[it.key] = slices.DeleteFunc(c.copies[it.key], func(other *item) bool { return other == it })
	if len(c.copies[it.key]) == 0 {
		delete(c.copies, it.key)
	}
}

// trim deletes unused copies until all fit in the limit, and says whether it deleted any.
func (c *Cache) trim(limit int64) bool {
	var unwanted []string
	c.mu.Lock()
	for c.bytes > limit && c.idle.Len() > 0 {
		it := c.idle.Front().Value.(*item)
		c.forget(it)
		unwanted = append(unwanted, it.home)
	}
	c.mu.Unlock()
	for _, path := range unwanted {
		_ = transfer.RemoveAll(path)
	}
	return len(unwanted) > 0
}

// Clear deletes every copy that is not in use, and says whether there was one.
func (c *Cache) Clear() bool { return c.trim(-1) }

// Forget ends the lending of a key's copies. It returns the work of deleting those that are
// not in use, which may take long. The others are deleted after their use.
func (c *Cache) Forget(key string) (remove func()) {
	var unwanted []string
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, it := range slices.Clone(c.copies[key]) {
		c.forget(it)
		if it.users == 0 {
			unwanted = append(unwanted, it.home)
		}
	}
	return func() {
		for _, path := range unwanted {
			_ = transfer.RemoveAll(path)
		}
	}
}
