package core

import (
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/job"
)

// An attempt is free when the job is not to blame for its end. The job may be the cause all
// the same, as when it makes each worker shut down, so past these bounds such attempts count.
// The broker's own restarts and pauses, and dispatches that it could not send, are always free.
const (
	mostFree        = 20
	mostUndelivered = 2
)

// freeAttempts counts a job's free attempts since the broker started.
type freeAttempts struct {
	used, undelivered uint8
	outage            uint32 // the last one that excused it; all its attempts in one outage count as one
}

// take uses up one free attempt, and says whether there was one.
func (f *freeAttempts) take() bool {
	if f.used == mostFree {
		return false
	}
	f.used++
	return true
}

// giveBack ends an attempt whose worker has left.
func (c *Core) giveBack(a *attempt, why string) {
	if a.current() && a.sent && !a.task.tie().free.take() {
		c.lose(a, fmt.Sprintf("%s The job has had its %d free attempts.", why, mostFree), false)
	} else {
		c.takeBack(a, why)
	}
}

// neverReached ends an attempt that its worker says it never got. If that keeps happening,
// the worker gives up on the broker while the job is still crossing a slow link.
func (c *Core) neverReached(a *attempt) {
	const why = "The job never reached its worker."
	if !a.current() || a.sentAt <= c.pausedAt+c.window() {
		c.takeBack(a, why)
		return
	}
	if free := &a.task.tie().free; free.undelivered < mostUndelivered {
		free.undelivered++
		c.takeBack(a, why)
		return
	}
	c.lose(a, fmt.Sprintf("%s That has happened before, so the link may be too slow for its %d bytes.", why, len(a.task.request)), false)
}

// spared says whether a job's last attempt is given back, because it went to a worker
// that was failing other jobs too, or died with other jobs on it.
func (c *Core) spared(f failure, record *job.Attempt) bool {
	t := f.task
	if record.End == job.EndLost {
		return f.crowded && c.cfg.Workers.MaxRequestFailures > 1 && t.tie().free.take()
	}
	if !f.wasFailing || t.kind.Reservation != "" {
		return false
	}
	best, _ := t.kind.queue.BestTrust(t.status.Shunned())
	return best >= untested && t.tie().free.take()
}
