package core

import (
	"maps"
	"sort"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Buckets are the upper bounds of a [Histogram], in seconds.
var Buckets = [...]float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600}

// A Histogram counts durations. Each is in the first bucket that holds it, if any.
type Histogram struct {
	Counts [len(Buckets)]uint64
	Count  uint64
	Sum    float64
}

func (h *Histogram) observe(d time.Duration) {
	h.Count++
	h.Sum += d.Seconds()
	if i := sort.SearchFloat64s(Buckets[:], d.Seconds()); i < len(Buckets) {
		h.Counts[i]++
	}
}

type counters struct {
	startedAt   time.Time
	totals      api.Totals
	waited, ran Histogram
	complaints  allowance
}

func (c *Core) countStart(t *task) {
	c.waited.observe(max(t.age(c.wall)-t.kind.Delay, 0))
	c.totals.Started, c.totals.WaitedSeconds = c.waited.Count, c.waited.Sum
}

func (c *Core) countRun(t *task, record *job.Attempt) {
	took := max(record.Ended.Sub(record.Started), 0)
	c.ran.observe(took)
	t.kind.class.learn(took)
}

func (c *Core) countOutcome(state job.State) {
	switch state {
	case job.Succeeded:
		c.totals.Succeeded++
	case job.Cancelled:
		c.totals.Cancelled++
	default:
		c.totals.Failed++
	}
}

// Timings returns how long jobs waited for their first attempt, and how long the
// attempts ran that gave an outcome.
func (c *Core) Timings() (waiting, running Histogram) { return c.waited, c.ran }

// Overview returns the broker's state in numbers.
func (c *Core) Overview() api.Overview {
	o := api.Overview{
		Time: c.wall.UTC(), StartedAt: c.startedAt.UTC(), Frozen: c.control.frozen, Paused: c.control.paused,
		FrontendDown: c.frontend.down, Queued: c.queued.Len(), QueuedBytes: c.queuedBytes, Running: c.running.Len(),
		Reports: c.reports.pending.Len(), Parked: c.reports.parked.Len(), Reservations: c.reservations.Len(), Totals: c.totals,
		Workers: map[api.WorkerState]int{api.WorkerIdle: 0, api.WorkerBusy: 0, api.WorkerDraining: 0, api.WorkerQuarantined: 0},
	}
	maps.Copy(o.Workers, c.states)
	o.Workers[api.WorkerDead], o.Workers[api.WorkerLeft] = c.registry.Departed()
	if err := c.storeTrouble(); err != nil {
		o.StoreError = err.Error()
	}
	if _, oldest, found := c.queued.Min(); found {
		o.OldestSeconds = oldest.age(c.wall).Seconds()
	}
	return o
}
