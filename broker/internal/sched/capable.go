package sched

import (
	"cmp"
	"iter"
	"slices"
)

// anyPool says whether some pool that could run the queue's jobs passes a test.
func (q *Queue) anyPool(test func(*Pool) bool) bool {
	passes := func(l *link) bool { return l.pool.couldHold(q.needs) && test(l.pool) }
	return q.class.group.pools.first(new(q.size.negated()), passes) != nil
}

func (q *Queue) eachPool(visit func(*Pool)) {
	q.anyPool(func(p *Pool) bool {
		visit(p)
		return false
	})
}

func (p *Pool) takesJobs() bool { return p.available > 0 }

// Feasible says whether some pool, with or without members, could run the jobs.
func (q *Queue) Feasible() bool { return q.anyPool(everyPool) }

// Manned says whether some member could run the jobs.
func (q *Queue) Manned() bool { return q.anyPool(func(p *Pool) bool { return p.members > 0 }) }

// Slots counts the queue's jobs that could run at once, on the members that take jobs.
func (q *Queue) Slots() (slots int) {
	q.eachPool(func(p *Pool) { slots += p.available * p.timesOver(q.needs, p.capacity) })
	return slots
}

// ShunsAll says whether some capable members take jobs, and each of those has failed
// these or is trusted too little. A barred member is not waited for, since it may stay
// barred for good.
func (q *Queue) ShunsAll() bool {
	if len(q.ask.Shun) == 0 && q.ask.Trust == 0 {
		return false
	}
	return q.anyPool((*Pool).takesJobs) && !q.anyPool(func(p *Pool) bool {
		best, found := p.bestTrust(q.ask.Shun)
		return found && best >= q.ask.Trust
	})
}

// Stranded returns the queues whose jobs no member will take, oldest first.
func (s *Scheduler) Stranded() []*Queue {
	var stranded []*Queue
	for _, q := range s.queues {
		if q.head != 0 && (!q.Feasible() || q.ShunsAll()) {
			stranded = append(stranded, q)
		}
	}
	sortByHead(stranded)
	return stranded
}

// Unserved yields, in no order, the queues with jobs for which no capable member takes jobs.
func (s *Scheduler) Unserved() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		for _, q := range s.queues {
			if q.head != 0 && !q.anyPool((*Pool).takesJobs) && !yield(q) {
				return
			}
		}
	}
}

func sortByHead(queues []*Queue) {
	slices.SortFunc(queues, func(a, b *Queue) int { return cmp.Compare(a.head, b.head) })
}

// differing yields the queues of a group, but of those that differ in neither class
// nor needs, perhaps only one.
func (g *group) differing(yield func(*Queue) bool) {
	for c := range g.classes {
		for q := range c.queues {
			if !yield(q) {
				return
			}
			if len(c.needs) == 0 {
				break
			}
		}
	}
}

// Indispensable says whether some queue in use has no other member that takes jobs.
func (m *Member) Indispensable() bool {
	hasOthers := func(p *Pool) bool {
		if p == m.pool && !m.barred {
			return p.available > 1
		}
		return p.available > 0
	}
	if hasOthers(m.pool) {
		return false
	}
	for _, l := range m.pool.links {
		for q := range l.group.differing {
			if m.pool.couldHold(q.needs) && !q.anyPool(hasOthers) {
				return true
			}
		}
	}
	return false
}

// Wanted returns the pools that could serve some queue for which no member takes jobs.
func (s *Scheduler) Wanted() map[*Pool]bool {
	wanted := map[*Pool]bool{}
	for _, g := range s.groups {
		var unserved []*Queue
		for q := range g.differing {
			if !q.anyPool((*Pool).takesJobs) {
				unserved = append(unserved, q)
			}
		}
		if len(unserved) == 0 {
			continue
		}
		// The smallest come first, so that the search for each pool ends early.
		slices.SortFunc(unserved, func(a, b *Queue) int {
			return slices.Compare(a.size[firstResourceAxis:], b.size[firstResourceAxis:])
		})
		g.pools.each(func(l *link) {
			if slices.ContainsFunc(unserved, func(q *Queue) bool { return l.pool.couldHold(q.needs) }) {
				wanted[l.pool] = true
			}
		})
	}
	return wanted
}

// Suits says whether the member could run the queue's jobs if it were empty.
func (q *Queue) Suits(m *Member) bool {
	return m.pool != nil && q.class.group.set.has(m.pool) && m.pool.couldHold(q.needs)
}
