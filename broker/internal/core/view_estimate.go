package core

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"
)

// estimateWait returns how many jobs are ahead of one that waits for a worker and, if
// some capable worker takes jobs, in how many seconds it is likely to start.
func (c *Core) estimateWait(t *task) (ahead int, seconds float64, known bool) {
	q := t.inQueue()
	running := c.runningBeside(t)
	// For a class of which no job has finished, the longest run so far is the best guess.
	longest := map[*class]time.Duration{}
	for _, a := range running {
		cl := a.task.kind.class
		longest[cl] = max(longest[cl], c.ranFor(a))
	}
	takes := func(cl *class) time.Duration {
		if cl == nil {
			return t.kind.class.typical
		}
		return cmp.Or(cl.typical, max(longest[cl], t.kind.class.typical))
	}
	ahead, work := q.Ahead(t.seq, func(headers []string) time.Duration { return takes(c.classes[strings.Join(headers, " ")]) })

	slots := q.Slots()
	if slots == 0 {
		return ahead, 0, false
	}
	ends := make([]float64, len(running))
	for i, a := range running {
		left := takes(a.task.kind.class) - c.ranFor(a)
		if left <= 0 { // it is overdue, and the longer it has run, the longer it is likely to go on
			left = c.ranFor(a) / 2
		}
		ends[i] = left.Seconds()
	}
	slices.Sort(ends)
	ends = ends[max(len(ends)-slots, 0):] // a large job needs several small ones to end
	if most := q.Tenant().MaxRunning; most > 0 {
		slots = min(slots, most)
	}
	return ahead, startAfter(ends[:min(len(ends), slots)], slots, ahead, work), true
}

// runningBeside returns the attempts that hold a slot on the workers that could take a job.
func (c *Core) runningBeside(t *task) (running []*attempt) {
	for _, w := range c.workers {
		if !w.takesJobs() || !t.inQueue().Suits(w.member) {
			continue
		}
		for _, a := range w.held {
			if a.current() {
				running = append(running, a)
			}
		}
	}
	return running
}

func (c *Core) ranFor(a *attempt) time.Duration { return max(c.wall.Sub(a.record().Started), 0) }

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
