package core

import (
	"cmp"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/verdicts"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Cancel ends a live job. The frontend is told that it failed, and why.
func (c *Core) Cancel(id, reason string) error {
	r, err := c.history.Get(id)
	if err != nil {
		return err
	}
	if !r.Live() {
		return refusal.New(refusal.ErrConflict, "The job %s has finished: it is %s.", clip.Quote(id), r.State().Name())
	}
	message := "An operator cancelled the job."
	if reason != "" {
		message = "An operator cancelled the job: " + reason
	}
	c.cancel(r, clip.To(message, c.env.Config.Limits.ResultBytes))
	return nil
}

// Retry starts a new run of a finished job, with the priority that an operator gave the last.
// Like every change by an operator, it stays in force if its commit fails.
func (c *Core) Retry(id string) error { return c.retry(id, Caller{}) }

func (c *Core) retry(id string, by Caller) error {
	previous, err := c.history.Get(id)
	switch {
	case err != nil:
		return err
	case previous.Phase() != jobs.Finished:
		return refusal.New(refusal.ErrConflict, "The job %s is %s, and only a finished job can be retried.", clip.Quote(id), previous.Shown().Name())
	case previous.Found():
		return refusal.New(refusal.ErrConflict, "The job %s was not submitted to this broker, so its payload is unknown.", clip.Quote(id))
	case previous.Status().Slim:
		return refusal.New(refusal.ErrConflict, "The history no longer has the payload of the job %s.", clip.Quote(id))
	case previous.Request().Origin() == records.Rebuild:
		return refusal.New(refusal.ErrConflict, "The job %s rebuilds an output, and runs again by itself when that is needed.", clip.Quote(id))
	}
	agent := c.For(by)
	eval := agent.inTenant(previous.Request().Eval())
	if err := cmp.Or(agent.checkReach(eval), graph.CheckRetry(previous, agent)); err != nil {
		return err
	}
	r, err := c.admit(eval, previous, verdicts.Verdict{By: by}, previous.Request().AllLabels())
	if err != nil {
		return err
	}
	c.jobs.Promise(r)
	c.noteAccepted(r, previous)
	if s := previous.Status(); s.HasPriority && r.Live() {
		c.prioritize(r, s.Priority)
	}
	return nil
}

// SetPriority changes the priority of a job that waits.
func (c *Core) SetPriority(id string, priority int) error {
	r, err := c.history.Get(id)
	if err != nil {
		return err
	}
	if priority < -protocol.MaxPriority || priority > protocol.MaxPriority {
		return refusal.New(refusal.ErrInvalid, "A priority is a whole number from %d to %d.", -protocol.MaxPriority, protocol.MaxPriority)
	}
	if !r.Live() || r.Shown() != records.Queued {
		return refusal.New(refusal.ErrConflict, "The job %s is %s, and only a queued job has a priority.", clip.Quote(id), r.State().Name())
	}
	c.prioritize(r, priority)
	return nil
}

func (c *Core) prioritize(r *jobs.Run, priority int) {
	r.Status().HasPriority, r.Status().Priority = true, priority
	c.jobs.Save(r)
	c.queue.Reorder(r)
	c.ahead.Reorder(r)
	c.gates.Resume(r, c.permits)
}

// SetFrozen makes the broker reject new jobs, or take them again. Queued ones still run.
func (c *Core) SetFrozen(frozen bool) { c.env.Mode.SetFrozen(frozen) }

// SetPaused makes the broker start no jobs, or start them again. New ones are still accepted.
func (c *Core) SetPaused(paused bool) { c.env.Mode.SetPaused(paused) }

// Drain lets the workers with a name finish their jobs, and gives them no more.
func (c *Core) Drain(name string) error {
	if err := c.checkKnown(name); err != nil {
		return err
	}
	return c.fleet.Drain(name)
}

// Resume undoes a drain, and lifts a quarantine.
func (c *Core) Resume(name string) error {
	if err := c.checkKnown(name); err != nil {
		return err
	}
	c.fleet.Resume(name)
	return nil
}

// checkKnown also passes a worker that ran a job at the restart, and has yet to reconnect.
func (c *Core) checkKnown(name string) error {
	if c.fleet.Knows(name) || len(c.claims.Unclaimed(name)) > 0 {
		return nil
	}
	return c.fleet.Unknown(name)
}

// Reserve picks a worker and sets it aside, in one step.
func (c *Core) Reserve(request api.ReservationRequest, token string) (api.Reservation, error) {
	return c.reservations.Reserve(request, token)
}

// Renew starts a reservation's time again. An empty ttl keeps the one that it has.
func (c *Core) Renew(name, token, ttl string) (api.Reservation, error) {
	return c.reservations.Renew(name, token, ttl)
}

// Release ends a reservation. Its running job goes on, and its queued jobs fail.
func (c *Core) Release(name, token string) error { return c.reservations.Release(name, token) }

// Replay sends a parked report again.
func (c *Core) Replay(id uint64) error { return c.reports.Replay(id) }

// Discard deletes a report that is parked, or that waits to be sent.
func (c *Core) Discard(id uint64) error { return c.reports.Discard(id) }
