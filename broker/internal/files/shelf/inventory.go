package shelf

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// An Inventory is the first listing of a shelf. A broker starts without it if a bucket is out of reach.
type Inventory struct {
	taken   chan struct{}
	failure atomic.Pointer[error]
}

// NewInventory returns an inventory that is yet to be taken.
func NewInventory() *Inventory { return &Inventory{taken: make(chan struct{})} }

// Take tidies and lists a shelf, trying until it works or ctx ends. It gives the objects to use, oldest first.
func (i *Inventory) Take(ctx context.Context, of Shelf, log zerolog.Logger, use func([]Object)) {
	const longestPause = 10 * time.Second
	objects, err := of.List(ctx)
	for pause := 250 * time.Millisecond; err != nil; pause = min(2*pause, longestPause) {
		if ctx.Err() != nil {
			return
		}
		i.failure.Store(new(err))
		log.Error().Err(err).Msg("cannot list the file store, and will try again")
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		objects, err = of.List(ctx)
	}
	if err := of.Tidy(ctx); err != nil && ctx.Err() == nil {
		log.Warn().Err(err).Msg("cannot remove the remains of broken uploads")
	}
	slices.SortFunc(objects, func(a, b Object) int { return a.Modified.Compare(b.Modified) })
	use(objects)
	close(i.taken)
}

// Taken says whether the listing is done.
func (i *Inventory) Taken() bool {
	select {
	case <-i.taken:
		return true
	default:
		return false
	}
}

// Wait gives the listing a moment to end, and otherwise says why it has not.
func (i *Inventory) Wait(ctx context.Context) error {
	const moment = 2 * time.Second
	if i.Taken() {
		return nil
	}
	select {
	case <-i.taken:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(moment):
	}
	if failure := i.failure.Load(); failure != nil {
		return fmt.Errorf("the file store cannot be listed: %w", *failure)
	}
	return fmt.Errorf("the file store is still being listed after %v; try again", moment)
}
