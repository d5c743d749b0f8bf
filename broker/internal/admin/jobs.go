package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var (
	liveStates = []protocol.State{protocol.Queued, protocol.Running}
	outcomes   = []protocol.State{protocol.Succeeded, protocol.Failed, protocol.Cancelled}
)

func (s *Server) listJobs(r *http.Request) (api.JobPage, error) {
	f, filterErr := filterInQuery(r.URL.Query())
	limit, limitErr := pageLimit(r, maxLimit)
	cursor, cursorErr := pageCursor(r)
	if err := cmp.Or(filterErr, checkFilter(f, slices.Concat(liveStates, outcomes)), limitErr, cursorErr); err != nil {
		return api.JobPage{}, err
	}
	jobs, next, err := scan(r.Context(), s, cursor, limit, func(c *core.Core, cursor uint64, limit int) ([]api.Job, uint64) {
		return c.Jobs(f, cursor, limit)
	})
	return api.JobPage{Jobs: jobs, Next: nextCursor(next)}, err
}

func (s *Server) showJob(r *http.Request) (api.Job, error) {
	id := named(r, "id")
	return view(r.Context(), s, func(c *core.Core) (api.Job, error) { return c.Job(id) }, id)
}

func (s *Server) submit(r *http.Request) (api.Job, error) {
	eval, err := readSubmission(r)
	if err != nil {
		return api.Job{}, err
	}
	if err := s.loop.Submit(r.Context(), eval); err != nil {
		return api.Job{}, err
	}
	return s.changedJob(r.Context(), eval.ID, protocol.Queued), nil
}

// changeJob answers with the job as it is after the commit, since the core shows no state before it is stored.
func (s *Server) changeJob(r *http.Request, becomes protocol.State, apply func(c *core.Core, id string) error) (api.Job, error) {
	id := named(r, "id")
	if err := s.loop.Change(r.Context(), func(c *core.Core) error { return apply(c, id) }, id); err != nil {
		return api.Job{}, err
	}
	return s.changedJob(r.Context(), id, becomes), nil
}

// changedJob returns no error, since the change is committed. If the history has dropped the
// job, or the broker is stopping, it returns only the job's ID and state.
func (s *Server) changedJob(ctx context.Context, id string, became protocol.State) api.Job {
	job, err := view(ctx, s, func(c *core.Core) (api.Job, error) { return c.Job(id) }, id)
	if err != nil {
		return api.Job{ID: id, State: became, Attempts: []api.Attempt{}}
	}
	return job
}

// A cancellation is the part of a request that the frontend gets to see.
type cancellation struct {
	Reason string `json:"reason"`
}

// check bounds the reason, of which every cancelled job and its report keep a copy.
func (c cancellation) check() error {
	const most = 1024
	if len(c.Reason) > most {
		return invalid("reason: want at most %d bytes", most)
	}
	return nil
}

func (s *Server) cancel(r *http.Request) (api.Job, error) {
	var body cancellation
	if err := decode(r, &body); err != nil {
		return api.Job{}, err
	}
	if err := body.check(); err != nil {
		return api.Job{}, err
	}
	return s.changeJob(r, protocol.Cancelled, func(c *core.Core, id string) error { return c.Cancel(id, body.Reason) })
}

func (s *Server) retry(r *http.Request) (api.Job, error) {
	if err := noBody(r); err != nil {
		return api.Job{}, err
	}
	return s.changeJob(r, protocol.Queued, (*core.Core).Retry)
}

func (s *Server) prioritize(r *http.Request) (api.Job, error) {
	var body struct {
		Priority *int `json:"priority"`
	}
	if err := decode(r, &body); err != nil {
		return api.Job{}, err
	}
	if body.Priority == nil {
		return api.Job{}, invalid(`the body has no priority; want one such as {"priority": 10}`)
	}
	return s.changeJob(r, protocol.Queued, func(c *core.Core, id string) error { return c.SetPriority(id, *body.Priority) })
}
