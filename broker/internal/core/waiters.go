package core

import (
	"container/list"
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
	inList  *list.Element // in its job's waiters
}

// A child is a job that a running job waits for, on one connection or several.
type child struct {
	task    *task
	waiters []*waiter
}

func (t *task) waiting() []*waiter {
	var waiters []*waiter
	for e := t.tied().waiters.Front(); e != nil; e = e.Next() {
		waiters = append(waiters, e.Value.(*waiter))
	}
	return waiters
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
		c.waiters[w.waiterKey], w.inList = w, t.tie().waiters.PushBack(w)
	}
	c.rearm(&w.timer, waitLife, func() { c.dismiss(w) })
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
	for _, w := range t.waiting() {
		c.toClient(w.peer, t.outcome().Frames())
		c.dismiss(w)
	}
}

func (c *Core) dismiss(w *waiter) {
	c.stop(w.timer)
	delete(c.waiters, w.waiterKey)
	w.task.waiters.Remove(w.inList)
	c.endLoan(w)
}

func (c *Core) endLoan(w *waiter) {
	lenders := w.lenders
	w.lenders = nil
	for _, a := range lenders {
		awaited, _ := a.awaits.Get(w.task.seq)
		awaited.waiters = slices.DeleteFunc(awaited.waiters, func(o *waiter) bool { return o == w })
		if len(awaited.waiters) == 0 {
			a.awaits.Delete(w.task.seq)
		}
		if a.awaits.Len() == 0 {
			c.setLent(a, false)
		}
	}
}

// lend gives back the slot and the CPU of an attempt, which may be nil, while it waits.
func (c *Core) lend(a *attempt, w *waiter) {
	if a != nil && a.sent && a.worker != nil && a.worker.newer() && !slices.Contains(w.lenders, a) {
		awaited, known := a.awaits.Get(w.task.seq)
		if !known {
			awaited = &child{task: w.task}
			a.awaits.Set(w.task.seq, awaited)
		}
		w.lenders, awaited.waiters = append(w.lenders, a), append(awaited.waiters, w)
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
	if a.awaits.Len() == 0 {
		return
	}
	for _, awaited := range a.awaits.Values() {
		for _, w := range awaited.waiters {
			w.lenders = slices.DeleteFunc(w.lenders, func(o *attempt) bool { return o == a })
		}
	}
	a.awaits.Clear()
	c.setLent(a, false)
}

// awaited returns the jobs for which a running one lends its slot.
func (t *task) awaited() []*task {
	if t.attempt == nil {
		return nil
	}
	var children []*task
	for _, awaited := range t.attempt.awaits.Values() {
		children = append(children, awaited.task)
	}
	return children
}
