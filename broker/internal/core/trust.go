package core

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
)

// A worker that fails at once is always free, so it would take the whole queue before any
// job could succeed elsewhere and prove it broken. Two things act sooner than a quarantine:
// it rests between jobs, and a job's last attempt goes to the most trusted worker there is.
const (
	broken   sched.Trust = iota // it fails job after job, and has never finished one or fails good ones
	doubtful                    // it fails, but that may be the jobs' fault
	untested                    // no job has ended on it
	healthy                     // it has finished a job, and is not failing
)

const (
	// failingAfter is how many different jobs in a row a worker fails before it is slowed.
	failingAfter = 2
	firstRest    = 25 * time.Millisecond
	longestRest  = time.Second
	// restWithoutEvidence bounds the rests of a worker whose failures may all be the jobs'
	// fault, so that such jobs hold up no others for long. Slow classes get more.
	restWithoutEvidence = 5 * time.Second
)

// A standing is how a worker's recent jobs have ended.
type standing struct {
	proven     bool   // it has finished a job
	failures   int    // different jobs since then that ended in an internal error
	lastFailed uint64 // the latest of them
	rested     time.Duration
}

func (r *record) trust() sched.Trust {
	switch {
	case r.proven && r.failures < failingAfter:
		return healthy
	case r.failures == 0:
		return untested
	case r.accused() || !r.proven && r.failures >= failingAfter:
		return broken
	}
	return doubtful
}

// accused says whether a job that failed on the worker has succeeded elsewhere.
func (r *record) accused() bool { return r.evidence+r.quarantines > 0 }

// retrust tells the scheduler of a change in a worker's trust.
func (c *Core) retrust(w *worker) {
	if trust := w.record.trust(); trust != w.trust && w.state != "" {
		c.fleetChanged = c.fleetChanged || trust < w.trust // a last attempt may have waited for it
		w.trust = trust
		c.sched.SetTrust(w.member, trust)
	}
}

// noteFailure counts an internal error against a worker, and slows it if another could do better.
func (c *Core) noteFailure(w *worker, t *task) {
	r := &w.record
	if w.state == "" || r.lastFailed == t.seq {
		return
	}
	r.failures, r.lastFailed = r.failures+1, t.seq
	c.retrust(w)
	if r.failures < failingAfter || r.resting || t.kind.Reservation != "" {
		return
	}
	// A job that has failed elsewhere too says little about this worker.
	mayBeTheJobs := t.status.Failures > 0 || r.rested >= max(restWithoutEvidence, 2*t.kind.class.typical)
	if best, _ := t.kind.queue.BestTrust(nil); best <= w.trust || mayBeTheJobs && !r.accused() {
		return
	}
	rest := min(firstRest<<min(r.failures-failingAfter, 8), longestRest)
	r.resting, r.rested = true, r.rested+rest
	c.restate(w)
	c.rearm(&r.timer, rest, func() {
		r.resting = false
		c.restate(w)
	})
}

// onLastRetry says whether a job has failed before, and fails for good if it does so again.
func (c *Core) onLastRetry(t *task) bool {
	return t.status != nil && c.onLastTry(t) && (t.status.Failures > 0 || len(t.status.Shunned()) > 0)
}

// trustNeeded returns the least trust of a worker that may have a job's next attempt. A healthy
// worker that has failed the job is a better choice for the last one than a failing worker
// that has not. If there are only those two kinds, the job backs off and goes to the healthy one.
func (c *Core) trustNeeded(t *task) sched.Trust {
	if !c.onLastRetry(t) {
		return broken
	}
	fresh, some := t.kind.queue.BestTrust(t.status.Shunned())
	if best, _ := t.kind.queue.BestTrust(nil); !some || fresh < untested && best == healthy {
		return best
	}
	return fresh
}

// trustedWith looks once more at the scheduler's choice, since a better worker may have
// turned up while the job was queued.
func (c *Core) trustedWith(w *worker, t *task) bool { return w.trust >= c.trustNeeded(t) }

// isolation keeps apart the jobs that were running when a worker died, since any of them
// may have killed it. On its last attempt such a job runs alone, so that no other can cost it that.
func (c *Core) isolation(t *task) sched.Isolation {
	switch {
	case !slices.ContainsFunc(t.attempts(), func(a job.Attempt) bool { return a.End == job.EndLost }):
		return sched.Together
	case c.onLastTry(t):
		return sched.Alone
	}
	return sched.Apart
}
