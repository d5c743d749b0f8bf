// Package core is the broker's state machine. It takes events and the time, and gives back
// messages, reports and batches of records. It has no sockets, clock, goroutines or locks,
// so a test can replay any order of events.
//
// Its owner repeats one round: [Core.Advance], any events, [Core.Settle], and then
// [Core.Batch] and [Core.Output].
//
// Each piece of state belongs to one of the packages below this one. The Core joins
// them, and tells the story of a job: submit.go, dispatch.go, finish.go and recover.go.
package core

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core/access"
	"github.com/evalbroker/evalbroker/broker/internal/core/admission"
	"github.com/evalbroker/evalbroker/broker/internal/core/ahead"
	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/batches"
	"github.com/evalbroker/evalbroker/broker/internal/core/claims"
	"github.com/evalbroker/evalbroker/broker/internal/core/commit"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/outbox"
	"github.com/evalbroker/evalbroker/broker/internal/core/outputs"
	"github.com/evalbroker/evalbroker/broker/internal/core/permits"
	"github.com/evalbroker/evalbroker/broker/internal/core/progress"
	"github.com/evalbroker/evalbroker/broker/internal/core/queue"
	"github.com/evalbroker/evalbroker/broker/internal/core/reports"
	"github.com/evalbroker/evalbroker/broker/internal/core/reservations"
	"github.com/evalbroker/evalbroker/broker/internal/core/retries"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/core/uploads"
	"github.com/evalbroker/evalbroker/broker/internal/core/verdicts"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/broker/internal/core/waits"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/config"
)

// Names that the core's owner needs from the packages below.
type (
	// Output is what may leave the broker now.
	Output = outbox.Outbox
	// A Message is for one connection.
	Message = outbox.Message
	// A Report is for the frontend.
	Report = outbox.Report
	// Network is what the core must know of the sockets.
	Network = env.Network
	// A Caller is whoever asks for something, with the tenant that it is confined to.
	Caller = env.Caller
	// A Client is a peer of the clients' port, as its key shows it.
	Client = env.Client
	// A FileStore is the index of the broker's files.
	FileStore = env.FileStore
	// An AttemptLog says where the log of one attempt is.
	AttemptLog = views.AttemptLog
)

// A Core is one leading broker. Its views read the state, and change nothing.
type Core struct {
	*views.Views
	env *env.Env

	sched    *sched.Scheduler
	specs    *specs.Specs
	jobs     *jobs.Table
	history  *history.History
	batches  *batches.Batches
	graph    *graph.Graph
	progress *progress.Progress
	reports  *reports.Reports
	uploads  *uploads.Uploads
	owners   *access.Owners
	signOuts *access.SignOuts

	fleet        *fleet.Fleet
	outputs      *outputs.Outputs
	waits        *waits.Waits
	attempts     *attempts.Book
	reservations *reservations.Reservations
	queue        *queue.Queue
	permits      *permits.Permits
	gates        *gates.Line
	retries      *retries.Retries
	claims       *claims.Claims
	ahead        *ahead.Lines
	admission    *admission.Admission

	// What waits for a commit.
	verdicts   *verdicts.Verdicts
	outcomes   *commit.Queue[*jobs.Run]
	dispatches *commit.Queue[*attempts.Attempt]

	loader jobs.Loader
	behind bool // the last round ran out of budget
}

// New returns an empty core. Give it the stored records with [Core.Restore], and
// then call [Core.Recover], even if there were none.
func New(cfg config.Config, log zerolog.Logger, now time.Time) *Core {
	e := env.New(cfg, log, now)
	c := &Core{env: e}
	s := sched.New(cfg.Scheduling, c.nearInputs)
	c.sched, c.gates = s, gates.NewLine(c.fail)

	c.specs = specs.New(e, s)
	c.jobs = jobs.NewTable(e, c.specs)
	c.graph = graph.New(e, c.jobs, c.gates)
	c.history = history.New(e, c.jobs, c.specs, c.graph)
	c.batches = batches.New(c.jobs)
	c.progress = progress.New(e, c.jobs, c.history)
	c.reports = reports.New(e, c.history)
	c.uploads = uploads.New(e, c.jobs)
	c.owners, c.signOuts = access.NewOwners(e), access.NewSignOuts(e)

	c.fleet = fleet.New(e, s, c.reports)
	c.outputs = outputs.New(e, c.jobs, c.gates, c.graph, c.history, c.fleet, c.rebuild, c.stopping)
	c.waits = waits.New(e)
	c.attempts = attempts.New(e, c.jobs, s, c.fleet, c.waits, c.timeOut)
	c.reservations = reservations.New(e, c.gates, c.graph, c.fleet, c.attempts)
	c.queue = queue.New(e, s, c.specs, c.jobs, c.gates, c.fleet, c.attempts)
	c.permits = permits.New(e, c.jobs, c.gates, c.attempts, c.history, c.fleet)
	c.retries = retries.New(e, c.jobs, c.gates, c.attempts, c.queue, c.outputs.Inputs(), c.progress)
	c.claims = claims.New(e, claims.Parts{
		Specs: c.specs, Table: c.jobs, History: c.history, Attempts: c.attempts, Queue: c.queue,
		Retries: c.retries, Reservations: c.reservations, Reports: c.reports,
	})
	c.ahead = ahead.New(e, c.jobs, c.gates, c.fleet, c.attempts, c.queue, c.retries)
	c.admission = admission.New(e, s, c.specs, c.jobs, c.queue, c.reservations, c.reports)

	// What a queued run waits for, in order.
	c.gates.Set(
		c.graph, gates.NewDelay(e.Clock, c.gates), c.retries.Backoff(), c.outputs.Inputs(),
		c.queue.Patience(), c.permits, c.reservations, c.queue,
	)

	c.verdicts = verdicts.New(e, c.accept, c.withdraw)
	c.outcomes = commit.NewQueue(e.Commit, commit.Outcomes, c.announce)
	c.dispatches = commit.NewQueue(e.Commit, commit.Dispatches, c.send)

	c.Views = views.New(e, views.Parts{
		Sched: s, Specs: c.specs, Table: c.jobs, History: c.history, Graph: c.graph, Progress: c.progress, Reports: c.reports,
		Fleet: c.fleet, Outputs: c.outputs, Attempts: c.attempts, Reservations: c.reservations, Retries: c.retries, Claims: c.claims,
		Queue: c.queue, Batches: c.batches, Ages: queue.NewAges(e, c.jobs, c.gates, c.graph),
	})
	return c
}

// SetNetwork tells the core about the sockets, once they are bound.
func (c *Core) SetNetwork(n Network) { c.env.Network = n }

// SetFiles gives the core its file store. Call it before [Core.Recover].
func (c *Core) SetFiles(files FileStore) { c.env.Files = files }

// SetWatched says whether anyone subscribes to events. If not, none are made.
func (c *Core) SetWatched(watched bool) { c.env.Out.Watched = watched }
