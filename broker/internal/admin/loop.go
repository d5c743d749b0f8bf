package admin

import (
	"context"
	"io"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/catalog"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
)

// A Loop is the goroutine that owns the core. Callbacks run on it, and must be short.
type Loop interface {
	// View fails on a standby, while the broker stops, and when ctx ends. The callback
	// knows of a job that finished long ago only if about has its ID.
	View(ctx context.Context, read func(*core.Core), about ...string) error
	// Change returns the callback's error at once, and otherwise waits for the commit.
	Change(ctx context.Context, change func(*core.Core) error, about ...string) error
	// Submit returns nil for an accept, and a *refusal.Error for a reject.
	Submit(ctx context.Context, by core.Caller, job protocol.Eval) error
	Backup(ctx context.Context, w io.Writer) error
	// Archive has the finished runs, but for those of the last second. Only read it.
	Archive() (*archive.Archive, error)
	// Flush returns once the archive has every run that had finished at the call.
	Flush(ctx context.Context) error
	// Snapshot gives readLive, on the loop, and then readArchive one moment's state: each run is
	// either live or archived. The archive is not written meanwhile, so readArchive must be
	// short, and must call neither Flush nor Snapshot. After an error, both may still run.
	Snapshot(ctx context.Context, readLive func(*core.Core), readArchive func()) error
	// Leading may be called from any goroutine.
	Leading() bool
}

// chunk is the most items that one callback reads or changes.
const chunk = 250

// view reads from the core. Readers take turns, so however many there are, a
// message from a client or a worker waits behind at most one of them.
func view[T any](ctx context.Context, s *Server, read func(*core.Core) (T, error), about ...string) (none T, err error) {
	if err := enter(ctx, s.viewing); err != nil {
		return none, err
	}
	defer leave(s.viewing)
	// After an error from the loop the callback may still run, so these are off limits.
	var value T
	var refusal error
	if err := s.loop.View(ctx, func(c *core.Core) { value, refusal = read(c) }, about...); err != nil {
		return none, err
	}
	return value, refusal
}

// change returns the callback's value once its change is committed.
func change[T any](ctx context.Context, s *Server, apply func(*core.Core) (T, error), about ...string) (none T, err error) {
	var value T
	if err := s.loop.Change(ctx, func(c *core.Core) (err error) {
		value, err = apply(c)
		return err
	}, about...); err != nil {
		return none, err
	}
	return value, nil
}

// A scanner reads up to limit items from a cursor. The zero cursor is both the start and the end.
type scanner[T any, C comparable] func(c *core.Core, cursor C, limit int) (items []T, next C)

// scan gathers up to limit items, a chunk at a time.
func scan[T any, C comparable](ctx context.Context, s *Server, cursor C, limit int, read scanner[T, C]) ([]T, C, error) {
	type part struct {
		items []T
		next  C
	}
	var end C
	items := []T{}
	for {
		from, room := cursor, min(chunk, limit-len(items))
		p, err := view(ctx, s, func(c *core.Core) (p part, _ error) {
			p.items, p.next = read(c, from, room)
			return p, nil
		})
		items, cursor = append(items, p.items...), p.next
		if err != nil || cursor == end || len(items) >= limit {
			return items, cursor, err
		}
	}
}

func enter(ctx context.Context, turn chan struct{}) error {
	select {
	case turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func leave(turn chan struct{}) { <-turn }

// reading bounds the requests that pass over many jobs.
type reading struct {
	passes chan struct{} // admits a few at a time
	rows   atomic.Int64  // of the open tables of results
}

// catalog returns the jobs of the current term that the request's caller may see.
func (s *Server) catalog(ctx context.Context) (catalog.Catalog, error) {
	finished, err := s.loop.Archive()
	return catalog.Catalog{
		Tenant: callerOf(ctx).Tenant, Archive: finished, Flush: s.loop.Flush, Snapshot: s.loop.Snapshot,
		View: func(ctx context.Context, read func(*core.Core)) error {
			_, err := view(ctx, s, func(c *core.Core) (struct{}, error) { read(c); return struct{}{}, nil })
			return err
		},
	}, err
}
