package queue

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
)

// estimate returns how many jobs are ahead of one that waits for a worker and, if
// some capable worker takes jobs, in how many seconds it is likely to start.
func (q *Queue) estimate(r *jobs.Run) (ahead int, seconds float64, known bool) {
	queue := q.of(r)
	running := q.runningBeside(queue)
	// For a class of which no job has finished, the longest run so far is the best guess.
	longest := map[*specs.Class]time.Duration{}
	for _, a := range running {
		cl := a.Run().Spec().Class()
		longest[cl] = max(longest[cl], q.ranFor(a))
	}
	takes := func(cl *specs.Class) time.Duration {
		if cl == nil {
			return r.Spec().Typical()
		}
		return cmp.Or(cl.Typical, max(longest[cl], r.Spec().Typical()))
	}
	ahead, work := queue.Ahead(r.Seq(), func(headers []string) time.Duration { return takes(q.specs.ClassOf(headers)) })

	slots := queue.Slots()
	if slots == 0 {
		return ahead, 0, false
	}
	ends := make([]float64, len(running))
	for i, a := range running {
		left := takes(a.Run().Spec().Class()) - q.ranFor(a)
		if left <= 0 { // it is overdue, and the longer it has run, the longer it is likely to go on
			left = q.ranFor(a) / 2
		}
		ends[i] = left.Seconds()
	}
	slices.Sort(ends)
	ends = ends[max(len(ends)-slots, 0):] // a large job needs several small ones to end
	if most := queue.Tenant().MaxRunning; most > 0 {
		slots = min(slots, most)
	}
	return ahead, startAfter(ends[:min(len(ends), slots)], slots, ahead, work), true
}

// runningBeside returns the attempts that hold a slot on the workers that could take a job.
func (q *Queue) runningBeside(queue *sched.Queue) (running []*attempts.Attempt) {
	for w := range q.fleet.All() {
		if !w.TakesJobs() || !queue.Suits(w.Member()) {
			continue
		}
		for _, a := range q.attempts.On(w) {
			if a.Current() {
				running = append(running, a)
			}
		}
	}
	return running
}

func (q *Queue) ranFor(a *attempts.Attempt) time.Duration {
	return max(q.Clock.Wall().Sub(a.Entry().Started), 0)
}

// startAfter returns when a slot comes free for the job that follows some others, which
// take work seconds in all. Ends says when the busy slots come free, soonest first. The
// job could not use the other slots so far, so those are taken to come free with the first.
func startAfter(ends []float64, slots, jobs int, work float64) float64 {
	if len(ends) == 0 {
		ends = []float64{0}
	}
	if work == 0 {
		return ends[0]
	}
	each := work / float64(jobs)
	startsBy := func(at, end float64) float64 { return max(math.Floor((at-end)/each)+1, 0) }
	early, late := ends[0], ends[0]+work+each
	for range 60 {
		middle := (early + late) / 2
		starts := float64(slots-len(ends)) * startsBy(middle, ends[0])
		for _, end := range ends {
			starts += startsBy(middle, end)
		}
		if starts > float64(jobs) {
			late = middle
		} else {
			early = middle
		}
	}
	return math.Round(late*1000) / 1000
}
