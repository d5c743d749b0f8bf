package core

import (
	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol"
)

// finish gives a live job its one outcome, and stores that together with its report.
// An attempt that is still current ends as given.
func (c *Core) finish(t *task, state job.State, end job.End, message string) {
	c.vacate(t, end)
	s := t.touch()
	s.State, s.Finished, s.Message = state, c.wall, message
	c.save(t)
	c.report(t)
	c.open.outcomes = append(c.open.outcomes, t)
	c.wakeDependants(t)
}

func (c *Core) fail(t *task, message string) { c.finish(t, job.Failed, job.EndReturned, message) }

// abort finishes a job from outside, and cancels the jobs that it submitted or waits for.
// Waits alone would not do: a restart loses them, and a client has only so many open.
func (c *Core) abort(t *task, state job.State, end job.End, message string) {
	children := append(t.awaited(), t.tied().children...)
	c.finish(t, state, end, message)
	c.forEach(children, func(child *task) {
		if child.live() {
			c.abort(child, job.Cancelled, job.EndCancelled, "The job "+quote(t.id)+", in which this one is nested, was stopped.")
		}
	})
}

// vacate takes a live job out of all that it waits for or holds.
func (c *Core) vacate(t *task, end job.End) {
	c.stopWaiting(t)
	if t.attempt != nil {
		c.detach(t, end, "")
	}
	for _, w := range t.waiting() {
		c.endLoan(w) // before another job takes the slot that this one gives back
	}
	c.unbind(t)
}

// announce tells everyone of an outcome that is stored.
func (c *Core) announce(t *task) {
	if t.gone {
		return
	}
	s := t.status
	c.show(t, s.State)
	c.countOutcome(s.State)
	if !t.announced {
		c.endProgress(t.id)
	}
	for _, a := range t.tied().others {
		c.cancelAttempt(a)
	}
	if t.ties != nil {
		t.others, t.blames, t.spent = nil, nil, nil
	}
	c.answerWaiters(t)
	c.logOutcome(t)
	c.emit(protocol.Event{Type: protocol.JobFinished, Job: t.id, State: s.State.Name(), Message: s.Message})
	c.remember(t)
}

func (c *Core) logOutcome(t *task) {
	line := c.log.Info()
	if line == nil {
		return
	}
	s := t.status
	line.Str("job", t.id).Str("outcome", string(s.State.Name()))
	if by := s.Decisive(); by != nil {
		line.Str("worker", by.Worker)
		if by.Address != "" {
			line.Str("address", by.Address)
		}
	}
	if s.State != job.Succeeded {
		line.Str("reason", cut(s.Message, 1<<10))
	}
	line.Msg("job finished")
}

// cancelAttempt stops an attempt that is of no more use, if its worker can do that.
// Only a stored outcome may lead here: after a crash, the done that follows would count.
func (c *Core) cancelAttempt(a *attempt) {
	if a.worker != nil && a.worker.newer() {
		c.toWorker(a.worker.Peer, protocol.Cancel{Attempt: a.Attempt}.Frames())
	}
}
