package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/catalog"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var (
	liveStates = []protocol.State{protocol.Queued, protocol.Running}
	outcomes   = []protocol.State{protocol.Succeeded, protocol.Failed, protocol.Cancelled}
)

func (s *Server) listJobs(r *http.Request) (none api.JobPage, err error) {
	order := r.URL.Query().Get("order")
	f, filterErr := listFilter(r)
	limit, limitErr := pageLimit(r, maxLimit)
	finished, seq, cursorErr := pairCursor(r)
	if err := cmp.Or(filterErr, limitErr, cursorErr, oneOf("order", order, "arrival", "outcome")); err != nil {
		return none, err
	}
	byOutcome := order == "outcome"
	if byOutcome && slices.Contains(liveStates, f.State) {
		return none, invalid("order: a job that is %s has no outcome to be ordered by", f.State)
	}
	if (seq != 0 || finished != 0) && byOutcome != (finished != 0) {
		return none, invalid("cursor: it belongs to a list in another order")
	}
	c, err := s.catalog(r.Context())
	if err != nil {
		return none, err
	}
	jobs, next, err := c.Jobs(r.Context(), f, byOutcome, catalog.Cursor{Finished: finished, Seq: seq}, limit)
	return api.JobPage{Jobs: jobs, Next: nextPair(next.Finished, next.Seq)}, err
}

func (s *Server) countJobs(r *http.Request) (none api.JobCount, err error) {
	f, err := listFilter(r)
	if err != nil {
		return none, err
	}
	c, err := s.catalog(r.Context())
	if err != nil {
		return none, err
	}
	if err := enter(r.Context(), s.reading.passes); err != nil {
		return none, err
	}
	defer leave(s.reading.passes)
	n, err := c.Count(r.Context(), f)
	return api.JobCount{Count: n}, err
}

// showJob still answers for a job in memory while the archive is in trouble.
func (s *Server) showJob(r *http.Request) (api.Job, error) {
	type run struct {
		job api.Job
		seq uint64
	}
	id := named(r, "id")
	found, err := view(r.Context(), s, func(c *core.Core) (run, error) {
		job, err := agent(r.Context(), c).Job(id)
		return run{job, c.Latest(id)}, err
	}, id)
	if err != nil {
		return api.Job{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	c, err := s.catalog(r.Context())
	if err == nil {
		err = c.AddPast(ctx, &found.job, found.seq)
	}
	if err != nil {
		found.job.HistoryError = err.Error()
	}
	return found.job, nil
}

// awaitOutcome answers 200 once a job has finished, or 202 if the time is up before that.
func (s *Server) awaitOutcome(w http.ResponseWriter, r *http.Request) error {
	const longestPause = 200 * time.Millisecond
	id, text := named(r, "id"), cmp.Or(r.URL.Query().Get("timeout"), "25s")
	timeout, err := protocol.ParseDuration(text)
	if err != nil || timeout < 0 {
		return invalid("timeout: want a duration such as 30s, not %.80q", text)
	}
	select {
	case s.following <- struct{}{}:
		defer leave(s.following)
	default:
		return httpError(http.StatusTooManyRequests, "%d requests wait for outcomes or follow logs already (limits.subscribers)", cap(s.following))
	}
	end := time.Now().Add(timeout)
	for pause := 5 * time.Millisecond; ; pause = min(pause+pause/4, longestPause) {
		timeIsUp := !time.Now().Before(end)
		job, err := view(r.Context(), s, func(c *core.Core) (api.Job, error) {
			if !timeIsUp && slices.Contains(liveStates, agent(r.Context(), c).JobState(id)) {
				return api.Job{}, nil
			}
			return agent(r.Context(), c).Job(id)
		}, id)
		switch {
		case err != nil:
			return err
		case slices.Contains(outcomes, job.State):
			return writeJSON(w, http.StatusOK, job)
		case timeIsUp:
			return writeJSON(w, http.StatusAccepted, job)
		}
		select {
		case <-r.Context().Done():
			return r.Context().Err()
		case <-time.After(min(pause, time.Until(end))):
		}
	}
}

func (s *Server) submit(r *http.Request) (api.Job, error) {
	eval, err := readSubmission(r)
	if err != nil {
		return api.Job{}, err
	}
	if err := s.loop.Submit(r.Context(), callerOf(r.Context()).inCore(), eval); err != nil {
		return api.Job{}, err
	}
	return s.changedJob(r.Context(), eval.ID, protocol.Queued), nil
}

// changeJob answers with the job as it is after the commit, since the core shows no state before it is stored.
func (s *Server) changeJob(r *http.Request, becomes protocol.State, apply func(a core.Agent, id string) error) (api.Job, error) {
	id := named(r, "id")
	if err := s.loop.Change(r.Context(), func(c *core.Core) error { return apply(agent(r.Context(), c), id) }, id); err != nil {
		return api.Job{}, err
	}
	return s.changedJob(r.Context(), id, becomes), nil
}

// changedJob returns no error, since the change is committed. If the history has dropped the
// job, or the broker is stopping, it returns only the job's ID and state.
func (s *Server) changedJob(ctx context.Context, id string, became protocol.State) api.Job {
	job, err := view(ctx, s, func(c *core.Core) (api.Job, error) { return agent(ctx, c).Job(id) }, id)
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
	return s.changeJob(r, protocol.Cancelled, func(a core.Agent, id string) error { return a.Cancel(id, body.Reason) })
}

var errNoPriority = invalid(`the body has no priority; want one such as {"priority": 10}`)

func (s *Server) prioritize(r *http.Request) (api.Job, error) {
	var body struct {
		Priority *int `json:"priority"`
	}
	if err := decode(r, &body); err != nil {
		return api.Job{}, err
	}
	if body.Priority == nil {
		return api.Job{}, errNoPriority
	}
	return s.changeJob(r, protocol.Queued, func(a core.Agent, id string) error { return a.SetPriority(id, *body.Priority) })
}
