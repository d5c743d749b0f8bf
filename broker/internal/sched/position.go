package sched

import "sort"

// rivalLimit bounds the work of one call of Position.
const rivalLimit = 20_000

// Position returns a job's place among those that want the same workers, where 1
// is next. Across tenants it is an estimate, which takes jobs to be equally long.
func (q *Queue) Position(seq uint64) int {
	var higher, own int
	others := map[*Tenant]int{}
	ahead := map[*Tenant]bool{}
	mine := rank{q.priority, q.tenant.share, seq}
	for o := range q.rivals() {
		switch {
		case o.priority > q.priority:
			higher += o.jobs.Len()
		case o.priority < q.priority:
		case o.tenant == q.tenant:
			own += o.countBefore(seq)
		default:
			others[o.tenant] += o.jobs.Len()
			ahead[o.tenant] = ahead[o.tenant] || o.rank().before(mine)
		}
	}
	position := higher + own + 1
	for t, queued := range others {
		turns := int(float64(own) * t.Weight / q.tenant.Weight)
		if ahead[t] {
			turns++
		}
		position += min(queued, turns)
	}
	return position
}

// Shunned returns the keys of the members that the queue's jobs are kept from.
func (q *Queue) Shunned() []string { return q.demand.Shun }

// rivals returns the queues with jobs that share a pool with this one, itself included.
func (q *Queue) rivals() map[*Queue]struct{} {
	rivals := map[*Queue]struct{}{q: {}}
	budget := rivalLimit
	for _, l := range q.demand.links {
		for d := range l.pool.links {
			for o := range d.queues {
				if budget--; budget < 0 {
					return rivals
				}
				if o.head != 0 {
					rivals[o] = struct{}{}
				}
			}
		}
	}
	return rivals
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
