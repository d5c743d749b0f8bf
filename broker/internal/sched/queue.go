package sched

import (
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/protocol"
)

// An Ask is what a job wants of a worker.
type Ask struct {
	Headers []string // sorted, with no meta. ones
	Needs   map[string]protocol.Amount
	Avoid   []string
	Prefer  []string
	Shun    []string // the keys of the members that have failed it, sorted
	Inputs  bool     // it would rather run where its inputs are

	Trust     Trust // the least that its member must have
	Isolation Isolation
}

func (a *Ask) key(needs []need) string {
	var w codec.Writer
	w.List(a.Headers)
	w.List(a.Avoid)
	w.List(a.Prefer)
	w.List(a.Shun)
	w.Bool(a.Inputs)
	w.Uint(uint64(a.Trust))
	w.Uint(uint64(a.Isolation))
	writeNeeds(&w, needs)
	return w.Finish()
}

type queueKey struct {
	askKey   string
	tenant   *Tenant
	priority int
}

// A Queue holds, in order of arrival, the ready jobs that differ in nothing else.
type Queue struct {
	queueKey
	ask   Ask
	needs []need
	size  size
	users int

	class     *class
	narrowed  bool     // the class has its exact needs
	checkedAt int      // Scheduler.poolsAdded when its group was last seen to have no pool too small
	preferred []*class // for each preference, the class that also requires that header

	jobs   btree.Set[uint64]
	head   uint64 // the first job, or 0
	lane   *lane
	inLane node[*Queue]
	woken  bool

	passed   bool // a later job has started while the first did not fit
	passedAt time.Duration
	holder   *Member // the worker that is kept for the first job
}

// Open returns the queue for jobs like this. Each call needs a [Scheduler.Close].
func (s *Scheduler) Open(ask Ask, tenant string, priority int) *Queue {
	needs := sortedNeeds(ask.Needs)
	key := queueKey{ask.key(needs), s.tenant(tenant), priority}
	q := s.queues[key]
	if q == nil {
		q = &Queue{queueKey: key, ask: ask, needs: needs}
		s.queues[key] = q
		s.register(q)
	}
	q.users++
	return q
}

func (s *Scheduler) register(q *Queue) {
	q.inLane.item = q
	q.tenant.queues++
	q.size[trustAxis], q.size[isolationAxis] = int64(q.ask.Trust), int64(q.ask.Isolation)
	for _, n := range q.needs {
		axis := s.axes.of(n.resource)
		q.size[axis] = max(q.size[axis], int64(n.amount))
	}
	rough := roughly(q.needs)
	s.enterClass(q, s.openClass(q.ask.Headers, q.ask.Avoid, rough))
	for _, header := range q.ask.Prefer {
		headers := append(slices.Clip(q.ask.Headers), header)
		q.preferred = append(q.preferred, s.openClass(headers, q.ask.Avoid, rough))
	}
}

func (s *Scheduler) enterClass(q *Queue, c *class) {
	q.class, c.queues[q] = c, struct{}{}
	s.enterLane(q)
}

func (s *Scheduler) leaveClass(q *Queue) {
	s.leaveLane(q)
	delete(q.class.queues, q)
	s.closeClass(q.class)
}

// Close frees a queue once no one has it open. By then it must be empty.
func (s *Scheduler) Close(q *Queue) {
	if q.users--; q.users > 0 {
		return
	}
	delete(s.queues, q.queueKey)
	s.leaveClass(q)
	for _, c := range q.preferred {
		s.closeClass(c)
	}
	if q.narrowed {
		s.narrowed--
	}
	q.tenant.queues--
	s.freeIfUnused(q.tenant)
}

// Add queues a job. Its sequence number is its place, so a retry keeps that.
func (s *Scheduler) Add(q *Queue, seq uint64) {
	q.jobs.Insert(seq)
	q.lane.count(1)
	if q.head == 0 || seq < q.head {
		q.head = seq
		q.relist()
		s.wake(q)
	}
}

// Remove takes a job out of its queue.
func (s *Scheduler) Remove(q *Queue, seq uint64) {
	q.jobs.Delete(seq)
	q.lane.count(-1)
	if seq == q.head {
		q.head, _ = q.jobs.Min()
		q.relist()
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

// ready says whether the first job may start.
func (q *Queue) ready() bool { return q.head != 0 && !q.tenant.Capped() }

// Head returns the first job, or 0.
func (q *Queue) Head() uint64 { return q.head }

// Len counts the queue's jobs.
func (q *Queue) Len() int { return q.jobs.Len() }

// Ask returns what its jobs want of a worker.
func (q *Queue) Ask() Ask { return q.ask }

// Tenant returns the tenant of the queue's jobs.
func (q *Queue) Tenant() *Tenant { return q.tenant }

// Shunned returns the keys of the members that the queue's jobs are kept from.
func (q *Queue) Shunned() []string { return q.ask.Shun }
