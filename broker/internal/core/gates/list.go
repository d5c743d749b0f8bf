package gates

import (
	"container/list"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

// A List is a gate's waiting set, in the order in which the runs came. The zero value is empty.
type List struct {
	order list.List
	at    map[*jobs.Run]*list.Element
}

// Add puts a run at the end.
func (l *List) Add(r *jobs.Run) {
	if l.at == nil {
		l.at = map[*jobs.Run]*list.Element{}
	}
	l.at[r] = l.order.PushBack(r)
}

// Drop takes a run out, if it is in.
func (l *List) Drop(r *jobs.Run) {
	if e := l.at[r]; e != nil {
		l.order.Remove(e)
		delete(l.at, r)
	}
}

// Len counts the runs.
func (l *List) Len() int { return len(l.at) }

// First returns the run that came first. There must be one.
func (l *List) First() *jobs.Run { return l.order.Front().Value.(*jobs.Run) }

// All returns a copy of the list.
func (l *List) All() []*jobs.Run {
	runs := make([]*jobs.Run, 0, l.Len())
	for e := l.order.Front(); e != nil; e = e.Next() {
		runs = append(runs, e.Value.(*jobs.Run))
	}
	return runs
}

// TakeAll empties the list, and returns what it held.
func (l *List) TakeAll() []*jobs.Run {
	runs := l.All()
	l.order.Init()
	l.at = nil
	return runs
}
