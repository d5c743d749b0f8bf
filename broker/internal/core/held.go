package core

import (
	"cmp"
	"container/heap"
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// An attemptHeap has its oldest attempt first, and gives up any other without a
// search, since a worker may have thousands. An attempt is in at most one.
type attemptHeap []*attempt

func (h attemptHeap) Len() int           { return len(h) }
func (h attemptHeap) Less(i, j int) bool { return h[i].order < h[j].order }

func (h attemptHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *attemptHeap) Push(item any) {
	a := item.(*attempt)
	a.index, *h = len(*h), append(*h, a)
}

func (h *attemptHeap) Pop() any {
	last := len(*h) - 1
	a := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return a
}

func (h *attemptHeap) remove(a *attempt) {
	if a.index < len(*h) && (*h)[a.index] == a {
		heap.Remove(h, a.index)
	}
}

// inOrder returns a copy, oldest first.
func (h attemptHeap) inOrder() []*attempt {
	return slices.SortedFunc(slices.Values(h), func(a, b *attempt) int { return cmp.Compare(a.order, b.order) })
}

func (c *Core) push(h *attemptHeap, a *attempt) {
	c.pushed++
	a.order = c.pushed
	heap.Push(h, a)
}

func (c *Core) hold(w *worker, a *attempt) {
	if c.push(&w.held, a); !w.newer() {
		return
	}
	if w.byToken == nil {
		w.byToken = map[protocol.Token][]*attempt{}
	}
	w.byToken[a.Token] = append(w.byToken[a.Token], a)
}

func (w *worker) drop(a *attempt) {
	w.held.remove(a)
	if rest := slices.DeleteFunc(w.byToken[a.Token], func(o *attempt) bool { return o == a }); len(rest) > 0 {
		w.byToken[a.Token] = rest
	} else {
		delete(w.byToken, a.Token)
	}
}

// find returns the worker's oldest attempt that has the token, unless that is 0, and
// passes the test. It is nil if there is none.
func (w *worker) find(token protocol.Token, test func(*attempt) bool) (found *attempt) {
	among := w.held
	if token != 0 && w.newer() {
		among = w.byToken[token]
	}
	for _, a := range among {
		if (token == 0 || a.Token == token) && test(a) && (found == nil || a.order < found.order) {
			found = a
		}
	}
	return found
}

// holding returns the attempt that the worker means by an ID and a token, or nil.
// The worker may be nil too.
func (w *worker) holding(which protocol.Attempt) *attempt {
	if w == nil {
		return nil
	}
	return w.find(which.Token, func(a *attempt) bool { return a.sent && a.ID == which.ID })
}
