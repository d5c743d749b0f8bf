package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// storePause is the time between tries at a file store that cannot be reached.
const storePause = 250 * time.Millisecond

// Put stores a file or a folder at the broker, and returns its checksum in hex, for a job's
// Options.Files or Options.Stdin. It sends nothing that the broker has already, and outlasts
// a restart or a takeover. The broker deletes, after a while, what no job refers to.
//
// A file's checksum is its SHA-256. A folder's depends on its names, bytes and links, and on
// which files are executable. A link in a folder must stay inside it.
func (c *Client) Put(ctx context.Context, path string) (sum string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		sum, err = c.put(ctx, func(ctx context.Context, limit int64) (transfer.Content, error) {
			return transfer.FolderContent(ctx, path, limit)
		})
	case info.Mode().IsRegular() && info.Size() > 0: // The files of /proc claim to be empty.
		sum, err = c.put(ctx, func(ctx context.Context, limit int64) (transfer.Content, error) {
			return transfer.FileContent(ctx, file, limit)
		})
	default:
		sum, err = c.PutReader(ctx, file)
	}
	if err != nil {
		return "", fmt.Errorf("uploading %s: %w", path, err)
	}
	return sum, nil
}

// PutReader is [Client.Put] for a file that is read from r. It passes through the temporary
// folder, since the checksum comes before the upload.
func (c *Client) PutReader(ctx context.Context, r io.Reader) (sum string, err error) {
	var spool *os.File
	defer func() { _ = spool.Close() }()
	return c.put(ctx, func(ctx context.Context, limit int64) (transfer.Content, error) {
		var err error
		if spool, err = transfer.Spool(ctx, r, limit); err != nil {
			return transfer.Content{}, err
		}
		return transfer.FileContent(ctx, spool, limit)
	})
}

// put calls read once, with the broker's limit. It gives up on a store that fails several
// times while its broker answers and describes it as before.
func (c *Client) put(ctx context.Context, read func(ctx context.Context, limit int64) (transfer.Content, error)) (string, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.closed, func() { cancel(ErrClosed) })()
	var content transfer.Content
	var last *transfer.Store
	for failures := 0; ; failures++ {
		store, err := c.findStore(ctx, last)
		if err != nil {
			return "", orCause(ctx, err)
		}
		if last != nil && store.Grant != last.Grant {
			failures = 0
		}
		last = store
		limit, err := store.Limit()
		if err == nil && content.Sum == "" {
			content, err = read(ctx, limit)
		}
		if err == nil {
			err = store.Put(ctx, content)
		}
		if err == nil {
			return content.Sum, nil
		}
		if !errors.Is(err, transfer.ErrStoreAway) || failures == tries {
			return "", orCause(ctx, err)
		}
		select {
		case <-time.After(storePause << failures):
		case <-ctx.Done():
		}
	}
}

// orCause tells a closed client from a context that its caller ended.
func orCause(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), ErrClosed) {
		return ErrClosed
	}
	return err
}

// findStore returns the broker's file store. It asks again if the one it knows has failed.
func (c *Client) findStore(ctx context.Context, failed *transfer.Store) (store *transfer.Store, err error) {
	err = retry(func() error {
		s, err := c.connect(ctx)
		if err != nil {
			return err
		}
		if store = s.store.Load(); store != nil && store != failed {
			return nil
		}
		answer, err := s.await(ctx, s.sendHello())
		if err != nil {
			return err
		}
		store = transfer.NewStore(answer.(protocol.Stats).FileStore(), s.conn.Address())
		s.keepStore(store)
		return nil
	})
	return store, err
}

// keepStore closes the store that the new one replaces.
func (s *session) keepStore(store *transfer.Store) {
	if old := s.store.Swap(store); old != nil {
		old.Close()
	}
}
