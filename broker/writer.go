package broker

import (
	"context"
	"errors"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/config"
)

// drainLimit is how long a broker that stops waits for a commit.
const drainLimit = 10 * time.Second

// A writer commits one batch at a time beside the loop, which meanwhile gathers the next.
type writer struct {
	loop    *loop
	ctx     context.Context //nolint:containedctx // it spans the commits of a term
	cancel  context.CancelFunc
	batches chan []store.Record
	results chan error
	busy    bool
}

func newWriter(l *loop) *writer {
	w := &writer{loop: l, batches: make(chan []store.Record, 1), results: make(chan error, 1)}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(w.results)
		for batch := range w.batches {
			w.results <- w.commit(batch)
			l.inbox.post(w.collect)
		}
	}()
	return w
}

func (w *writer) commit(batch []store.Record) error {
	began := time.Now()
	err := w.loop.store.Commit(w.ctx, batch)
	w.loop.admin.ObserveCommit(time.Since(began), len(batch), err)
	return err
}

// start begins the next commit, if there is one to begin.
func (w *writer) start() {
	switch batch := w.loop.core.Batch(); {
	case batch == nil:
	case w.loop.cfg.Store.Engine == config.EngineMemory: // quicker than waking a goroutine
		w.finish(w.commit(batch))
	default:
		w.busy = true
		w.batches <- batch
	}
}

func (w *writer) collect() {
	select {
	case err, open := <-w.results:
		if open {
			w.finish(err)
		}
	default: // drain has taken it
	}
}

func (w *writer) finish(err error) {
	w.busy = false
	w.loop.core.Committed(err)
	if errors.Is(err, store.ErrDeposed) {
		w.loop.failure = err
	}
}

// drain commits all that has gathered, unless the store fails or hangs.
func (w *writer) drain() error {
	limit := time.After(drainLimit)
	w.loop.core.RetryNow()
	for w.start(); w.busy; w.start() {
		select {
		case err := <-w.results:
			w.finish(err)
			if err != nil {
				return err
			}
		case <-limit:
			w.loop.failure = errors.New("the store did not finish its last commit")
			return w.loop.failure
		}
	}
	return nil
}

// close returns when no commit runs.
func (w *writer) close() {
	w.cancel()
	close(w.batches)
	for range w.results { //nolint:revive // it only waits
	}
}
