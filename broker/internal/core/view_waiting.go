package core

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// whyWaiting gives the reason for a queued job's wait that takes no search.
func (c *Core) whyWaiting(t *task) string {
	switch t.waits {
	case forDependencies:
		return fmt.Sprintf("It waits for %d of the jobs that it comes after.", t.unmet)
	case forInputs:
		return "No connected worker holds one of its inputs."
	case forDelay:
		return fmt.Sprintf("It is delayed by %v.", t.kind.Delay)
	case forBackoff:
		return "It rests before a retry, since every capable worker has failed it."
	case forHolders:
		return "It failed without its inputs, and waits to see whether their holders are alive."
	case forProbe:
		return "It failed, and waits for a check of the frontend."
	case forFrontend:
		return "It failed while the frontend was down, and waits for that to come back."
	case forNothing:
		return "Its outcome is being stored."
	default:
	}
	switch tenant := t.kind.queue.Tenant(); {
	case c.control.paused:
		return "The broker is paused."
	case c.stopping:
		return "The broker is stopping."
	case c.storeErr != nil:
		return "The broker's store is failing."
	case t.waits == forReservation:
		return "It waits for its turn in the reservation " + quote(t.kind.Reservation) + "." + c.reservationOf(t).obstacle()
	case tenant.Capped():
		return fmt.Sprintf("Its tenant runs the %d jobs that it may.", tenant.MaxRunning)
	case !t.inQueue().Manned():
		return "No capable worker is connected. One is expected back, within the grace or from a drain."
	}
	return "It waits for a free worker."
}

// explainWait adds the job's position, its estimated start and what keeps each worker from it.
func (c *Core) explainWait(t *task, view *api.Waiting) {
	switch t.waits {
	case forDelay, forBackoff:
		view.EstimatedStart = new(c.wallAt(t.timer.at))
	case forReservation:
		r := c.reservationOf(t)
		if r == nil {
			return
		}
		view.Position = r.position(t)
		if r.obstacle() == "" { // its jobs run one at a time, and the running one is taken to be half done
			c.estimateStart(t, view, (float64(view.Position)-0.5)*t.kind.class.typical.Seconds())
		}
	case forWorker:
		view.Workers = c.obstacles(t)
		view.Reason += describe(view.Workers)
		ahead, wait, known := c.estimateWait(t)
		if view.Position = ahead + 1; known {
			c.estimateStart(t, view, wait)
		}
	default:
	}
}

func (c *Core) estimateStart(t *task, view *api.Waiting, seconds float64) {
	if t.kind.class.typical > 0 && c.placing() {
		view.EstimatedStart = new(c.wallAt(c.now + time.Duration(min(seconds, 1e9)*float64(time.Second))))
	}
}

// obstacle says what, other than their order, holds up the jobs of a reservation, which may be nil.
func (r *reservation) obstacle() string {
	switch {
	case r == nil:
	case r.worker == nil:
		return " Its worker " + quote(r.workerName) + " is not connected."
	case !r.worker.takesJobs():
		return " Its worker " + quote(r.workerName) + " is " + r.worker.obstacle(nil, 0) + "."
	}
	return ""
}

// obstacles counts the connected workers by why each does not take a job.
func (c *Core) obstacles(t *task) map[string]int {
	counts := map[string]int{}
	unfit := map[*profile]string{}
	shunned := t.inQueue().Shunned()
	for _, w := range c.workers {
		why, known := unfit[w.profile]
		if !known {
			why = w.Profile.Mismatch(t.kind.headers, t.kind.Avoid)
			if _, short := w.Profile.Amounts(t.kind.Needs); why == "" && short != "" {
				why = "has too little " + short
			}
			unfit[w.profile] = why
		}
		counts[cmp.Or(why, w.obstacle(shunned, t.inQueue().Trust()))]++
	}
	return counts
}

func (w *worker) obstacle(shunned []string, needed sched.Trust) string {
	switch {
	case slices.Contains(shunned, w.key):
		return "has failed it"
	case w.unreachable:
		return "unreachable"
	case !w.takesJobs():
		return string(w.state)
	case w.trust < needed:
		return "not trusted with its last attempt"
	case w.asks.unconfirmed:
		return "still registering"
	case w.record.resting:
		return "resting after failures"
	case w.member.Held():
		return "kept for a large job"
	case len(w.Reservations()) > 0:
		return "reserved"
	}
	return string(w.state)
}

func describe(counts map[string]int) string {
	if len(counts) == 0 {
		return ""
	}
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%s (%d)", reason, counts[reason])
	}
	return " Workers: " + strings.Join(reasons, ", ") + "."
}
