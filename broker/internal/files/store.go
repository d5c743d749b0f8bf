// Package files is the broker's file store: content named by its SHA-256, kept while
// something refers to it and for a while after. It knows nothing of jobs. The loop calls
// [Store.Keep], [Store.Release] and [Store.Has], which never wait for a disk or a network.
package files

import (
	"container/list"
	"context"
	"crypto/sha256"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/config"
)

// A Store is the index of one shelf, for one term as the leader.
type Store struct {
	// OnStored is told of each file that arrives, and of each referenced one that a late
	// listing finds. Set it before [Store.Start]. It is called from other goroutines, and must not block.
	OnStored func(sum string)

	shelf     shelf.Shelf // nil if this broker takes no files
	cfg       config.Files
	leads     func() bool
	log       zerolog.Logger
	inventory *shelf.Inventory
	started   chan struct{}
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu      sync.Mutex
	entries map[string]*entry
	spare   list.List // of the stored entries with no reference, least recently used first
	usage   Usage
	holds   int // nothing is deleted while there is one
}

// An entry is a file that is stored, referenced or being deleted.
type entry struct {
	sum      string
	size     int64
	stored   bool
	refs     int
	used     time.Time
	spare    *list.Element
	deleting chan struct{} // closed when the shelf has deleted it
	refusal  refusal
}

// Usage is what a store holds. Bytes are counted as [shelf.Cost] does.
type Usage struct {
	Files      int
	Bytes      int64
	Referenced int64 // the bytes that cannot go
	Arriving   int64 // the bytes set aside for uploads
}

// Open starts to list a shelf, and waits a moment for that. With a nil shelf, every upload is
// refused. A shared shelf is another broker's to change once leads returns false.
func Open(on shelf.Shelf, cfg config.Files, leads func() bool, log zerolog.Logger) *Store {
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		OnStored: func(string) {},
		shelf:    on, cfg: cfg, leads: leads, log: log, stop: stop,
		inventory: shelf.NewInventory(),
		started:   make(chan struct{}),
		entries:   map[string]*entry{},
		holds:     1, // until Start
	}
	if on != nil {
		s.running.Go(func() { s.run(ctx) })
		_ = s.inventory.Wait(ctx) // It has logged any failure.
	}
	return s
}

func (s *Store) run(ctx context.Context) {
	var awaited []string
	s.inventory.Take(ctx, s.shelf, s.log, func(objects []shelf.Object) { awaited = s.index(objects) })
	select {
	case <-s.started:
	case <-ctx.Done():
		return
	}
	for _, sum := range awaited {
		s.OnStored(sum)
	}
	s.expire(ctx)
}

// index returns the files that already have references. When a file was last used is not
// stored, so its retention starts anew.
func (s *Store) index(objects []shelf.Object) (awaited []string) {
	for _, object := range objects {
		if !IsSum(object.Name) {
			continue
		}
		s.change(object.Name, func(e *entry) {
			e.stored, e.size = true, object.Size
			if e.refs > 0 {
				awaited = append(awaited, e.sum)
			}
		})
	}
	return awaited
}

// Start says that every stored reference has been given to [Store.Keep], so files may go.
func (s *Store) Start() {
	s.hold(-1)
	close(s.started)
}

// Close stops the store's own work.
func (s *Store) Close() {
	s.stop()
	s.running.Wait()
}

// Keep adds a reference to a file, also to an absent one, and says whether it is stored.
func (s *Store) Keep(sum string) (stored bool) {
	s.change(sum, func(e *entry) {
		e.refs++
		stored = e.stored
	})
	return stored
}

// Release takes back one [Store.Keep].
func (s *Store) Release(sum string) {
	s.change(sum, func(e *entry) { e.refs = max(e.refs-1, 0) })
}

// Has says whether a file is stored.
func (s *Store) Has(sum string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[sum]
	return e != nil && e.stored
}

// Listed says whether the store knows all its files. Until then, one may be stored though [Store.Has] denies it.
func (s *Store) Listed() bool { return s.shelf == nil || s.inventory.Taken() }

// Refusal says why the store takes no files, if it takes none.
func (s *Store) Refusal() string {
	if s.shelf == nil {
		return ErrNoStore.Error()
	}
	return ""
}

// Usage returns what the store holds now.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage
}

// change applies a change to a file's entry, which counts as a use of the file.
func (s *Store) change(sum string, apply func(*entry)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changeLocked(sum, apply)
}

// changeLocked is the one place that keeps the usage and the spare list true.
func (s *Store) changeLocked(sum string, apply func(*entry)) {
	e := s.entries[sum]
	if e == nil {
		e = &entry{sum: strings.Clone(sum)} // The caller's may be a part of a large request.
		s.entries[e.sum] = e
	}
	s.usage.add(e, -1)
	if e.spare != nil {
		s.spare.Remove(e.spare)
		e.spare = nil
	}
	apply(e)
	s.usage.add(e, +1)
	switch {
	case e.refs > 0 || e.deleting != nil:
	case e.stored:
		e.used, e.spare = time.Now(), s.spare.PushBack(e)
	default:
		delete(s.entries, sum)
	}
}

func (u *Usage) add(e *entry, sign int) {
	if !e.stored {
		return
	}
	cost := int64(sign) * shelf.Cost(e.size)
	u.Files += sign
	u.Bytes += cost
	if e.refs > 0 {
		u.Referenced += cost
	}
}

// IsSum says whether text is a SHA-256 in lower-case hex, and so a safe name.
func IsSum(text string) bool {
	return len(text) == 2*sha256.Size && strings.Trim(text, "0123456789abcdef") == ""
}
