package sched

// A rank is a place in the order of jobs: priority, then share, then arrival.
type rank struct {
	priority int
	share    float64
	seq      uint64
}

func (a rank) before(b rank) bool {
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	if a.share != b.share {
		return a.share < b.share
	}
	return a.seq < b.seq
}

// A lazyHeap orders items by a rank that may be out of date, but only by being
// too early. Its reader corrects the top item until that one is right, and so
// nothing has to be told when an item falls back.
type lazyHeap[T any] []ranked[T]

type ranked[T any] struct {
	rank rank
	item T
	at   *int // the item's own note of its index plus one, or 0 while it is out
}

const fanOut = 4

// offer adds an item, or moves it forward if the rank is earlier than its last.
func (h *lazyHeap[T]) offer(item T, at *int, r rank) {
	switch {
	case *at == 0:
		*h = append(*h, ranked[T]{r, item, at})
		h.up(len(*h) - 1)
	case r.before((*h)[*at-1].rank):
		(*h)[*at-1].rank = r
		h.up(*at - 1)
	}
}

// confirm gives the top item its true rank, and says whether it is still on top.
func (h *lazyHeap[T]) confirm(r rank) bool {
	top := &(*h)[0]
	if top.rank == r {
		return true
	}
	top.rank = r
	return h.down(0) == 0
}

// remove takes an item out, if it is in.
func (h *lazyHeap[T]) remove(at *int) {
	if *at == 0 {
		return
	}
	i, last := *at-1, len(*h)-1
	(*h)[i], (*h)[last] = (*h)[last], ranked[T]{}
	*h = (*h)[:last]
	if i < last {
		h.up(h.down(i))
	}
	*at = 0
}

func (h *lazyHeap[T]) up(i int) {
	moving := (*h)[i]
	for parent := (i - 1) / fanOut; i > 0 && moving.rank.before((*h)[parent].rank); parent = (i - 1) / fanOut {
		h.set(i, (*h)[parent])
		i = parent
	}
	h.set(i, moving)
}

func (h *lazyHeap[T]) down(i int) int {
	items, moving := *h, (*h)[i]
	for first := fanOut*i + 1; first < len(items); first = fanOut*i + 1 {
		least := first
		for child := first + 1; child < min(first+fanOut, len(items)); child++ {
			if items[child].rank.before(items[least].rank) {
				least = child
			}
		}
		if !items[least].rank.before(moving.rank) {
			break
		}
		h.set(i, items[least])
		i = least
	}
	h.set(i, moving)
	return i
}

func (h *lazyHeap[T]) set(i int, r ranked[T]) {
	(*h)[i] = r
	*r.at = i + 1
}
