package core

import (
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// Workers lists the workers in a state, or with "" in any, by name and from a name on.
// Next is the name to go on from, or "" at the end. Namesakes stay on one page.
func (c *Core) Workers(state api.WorkerState, from string, limit int) (page []api.Worker, next string) {
	page = []api.Worker{}
	for w := range c.registry.From(from) {
		if state != "" && state != c.stateOf(w) {
			continue
		}
		if len(page) >= max(limit, 1) && page[len(page)-1].Name != w.Name {
			return page, w.Name
		}
		page = append(page, c.viewWorker(w))
	}
	return page, ""
}

// WorkersNamed returns the workers with a name. There are none for a name that is
// only drained, and has not been seen since the broker started.
func (c *Core) WorkersNamed(name string) ([]api.Worker, error) {
	list := []api.Worker{}
	for _, w := range c.registry.Named(name) {
		list = append(list, c.viewWorker(w))
	}
	return list, c.checkKnown(name)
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
		JoinedAt: w.Joined.UTC(), SeenAt: c.wallAt(w.Heard), Resources: capacity(w.Profile),
	}
	if w.Instance == "" {
		view.Protocol = "recodex"
	}
	if d := w.Departure; d != nil {
		view.DepartedAt, view.Reason = d.Time.UTC(), d.Reason
	} else {
		c.addActivity(c.workers[w.Peer], &view)
	}
	return view
}

func (c *Core) addActivity(w *worker, view *api.Worker) {
	view.Load = w.load
	for _, a := range w.held {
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
	case w.leaving:
		view.Reason = "It is shutting down."
	case quarantine != nil:
		view.Reason, view.Until = quarantine.reason, quarantine.until.UTC()
	}
}
