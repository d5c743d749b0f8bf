package core

import (
	"container/list"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/tidwall/btree"
)

// A task is one run of a job, with its ties to the rest of the core. There may be
// millions, so whatever most of them lack is kept apart, in ties.
type task struct {
	seq     uint64 // its key in the store, and its place in the queue
	id      string
	request job.Request
	status  *job.Status // nil until something happens to it
	kind    *kind
	attempt *attempt // the current one, while it runs
	*ties            // nil until it has any; see tie

	keptBytes uint32    // what it counts for in the history
	shown     job.State // what others are told: an outcome only once it is stored
	waits     wait
	accepted  bool
	unstored  bool // an operator's retry is accepted ahead of its commit
	rested    bool // it has sat out its back-off
	announced bool // its worker has ended the progress stream
	expired   bool // the history keeps it no longer, but a dependant may
	gone      bool // its records are deleted
}

type ties struct {
	queue  *sched.Queue // while it is in one that is not its kind's
	timer  *timer       // for what it waits for
	others []*attempt   // earlier attempts that may still run
	blames []blame
	free   freeAttempts
	// spent are earlier attempts that have reported an internal error since they were given
	// up. Their workers forget them, so an init that is on its way must not revive them.
	spent []protocol.Token

	after      []*task
	unmet      int
	dependants []*task
	pins       int    // live dependants
	refusedTo  string // the client whose latest job with this ID was rejected
	output     *output
	retention  *timer
	depth      int       // of nesting
	children   []*task   // while it is live; some may have finished
	waiters    list.List // of *waiter

	progress string // encoded steps
}

func (t *task) tie() *ties {
	if t.ties == nil {
		t.ties = new(ties)
	}
	return t.ties
}

// tied returns the ties for reading, without making any.
func (t *task) tied() *ties {
	if t.ties == nil {
		return &noTies
	}
	return t.ties
}

var noTies ties

func (t *task) state() job.State {
	if t.status == nil {
		return job.Queued
	}
	return t.status.State
}

func (t *task) live() bool { return !t.gone && !t.state().Final() }

// kept says whether an accept of the job would be true.
func (t *task) kept() bool { return t.accepted && !t.unstored }

func (t *task) touch() *job.Status {
	if t.status == nil {
		t.status = new(job.Status)
	}
	return t.status
}

func (t *task) priority() int {
	if t.status != nil && t.status.HasPriority {
		return t.status.Priority
	}
	return t.kind.Priority
}

func (t *task) attempts() []job.Attempt {
	if t.status == nil {
		return nil
	}
	return t.status.Attempts
}

// dispatched says whether the job may ever have reached a worker.
func (t *task) dispatched() bool {
	n := len(t.attempts())
	return n > 1 || n == 1 && (t.attempt == nil || t.attempt.sent)
}

func (t *task) age(now time.Time) time.Duration { return max(now.Sub(t.request.Time()), 0) }

func (c *Core) save(t *task) { c.put(store.Status, t.seq, t.status.Encode(&c.encoder)) }

// setState moves a live job between queued and running.
func (c *Core) setState(t *task, state job.State) {
	t.touch().State = state
	c.show(t, state)
	c.save(t)
}

// show moves a job to the list and the counts of a state.
func (c *Core) show(t *task, state job.State) {
	if t.shown != state {
		c.unlist(t)
		t.shown = state
		c.list(t)
	}
}

func (c *Core) list(t *task) {
	c.listOf(t.shown).Set(t.seq, t)
	c.count(t, 1)
}

func (c *Core) unlist(t *task) {
	c.listOf(t.shown).Delete(t.seq)
	c.count(t, -1)
}

func (c *Core) listOf(state job.State) *btree.Map[uint64, *task] {
	switch state {
	case job.Queued:
		return &c.queued
	case job.Running:
		return &c.running
	default:
		return &c.finished
	}
}

func (c *Core) count(t *task, change int) {
	if t.shown.Final() {
		return
	}
	k := t.kind
	if k.jobs += change; k.jobs == 0 {
		c.mayFree(k)
	}
	if t.shown == job.Running {
		k.class.running += change
		return
	}
	k.class.queued += change
	k.queue.Tenant().Queued += change
	c.queuedBytes += int64(change * len(t.request))
}
