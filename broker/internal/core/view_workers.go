package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// Workers lists the workers in a state, or with "" in any, by name and from a name on.
// Next is the name to go on from, or "" at the end. Namesakes stay on one page.
func (c *Core) Workers(state api.WorkerState, from string, limit int) (page []api.Worker, next string) {
	page, limit = []api.Worker{}, max(limit, 1)
	for w := range c.registry.From(from) {
		if state != "" && state != c.stateOf(w) {
			continue
		}
		if len(page) >= limit && page[len(page)-1].Name != w.Name {
			next = w.Name
			break
		}
		page = append(page, c.viewWorker(w))
	}
	if state != "" && state != api.WorkerDraining {
		return page, next
	}
	for _, name := range c.absentNames(from, next, limit+1) {
		page = append(page, c.viewAbsent(name))
	}
	slices.SortStableFunc(page, func(a, b api.Worker) int { return strings.Compare(a.Name, b.Name) })
	for i := limit; i < len(page); i++ {
		if page[i].Name != page[i-1].Name {
			return page[:i], page[i].Name
		}
	}
	return page, next
}

// absentNames returns the first names in [from, to) that only a drain remembers. An empty to is the end.
func (c *Core) absentNames(from, to string, limit int) []string {
	first := shortlist[string]{limit: limit, compare: strings.Compare}
	for key, m := range c.marks {
		name := strings.TrimPrefix(key, nameKey(""))
		if m.drained && name >= from && (to == "" || name < to) && len(c.registry.Named(name)) == 0 {
			first.add(name)
		}
	}
	return first.sorted()
}

// viewAbsent keeps a drain in sight, or its worker would come back one day and take no jobs.
func (c *Core) viewAbsent(name string) api.Worker {
	view := api.Worker{
		Name: name, State: api.WorkerDraining, Drained: true, Headers: []string{}, Running: []string{},
		Reason: "An operator drained it. It is not connected.",
	}
	for _, a := range c.unclaimed[name] {
		view.Running = append(view.Running, a.ID)
	}
	return view
}

// WorkersNamed returns the workers with a name.
func (c *Core) WorkersNamed(name string) (list []api.Worker, err error) {
	for _, w := range c.registry.Named(name) {
		list = append(list, c.viewWorker(w))
	}
	switch {
	case list != nil:
		return list, nil
	case c.drained(name):
		return []api.Worker{c.viewAbsent(name)}, nil
	}
	return nil, c.noWorker(name)
}

func (c *Core) stateOf(w *registry.Worker) api.WorkerState {
	switch {
	case w.Departure == nil:
		return c.workers[w.Peer].state
	case w.Departure.Left:
		return api.WorkerLeft
	}
	return api.WorkerDead
}

func (c *Core) viewWorker(w *registry.Worker) api.Worker {
	view := api.Worker{
		Name: w.Name, State: c.stateOf(w), Protocol: "evalbroker", HWGroup: w.Profile.HWGroup,
		Headers: append([]string{}, w.Profile.Headers...), Slots: w.Profile.Slots, Running: []string{},
		JoinedAt: w.Joined.UTC(), SeenAt: c.wallAt(w.Heard), Resources: capacity(w.Profile), Drained: c.drained(w.Name),
	}
	if w.Instance == "" {
		view.Protocol = "recodex"
	}
	if d := w.Departure; d != nil {
		view.DepartedAt, view.Reason = d.Time.UTC(), d.Reason
		if view.Drained {
			view.Reason += " It stays drained."
		}
	} else {
		c.addActivity(c.workers[w.Peer], &view)
	}
	return view
}

func (c *Core) addActivity(w *worker, view *api.Worker) {
	view.Load = w.load
	for _, a := range w.held.inOrder() {
		view.Running = append(view.Running, a.ID)
	}
	for _, r := range w.Reservations() {
		view.Reservations = append(view.Reservations, r.Name)
	}
	if len(view.Resources) > 0 {
		view.Used = map[string]protocol.Amount{}
		for name := range view.Resources {
			view.Used[name] = w.Used(name)
		}
	}
	switch drained, quarantine := c.marksOf(w); {
	case drained:
		view.Reason = "An operator drained it."
	case w.leaving && w.trouble != "":
		view.Reason = "It takes no jobs for now: " + w.trouble
	case w.leaving:
		view.Reason = "It is shutting down."
	case quarantine != nil:
		view.Reason, view.Until = quarantine.reason, quarantine.until.UTC()
	case w.record.failures >= failingAfter:
		view.Reason = fmt.Sprintf("Its last %d jobs ended in internal errors.", w.record.failures)
	}
}
