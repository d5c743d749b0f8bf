package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/btree"
)

type queueKey struct {
	demand   *demand
	tenant   *Tenant
	priority int
}

// A Queue holds, in order of arrival, the ready jobs that differ in nothing else.
type Queue struct {
	queueKey
	users int
	jobs  btree.Set[uint64]
	head  uint64 // the first job, or 0

	entries  []*entry // one in each linked pool
	unlisted []*entry // those that found the queue empty, and left their heap
	latest   uint64   // no entry is ranked by a later job than this
	woken    bool

	passed   bool // a later job has started while the first did not fit
	passedAt time.Duration
	holder   *Member // the worker that is kept for the first job
}

// Open returns the queue for jobs like this. Each call needs a [Scheduler.Close].
func (s *Scheduler) Open(ask Ask, tenant string, priority int) *Queue {
	key := queueKey{s.demand(ask), s.tenant(tenant), priority}
	q := s.queues[key]
	if q == nil {
		q = &Queue{queueKey: key}
		s.queues[key], q.demand.queues[q], q.tenant.queues[q] = q, struct{}{}, struct{}{}
		for _, l := range q.demand.links {
			q.enter(l.shape)
		}
	}
	q.users++
	return q
}

// Close frees a queue once no one has it open. By then it must be empty.
func (s *Scheduler) Close(q *Queue) {
	if q.users--; q.users > 0 {
		return
	}
	for _, e := range q.entries {
		e.leave()
	}
	delete(s.queues, q.queueKey)
	delete(q.demand.queues, q)
	delete(q.tenant.queues, q)
	s.freeIfUnused(q.tenant)
	if len(q.demand.queues) == 0 {
		delete(s.demands, q.demand.key)
		for _, l := range q.demand.links {
			l.detach()
		}
	}
}

// Add queues a job. Its sequence number is its place, so a retry keeps that.
func (s *Scheduler) Add(q *Queue, seq uint64) {
	q.jobs.Insert(seq)
	q.demand.count(1)
	if q.tenant.ready++; q.tenant.ready == 1 {
		q.tenant.catchUp(q)
	}
	if q.head != 0 && q.head < seq {
		return
	}
	q.head = seq
	outdated := q.unlisted
	if seq < q.latest {
		outdated, q.latest = q.entries, seq
	}
	for _, e := range outdated {
		e.list()
	}
	q.unlisted = q.unlisted[:0]
	s.wake(q)
}

// Remove takes a job out of its queue.
func (s *Scheduler) Remove(q *Queue, seq uint64) {
	q.jobs.Delete(seq)
	q.demand.count(-1)
	q.tenant.ready--
	if seq == q.head {
		q.head, _ = q.jobs.Min()
		q.passed = false
		if q.holder != nil {
			s.unhold(q.holder)
		}
	}
}

func (s *Scheduler) wake(q *Queue) {
	if !q.woken {
		q.woken, s.woken = true, append(s.woken, q)
		s.freshenHeld()
	}
}

func (q *Queue) rank() rank { return rank{q.priority, q.tenant.share, q.head} }

// ready says whether the first job may start.
func (q *Queue) ready() bool { return q.head != 0 && !q.tenant.Capped() }

// Head returns the first job, or 0.
func (q *Queue) Head() uint64 { return q.head }

// Tenant returns the tenant of the queue's jobs.
func (q *Queue) Tenant() *Tenant { return q.tenant }

// Feasible says whether some pool, with or without members, could run the jobs.
func (q *Queue) Feasible() bool { return len(q.demand.links) > 0 }

// Manned says whether some member could run the jobs.
func (q *Queue) Manned() bool { return q.demand.manned > 0 }

// Slots counts the queue's jobs that could run at once, on the members that take jobs.
func (q *Queue) Slots() (slots int) {
	for _, l := range q.demand.links {
		each := l.pool.Profile.Slots
		for i, need := range l.shape.amounts {
			if need > 0 {
				each = min(each, int(l.pool.Profile.Resources[i].Amount/need))
			}
		}
		slots += l.pool.available * each
	}
	return slots
}

// ShunsAll says whether some capable members take jobs, and each of those has failed
// these or is trusted too little. A barred member is not waited for, since it may stay
// barred for good.
func (q *Queue) ShunsAll() bool {
	d := q.demand
	if len(d.Shun) == 0 && d.Trust == 0 || q.Slots() == 0 {
		return false
	}
	best, found := q.BestTrust(d.Shun)
	return !found || best < d.Trust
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

func sortByHead(queues []*Queue) {
	slices.SortFunc(queues, func(a, b *Queue) int { return cmp.Compare(a.head, b.head) })
}
