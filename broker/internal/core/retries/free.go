package retries

import (
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// An attempt is free when the job is not to blame for its end. The job may be the cause all
// the same, as when it makes each worker shut down, so past these bounds such attempts count.
// The broker's own restarts and stalls, and dispatches that it could not send, are always free.
const (
	mostFree        = 20
	mostUndelivered = 2
)

// freeAttempts counts a run's free attempts.
type freeAttempts struct {
	used, undelivered int
	outage            int // the last one that excused it; all its attempts in one outage count as one
}

// takeFree uses up one of a run's free attempts, and says whether it had one.
func (rs *Retries) takeFree(r *jobs.Run) bool {
	free := &rs.past(r).free
	if free.used == mostFree {
		return false
	}
	free.used++
	return true
}

// GiveBack ends an attempt whose worker has left.
func (rs *Retries) GiveBack(a *attempts.Attempt, why string) {
	if a.Current() && a.Sent() && !rs.takeFree(a.Run()) {
		rs.Lose(a, fmt.Sprintf("%s The job has had its %d free attempts.", why, mostFree), false)
	} else {
		rs.TakeBack(a, why)
	}
}

// NotThere is the message of an attempt that its worker says it never got.
const NotThere = "The job never reached its worker."

// NeverReached ends such an attempt. If that keeps happening, the worker is giving up on the
// broker while the job is still crossing a slow link.
func (rs *Retries) NeverReached(a *attempts.Attempt) {
	if !a.Current() || a.SentAhead() || a.SentAt() <= rs.Clock.StalledAt()+rs.Clock.Window() {
		rs.TakeBack(a, NotThere)
		return
	}
	if free := &rs.past(a.Run()).free; free.undelivered < mostUndelivered {
		free.undelivered++
		rs.TakeBack(a, NotThere)
		return
	}
	rs.Lose(a, fmt.Sprintf("%s That has happened before, so the link may be too slow for its %d bytes.", NotThere, len(a.Run().Request())), false)
}

// spare says whether a run gets its last attempt again, because that went to a worker which
// was failing other jobs too, or which died with other jobs on it.
func (rs *Retries) spare(f failure, entry *records.Attempt) bool {
	r := f.run
	if entry.End == records.EndLost && f.crowded && rs.queue.MostFailures(r) > 1 {
		return rs.takeFree(r)
	}
	if !f.wasFailing || r.Spec().Reservation != "" || r.Spec().SetsRetries() {
		return false
	}
	fresh, _ := r.Spec().Queue().BestTrust(r.Status().Shunned())
	best, _ := r.Spec().Queue().BestTrust(nil)
	return (fresh >= fleet.Untested || best == fleet.Healthy) && rs.takeFree(r)
}
