package sched

import (
	"sort"
	"time"
)

// A backlog is some queued jobs, and the seconds for which they will occupy the workers
// in question.
type backlog struct {
	jobs    int
	seconds float64
}

func (b *backlog) add(jobs int, each float64) {
	b.jobs += jobs
	b.seconds += float64(jobs) * each
}

// A rival is another tenant's backlog at the priority of the job in question.
type rival struct {
	backlog
	next bool // its next job goes first
}

// Ahead estimates what starts before a job on the workers that can run it: how many jobs,
// and for how many seconds in all. It asks takes for the running time of a class.
func (q *Queue) Ahead(seq uint64, takes func(headers []string) time.Duration) (jobs int, seconds float64) {
	var higher, own backlog
	rivals := map[*Tenant]rival{}
	mine := rank{q.priority, q.lane.share(), seq}
	for g, part := range q.overlaps() {
		for c := range g.classes {
			each := takes(c.headers).Seconds() * part
			for o := range c.queues {
				switch {
				case o.head == 0 || o.priority < q.priority:
				case o.priority > q.priority:
					higher.add(o.jobs.Len(), each)
				case o.tenant == q.tenant:
					own.add(o.countBefore(seq), each)
				default:
					r := rivals[o.tenant]
					r.add(o.jobs.Len(), each)
					r.next = r.next || rank{o.priority, o.lane.share(), o.head}.before(mine)
					rivals[o.tenant] = r
				}
			}
		}
	}
	jobs, seconds = higher.jobs+own.jobs, higher.seconds+own.seconds
	for t, r := range rivals {
		// While the job's tenant works through its own jobs, a rival gets time by its weight.
		ratio := t.Weight / q.tenant.Weight
		turns, granted := int(float64(own.jobs)*ratio), own.seconds*ratio
		if r.next {
			turns, granted = turns+1, granted+r.seconds/float64(r.jobs)
		}
		jobs, seconds = jobs+min(r.jobs, turns), seconds+min(r.seconds, granted)
	}
	return jobs, seconds
}

// Position returns a job's place among those that want the same workers, where 1
// is next. Across tenants it is an estimate, which takes jobs to be equally long.
func (q *Queue) Position(seq uint64) int {
	jobs, _ := q.Ahead(seq, func([]string) time.Duration { return 0 })
	return jobs + 1
}

// overlaps returns the groups that share a pool with the queue. For each, it gives the
// part of its slots that are shared, since its other slots take the rest of its jobs.
func (q *Queue) overlaps() map[*group]float64 {
	slots := func(p *Pool) float64 { return float64(p.available * p.Profile.Slots) }
	parts := map[*group]float64{q.class.group: 0}
	q.eachPool(func(p *Pool) {
		for _, l := range p.links {
			parts[l.group] += slots(p)
		}
	})
	for g, shared := range parts {
		all := 0.0
		g.pools.each(func(l *link) { all += slots(l.pool) })
		parts[g] = shared / max(all, 1)
	}
	return parts
}

func (q *Queue) countBefore(seq uint64) int {
	if q.head >= seq {
		return 0
	}
	return sort.Search(q.jobs.Len(), func(i int) bool {
		at, _ := q.jobs.GetAt(i)
		return at >= seq
	})
}
