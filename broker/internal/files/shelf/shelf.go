// Package shelf keeps named objects in a folder or in an S3 bucket. It knows nothing of
// what they hold, or of when they may go.
package shelf

import (
	"context"
	"io"
	"time"
)

// A Shelf is a flat set of objects, each of which is there whole or not at all.
type Shelf interface {
	// Draft starts an object whose name need not be known yet.
	Draft() (Draft, error)
	// Open fails with [io/fs.ErrNotExist] if there is no such object.
	Open(ctx context.Context, name string) (content io.ReadCloser, size int64, err error)
	// Delete succeeds if there is no such object.
	Delete(ctx context.Context, name string) error
	List(ctx context.Context) ([]Object, error)
	// Tidy removes what the drafts of a killed process have left. No draft may be open.
	Tidy(ctx context.Context) error
}

// A Draft is an object that is being written.
type Draft interface {
	io.Writer
	// Commit returns once the object would outlast a power cut. It replaces one of the same name.
	Commit(ctx context.Context, name string) error
	// Close discards a draft that was not committed.
	Close()
}

// An Object is one entry of a listing.
type Object struct {
	Name     string
	Size     int64
	Modified time.Time
}

// Put stores all of content under a name.
func Put(ctx context.Context, on Shelf, name string, content io.Reader) error {
	draft, err := on.Draft()
	if err != nil {
		return err
	}
	defer draft.Close()
	if _, err := io.Copy(draft, content); err != nil {
		return err
	}
	return draft.Commit(ctx, name)
}

// Cost is what an object counts for against a limit on bytes. A small one takes a block of
// the disk all the same, and so the limit bounds the number of objects too.
func Cost(size int64) int64 { return max(size, 4<<10) }
