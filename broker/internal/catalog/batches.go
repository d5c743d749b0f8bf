package catalog

import (
	"context"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/batches"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Batch returns a batch's exact counts, in constant time.
func (c Catalog) Batch(ctx context.Context, name string) (api.Batch, error) {
	b, err := c.batch(ctx, name)
	if err == nil && b.Total == 0 {
		err = refusal.New(refusal.ErrNotFound, "No batch has the name %s.", clip.Quote(name))
	}
	return b, err
}

func (c Catalog) batch(ctx context.Context, name string) (api.Batch, error) {
	found, err := c.counted(ctx, func(on *core.Core) []batches.Live { return []batches.Live{on.LiveBatch(name, c.Tenant)} })
	if err != nil {
		return api.Batch{}, err
	}
	return found[0], nil
}

// counted adds the archive's counts to those of the batches that pick takes from the core.
func (c Catalog) counted(ctx context.Context, pick func(*core.Core) []batches.Live) (found []api.Batch, err error) {
	var live []batches.Live
	var readErr error
	var stored map[string]*archive.Batch
	err = c.Snapshot(ctx, func(c *core.Core) { live = pick(c) }, func() {
		names := make([]string, len(live))
		for i := range live {
			names[i] = live[i].Name
		}
		stored, readErr = c.Archive.BatchesNamed(ctx, names)
		for name, b := range stored {
			if c.Tenant != "" && readErr == nil {
				stored[name], readErr = c.Archive.Share(ctx, b, c.Tenant)
			}
		}
	})
	if err == nil {
		err = readErr
	}
	if err != nil {
		return nil, err
	}
	for _, l := range live {
		found = append(found, joined(l, stored[l.Name], time.Now()))
	}
	return found, nil
}

func joined(live batches.Live, stored *archive.Batch, now time.Time) api.Batch {
	b := api.Batch{Name: live.Name, Queued: live.Queued, Running: live.Running, SubmittedAt: live.Since.UTC()}
	if b.Total = b.Queued + b.Running; stored == nil {
		return b
	}
	count := func(s records.State) int { return max(0, stored.Counts[s]-live.Replaced[s]) }
	b.Succeeded, b.Failed, b.Cancelled = count(records.Succeeded), count(records.Failed), count(records.Cancelled)
	if b.Forgotten = stored.Forgotten; stored.Tenant != archive.SeveralTenants {
		b.Tenant = stored.Tenant
	}
	if b.Total == 0 {
		b.FinishedAt = stored.Finished
	}
	if b.Total == 0 || stored.Arrived.Before(b.SubmittedAt) {
		b.SubmittedAt = stored.Arrived
	}
	b.Total += b.Succeeded + b.Failed + b.Cancelled
	b.SecondsLeft = secondsLeft(live, stored, now)
	return b
}

// secondsLeft is 0 if there is nothing to go by.
func secondsLeft(live batches.Live, stored *archive.Batch, now time.Time) float64 {
	ran := stored.Counts[records.Succeeded] + stored.Counts[records.Failed]
	if ran == 0 || live.Running == 0 {
		return 0
	}
	mean := stored.Ran / time.Duration(ran)
	if now.Sub(stored.Finished) > max(3*mean, 5*time.Second) { // The running jobs are not like the finished ones.
		return 0
	}
	// The running jobs are half done, on average, and the batch keeps the slots that it has.
	return mean.Seconds() * (float64(live.Queued)/float64(live.Running) + 0.5)
}

// A BatchCursor is a place in the list of batches. The zero value is both the start and the end.
type BatchCursor struct {
	Live   int    // so many batches with live jobs are behind it
	Before uint64 // once all of those are, the others go on below this FirstSeq
}

// Batches lists the batches that have live jobs and then the others, each newest first.
func (c Catalog) Batches(ctx context.Context, from BatchCursor, limit int) (page []api.Batch, next BatchCursor, err error) {
	if from.Before == 0 {
		page, err = c.counted(ctx, func(on *core.Core) []batches.Live {
			live := on.LiveBatches(c.Tenant, from.Live+limit)
			return live[min(from.Live, len(live)):]
		})
		if err != nil || len(page) == limit {
			return page, BatchCursor{Live: from.Live + limit}, err
		}
	}
	listed := map[string]bool{}
	for _, b := range page {
		listed[b.Name] = true
	}
	for before := from.Before; ; {
		room := limit - len(page)
		stored, err := c.Archive.BatchesOf(ctx, c.Tenant, before, room)
		if err != nil || len(stored) == 0 {
			return page, BatchCursor{}, err
		}
		found, err := c.counted(ctx, func(on *core.Core) (live []batches.Live) {
			for i := range stored {
				live = append(live, on.LiveBatch(stored[i].Name, c.Tenant))
			}
			return live
		})
		for _, b := range found {
			if !b.FinishedAt.IsZero() && !listed[b.Name] {
				page = append(page, b)
			}
		}
		before = stored[len(stored)-1].FirstSeq
		if err != nil || len(stored) < room {
			return page, BatchCursor{}, err
		}
		if len(page) == limit {
			return page, BatchCursor{Before: before}, nil
		}
	}
}
