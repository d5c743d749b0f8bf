package core

import (
	"cmp"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// A shortlist keeps the first few of many items, without sorting them all.
type shortlist[T any] struct {
	limit   int
	compare func(a, b T) int
	items   []T
	cut     bool // the first limit items are sorted, and no later one can make the list
}

func (s *shortlist[T]) add(item T) {
	if s.limit <= 0 || s.cut && s.compare(item, s.items[s.limit-1]) > 0 {
		return
	}
	if s.items = append(s.items, item); len(s.items)/2 > s.limit {
		s.items, s.cut = s.sorted(), true
	}
}

func (s *shortlist[T]) sorted() []T {
	slices.SortFunc(s.items, s.compare)
	return s.items[:min(len(s.items), s.limit)]
}

// Classes lists the classes that have live jobs, the longest queues first.
func (c *Core) Classes(limit int) []api.Class {
	longest := shortlist[api.Class]{limit: limit, items: []api.Class{}, compare: func(a, b api.Class) int {
		return cmp.Or(b.Queued-a.Queued, b.Running-a.Running, strings.Compare(a.Class, b.Class))
	}}
	for name, cl := range c.classes {
		if cl.queued+cl.running > 0 {
			longest.add(api.Class{Class: name, Queued: cl.queued, Running: cl.running, TypicalSeconds: cl.typical.Seconds()})
		}
	}
	list := longest.sorted()
	for i := range list {
		headers := c.classes[list[i].Class].headers
		for _, pool := range c.sched.Pools() {
			if pool.Members() > 0 && pool.Profile.Mismatch(headers, nil) == "" {
				list[i].Workers += pool.Members()
			}
		}
	}
	return list
}

// Tenants lists the tenants that have live jobs, the longest queues first.
func (c *Core) Tenants(limit int) []api.Tenant {
	longest := shortlist[api.Tenant]{limit: limit, items: []api.Tenant{}, compare: func(a, b api.Tenant) int {
		return cmp.Or(b.Queued-a.Queued, b.Running-a.Running, strings.Compare(a.Name, b.Name))
	}}
	for t := range c.sched.Tenants() {
		if running, used := t.Usage(); t.Queued+running > 0 {
			longest.add(api.Tenant{
				Name: t.Name, Weight: t.Weight, Queued: t.Queued, Running: running,
				MaxQueued: t.MaxQueued, MaxRunning: t.MaxRunning, UsedSeconds: used.Seconds(),
			})
		}
	}
	return longest.sorted()
}
