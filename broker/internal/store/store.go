// Package store is the contract between the core and its storage engines. An
// engine keeps opaque records and knows nothing of what they mean.
package store

import (
	"context"
	"errors"
)

// A Kind is one table of records. The numbers are part of the store's format.
type Kind uint8

// The kinds, in the order in which they are loaded.
const (
	Control     Kind = 1 // the frozen and paused flags
	Profile     Kind = 2 // a kind of worker seen lately
	Cordon      Kind = 3 // a drain or a quarantine of a worker's name
	Reservation Kind = 4
	Request     Kind = 5  // a job as it was submitted; written once
	Status      Kind = 6  // a job's attempts and outcome, under its request's key; absent until it has any
	Report      Kind = 7  // an undelivered or parked report
	Worker      Kind = 8  // a worker that is connected, or has departed lately
	Owner       Kind = 9  // a tenant that has uploaded a file
	SignOut     Kind = 10 // a session of the dashboard that has ended
)

// Kinds lists every kind, in order.
var Kinds = []Kind{Control, Profile, Cordon, Reservation, Request, Status, Report, Worker, Owner, SignOut}

// A Record is one value under a kind and a key. Keys are below 1<<63, and new
// ones rise. In a commit, an empty Value deletes the record, if there is one.
type Record struct {
	Kind  Kind
	Key   uint64
	Value string
}

// ErrDeposed is returned by a shared engine's Commit once another broker may lead.
var ErrDeposed = errors.New("this broker no longer leads")

// A Store keeps records for one broker at a time.
type Store interface {
	// Load visits every record of one consistent state, by kind and then by key.
	// It may run beside Commit. It fails on a damaged record, and never skips one.
	Load(ctx context.Context, visit func(Record) error) error

	// Commit applies a batch, which names each record at most once, whole or not
	// at all. When it returns nil, the batch outlasts a crash. After an error the
	// caller commits the same records again, with their newest values, so a
	// batch that did land despite the error does no harm. One call runs at a
	// time, and the slice is the caller's again when it returns.
	Commit(ctx context.Context, batch []Record) error

	Close() error
}
