package sched

import "time"

// A class holds needs only roughly, so a group may include workers that are too small
// for some of its jobs. A tenant's time on those workers would count against such a job,
// and could hold it up for ever. So a queue that is stuck is narrowed: it moves to a class
// with its exact needs, and thus to the group of the workers that can really run it.
const (
	stuckAfter = 2 * time.Second
	// Each narrowed queue may add a group, which each placement on its workers must search.
	mostNarrowed = 32
	// Checking a queue visits the pools of its group, so a tick checks only some.
	mostChecked = 64
)

// narrowStuckQueues looks at the oldest job in each lane of the tenants that are being charged.
func (s *Scheduler) narrowStuckQueues() {
	var stuck []*Queue
	for _, a := range s.working {
		for _, l := range a.lanes {
			if q := l.stuck(s.now); q != nil && !q.narrowed && len(q.needs) > 0 && q.checkedAt != s.poolsAdded {
				stuck = append(stuck, q)
			}
		}
	}
	sortByHead(stuck)
	for _, q := range stuck[:min(len(stuck), mostChecked)] {
		if s.narrowed == mostNarrowed {
			return
		}
		tooSmall := func(l *link) bool { return !l.pool.couldHold(q.needs) }
		if q.class.group.pools.first(&unlimited, tooSmall) == nil {
			q.checkedAt = s.poolsAdded
			continue
		}
		s.narrowed++
		s.reclass(q, q.needs, true)
	}
}

// stuck returns the queue with the lane's oldest job, if that has been the oldest for long.
func (l *lane) stuck(now time.Duration) *Queue {
	if l.queues.root == nil {
		return nil
	}
	q := l.queues.front().item
	if q.head != l.watched {
		l.watched, l.watchedSince = q.head, now
	}
	if now-l.watchedSince < stuckAfter {
		return nil
	}
	return q
}

// makeWay runs when a queue has started a job. If no more queues can be narrowed, it
// gives up its place to another.
func (s *Scheduler) makeWay(q *Queue) {
	if q.narrowed && s.narrowed == mostNarrowed {
		s.narrowed--
		s.reclass(q, roughly(q.needs), false)
	}
}

func (s *Scheduler) reclass(q *Queue, needs []need, narrowed bool) {
	c := s.openClass(q.ask.Headers, q.ask.Avoid, needs)
	s.leaveClass(q)
	s.enterClass(q, c)
	q.narrowed = narrowed
}
