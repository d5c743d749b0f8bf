// Package paging takes one page out of lists that may hold millions of items, without
// copying or sorting them all.
package paging

import (
	"iter"
	"math"
	"slices"

	"github.com/tidwall/btree"
)

// Merged yields the entries of several lists in the order of their keys, from a key
// on. The key 0 stands for the start.
func Merged[T any](lists []*btree.Map[uint64, T], from uint64, backwards bool) iter.Seq2[uint64, T] {
	if backwards && from == 0 {
		from = math.MaxUint64
	}
	return func(yield func(uint64, T) bool) {
		for {
			var key uint64
			var value T
			take := func(k uint64, v T) bool {
				if key == 0 || backwards == (k > key) {
					key, value = k, v
				}
				return false
			}
			for _, list := range lists {
				if backwards {
					list.Descend(from, take)
				} else {
					list.Ascend(from, take)
				}
			}
			if key == 0 || !yield(key, value) {
				return
			}
			from = key + 1
			if backwards {
				from = key - 1
			}
		}
	}
}

// A Shortlist keeps the first few of many items.
type Shortlist[T any] struct {
	limit   int
	compare func(a, b T) int
	items   []T
	cut     bool // the first limit items are sorted, so an item after the last of them can be skipped
}

// NewShortlist returns an empty list of the first limit items in that order.
func NewShortlist[T any](limit int, compare func(a, b T) int) *Shortlist[T] {
	return &Shortlist[T]{limit: limit, compare: compare, items: []T{}}
}

// Add offers an item.
func (s *Shortlist[T]) Add(item T) {
	if s.limit <= 0 || s.cut && s.compare(item, s.items[s.limit-1]) > 0 {
		return
	}
	s.items = append(s.items, item)
	if len(s.items)/2 > s.limit {
		s.items, s.cut = s.Sorted(), true
	}
}

// Sorted returns the list.
func (s *Shortlist[T]) Sorted() []T {
	slices.SortFunc(s.items, s.compare)
	return s.items[:min(len(s.items), s.limit)]
}
