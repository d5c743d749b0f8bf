package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/tidwall/btree"
)

// An attempt is a job that a worker holds, or should. It keeps the worker busy
// until that says done or dies, even once it is no longer its job's current one.
type attempt struct {
	protocol.Attempt
	task    *task   // nil if the job is not one that the broker wants
	worker  *worker // nil once freed, and while unclaimed
	use     *sched.Use
	sent    bool
	sentAt  time.Duration
	timer   *timer                    // the job's timeout or, while unclaimed, the end of the grace
	sentSeq uint64                    // the core's counter when it was sent, for comparing with an ask
	awaits  btree.Map[uint64, *child] // the jobs that it waits for

	order uint64 // these two are for its attemptHeap
	index int
}

func (a *attempt) current() bool { return a.task != nil && a.task.attempt == a }

func (a *attempt) record() *job.Attempt { return a.task.status.Find(a.Token) }

func (c *Core) placing() bool { return !c.control.paused && c.storeErr == nil && !c.stopping }

// place starts the jobs that can start.
func (c *Core) place() (done bool) {
	if !c.placing() {
		return true
	}
	c.placeReserved()
	for range roundBudget {
		seq, use := c.sched.Next()
		if use == nil {
			return true
		}
		t, _ := c.queued.Get(seq)
		c.closeQueue(t)
		if w := c.workers[use.Member.Worker.Peer]; c.trustedWith(w, t) {
			c.start(t, w, use)
		} else {
			c.sched.Stop(use)
			c.enqueue(t)
		}
	}
	return false
}

// start records an attempt. The worker gets it only once that is stored, so that a
// broker which restarts knows of every job that may be running.
func (c *Core) start(t *task, w *worker, use *sched.Use) {
	t.waits, t.rested = forNothing, false
	t.attempt = c.give(w, protocol.Attempt{Token: protocol.Token(c.next()), ID: t.id}, t, use)
	t.touch().Begin(job.Attempt{Token: t.attempt.Token, Started: c.wall, Units: use.Units})
	c.sign(t.status.Last(), w)
	c.setState(t, job.Running)
	c.open.dispatches = append(c.open.dispatches, t.attempt)
}

func (c *Core) give(w *worker, which protocol.Attempt, t *task, use *sched.Use) *attempt {
	a := &attempt{Attempt: which, task: t, worker: w, use: use}
	c.hold(w, a)
	c.restate(w)
	return a
}

// send hands out an attempt that is stored, unless it was taken back meanwhile.
func (c *Core) send(a *attempt) {
	if !a.current() {
		return
	}
	if c.stopping {
		c.takeBack(a, "")
		return
	}
	t, w := a.task, a.worker
	c.scratch = t.request.Payload(c.scratch[:0])
	run := protocol.Run{ID: t.id, Payload: c.scratch}
	if w.newer() {
		run.Token, run.Units, run.Inputs, run.Copies = a.Token, a.use.Units, t.inputs(), t.kind.Copies
	}
	c.out.ToWorkers = append(c.out.ToWorkers, Message{w.Peer, run.Frames(), a.Token})
	if t.dispatched() {
		c.totals.Retries++
	} else {
		c.countStart(t)
	}
	a.sent, a.sentAt, a.sentSeq, a.record().Started = true, c.now, c.seq, c.wall
	c.armTimeout(a, 0)
	c.log.Debug().Str("job", t.id).Str("worker", w.Name).Msg("job started")
	c.emit(protocol.Event{Type: protocol.JobStarted, Job: t.id, Worker: w.Name})
}

// Undelivered tells that a message with a token could not be sent. The job goes back
// at no cost, and the worker gets no other until it is heard from.
func (c *Core) Undelivered(peer string, token protocol.Token) {
	w := c.workers[peer]
	if w == nil {
		return
	}
	w.unreachable = true
	c.restate(w)
	if a := w.find(token, func(a *attempt) bool { return a.Token == token }); a != nil {
		a.sent = false
		c.takeBack(a, "")
	}
}

// armTimeout starts the clock of an attempt that has reached its worker.
func (c *Core) armTimeout(a *attempt, least time.Duration) {
	t := a.task
	limit := t.kind.Timeout
	if limit == 0 {
		limit = c.cfg.Scheduling.DefaultTimeout
	}
	if limit == 0 {
		return
	}
	left := limit - max(c.wall.Sub(a.record().Started), 0)
	c.rearm(&a.timer, max(left, least), func() {
		c.abort(t, job.Failed, job.EndTimedOut, fmt.Sprintf("The job ran for longer than its timeout of %v.", limit))
	})
}

// free takes an attempt off its worker.
func (c *Core) free(a *attempt) {
	w := a.worker
	if w == nil {
		return
	}
	w.drop(a)
	c.sched.Stop(a.use)
	a.worker, a.use = nil, nil
	c.restate(w)
}

// detach ends a job's current attempt. One that was never sent leaves no trace. One
// that its worker still holds goes on there.
func (c *Core) detach(t *task, end job.End, message string) {
	a, record := t.attempt, t.attempt.record()
	t.attempt = nil
	c.stop(a.timer)
	c.stopLending(a)
	c.dropUnclaimed(a, record.Worker)
	if !a.sent {
		c.free(a)
		t.status.Attempts = slices.DeleteFunc(t.status.Attempts, func(r job.Attempt) bool { return r.Token == a.Token })
		return
	}
	record.End, record.Ended, record.Message = end, c.wall, message
	if a.worker != nil {
		c.sched.Excuse(a.use)
		t.keepTrackOf(a)
	}
}

func (t *task) keepTrackOf(a *attempt) {
	t.tie().others = append(slices.DeleteFunc(t.tie().others, func(o *attempt) bool { return o.worker == nil }), a)
}
