// Package views answers what operators and clients ask about the broker. It reads every other
// part of the core, and changes nothing.
package views

import (
	"strconv"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/batches"
	"github.com/evalbroker/evalbroker/broker/internal/core/claims"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/outputs"
	"github.com/evalbroker/evalbroker/broker/internal/core/progress"
	"github.com/evalbroker/evalbroker/broker/internal/core/queue"
	"github.com/evalbroker/evalbroker/broker/internal/core/reports"
	"github.com/evalbroker/evalbroker/broker/internal/core/reservations"
	"github.com/evalbroker/evalbroker/broker/internal/core/retries"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/core/tally"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Views is the read side of a core.
type Views struct {
	env *env.Env
	of  Parts
}

// Parts are what [Views] reads.
type Parts struct {
	Sched        *sched.Scheduler
	Specs        *specs.Specs
	Table        *jobs.Table
	History      *history.History
	Graph        *graph.Graph
	Progress     *progress.Progress
	Reports      *reports.Reports
	Fleet        *fleet.Fleet
	Outputs      *outputs.Outputs
	Attempts     *attempts.Book
	Reservations *reservations.Reservations
	Retries      *retries.Retries
	Claims       *claims.Claims
	Queue        *queue.Queue
	Batches      *batches.Batches
	Ages         *queue.Ages
}

// New returns the views of a core.
func New(e *env.Env, parts Parts) *Views { return &Views{e, parts} }

// Overview returns the broker's state in numbers.
func (v *Views) Overview() api.Overview {
	e, table := v.env, v.of.Table
	o := api.Overview{
		Time: e.Clock.Wall().UTC(), StartedAt: e.Tally.Since.UTC(), Frozen: e.Mode.Frozen(), Paused: e.Mode.Paused(),
		FrontendDown: v.of.Retries.FrontendDown(), Queued: table.Queued().Len(), QueuedBytes: table.QueuedBytes(), Running: table.Running().Len(),
		Reservations: v.of.Reservations.Len(), Totals: e.Tally.Totals, Workers: v.of.Fleet.Counts(),
	}
	o.Reports, o.Parked = v.of.Reports.Counts()
	if err := e.Commit.Trouble(); err != nil {
		o.StoreError = err.Error()
	}
	o.OldestSeconds, o.ReportError = v.of.Ages.Longest(e.Clock.Wall()).Seconds(), v.of.Reports.LatestError()
	return o
}

// Stats returns the answer to get-runtime-stats.
func (v *Views) Stats() protocol.Stats {
	o := v.Overview()
	number := func(name string, n int) protocol.Stat { return protocol.Stat{Name: name, Value: strconv.Itoa(n)} }
	flag := func(name string, set bool) protocol.Stat {
		if set {
			return number(name, 1)
		}
		return number(name, 0)
	}
	return protocol.Stats{
		number("evaluated-jobs", int(o.Totals.Succeeded)),
		number("failed-jobs", int(o.Totals.Failed+o.Totals.Cancelled)),
		number("idle-worker-count", o.Workers[api.WorkerIdle]),
		flag("is-frozen", o.Frozen),
		number("jobs-in-progress", o.Running),
		number("queued-jobs", o.Queued),
		number("worker-count", v.of.Fleet.Len()),
		flag("is-paused", o.Paused),
		flag("is-store-failing", o.StoreError != ""),
		number("oldest-queued-seconds", int(o.OldestSeconds)),
		number("quarantined-worker-count", o.Workers[api.WorkerQuarantined]),
		number("undelivered-reports", o.Reports),
		number("parked-reports", o.Parked),
	}
}

// ClientLimits returns the settings that a client needs to know, for the answer to hello.
func (v *Views) ClientLimits() protocol.Stats {
	cfg := v.env.Config
	return protocol.Stats{
		{Name: "limits.frame_bytes", Value: strconv.FormatInt(cfg.Limits.FrameBytes, 10)},
		{Name: "limits.waiters", Value: strconv.Itoa(cfg.Limits.Waiters)},
		{Name: "history.max_jobs", Value: strconv.Itoa(cfg.History.MaxJobs)},
	}
}

// Timings returns how long jobs waited for their first attempt, and how long the attempts
// ran that gave an outcome.
func (v *Views) Timings() (waiting, running tally.Histogram) {
	return v.env.Tally.Waited, v.env.Tally.Ran
}

// Reports lists the reports that the frontend has not taken, oldest first. Next is
// the cursor of the page that follows, or 0.
func (v *Views) Reports(parkedOnly bool, cursor uint64, limit int) (page []api.Report, next uint64) {
	return v.of.Reports.List(parkedOnly, cursor, limit)
}

// ReservationToken returns the token of a reservation, or "" if there is none with the name.
func (v *Views) ReservationToken(name string) string { return v.of.Reservations.Token(name) }

// FailWithRelease returns the Seqs of the runs that the release of a reservation would fail.
func (v *Views) FailWithRelease(name, token string) ([]uint64, error) {
	return v.of.Reservations.FailWithRelease(name, token)
}

// Reservations lists the reservations by name, without their tokens.
func (v *Views) Reservations() []api.Reservation { return v.of.Reservations.List() }
