package commit

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/outbox"
)

// A Stage is a place in the order in which things leave after a commit. A client has its
// accept before its job's outcome, and a worker its recorded before its next job.
type Stage uint8

// The stages, in order. Each has one [Queue].
const (
	Verdicts Stage = iota
	Outcomes
	Reports
	sequels
	Dispatches
	answers
	stages
)

type queue interface {
	close()   // the open batch goes to the store
	reopen()  // its commit has failed
	release() // its commit has worked
	waiting() bool
}

// A Queue holds items until the changes that were made before them are stored.
type Queue[T any] struct {
	writing, open []T
	let           func(T)
}

// NewQueue returns the queue of a stage. It hands each item to release in its turn.
func NewQueue[T any](b *Batcher, stage Stage, release func(T)) *Queue[T] {
	q := &Queue[T]{let: release}
	b.queues[stage] = q
	return q
}

// Add makes an item wait for the open batch.
func (q *Queue[T]) Add(item T) { q.open = append(q.open, item) }

// Oldest returns the item that has waited longest, or nil.
func (q *Queue[T]) Oldest() *T {
	switch {
	case len(q.writing) > 0:
		return &q.writing[0]
	case len(q.open) > 0:
		return &q.open[0]
	}
	return nil
}

// TakeAll empties the queue, and returns its items, oldest first.
func (q *Queue[T]) TakeAll() []T {
	all := slices.Concat(q.writing, q.open)
	q.writing, q.open = nil, nil
	return all
}

// Take offers each item to take, oldest first, and removes those for which it returns true.
func (q *Queue[T]) Take(take func(T) bool) {
	q.writing = slices.DeleteFunc(q.writing, take)
	q.open = slices.DeleteFunc(q.open, take)
}

func (q *Queue[T]) waiting() bool { return len(q.open) > 0 }

func (q *Queue[T]) close() { q.writing, q.open = q.open, q.writing }

func (q *Queue[T]) reopen() { q.writing, q.open = nil, append(q.writing, q.open...) }

func (q *Queue[T]) release() {
	for _, item := range q.writing {
		q.let(item)
	}
	q.writing = outbox.Emptied(q.writing)
}
