package broker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
	"github.com/evalbroker/evalbroker/config"
)

const (
	archiveInterval = time.Second // between writes, unless a chunk fills or a reader waits
	chunkRuns       = 4096
	lookupLimit     = 5 * time.Second
	lastFlushLimit  = 2 * time.Second
)

// An archiver copies finished runs from the core to the archive, beside the loop. The core
// deletes a run from the live store only after that, so a crash at any point loses none.
type archiver struct {
	loop      *loop
	archive   *archive.Archive
	temporary *shelf.Temporary // holds the archive of the memory engine
	pruner    pruner

	ctx     context.Context //nolint:containedctx // it spans the work of a term
	cancel  context.CancelFunc
	working sync.WaitGroup
	due     chan struct{} // a chunk is full, or pruning has more to do
	asked   chan func()   // work that readers wait for
}

func newArchiver(l *loop, s store.Store) (a *archiver, err error) {
	a = &archiver{loop: l, pruner: pruner{loop: l}, due: make(chan struct{}, 1), asked: make(chan func())}
	switch term, shared := s.(*postgres.Term); {
	case shared:
		a.archive = archive.OpenPostgres(term)
	case l.cfg.Store.Engine == config.EngineDisk:
		a.archive, err = archive.Open(l.cfg.Store.Path)
	default:
		if a.temporary, err = shelf.NewTemporary(); err != nil {
			return nil, fmt.Errorf("making a folder for the history: %w; set TMPDIR to a directory that this user can write to", err)
		}
		if a.archive, err = archive.OpenTemporary(a.temporary.Path()); err != nil {
			err = errors.Join(err, a.temporary.Remove())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the history: %w", err)
	}
	a.ctx, a.cancel = context.WithCancel(context.Background())
	return a, nil
}

// lastKey returns the highest key that the archive has held, or 0 if it cannot say, as on a full disk.
func (a *archiver) lastKey(ctx context.Context) uint64 {
	ctx, cancel := context.WithTimeout(ctx, lookupLimit)
	defer cancel()
	totals, err := a.archive.Totals(ctx)
	if err != nil {
		a.loop.log.Warn().Err(err).Msg("the history cannot be read; starting all the same")
	}
	return totals.LastSeq
}

// start begins the one goroutine that writes to the archive.
func (a *archiver) start() {
	a.working.Go(func() {
		tick := time.NewTicker(archiveInterval)
		defer tick.Stop()
		for {
			select {
			case <-a.ctx.Done():
				a.pruner.log(0)
				return
			case work := <-a.asked:
				work()
				continue
			case <-a.due:
			case <-tick.C:
			}
			_, _, _ = a.move(nil) // the core logs a failure, and offers the runs again
			if more := a.pruner.prune(a.ctx, a.archive); more {
				a.nudge()
			}
		}
	})
}

func (a *archiver) nudge() {
	select {
	case a.due <- struct{}{}:
	default:
	}
}

// move archives one chunk, and says how many runs that had and how many it left in the core. If
// it leaves none, atLast runs in the callback that took it.
func (a *archiver) move(atLast func(*core.Core)) (moved, left int, err error) {
	var chunk []records.Finished
	var rest int
	err = a.loop.ask(a.ctx, func(c *core.Core, answer func(error)) {
		chunk = c.TakeFinished(chunkRuns)
		if rest = c.Unarchived() - len(chunk); rest == 0 && atLast != nil {
			atLast(c)
		}
		answer(nil)
	})
	if err != nil || len(chunk) == 0 {
		return 0, 0, err
	}
	putErr := a.archive.Put(a.ctx, chunk)
	a.loop.admin.ObserveArchiving(putErr)
	a.loop.inbox.post(func() { a.loop.core.Archived(putErr) })
	if putErr != nil {
		return 0, 0, refusal.New(refusal.ErrUnavailable, "The broker cannot write its history: %v", putErr)
	}
	return len(chunk), rest, nil
}

// inTurn runs work in the archiver's goroutine. After an error, it may still be running.
func (a *archiver) inTurn(ctx context.Context, work func() error) error {
	result := make(chan error, 1)
	select {
	case a.asked <- func() { result <- work() }:
	case <-a.ctx.Done():
		return errNotLeading
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// flush returns once the archive has every run that had finished at the call.
func (a *archiver) flush(ctx context.Context) error {
	return a.inTurn(ctx, func() error {
		moved, owed, err := a.move(nil)
		for ; err == nil && owed > 0 && moved > 0; owed -= moved {
			moved, _, err = a.move(nil)
		}
		return err
	})
}

// snapshot reads the core and the archive as of one moment.
func (a *archiver) snapshot(ctx context.Context, readLive func(*core.Core), readArchive func()) error {
	return a.inTurn(ctx, func() error {
		for ctx.Err() == nil {
			_, left, err := a.move(readLive)
			if err != nil {
				return err
			}
			if left == 0 {
				readArchive()
				return nil
			}
		}
		return ctx.Err()
	})
}

// flushAtStop saves the progress of the last jobs, which the live store does not have.
func (a *archiver) flushAtStop() {
	ctx, cancel := context.WithTimeout(a.ctx, lastFlushLimit)
	defer cancel()
	_ = a.flush(ctx) // what is left is archived after the next start
}

// lookUp answers the core's question about some IDs. It waits for no write.
func (a *archiver) lookUp(ids, whole []string) {
	a.working.Go(func() {
		ctx, cancel := context.WithTimeout(a.ctx, lookupLimit)
		defer cancel()
		found, forgotten, err := a.archive.Recall(ctx, ids, whole)
		a.loop.inbox.post(func() { a.loop.core.Recalled(found, forgotten, err) })
	})
}

func (a *archiver) close() error {
	a.cancel()
	a.working.Wait()
	err := a.archive.Close()
	if a.temporary != nil {
		err = errors.Join(err, a.temporary.Remove())
	}
	return err
}
