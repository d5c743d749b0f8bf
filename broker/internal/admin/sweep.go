package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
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
	if err := enter(r.Context(), s.sweeping); err != nil {
		return api.Tally{}, err
	}
	defer leave(s.sweeping)
	return s.cancelMatches(r.Context(), f, body.Reason)
}

// cancelMatches picks and cancels in one callback, so a job that has started
// since is not taken for a queued one. It goes from the newest to the oldest: a
// dependant is cancelled before it could fail, and later arrivals are spared.
func (s *Server) cancelMatches(ctx context.Context, f api.Filter, reason string) (total api.Tally, err error) {
	wanted := liveStates
	if f.State != "" {
		wanted = []protocol.State{f.State}
	}
	if f.State == protocol.Queued {
		f.State = "" // The list of queued jobs goes the other way.
	}
	type step struct {
		count int
		next  uint64
	}
	for cursor := uint64(0); ; {
		done, err := change(ctx, s, func(c *core.Core) (done step, _ error) {
			var jobs []api.Job
			jobs, done.next = c.Jobs(f, cursor, chunk)
			for _, job := range jobs {
				// This fails only for a nested job that went with its parent.
				if slices.Contains(wanted, job.State) && c.Cancel(job.ID, reason) == nil {
					done.count++
				}
			}
			return done, nil
		})
		if err != nil {
			return total, stopped(total, err)
		}
		total.Count += done.count
		if cursor = done.next; cursor == 0 {
			return total, nil
		}
	}
}

func (s *Server) retryAll(r *http.Request) (api.Tally, error) {
	var body struct {
		Filter sweepFilter `json:"filter"`
	}
	if err := decode(r, &body); err != nil {
		return api.Tally{}, err
	}
	f, err := body.Filter.checked(outcomes)
	if err != nil {
		return api.Tally{}, err
	}
	find := func(c *core.Core, cursor uint64, limit int) (ids []string, next uint64) {
		jobs, next := c.Jobs(f, cursor, limit)
		for _, job := range jobs {
			// A second run of a good job repeats its report, so that must be asked for.
			if f.State != "" || job.State == protocol.Failed || job.State == protocol.Cancelled {
				ids = append(ids, job.ID)
			}
		}
		return ids, next
	}
	// The oldest goes first, so that a pipeline's jobs find their new predecessors.
	return sweep(r.Context(), s, find, slices.Reverse, (*core.Core).Retry)
}

func (s *Server) replayAll(r *http.Request) (api.Tally, error) {
	if err := noBody(r); err != nil {
		return api.Tally{}, err
	}
	find := func(c *core.Core, cursor uint64, limit int) (ids []uint64, next uint64) {
		reports, next := c.Reports(true, cursor, limit)
		for _, report := range reports {
			ids = append(ids, report.ID)
		}
		return ids, next
	}
	return sweep(r.Context(), s, find, slices.Sort, (*core.Core).Replay)
}

// sweep finds all keys before it changes any. The history and limits.parked bound their number.
func sweep[K any](ctx context.Context, s *Server, find scanner[K, uint64], order func([]K), apply func(*core.Core, K) error) (total api.Tally, err error) {
	if err := enter(ctx, s.sweeping); err != nil {
		return total, err
	}
	defer leave(s.sweeping)
	keys, _, err := scan(ctx, s, 0, math.MaxInt, find)
	if err != nil {
		return total, err
	}
	order(keys)
	for { // A job that was skipped may come after one that was retried later in the pass.
		before := total.Count
		if total, keys, err = sweepOnce(ctx, s, keys, before, apply); err != nil || len(keys) == 0 || total.Count == before {
			return total, err
		}
	}
}

func sweepOnce[K any](ctx context.Context, s *Server, keys []K, count int, apply func(*core.Core, K) error) (total api.Tally, skipped []K, err error) {
	total.Count = count
	for part := range slices.Chunk(keys, chunk) {
		before := total
		total, err = change(ctx, s, func(c *core.Core) (api.Tally, error) {
			tally := before
			for _, key := range part {
				if err := apply(c, key); err == nil {
					tally.Count++
				} else if errors.Is(err, refusal.ErrUnavailable) && tally == before {
					return tally, err
				} else {
					tally.Skipped++
					skipped = append(skipped, key)
					tally.Reason = cmp.Or(tally.Reason, fmt.Sprintf("%v: %v", key, err))
				}
			}
			return tally, nil
		})
		if err != nil {
			return before, nil, stopped(before, err)
		}
	}
	return total, skipped, nil
}

func stopped(done api.Tally, err error) error {
	if done.Count == 0 {
		return err
	}
	return fmt.Errorf("stopped after changing %d: %w", done.Count, err)
}
