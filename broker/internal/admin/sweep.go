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

func (s *Server) cancelAll(r *http.Request) (api.Tally, error) {
	var body struct {
		Filter sweepFilter `json:"filter"`
		Reason string      `json:"reason"`
	}
	if err := decode(r, &body); err != nil {
		return api.Tally{}, err
	}
	f, filterErr := body.Filter.checked(liveStates)
	if err := cmp.Or(filterErr, cancellation{body.Reason}.check()); err != nil {
		return api.Tally{}, err
	}
	// From the newest to the oldest, a dependant is cancelled before it could fail, and later arrivals are spared.
	return s.sweep(r.Context(), func(c *core.Core, cursor uint64, tally *api.Tally) (uint64, error) {
		jobs, next := c.LiveJobs(f, cursor, chunk, true)
		for _, job := range jobs {
			if c.Cancel(job.ID, body.Reason) == nil { // This fails only for a nested job that went with its parent.
				tally.Count++
			}
		}
		return next, nil
	})
}

func (s *Server) prioritizeAll(r *http.Request) (api.Tally, error) {
	var body struct {
		Filter   sweepFilter `json:"filter"`
		Priority *int        `json:"priority"`
	}
	if err := decode(r, &body); err != nil {
		return api.Tally{}, err
	}
	if body.Priority == nil {
		return api.Tally{}, errNoPriority
	}
	f, filterErr := body.Filter.checked([]protocol.State{protocol.Queued})
	if err := cmp.Or(filterErr, checkPriority(body.Priority)); err != nil {
		return api.Tally{}, err
	}
	f.State = protocol.Queued
	return s.sweep(r.Context(), func(c *core.Core, cursor uint64, tally *api.Tally) (uint64, error) {
		jobs, next := c.LiveJobs(f, cursor, chunk, true)
		for _, job := range jobs {
			if c.SetPriority(job.ID, *body.Priority) == nil { // This fails only for a job that has just started or ended.
				tally.Count++
			}
		}
		return next, nil
	})
}

// settleParked replays or discards every parked report.
func (s *Server) settleParked(settle func(*core.Core, uint64) error) func(*http.Request) (api.Tally, error) {
	return func(r *http.Request) (api.Tally, error) {
		if err := noBody(r); err != nil {
			return api.Tally{}, err
		}
		return s.sweep(r.Context(), func(c *core.Core, cursor uint64, tally *api.Tally) (uint64, error) {
			before := tally.Count
			reports, next := c.Reports(true, cursor, chunk)
			for _, report := range reports {
				if err := count(tally, report.ID, settle(c, report.ID)); err != nil && tally.Count == before {
					return 0, err
				}
			}
			return next, nil
		})
	}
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
