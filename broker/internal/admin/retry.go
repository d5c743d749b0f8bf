package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/catalog"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// checkPriority lets nil pass.
func checkPriority(priority *int) error {
	if priority != nil && (*priority < -protocol.MaxPriority || *priority > protocol.MaxPriority) {
		return invalid("priority: want a whole number from %d to %d", -protocol.MaxPriority, protocol.MaxPriority)
	}
	return nil
}

// retryAt retries a job with a checked priority, or with nil for the one that it had.
func retryAt(a core.Agent, id string, priority *int) error {
	err := a.Retry(id)
	if err == nil && priority != nil {
		_ = a.SetPriority(id, *priority) // This fails only if the new run has ended already.
	}
	return err
}

func (s *Server) retry(r *http.Request) (api.Job, error) {
	var body struct {
		Priority *int `json:"priority"`
	}
	if err := cmp.Or(decode(r, &body), checkPriority(body.Priority)); err != nil {
		return api.Job{}, err
	}
	return s.changeJob(r, protocol.Queued, func(a core.Agent, id string) error { return retryAt(a, id, body.Priority) })
}

func (s *Server) retryAll(r *http.Request) (none api.Tally, err error) {
	var body struct {
		Filter     *sweepFilter `json:"filter"`
		IDs        []string     `json:"ids"`
		Priority   *int         `json:"priority"`
		Dependants bool         `json:"dependants"`
		DryRun     bool         `json:"dry_run"`
	}
	if err := cmp.Or(decode(r, &body), checkPriority(body.Priority)); err != nil {
		return none, err
	}
	run := &retrial{server: s, ids: body.IDs, priority: body.Priority}
	if run.filter, err = filterUnlessIDs(r.Context(), body.Filter, body.IDs, outcomes); err != nil {
		return none, err
	}
	if run.catalog, err = s.catalog(r.Context()); err != nil {
		return none, err
	}
	if err := enter(r.Context(), s.sweeping); err != nil {
		return none, err
	}
	defer leave(s.sweeping)
	dependants, err := run.prepare(r.Context(), body.Dependants)
	if err != nil {
		return none, err
	}
	if body.DryRun {
		return run.dry(r.Context(), dependants)
	}
	if err := run.all(r.Context(), dependants); err != nil {
		return none, stopped(run.tally, err)
	}
	return run.tally, nil
}

// A retrial is a retry of many jobs. It reads its matches from the archive as it goes.
type retrial struct {
	server   *Server
	catalog  catalog.Catalog
	filter   api.Filter
	ids      []string // in place of the filter
	priority *int

	last    uint64 // later runs, such as those that it starts, are not its matches
	pending []catalog.Pick
	weight  int
	tally   api.Tally
}

// prepare settles which runs can be matches, and finds their dependants if those are wanted.
func (t *retrial) prepare(ctx context.Context, withDependants bool) (dependants catalog.Dependants, err error) {
	dependants = catalog.Dependants{}
	if t.last, err = t.catalog.LastFinished(ctx); err == nil && withDependants {
		err = t.eachMatch(ctx, func(p catalog.Pick) error { return t.catalog.AddDependants(ctx, dependants, p.ID) })
	}
	return dependants, err
}

// dry counts the jobs that the retry would ask the core for. The core may still refuse some.
func (t *retrial) dry(ctx context.Context, dependants catalog.Dependants) (tally api.Tally, err error) {
	if len(t.ids) > 0 {
		others := slices.DeleteFunc(slices.Clone(t.ids), func(id string) bool { return dependants[id] != nil })
		_, tally, err = t.server.inStates(ctx, others, outcomes)
	} else {
		err = t.eachMatch(ctx, func(p catalog.Pick) error {
			if dependants[p.ID] == nil {
				tally.Count++
			}
			return nil
		})
	}
	tally.Count, tally.DryRun = tally.Count+len(dependants), true
	return tally, err
}

func (t *retrial) all(ctx context.Context, dependants catalog.Dependants) error {
	for { // A job that was skipped may come after one that was retried later in the pass.
		before := t.tally.Count
		t.tally = api.Tally{Count: before}
		err := t.eachMatch(ctx, func(p catalog.Pick) error {
			if dependants[p.ID] != nil {
				return nil
			}
			return t.add(ctx, p)
		})
		if err == nil {
			err = t.commit(ctx)
		}
		if err != nil {
			return err
		}
		if t.tally.Skipped == 0 || t.tally.Count == before || len(t.ids) > 0 {
			break
		}
	}
	for _, p := range dependants.InOrder() {
		if err := t.add(ctx, p); err != nil {
			return err
		}
	}
	return t.commit(ctx)
}

// eachMatch goes from the oldest on, so that a pipeline's jobs find their new predecessors.
func (t *retrial) eachMatch(ctx context.Context, visit func(catalog.Pick) error) error {
	for _, id := range t.ids {
		if err := visit(catalog.Pick{ID: id, Large: true}); err != nil {
			return err
		}
	}
	if len(t.ids) > 0 {
		return nil
	}
	return t.catalog.EachFinishedUpTo(ctx, t.filter, t.last, func(f *catalog.Finished) error {
		// A second run of a good job repeats its report, so that must be asked for.
		if f.Replaced() || t.filter.State == "" && f.Outcome.State == records.Succeeded {
			return nil
		}
		return visit(f.Pick())
	})
}

// add commits a chunk of small jobs at a time, or a few large ones, since the core recalls them whole.
func (t *retrial) add(ctx context.Context, p catalog.Pick) error {
	t.pending, t.weight = append(t.pending, p), t.weight+1
	if p.Large {
		t.weight += chunk / 16
	}
	if t.weight < chunk {
		return nil
	}
	return t.commit(ctx)
}

func (t *retrial) commit(ctx context.Context) error {
	picks, before := t.pending, t.tally
	if t.pending, t.weight = nil, 0; len(picks) == 0 {
		return nil
	}
	ids := make([]string, len(picks))
	for i, p := range picks {
		ids[i] = p.ID
	}
	tally, err := change(ctx, t.server, func(c *core.Core) (api.Tally, error) {
		tally := before
		for _, p := range picks {
			if p.Seq != 0 && c.Latest(p.ID) > p.Seq {
				continue
			}
			if err := count(&tally, p.ID, retryAt(agent(ctx, c), p.ID, t.priority)); err != nil && tally.Count == before.Count {
				return tally, err
			}
		}
		return tally, nil
	}, ids...)
	if err == nil {
		t.tally = tally
	}
	return err
}

// count adds what became of one change to a tally. It returns the error if the broker can change nothing now.
func count(tally *api.Tally, key any, err error) error {
	if err == nil {
		tally.Count++
		return nil
	}
	tally.Skipped++
	tally.Reason = cmp.Or(tally.Reason, fmt.Sprintf("%v: %v", key, err))
	if errors.Is(err, refusal.ErrUnavailable) {
		return err
	}
	return nil
}
