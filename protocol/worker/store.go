package worker

import (
	"context"
	"errors"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

const (
	// storeTries is how often a file store may fail while its broker is connected.
	storeTries = 4
	// storePause is the time after the first failure. It doubles with each one.
	storePause = 200 * time.Millisecond
)

// useStore takes the file store that a welcome describes. It stays the same value for as
// long as the description does.
func (b *broker) useStore(described protocol.FileStore, dialled string) {
	old := b.store.Load()
	if old.FileStore != described || b.dialled != dialled {
		b.store.Store(transfer.NewStore(described, dialled))
		b.dialled = dialled
		old.Close()
	}
}

// doubtStore has the worker register again, so that a welcome says where the store is now.
func (b *broker) doubtStore() {
	if b.doubts.Allow() {
		b.register()
	}
}

// withStore repeats a transfer that fails with [transfer.ErrStoreAway]. It waits out any
// absence of the broker, which must not cost a job an attempt.
func (b *broker) withStore(ctx context.Context, use func(*transfer.Store) error) error {
	for failures := 0; ; {
		store := b.store.Load()
		if !store.Exists() {
			_, why := store.Limit()
			return why
		}
		err := use(store)
		if !errors.Is(err, transfer.ErrStoreAway) {
			return err
		}
		if b.uplink.Load() == nil || b.store.Load() != store {
			failures = 0
		}
		if failures == storeTries-1 {
			return err
		}
		b.doubtStore()
		pause(ctx, storePause<<failures)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		failures++
	}
}
