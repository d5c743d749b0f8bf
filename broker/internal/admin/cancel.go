package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func (s *Server) cancelAll(r *http.Request) (none api.Tally, err error) {
	var body struct {
		Filter *sweepFilter `json:"filter"`
		IDs    []string     `json:"ids"`
		Reason string       `json:"reason"`
		DryRun bool         `json:"dry_run"`
	}
	if err := decode(r, &body); err != nil {
		return none, err
	}
	f, filterErr := filterUnlessIDs(r.Context(), body.Filter, body.IDs, liveStates)
	if err := cmp.Or(filterErr, cancellation{body.Reason}.check()); err != nil {
		return none, err
	}
	c, err := s.catalog(r.Context())
	if err != nil {
		return none, err
	}
	ctx := r.Context()
	var tally api.Tally
	var seqs []uint64
	if len(body.IDs) > 0 {
		seqs, tally, err = s.inStates(ctx, body.IDs, liveStates)
	} else {
		seqs, err = c.LiveSeqs(ctx, f)
		tally.Count = len(seqs)
	}
	if err != nil {
		return none, err
	}
	fallout, err := c.Fallout(ctx, seqs)
	if err != nil {
		return none, err
	}
	if tally.DryRun = body.DryRun; !body.DryRun {
		if seqs, err = s.cancelRuns(ctx, seqs, f.State, body.Reason); err != nil {
			return none, err
		}
		tally.Count = len(seqs)
	}
	tally.AlsoFailed, tally.AlsoCancelled = fallout.Beyond(seqs)
	return tally, nil
}

// cancelRuns cancels those runs that are still live, and still in a state if one is given, and
// returns them. It goes from the newest to the oldest, so a dependant is cancelled before it could fail.
func (s *Server) cancelRuns(ctx context.Context, seqs []uint64, state protocol.State, reason string) ([]uint64, error) {
	slices.SortFunc(seqs, func(a, b uint64) int { return cmp.Compare(b, a) })
	var cancelled []uint64
	_, err := s.sweep(ctx, func(c *core.Core, from uint64, tally *api.Tally) (uint64, error) {
		end := min(int(from)+chunk, len(seqs))
		for _, seq := range seqs[from:end] {
			job, live := c.LiveRun(seq)
			if live && (state == "" || state == job.State) && agent(ctx, c).Cancel(job.ID, reason) == nil {
				cancelled = append(cancelled, seq)
				tally.Count++
			}
		}
		if end == len(seqs) {
			return 0, nil
		}
		return uint64(end), nil
	})
	if err != nil {
		return nil, err // The callback may still run, so cancelled is off limits.
	}
	return cancelled, nil
}

// inStates returns the Seqs of the named jobs that are in one of some states. The tally counts
// those, and has the others as skipped.
func (s *Server) inStates(ctx context.Context, ids []string, states []protocol.State) (seqs []uint64, tally api.Tally, err error) {
	type run struct {
		seq   uint64
		state protocol.State
	}
	for part := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(ids))), chunk/16) { // The core recalls finished ones whole.
		runs, err := view(ctx, s, func(c *core.Core) (runs []run, _ error) {
			for _, id := range part {
				runs = append(runs, run{c.Latest(id), agent(ctx, c).JobState(id)})
			}
			return runs, nil
		}, part...)
		if err != nil {
			return nil, tally, err
		}
		for i, r := range runs {
			var why error
			if slices.Contains(states, r.state) {
				seqs = append(seqs, r.seq)
			} else {
				why = refusal.New(refusal.ErrConflict, "The job %s is %s.", clip.Quote(part[i]), r.state)
			}
			_ = count(&tally, part[i], why) // It passes on only errors of another kind.
		}
	}
	return seqs, tally, nil
}
