package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A sweep changes everything that matches, a chunk to a commit. One runs at a
// time, so the second of two equal requests finds nothing left to do.

// filterUnlessIDs checks a request that picks its jobs by either a filter or their IDs.
func filterUnlessIDs(ctx context.Context, filter *sweepFilter, ids []string, states []protocol.State) (api.Filter, error) {
	switch {
	case len(ids) == 0:
		return cmp.Or(filter, &sweepFilter{}).checked(ctx, states)
	case filter != nil:
		return api.Filter{}, invalid("give either ids or a filter")
	}
	return api.Filter{}, nil
}

func (s *Server) prioritizeAll(r *http.Request) (api.Tally, error) {
	var body struct {
		Filter   sweepFilter `json:"filter"`
		Priority *int        `json:"priority"`
		DryRun   bool        `json:"dry_run"`
	}
	if err := decode(r, &body); err != nil {
		return api.Tally{}, err
	}
	if body.Priority == nil {
		return api.Tally{}, errNoPriority
	}
	f, filterErr := body.Filter.checked(r.Context(), []protocol.State{protocol.Queued})
	if err := cmp.Or(filterErr, checkPriority(body.Priority)); err != nil {
		return api.Tally{}, err
	}
	if f.State = protocol.Queued; body.DryRun {
		c, err := s.catalog(r.Context())
		if err != nil {
			return api.Tally{}, err
		}
		n, err := c.Count(r.Context(), f)
		return api.Tally{Count: n, DryRun: true}, err
	}
	return s.sweep(r.Context(), func(c *core.Core, cursor uint64, tally *api.Tally) (uint64, error) {
		jobs, next := c.LiveJobs(f, cursor, chunk, true)
		for _, job := range jobs {
			if agent(r.Context(), c).SetPriority(job.ID, *body.Priority) == nil { // This fails only for a job that has just started or ended.
				tally.Count++
			}
		}
		return next, nil
	})
}

// replayAll sends every parked report again.
func (s *Server) replayAll(r *http.Request) (api.Tally, error) {
	return s.settleAll(r, (*core.Core).Replay, true)
}

// discardAll drops every parked report. It also drops those for a frontend or a callback that the config lacks.
func (s *Server) discardAll(r *http.Request) (api.Tally, error) {
	return s.settleAll(r, (*core.Core).Discard, false)
}

// settleAll changes the reports that are parked or have no destination, or only the former.
func (s *Server) settleAll(r *http.Request, settle func(*core.Core, uint64) error, parkedOnly bool) (api.Tally, error) {
	var body struct {
		DryRun bool `json:"dry_run"`
	}
	if err := decode(r, &body); err != nil {
		return api.Tally{}, err
	}
	if body.DryRun {
		settle = func(*core.Core, uint64) error { return nil }
	}
	return s.sweep(r.Context(), func(c *core.Core, cursor uint64, tally *api.Tally) (uint64, error) {
		before := tally.Count
		tally.DryRun = body.DryRun
		reports, next := c.Reports(parkedOnly, cursor, chunk)
		for _, report := range reports {
			if !report.Parked && c.Reaches(report.Callback) {
				continue
			}
			if err := count(tally, report.ID, settle(c, report.ID)); err != nil && tally.Count == before {
				return 0, err
			}
		}
		return next, nil
	})
}

// A sweepStep picks and changes one chunk, and returns the cursor of the next, or 0. Since it
// does both in one callback, a job that has started since is not taken for a queued one.
type sweepStep func(c *core.Core, cursor uint64, tally *api.Tally) (next uint64, err error)

func (s *Server) sweep(ctx context.Context, step sweepStep) (api.Tally, error) {
	if err := enter(ctx, s.sweeping); err != nil {
		return api.Tally{}, err
	}
	defer leave(s.sweeping)
	type progress struct {
		tally  api.Tally
		cursor uint64
	}
	for done := (progress{}); ; {
		from := done
		to, err := change(ctx, s, func(c *core.Core) (to progress, err error) {
			to.tally = from.tally
			to.cursor, err = step(c, from.cursor, &to.tally)
			return to, err
		})
		if err != nil {
			return from.tally, stopped(from.tally, err)
		}
		if done = to; done.cursor == 0 {
			return done.tally, nil
		}
	}
}

func stopped(done api.Tally, err error) error {
	if done.Count == 0 {
		return err
	}
	return fmt.Errorf("stopped after changing %d: %w", done.Count, err)
}
