// Package core is the broker's state machine. It takes events and the time, and
// gives back messages, reports and batches of records. It has no sockets, clock,
// goroutines or locks, so a test can replay any order of events.
//
// Its owner repeats one round: [Core.Advance], any events, [Core.Settle], and then
// [Core.Batch] and [Core.Output]. A job passes through submit.go, queueing.go,
// dispatch.go, done.go and outcome.go, and commit.go holds back whatever must not
// leave before it is stored.
package core

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
	"github.com/rs/zerolog"
	"github.com/tidwall/btree"
)

// roundBudget bounds the timers, chores and placements of one round, so that
// messages are answered in the midst of a million failures.
const roundBudget = 2000

// A Core is the whole state of one leading broker.
type Core struct {
	// Watched says whether anyone subscribes to events. If not, none are made.
	Watched bool
	// ClientsPort is where nested jobs can be submitted without CURVE, or 0.
	ClientsPort int
	// AddressOf, if set, says where a worker's connection comes from, or returns "".
	AddressOf func(peer string) string

	cfg config.Config
	log zerolog.Logger
	clock
	journal
	out     Output
	encoder codec.Writer
	seq     uint64 // the latest record key or token
	control control
	grace   graceClock
	chores  []chore
	behind  bool // the last round ran out of budget

	jobs                      map[string]*task // the latest run of each ID
	queued, running, finished btree.Map[uint64, *task]
	queuedBytes               int64
	loading                   []*task
	kinds
	history      history
	burst        burst
	sched        *sched.Scheduler
	fleetChanged bool

	registry     registry.Registry
	workers      map[string]*worker // by connection
	states       map[api.WorkerState]int
	profiles     map[string]*profile
	unclaimed    map[string]attemptHeap // by the name of the worker that should have them
	pushed       uint64                 // orders the attempts in a heap
	marks        map[string]*mark
	quarantined  btree.Map[string, *worker] // by connection
	reservations btree.Map[string, *reservation]
	reserved     map[string][]*reservation // by the name of their worker
	nudged       []*reservation
	outputs      map[string]*output // by checksum
	waiters      map[waiterKey]*waiter

	reports  reports
	frontend frontend
	counters
}

// New returns an empty core. Give it the stored records with [Core.Restore], and
// then call [Core.Recover], even if there were none.
func New(cfg config.Config, log zerolog.Logger, now time.Time) *Core {
	c := &Core{
		cfg: cfg, log: log, seq: uint64(now.UnixMicro()),
		clock:     clock{wall: now, beat: min(cfg.Workers.PingInterval, time.Second), pausedAt: never},
		journal:   journal{open: new(batch), owed: map[string]int{}},
		kinds:     kinds{kindOf: map[string]*kind{}, classes: map[string]*class{}},
		jobs:      map[string]*task{},
		workers:   map[string]*worker{},
		states:    map[api.WorkerState]int{},
		profiles:  map[string]*profile{},
		unclaimed: map[string]attemptHeap{},
		marks:     map[string]*mark{},
		reserved:  map[string][]*reservation{},
		outputs:   map[string]*output{},
		waiters:   map[waiterKey]*waiter{},
		burst:     burst{last: never},
		frontend:  frontend{checkedAt: never},
	}
	c.sched = sched.New(cfg.Scheduling, c.nearInputs)
	return c
}

// next returns a new record key or token. Starting from the time keeps them
// apart from those of an earlier run whose records are gone.
func (c *Core) next() uint64 {
	c.seq++
	return c.seq
}

// Settle does what the round's events and the time have made due.
func (c *Core) Settle() {
	c.checkLag()
	timers, chores, placements := c.fireTimers(), c.doChores(), c.place()
	c.behind = !timers || !chores || !placements
	c.releaseIfNothingToStore()
}

// Idle returns how long the core can wait for an event before its next round.
func (c *Core) Idle() time.Duration {
	if c.behind || len(c.chores) > 0 || len(c.nudged) > 0 && c.placing() {
		return 0
	}
	return max(min(c.timers[0].at, c.journalDue())-c.now, 0)
}

// tick is the work of each beat.
func (c *Core) tick() {
	c.after(c.beat, c.tick)
	c.sched.Tick()
	c.expireSilent()
	c.publishHeartbeat()
	c.liftIndispensable()
	c.sweepStranded()
	c.sweepKinds()
	c.sweepClasses()
	c.pruneHistory()
	c.watchOutage()
}

// A chore is long work, done one step at a time. It says whether any is left.
type chore func() (more bool)

func (c *Core) doChores() (done bool) {
	for budget := roundBudget; budget > 0 && len(c.chores) > 0; budget-- {
		if !c.chores[0]() {
			c.chores[0], c.chores = nil, c.chores[1:]
		}
	}
	return len(c.chores) == 0
}

// forEach makes a chore of visiting jobs. Each may have changed by its turn.
func (c *Core) forEach(tasks []*task, visit func(*task)) {
	if len(tasks) > 0 {
		c.chores = append(c.chores, func() bool {
			visit(tasks[0])
			tasks = tasks[1:]
			return len(tasks) > 0
		})
	}
}
