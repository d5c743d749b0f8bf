package core

import (
	"cmp"

	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// ArchiveReaches tells the highest key that the archive has held. Call it before [Core.Recover].
// New runs then come after the archived ones, even if the clock is behind an earlier broker's.
func (c *Core) ArchiveReaches(key uint64) { c.env.Commit.SawKey(key) }

// Unarchived counts the finished runs that the archive has yet to take.
func (c *Core) Unarchived() int { return c.history.Unarchived() }

// TakeFinished returns the next finished runs for the archive, the oldest outcomes first. If it
// returns any, it returns no more until [Core.Archived].
func (c *Core) TakeFinished(most int) []records.Finished {
	runs := c.history.Take(most)
	chunk := make([]records.Finished, len(runs))
	for i, r := range runs {
		spec := r.Spec()
		_, status := c.env.Commit.Encoder.Encode(r.Status())
		chunk[i] = records.Finished{
			Seq: r.Seq(), Request: r.Request(), Status: status, Progress: c.progress.Encoded(r),
			Class: spec.ClassName, Tenant: spec.Tenant, Batch: spec.Batch, Priority: r.Priority(),
		}
	}
	return chunk
}

// Archived tells whether the archive has stored that chunk. Only then may the core let those runs go.
func (c *Core) Archived(err error) { c.history.Archived(err) }

// Recalled answers the look-up that [Output] asked for: with the latest run of each ID that
// the archive has, slim unless it was asked for whole, and a sentence for each that it has forgotten.
func (c *Core) Recalled(found []records.Finished, forgotten map[string]string, err error) {
	for _, f := range found {
		r, damage := c.history.Restore(f)
		if r != nil {
			c.progress.Restore(r, f.Progress)
		}
		err = cmp.Or(err, damage)
	}
	c.history.Answered(forgotten, err)
}

// Recall brings these jobs into memory, with those that they come after, and then calls then,
// which may be at once. Without it, the core's views and changes know only of live jobs and
// of those that have just finished.
func (c *Core) Recall(ids []string, then func(error)) {
	c.history.Recall(history.Recall{Whole: ids, Then: func(err error) {
		var before []string
		for _, id := range ids {
			if r := c.history.Find(id); r != nil && !r.Live() && r.Spec().Dependant {
				before = append(before, graph.Predecessors(r.Named())...)
			}
		}
		if err != nil || len(before) == 0 {
			then(err)
		} else {
			c.history.Recall(history.Recall{Whole: ids, IDs: before, Then: then})
		}
	}})
}
