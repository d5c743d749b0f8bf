package queue

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
)

// MostFailures returns how many counted failures end a run.
func (q *Queue) MostFailures(r *jobs.Run) int {
	if r.Spec().SetsRetries() {
		return r.Spec().Retries + 1
	}
	return q.Config.Workers.MaxRequestFailures
}

// OnLastTry says whether one more counted failure ends a run.
func (q *Queue) OnLastTry(r *jobs.Run) bool {
	return r.Failures()+1 >= q.MostFailures(r)
}

// trustNeeded returns the least trust of a worker that may have a run's next attempt. Only the
// last attempt of a run that has failed before needs any: the best there is.
//
// For that attempt, a healthy worker that has failed the run is a better choice than a failing
// worker that has not. If there are only those two, the run backs off and goes to the healthy one.
func (q *Queue) trustNeeded(r *jobs.Run) sched.Trust {
	if len(r.Attempts()) == 0 || !q.OnLastTry(r) {
		return fleet.Broken
	}
	shunned := r.Status().Shunned()
	if r.Failures() == 0 && len(shunned) == 0 {
		return fleet.Broken
	}
	fresh, some := r.Spec().Queue().BestTrust(shunned)
	if best, _ := r.Spec().Queue().BestTrust(nil); !some || fresh < fleet.Untested && best == fleet.Healthy {
		return best
	}
	return fresh
}

// isolation keeps apart the runs that were on a worker when it died, since any of them may have
// killed it. On its last attempt such a run is alone, so that no other job can cost it that attempt.
func (q *Queue) isolation(r *jobs.Run) sched.Isolation {
	switch {
	case !slices.ContainsFunc(r.Attempts(), func(a records.Attempt) bool { return a.End == records.EndLost }):
		return sched.Together
	case q.OnLastTry(r):
		return sched.Alone
	}
	return sched.Apart
}

// Isolate does the same for a run that a worker has claimed.
func (q *Queue) Isolate(r *jobs.Run, use *sched.Use) { q.sched.Isolate(use, q.isolation(r)) }
