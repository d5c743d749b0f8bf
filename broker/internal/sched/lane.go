package sched

import (
	"slices"
	"time"
)

type laneKey struct {
	account  *account
	priority int
	// A job that a worker has failed has won its turn once, and does not wait for its
	// tenant's share again. The time on a worker that it shuns could hold it up for ever.
	retries bool
}

// A lane is a tenant's queues of one priority in one group. A change of the tenant's
// share moves the lane, and none of its queues.
type lane struct {
	laneKey
	queues  tree[*Queue] // those with a job, oldest first
	users   int          // all its queues
	index   int          // in account.lanes
	inGroup node[*lane]
	capped  bool // it is out of its group's order while the tenant is at its cap
	missed  bool // it is in Tenant.missed

	watched      uint64 // its oldest job, as of the last tick
	watchedSince time.Duration
}

func (s *Scheduler) enterLane(q *Queue) {
	a := q.class.group.account(q.tenant)
	key := laneKey{a, q.priority, len(q.ask.Shun) > 0}
	l := s.lanes[key]
	if l == nil {
		l = &lane{laneKey: key, index: len(a.lanes)}
		l.inGroup.item = l
		s.lanes[key], a.lanes = l, append(a.lanes, l)
	}
	l.users++
	q.lane = l
	if q.head != 0 {
		l.count(q.jobs.Len())
		q.relist()
		s.wake(q)
	}
}

func (s *Scheduler) leaveLane(q *Queue) {
	l, a := q.lane, q.lane.account
	l.count(-q.jobs.Len())
	l.queues.remove(&q.inLane)
	l.relist()
	if l.users--; l.users > 0 {
		return
	}
	delete(s.lanes, l.laneKey)
	last := a.lanes[len(a.lanes)-1]
	a.lanes[l.index], last.index = last, l.index
	a.lanes = slices.Delete(a.lanes, len(a.lanes)-1, len(a.lanes))
	a.freeIfUnused()
}

// count notes that jobs were queued or taken.
func (l *lane) count(change int) {
	a := l.account
	if a.ready == 0 && change > 0 { // a tenant gets no credit for the time in which it had nothing to run
		a.share = max(a.share, a.group.clocks.at(l.priority))
	}
	a.ready += change
	a.group.countQueued(change)
}

// relist gives a queue its place after its first job has changed.
func (q *Queue) relist() {
	if q.head == 0 {
		q.lane.queues.remove(&q.inLane)
	} else {
		q.lane.queues.put(&q.inLane, rank{seq: q.head}, &q.size)
	}
	q.lane.relist()
}

func (l *lane) relist() {
	if order := &l.account.group.lanes; l.capped || l.queues.root == nil {
		order.remove(&l.inGroup)
	} else {
		order.put(&l.inGroup, l.rank(), &l.queues.root.least)
	}
}

// rank is for a lane that has a job.
func (l *lane) rank() rank { return rank{l.priority, l.share(), l.queues.front().rank.seq} }

func (l *lane) share() float64 {
	if l.retries {
		return 0
	}
	return l.account.share
}

func (l *lane) setAside() {
	if t := l.account.tenant; !l.capped {
		l.capped = true
		l.relist()
		if !l.missed {
			l.missed, t.missed = true, append(t.missed, l)
		}
	}
}
