package core

import (
	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol"
)

func (c *Core) find(id string) (*task, error) {
	if t := c.jobs[id]; t != nil {
		return t, nil
	}
	return nil, refuse(ErrNotFound, "No job has the ID %s.", quote(id))
}

// Cancel ends a live job. The frontend is told that it failed, and why.
func (c *Core) Cancel(id, reason string) error {
	t, err := c.find(id)
	if err != nil {
		return err
	}
	if !t.live() {
		return refuse(ErrConflict, "The job %s has finished: it is %s.", quote(id), t.state().Name())
	}
	message := "An operator cancelled the job."
	if reason != "" {
		message = "An operator cancelled the job: " + reason
	}
	c.abort(t, job.Cancelled, job.EndCancelled, cut(message, c.cfg.Limits.ResultBytes))
	return nil
}

// Retry starts a new run of a finished job.
func (c *Core) Retry(id string) error {
	previous, err := c.find(id)
	switch {
	case err != nil:
		return err
	case !previous.shown.Final():
		return refuse(ErrConflict, "The job %s is %s, and only a finished job can be retried.", quote(id), previous.shown.Name())
	case previous.request.Origin() == job.Found:
		return refuse(ErrConflict, "The job %s was not submitted to this broker, so its payload is unknown.", quote(id))
	}
	if err := c.checkRetry(previous); err != nil {
		return err
	}
	t, err := c.admit(previous.request.Eval(), previous, "", previous.request.AllLabels())
	if err != nil {
		return err
	}
	// Like every change by an operator, it stays in force if its commit fails.
	c.accept(verdict{task: t, previous: previous})
	t.unstored = true
	c.onceStored(func() { t.unstored = false })
	return nil
}

// SetPriority changes the priority of a job that waits.
func (c *Core) SetPriority(id string, priority int) error {
	t, err := c.find(id)
	if err != nil {
		return err
	}
	if priority < -protocol.MaxPriority || priority > protocol.MaxPriority {
		return refuse(ErrInvalid, "A priority is a whole number from %d to %d.", -protocol.MaxPriority, protocol.MaxPriority)
	}
	if t.state() != job.Queued {
		return refuse(ErrConflict, "The job %s is %s, and only a queued job has a priority.", quote(id), t.state().Name())
	}
	t.touch().HasPriority, t.status.Priority = true, priority
	c.save(t)
	if t.waits == forWorker {
		c.stopWaiting(t)
		c.enqueue(t)
	}
	return nil
}
