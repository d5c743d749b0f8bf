package admin

import (
	"cmp"
	"encoding/base64"
	"net/http"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var workerStates = []api.WorkerState{
	api.WorkerIdle, api.WorkerBusy, api.WorkerDraining, api.WorkerQuarantined, api.WorkerAway, api.WorkerDead, api.WorkerLeft,
}

func (s *Server) listWorkers(r *http.Request) (api.WorkerPage, error) {
	q := r.URL.Query()
	state := api.WorkerState(q.Get("state"))
	limit, err := pageLimit(r, maxLimit)
	if err := cmp.Or(oneOf("state", state, workerStates...), oneOf("order", q.Get("order"), "name", "attention"), err); err != nil {
		return api.WorkerPage{}, err
	}
	if q.Get("order") == "attention" {
		if state != "" || q.Get("cursor") != "" {
			return api.WorkerPage{}, invalid("order=attention gives one page of all workers, and takes no state or cursor")
		}
		return view(r.Context(), s, func(c *core.Core) (api.WorkerPage, error) {
			return api.WorkerPage{Workers: c.NotableWorkers(min(limit, chunk))}, nil
		})
	}
	// The core's cursor holds a name, whose bytes JSON might not keep.
	after, err := base64.RawURLEncoding.DecodeString(q.Get("cursor"))
	if err != nil {
		return api.WorkerPage{}, invalid("cursor: want the next of an earlier page")
	}
	workers, next, err := scan(r.Context(), s, string(after), limit, func(c *core.Core, after string, limit int) ([]api.Worker, string) {
		return c.Workers(state, after, limit)
	})
	return api.WorkerPage{Workers: workers, Next: base64.RawURLEncoding.EncodeToString([]byte(next))}, err
}

func (s *Server) showWorkers(r *http.Request) (api.WorkerPage, error) {
	name := named(r, "name")
	return view(r.Context(), s, func(c *core.Core) (api.WorkerPage, error) {
		workers, err := c.WorkersNamed(name)
		return api.WorkerPage{Workers: orEmpty(workers)}, err
	})
}

func (s *Server) markWorkers(mark func(*core.Core, string) error) func(*http.Request) (api.WorkerPage, error) {
	return func(r *http.Request) (api.WorkerPage, error) {
		if err := noBody(r); err != nil {
			return api.WorkerPage{}, err
		}
		name := named(r, "name")
		return change(r.Context(), s, func(c *core.Core) (api.WorkerPage, error) {
			err := mark(c, name)
			workers, _ := c.WorkersNamed(name) // There are none once an absent worker is resumed.
			return api.WorkerPage{Workers: orEmpty(workers)}, err
		})
	}
}
