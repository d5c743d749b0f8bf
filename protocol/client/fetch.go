package client

import (
	"context"
	"fmt"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// ErrNoOutput marks a job that left no files, or whose files no worker holds now.
var ErrNoOutput = transfer.ErrNoHolder

// Fetch downloads the files that a job left, straight from a worker that holds
// them or from the broker's file store. It creates dir if need be, overwrites nothing, and puts nothing there
// until the checksum is verified. If progress is not nil, it hears how many of
// the bytes have come. The count starts again when a holder fails. After a cancel or a
// timeout, it waits until the worker has stopped a job that keeps its output.
func (c *Client) Fetch(ctx context.Context, id, dir string, progress func(done, total int64)) error {
	if id == "" {
		return errNoID
	}
	located, err := c.locate(ctx, id)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.closed, cancel)()
	if len(located.Holders) > 0 {
		store, err := c.findStore(ctx, nil)
		if err != nil {
			return err
		}
		located.Holders = store.Reroute(located.Holders)
	}
	err = transfer.Fetch(ctx, located, dir, func(done int64) {
		if progress != nil {
			progress(done, located.Output.Size)
		}
	})
	if err != nil {
		return fmt.Errorf("the output of job %s: %w", id, err)
	}
	return nil
}

// locate asks until the broker knows whether the job has left an output.
func (c *Client) locate(ctx context.Context, id string) (protocol.Located, error) {
	const pause = 200 * time.Millisecond
	for {
		answer, err := c.ask(ctx, protocol.Locate{ID: id}, subject{aboutOutput, id})
		located, _ := answer.(protocol.Located)
		if err != nil || !located.Later {
			return located, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return located, ctx.Err()
		}
	}
}
