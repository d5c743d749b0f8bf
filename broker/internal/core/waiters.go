package core

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// waitLife is how long a wait lasts unless its client repeats it.
const waitLife = 10 * time.Second

type waiterKey struct {
	peer string
	task *task
}

// A waiter is a client that waits for a job's outcome. If the client is itself a
// running job, that lends its slot meanwhile.
type waiter struct {
	waiterKey
	lenders []*attempt
	timer   *timer
}

func (c *Core) await(peer string, m protocol.Wait) {
	t, err := c.find(m.ID)
	if err == nil && t.shown.Final() {
		c.toClient(peer, t.outcome().Frames())
		return
	}
	w := c.waiters[waiterKey{peer, t}]
	if err == nil && w == nil && len(c.waiters) >= c.cfg.Limits.Waiters {
		err = fmt.Errorf("%d clients wait for outcomes already (limits.waiters)", len(c.waiters))
	}
	if err != nil {
		c.toClient(peer, protocol.Outcome{ID: m.ID, State: protocol.Unknown, Message: err.Error()}.Frames())
		return
	}
	if w == nil {
		w = &waiter{waiterKey: waiterKey{strings.Clone(peer), t}}
		c.waiters[w.waiterKey], t.tie().waiters = w, append(t.tie().waiters, w)
	}
	c.rearm(&w.timer, waitLife, func() {
		t.waiters = slices.DeleteFunc(t.waiters, func(o *waiter) bool { return o == w })
		c.dismiss(w)
	})
	if parent := c.jobs[m.Parent]; parent != nil && parent != t && t.live() {
		// A wait names no attempt, and one that kept its slot could block the job that it waits for.
		c.lend(parent.attempt, w)
		for _, a := range parent.tied().others {
			c.lend(a, w)
		}
	}
}

func (t *task) outcome() protocol.Outcome {
	if !t.accepted {
		return protocol.Outcome{ID: t.id, State: protocol.Unknown, Message: "The job was not accepted."}
	}
	return protocol.Outcome{ID: t.id, State: t.status.State.Name(), Message: t.status.Message, Result: t.status.Result}
}

func (c *Core) answerWaiters(t *task) {
	for _, w := range t.tied().waiters {
		c.toClient(w.peer, t.outcome().Frames())
		c.dismiss(w)
	}
	if t.ties != nil {
		t.waiters = nil
	}
}

func (c *Core) dismiss(w *waiter) {
	c.stop(w.timer)
	delete(c.waiters, w.waiterKey)
	c.endLoan(w)
}

func (c *Core) endLoan(w *waiter) {
	lenders := w.lenders
	w.lenders = nil
	for _, a := range lenders {
		if a.awaits = slices.DeleteFunc(a.awaits, func(o *waiter) bool { return o == w }); len(a.awaits) == 0 {
			c.setLent(a, false)
		}
	}
}

// lend gives back the slot and the CPU of an attempt, which may be nil, while it waits.
func (c *Core) lend(a *attempt, w *waiter) {
	if a != nil && a.sent && a.worker != nil && a.worker.newer() && !slices.Contains(w.lenders, a) {
		w.lenders, a.awaits = append(w.lenders, a), append(a.awaits, w)
		c.setLent(a, true)
	}
}

func (c *Core) setLent(a *attempt, lent bool) {
	if a.worker != nil {
		c.sched.Lend(a.use, lent)
		c.nudgeWorker(a.worker)
		if r := c.reservationOf(a.task); r != nil {
			c.nudge(r)
		}
	}
}

func (c *Core) stopLending(a *attempt) {
	if len(a.awaits) == 0 {
		return
	}
	for _, w := range a.awaits {
		w.lenders = slices.DeleteFunc(w.lenders, func(o *attempt) bool { return o == a })
	}
	a.awaits = nil
	c.setLent(a, false)
}

// awaited returns the jobs for which a running one lends its slot.
func (t *task) awaited() []*task {
	if t.attempt == nil {
		return nil
	}
	var children []*task
	for _, w := range t.attempt.awaits {
		children = append(children, w.task)
	}
	return children
}
