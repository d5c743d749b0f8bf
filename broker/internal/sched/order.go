package sched

import "slices"

// mostYields bounds the tenants that one search passes over.
const mostYields = 8

// A turn is a job's right to start next. The lane that has won it may be another lane
// of the same tenant.
type turn struct {
	queue *Queue // nil if there is no job
	won   *lane
}

// A search looks for a worker's next job among those within a limit that pass a test.
type search struct {
	limit   *size
	test    func(*Queue) bool
	yielded []*Tenant
}

// firstFor returns the first job that a search finds in the groups of a pool.
// The first lane in any of them decides the tenant, and that tenant's oldest job goes,
// so that its jobs keep their order from one group to another.
func (s *Scheduler) firstFor(p *Pool, limit *size, test func(*Queue) bool) (first turn) {
	for sr := (search{limit: limit, test: test}); len(sr.yielded) <= mostYields; {
		best, groups := sr.firstOfAll(p)
		if best == nil || first.queue != nil && best.priority < first.queue.priority {
			break
		}
		first = turn{best, best.lane}
		if groups == 1 && !best.lane.retries {
			break
		}
		var yields bool
		if first.queue, yields = s.oldestOfTenant(p, &sr, best); !yields {
			break
		}
		sr.yielded = append(sr.yielded, best.tenant)
	}
	return first
}

// firstOfAll returns the queue that is first in the first lane, and how many groups have any.
func (sr *search) firstOfAll(p *Pool) (best *Queue, groups int) {
	for _, l := range p.links {
		q := sr.firstIn(l.group)
		if q == nil {
			continue
		}
		groups++
		if best == nil || q.lane.inGroup.rank.before(best.lane.inGroup.rank) {
			best = q
		}
	}
	return best, groups
}

// oldestOfTenant looks in the pool's other groups for an older job of the tenant whose
// queue is best. It also says whether the tenant must yield its turn.
//
// A share in a small group counts fewer workers, so it tends to be lower than one in a
// large group. If that were all, a tenant with jobs in both would always beat a rival
// with jobs only in the large one. So it yields while it has an older job in a group
// where such a rival is first.
func (s *Scheduler) oldestOfTenant(p *Pool, sr *search, best *Queue) (oldest *Queue, yields bool) {
	oldest = best
	for _, l := range p.links {
		own := s.lanes[laneKey{account: l.group.accounts[best.tenant], priority: best.priority}]
		if own == nil || own == best.lane {
			continue
		}
		q := own.queues.first(sr.limit, sr.test)
		if q == nil || q.head > best.head {
			continue
		}
		if q.head < oldest.head {
			oldest = q
		}
		rival := best.class.group.accounts[sr.firstIn(l.group).tenant]
		yields = yields || !best.lane.retries && (rival == nil || rival.ready == 0)
	}
	return oldest, yields
}

// firstIn returns the oldest suitable queue in the first lane of a group that has one.
// A rising share or a cap does not move a tenant's lanes at once, since it may have many.
// Such a lane is listed too early, and is moved when a search finds it.
func (sr *search) firstIn(g *group) (q *Queue) {
	for {
		l := g.lanes.first(sr.limit, func(l *lane) bool {
			if slices.Contains(sr.yielded, l.account.tenant) {
				return false
			}
			q = l.queues.first(sr.limit, sr.test)
			return q != nil
		})
		switch {
		case l == nil:
			return nil
		case l.account.tenant.Capped():
			l.setAside()
		case l.inGroup.rank.share != l.share():
			l.relist()
		default:
			return q
		}
	}
}
