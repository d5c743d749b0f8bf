package store

import (
	"context"
	"errors"
)

// A Loader is the reading half of a [Store]: the source of a copy.
type Loader interface {
	Load(ctx context.Context, visit func(Record) error) error
}

// ErrNotEmpty is returned by an engine that is asked to take a copy and cannot.
var ErrNotEmpty = errors.New("the target already holds records; name an empty one")
