package archive

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A once runs a function until it has succeeded. The tables are made this way, so that a broker
// starts on a full disk, and leads without waiting for them.
type once struct {
	done  atomic.Bool
	setUp sync.Once
	turn  *semaphore.Weighted
}

func (o *once) do(ctx context.Context, f func() error) error {
	if o.done.Load() {
		return nil
	}
	o.setUp.Do(func() { o.turn = semaphore.NewWeighted(1) })
	if err := o.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer o.turn.Release(1)
	if o.done.Load() {
		return nil
	}
	err := f()
	o.done.Store(err == nil)
	return err
}
