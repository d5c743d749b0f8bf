package timeline

import (
	"container/heap"
	"math"
)

// An Agenda gives its items back in the order of their times. The zero value is empty.
type Agenda[T any] struct{ entries entries[T] }

// Never is the time of the next item of an empty [Agenda].
const Never = math.MaxInt64

// Add puts in an item.
func (a *Agenda[T]) Add(at int64, item T) {
	a.entries = append(a.entries, entry[T]{at, item})
	heap.Fix(&a.entries, len(a.entries)-1) // heap.Push would allocate
}

// Next returns the earliest time, or [Never].
func (a *Agenda[T]) Next() int64 {
	if len(a.entries) == 0 {
		return Never
	}
	return a.entries[0].at
}

// Take removes the item with the earliest time. There must be one.
func (a *Agenda[T]) Take() T {
	item := a.entries[0].item
	heap.Pop(&a.entries)
	return item
}

type entry[T any] struct {
	at   int64
	item T
}

type entries[T any] []entry[T]

func (e *entries[T]) Len() int           { return len(*e) }
func (e *entries[T]) Less(i, j int) bool { return (*e)[i].at < (*e)[j].at }
func (e *entries[T]) Swap(i, j int)      { (*e)[i], (*e)[j] = (*e)[j], (*e)[i] }
func (e *entries[T]) Push(x any)         { *e = append(*e, x.(entry[T])) }

// Pop returns nothing, since [Agenda.Take] has read the item already.
func (e *entries[T]) Pop() any {
	*e = (*e)[:len(*e)-1]
	return nil
}
