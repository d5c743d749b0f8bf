package views

import (
	"cmp"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Classes lists the classes that have live jobs, the longest queues first.
func (v *Views) Classes(limit int) []api.Class {
	type named struct {
		name string
		*specs.Class
	}
	longest := paging.NewShortlist(limit, func(a, b named) int {
		return cmp.Or(b.Queued-a.Queued, b.Running-a.Running, strings.Compare(a.name, b.name))
	})
	for name, class := range v.of.Specs.Classes() {
		if class.Queued+class.Running > 0 {
			longest.Add(named{name, class})
		}
	}
	list := []api.Class{}
	for _, c := range longest.Sorted() {
		view := api.Class{Class: c.name, Queued: c.Queued, Running: c.Running, TypicalSeconds: c.Typical.Seconds()}
		for _, pool := range v.of.Sched.Pools() {
			if pool.Members() > 0 && pool.Profile.Mismatch(c.Headers, nil) == "" {
				view.Workers += pool.Members()
				view.Available += pool.Available()
			}
		}
		list = append(list, view)
	}
	return list
}

// Tenants lists the tenants that have live jobs, the longest queues first.
func (v *Views) Tenants(limit int) []api.Tenant {
	longest := paging.NewShortlist(limit, func(a, b api.Tenant) int {
		return cmp.Or(b.Queued-a.Queued, b.Running-a.Running, strings.Compare(a.Name, b.Name))
	})
	for t := range v.of.Sched.Tenants() {
		if running, used := t.Usage(); t.Queued+running > 0 {
			longest.Add(api.Tenant{
				Name: t.Name, Weight: t.Weight, Queued: t.Queued, Running: running,
				MaxQueued: t.MaxQueued, MaxRunning: t.MaxRunning, UsedSeconds: used.Seconds(),
			})
		}
	}
	return longest.Sorted()
}
