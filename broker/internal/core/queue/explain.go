package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// Why implements [jobs.Gate].
func (q *Queue) Why(r *jobs.Run) string {
	switch tenant := r.Spec().Queue().Tenant(); {
	case !q.Mode.Placing():
		return q.Mode.WhyNotPlacing()
	case tenant.Capped():
		return fmt.Sprintf("Its tenant runs the %d jobs that it may.", tenant.MaxRunning)
	case !q.of(r).Manned():
		return "No capable worker is connected. One is expected back, within the grace or from a drain."
	case q.of(r).Slots() == 0:
		return "No capable worker takes jobs: each is drained, quarantined, reserved or unreachable."
	}
	return "It waits for a free worker."
}

// Explain implements [gates.Explainer]. It adds the run's position, its estimated start, and
// what keeps each worker from it.
func (q *Queue) Explain(r *jobs.Run, view *api.Waiting) {
	view.Workers = q.obstacles(r)
	view.Reason += describe(view.Workers)
	ahead, seconds, known := q.estimate(r)
	view.Position = ahead + 1
	switch {
	case !q.Mode.Placing():
		view.NoEstimate = q.Mode.WhyNotPlacing()
	case !known:
		view.NoEstimate = "No capable worker takes jobs."
	case view.Workers[stuck] >= q.of(r).Slots(): // such a worker has one slot
		view.NoEstimate = "Each worker that could take it is stuck on a job that has ended."
	case r.Spec().Typical() == 0:
		view.NoEstimate = "Its class has no recent running times."
	default:
		view.EstimatedStart = new(q.Clock.WallIn(seconds))
	}
}

const stuck = "stuck"

// obstacles counts the connected workers by why each does not take a run.
func (q *Queue) obstacles(r *jobs.Run) map[string]int {
	spec, queue := r.Spec(), q.of(r)
	counts, unfit := map[string]int{}, map[*registry.Profile]string{}
	for w := range q.fleet.All() {
		why, known := unfit[w.Profile()]
		if !known {
			why = spec.Unfit(w.Profile())
			unfit[w.Profile()] = why
		}
		switch {
		case why != "":
		case slices.Contains(queue.Shunned(), w.Key()):
			why = "has failed it"
		case w.TakesJobs() && w.Trust() < queue.Trust():
			why = "not trusted with its last attempt"
		case w.TakesJobs() && !w.Reserved() && q.attempts.Stuck(w):
			why = stuck
		default:
			why = w.Obstacle()
		}
		counts[why]++
	}
	return counts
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
