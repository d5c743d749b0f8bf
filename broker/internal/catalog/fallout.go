package catalog

import (
	"context"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Fallout says which live runs would end with some others. It has the followers of those, the
// followers of these in turn, and so on, by Seq. It leaves out a run that has none.
type Fallout map[uint64]views.Followers

// LiveSeqs returns the Seqs of the live jobs that meet a filter.
func (c Catalog) LiveSeqs(ctx context.Context, f api.Filter) (seqs []uint64, err error) {
	err = c.eachLive(ctx, f, func(jobs []views.Listed) error {
		for i := range jobs {
			seqs = append(seqs, jobs[i].Seq)
		}
		return nil
	})
	return seqs, err
}

// Fallout reads what follows some live runs.
func (c Catalog) Fallout(ctx context.Context, seqs []uint64) (Fallout, error) {
	const mostInStep = 20 * chunk
	fallout, reached := Fallout{}, map[uint64]bool{}
	for open := append([]uint64(nil), seqs...); len(open) > 0; {
		part := open[:min(len(open), mostInStep)]
		found, err := view(ctx, c, func(c *core.Core) (found []views.Followers) {
			for work := 0; len(found) < len(part) && work < mostInStep; {
				f := c.Followers(part[len(found)])
				found, work = append(found, f), work+1+len(f.Dependants)+len(f.Nested)
			}
			return found
		})
		if err != nil {
			return nil, err
		}
		open = open[len(found):]
		for i, f := range found {
			for _, followers := range [][]uint64{f.Dependants, f.Nested} {
				for _, seq := range followers {
					if fallout[part[i]] = f; !reached[seq] {
						reached[seq], open = true, append(open, seq)
					}
				}
			}
		}
	}
	return fallout, nil
}

// Beyond counts the other runs that end if these are cancelled.
func (f Fallout) Beyond(seqs []uint64) (failed, cancelled int) {
	// Only a cancel reaches nested jobs, so those come first. Whatever has ended then fails its dependants.
	withNested := f.spread(seqs, func(f views.Followers) []uint64 { return f.Nested })
	return f.Failing(withNested), len(withNested) - len(seqs)
}

// Failing counts the other runs that fail if these do not succeed.
func (f Fallout) Failing(seqs []uint64) int {
	return len(f.spread(seqs, func(f views.Followers) []uint64 { return f.Dependants })) - len(seqs)
}

// spread returns some runs, and all that follow them directly or not.
func (f Fallout) spread(seqs []uint64, followers func(views.Followers) []uint64) []uint64 {
	if len(f) == 0 {
		return seqs
	}
	ended := make(map[uint64]bool, len(seqs))
	for _, seq := range seqs {
		ended[seq] = true
	}
	all := append([]uint64(nil), seqs...)
	for i := 0; i < len(all); i++ {
		for _, seq := range followers(f[all[i]]) {
			if !ended[seq] {
				ended[seq], all = true, append(all, seq)
			}
		}
	}
	return all
}
