package core

import (
	"fmt"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
)

// A wait is what a queued job waits for. Lists of waiting jobs are never searched:
// whoever takes a job from one checks that it still waits for that.
type wait uint8

const (
	forNothing wait = iota
	forWorker       // it is in a scheduler's queue
	forReservation
	forDependencies
	forInputs
	forDelay
	forBackoff
	forHolders  // to show whether they are alive, before an internal error counts
	forProbe    // of the frontend, before an internal error counts
	forFrontend // to come back
)

// ready sends a job that waits for nothing on to the next thing that it must wait for.
func (c *Core) ready(t *task) {
	if t.tied().unmet > 0 {
		t.waits = forDependencies
		return
	}
	if t.kind.Delay > 0 {
		if left := t.kind.Delay - t.age(c.wall); left > 0 {
			c.waitFor(t, forDelay, left, c.ready)
			return
		}
	}
	switch {
	case t.kind.dependant && !c.inputsAtHand(t):
	case t.kind.Reservation != "":
		c.enqueueReserved(t)
	default:
		c.enqueue(t)
	}
}

func (c *Core) waitFor(t *task, what wait, long time.Duration, then func(*task)) {
	t.waits = what
	c.rearm(&t.tie().timer, long, func() {
		t.waits = forNothing
		then(t)
	})
}

// resume readies a job from a list, if it still waits for that.
func (c *Core) resume(t *task, from wait) {
	if t.waits == from {
		t.waits = forNothing
		c.ready(t)
	}
}

// enqueue hands a job to the scheduler, for the workers that have not failed it.
// When all have, it rests first, and may then go to any.
func (c *Core) enqueue(t *task) {
	var shun []string
	if t.status != nil {
		shun = t.status.Shunned()
	}
	q := c.openQueue(t, shun)
	if q.ShunsAll() {
		c.closeQueue(t)
		if !t.rested {
			c.backOff(t)
			return
		}
		q = c.openQueue(t, nil)
	}
	if !q.Feasible() && !c.inFirstGrace() {
		c.closeQueue(t)
		c.fail(t, fmt.Sprintf("No capable worker came back within %v (workers.grace). %s", c.cfg.Workers.Grace, c.whyInfeasible(t.kind)))
		return
	}
	t.waits = forWorker
	c.sched.Add(q, t.seq)
}

func (c *Core) openQueue(t *task, shun []string) *sched.Queue {
	if t.status == nil {
		return t.kind.queue
	}
	ask := t.kind.ask(shun)
	ask.Trust, ask.Isolation = c.trustNeeded(t), c.isolation(t)
	if len(shun) > 0 || t.priority() != t.kind.Priority || ask.Trust > broken || ask.Isolation != sched.Together {
		t.tie().queue = c.sched.Open(ask, t.kind.Tenant, t.priority())
	}
	return t.inQueue()
}

func (t *task) inQueue() *sched.Queue {
	if q := t.tied().queue; q != nil {
		return q
	}
	return t.kind.queue
}

func (c *Core) closeQueue(t *task) {
	if q := t.tied().queue; q != nil {
		c.sched.Close(q)
		t.queue = nil
	}
}

// stopWaiting takes a job out of whatever it waits for.
func (c *Core) stopWaiting(t *task) {
	if t.waits == forWorker {
		c.sched.Remove(t.inQueue(), t.seq)
		c.closeQueue(t)
	}
	c.stop(t.tied().timer)
	t.waits = forNothing
}

// sweepStranded looks again at the jobs that a change in the fleet has left with no
// worker, or with none that has not failed them.
func (c *Core) sweepStranded() {
	if !c.fleetChanged {
		return
	}
	c.fleetChanged = false
	for _, q := range c.sched.Stranded() {
		c.chores = append(c.chores, func() bool {
			t, waiting := c.queued.Get(q.Head())
			if !waiting || !q.ShunsAll() && (q.Feasible() || c.inFirstGrace()) {
				return false
			}
			c.stopWaiting(t)
			c.enqueue(t)
			return true
		})
	}
}
