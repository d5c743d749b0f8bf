// Package logs keeps what attempts print: the start and the end of each stream, within a
// budget and an age. A log is a file in a folder. With a bucket, that file is a working
// copy, and the bucket has the lasting one. The loop calls only [Store.Drop].
package logs

import (
	"container/list"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// A Stream is one of the files of a log.
type Stream int

const (
	Stdout Stream = iota
	Stderr
	evicted // an empty file that stands for a log which has gone before its job
)

var streamNames = [...]string{"stdout", "stderr", "evicted"}

// ParseStream reads stdout or stderr.
func ParseStream(name string) (stream Stream, ok bool) {
	if name == streamNames[Stderr] {
		return Stderr, true
	}
	return Stdout, name == streamNames[Stdout]
}

func fileName(token protocol.Token, stream Stream) string {
	return strconv.FormatUint(uint64(token), 10) + "." + streamNames[stream]
}

func parseFileName(name string) (token protocol.Token, stream Stream, ok bool) {
	digits, _, _ := strings.Cut(name, ".")
	number, _ := strconv.ParseUint(digits, 10, 64)
	for stream := Stdout; stream <= evicted; stream++ {
		if name == fileName(protocol.Token(number), stream) {
			return protocol.Token(number), stream, true
		}
	}
	return 0, 0, false
}

// IsFileName says whether a name is one that a store gives to its files.
func IsFileName(name string) bool {
	_, _, ok := parseFileName(name)
	return ok
}

// Options say where a store keeps logs, and how many.
type Options struct {
	config.Logs
	Folder shelf.Folder
	Bucket shelf.Shelf   // nil for none
	JobAge time.Duration // for how long an evicted log's job may be asked about
	Leads  func() bool   // once it returns false, the bucket is another broker's to change
	Log    zerolog.Logger
}

// A Store is the logs of one term as the leader.
type Store struct {
	opts      Options
	inventory *shelf.Inventory
	wake      chan struct{}
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu      sync.Mutex // is never held during I/O
	entries map[protocol.Token]*entry
	kept    list.List       // of the entries with a log, least recently written first
	gone    list.List       // of the entries of evicted logs, oldest first
	copies  map[*entry]bool // with a bucket, the entries that have a working copy
	dropped []protocol.Token
	bytes   int64
}

// An entry is the log of one attempt.
type entry struct {
	token protocol.Token

	// Under the store's mu.
	cost    int64
	written time.Time
	list    *list.List
	element *list.Element

	mu      sync.Mutex // over the rest and the files; taken before the store's
	files   [len(streamNames)]file
	used    time.Time
	removed bool // from the store's entries
}

type file struct {
	size   int64
	local  bool // it is in the folder
	remote bool // it is in the bucket
	dirty  bool // the folder's is newer than the bucket's
}

func (f file) exists() bool { return f.local || f.remote }

// Open starts to list the logs, and to delete those that are due.
func Open(opts Options) *Store {
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		opts: opts, stop: stop,
		inventory: shelf.NewInventory(),
		wake:      make(chan struct{}, 1),
		entries:   map[protocol.Token]*entry{},
		copies:    map[*entry]bool{},
	}
	s.running.Go(func() {
		s.takeInventory(ctx)
		s.maintain(ctx)
	})
	return s
}

func (s *Store) takeInventory(ctx context.Context) {
	inFolder := func(objects []shelf.Object) {
		s.index(objects, func(f *file) { f.local, f.dirty = true, s.opts.Bucket != nil })
	}
	if s.opts.Bucket == nil {
		s.inventory.Take(ctx, s.opts.Folder, s.opts.Log, inFolder)
		return
	}
	s.inventory.Take(ctx, s.opts.Bucket, s.opts.Log, func(objects []shelf.Object) {
		s.index(objects, func(f *file) { f.remote = true })
		shelf.NewInventory().Take(ctx, s.opts.Folder, s.opts.Log, inFolder)
	})
}

func (s *Store) index(objects []shelf.Object, mark func(*file)) {
	for _, object := range objects {
		if token, stream, ok := parseFileName(object.Name); ok {
			e := s.lock(token, true)
			e.files[stream].size = object.Size
			mark(&e.files[stream])
			s.account(e, object.Modified)
			e.mu.Unlock()
		}
	}
}

// lock returns a token's entry with its mu held, or nil if there is none and none is to be made.
func (s *Store) lock(token protocol.Token, create bool) *entry {
	for {
		s.mu.Lock()
		e := s.entries[token]
		if e == nil && create {
			e = &entry{token: token}
			s.entries[token] = e
		}
		s.mu.Unlock()
		if e == nil {
			return nil
		}
		e.mu.Lock()
		if !e.removed {
			return e
		}
		e.mu.Unlock()
	}
}

// account brings the store's lists and total up to date with a locked entry that has changed.
func (s *Store) account(e *entry, written time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.list != nil {
		e.list.Remove(e.element)
	}
	s.bytes -= e.cost
	e.cost, e.written = 0, written
	for _, f := range e.files[:evicted] {
		if f.exists() {
			e.cost += shelf.Cost(f.size)
		}
	}
	s.bytes += e.cost
	switch {
	case e.cost > 0:
		e.list = &s.kept
	case e.files[evicted].exists():
		e.list = &s.gone
	default:
		e.removed = true
		delete(s.entries, e.token)
		delete(s.copies, e)
		return
	}
	e.element = e.list.PushBack(e)
	if s.opts.Bucket != nil && (e.files[Stdout].local || e.files[Stderr].local || e.files[evicted].local) {
		s.copies[e] = true
	}
	if s.bytes > s.opts.MaxTotal {
		s.nudge()
	}
}

func (s *Store) nudge() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Drop has the logs of these attempts deleted. It does not block.
func (s *Store) Drop(tokens ...protocol.Token) {
	listed := s.inventory.Taken()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, token := range tokens {
		if s.entries[token] != nil || !listed && len(s.dropped) < mostEarlyDrops {
			s.dropped = append(s.dropped, token)
			s.nudge()
		}
	}
}

// mostEarlyDrops bounds the drops that wait for a bucket that is out of reach. The other logs go at logs.max_age.
const mostEarlyDrops = 1 << 20

// Usage returns the number of logs, and the bytes that they count for.
func (s *Store) Usage() (logs int, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.kept.Len(), s.bytes
}

// Close stops the store's own work, and gives the bucket a moment to take what it lacks.
func (s *Store) Close() {
	s.stop()
	s.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if err := s.Flush(ctx); err != nil && !errors.Is(err, errDeposed) {
		s.opts.Log.Warn().Err(err).Msg("stopping with logs that the bucket does not have in full")
	}
}
