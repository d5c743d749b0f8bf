package sched

const (
	// mostRounds bounds the search for a job and a worker that are each other's first
	// choice. Workers in different groups can rank tenants differently, so there may be none.
	mostRounds = 16
	// mostSpared bounds the pools that a job passes over because other jobs rely on them.
	mostSpared = 32
)

// Next takes the next job that can start out of its queue, and gives it its part
// of a worker. It returns a nil use when no job can start.
func (s *Scheduler) Next() (seq uint64, use *Use) {
	for m := s.nextToAsk(); m != nil; m = s.nextToAsk() {
		if t := s.nextFor(m); t.queue != nil {
			return s.place(s.agree(t, m))
		}
		if last := len(s.fresh) - 1; last >= 0 && s.fresh[last] == m {
			m.fresh, s.fresh = false, s.fresh[:last]
		}
	}
	return 0, nil
}

// nextToAsk returns a member that may be able to start a job, or nil if none can.
// A tenant that has fallen below its cap comes first. Otherwise the worker that it has
// just left would always take its next job, ahead of an older one for another worker.
func (s *Scheduler) nextToAsk() *Member {
	for len(s.uncapped) > 0 {
		t := s.uncapped[len(s.uncapped)-1]
		if m := s.chooseForMissed(t); m != nil {
			return m
		}
		t.uncapped, s.uncapped = false, s.uncapped[:len(s.uncapped)-1]
	}
	if len(s.fresh) > 0 {
		return s.fresh[len(s.fresh)-1]
	}
	for len(s.woken) > 0 {
		q := s.woken[len(s.woken)-1]
		if q.ready() {
			if m := s.choose(q); m != nil {
				return m
			}
		} else if q.head != 0 {
			q.lane.setAside()
		}
		q.woken, s.woken = false, s.woken[:len(s.woken)-1]
	}
	return nil
}

// chooseForMissed returns a member for the first job that can start in the lanes which a
// tenant's cap has held back, or nil.
func (s *Scheduler) chooseForMissed(t *Tenant) *Member {
	if t.Capped() {
		return nil
	}
	var first *Queue
	for _, l := range t.missed {
		g := l.account.group
		g.sync()
		if g.open.root == nil {
			continue
		}
		q := l.queues.first(new(g.open.root.least.negated()), func(q *Queue) bool { return g.longestFree(q, everyPool) != nil })
		if q != nil && (first == nil || q.arrival().before(first.arrival())) {
			first = q
		}
	}
	if first != nil {
		return s.choose(first)
	}
	for _, l := range t.missed {
		l.missed = false
	}
	t.missed = nil
	return nil
}

func (q *Queue) arrival() rank { return rank{priority: q.priority, seq: q.head} }

// agree starts from a member and its next job, and looks for a pair in which each is
// the other's first choice.
func (s *Scheduler) agree(t turn, m *Member) (turn, *Member) {
	for round := 0; round < mostRounds && m.heldFor == nil; round++ {
		other := s.choose(t.queue)
		if other == m {
			break
		}
		if next := s.nextFor(other); next.queue != nil {
			t, m = next, other
		}
	}
	return t, m
}

func (s *Scheduler) place(t turn, m *Member) (uint64, *Use) {
	q := t.queue
	seq, share := q.head, t.won.account.share
	s.Remove(q, seq)
	use := s.Start(m, q.tenant, m.Worker.Allocate(q.ask.Needs, nil, nil))
	if q.ask.Isolation != Together {
		s.Isolate(use, q.ask.Isolation)
	}
	t.won.served(m.pool, share)
	s.makeWay(q)
	return seq, use
}

// nextFor returns the first job that a member can start now. For an open member that
// can start some job, no job means that it has just been held.
func (s *Scheduler) nextFor(m *Member) turn {
	if m.heldFor != nil && !m.heldFor.ready() {
		m.heldFor.lane.setAside()
		s.unhold(m)
	}
	if m.pool == nil || !m.hasSlot() {
		return turn{}
	}
	next := s.firstFor(m.pool, &m.free.size, func(q *Queue) bool { return m.fits(q, &m.free) })
	if next.queue == nil {
		return next
	}
	if large := s.largeAhead(m); large != nil {
		s.pass(large, m)
	}
	switch large := m.heldFor; {
	case large == nil || next.queue.priority > large.priority:
		return next
	case m.fits(large, &m.free):
		return turn{large, large.lane}
	}
	return turn{}
}

// choose returns the best open member for a queue's first job, or nil: one that has
// its inputs, then one that it prefers, then one on which no other jobs rely, and
// among equals the one that has been free longest.
func (s *Scheduler) choose(q *Queue) *Member {
	if q.ask.Inputs {
		for _, m := range s.near(q.head) {
			if m.inOpen.listed && q.class.group.set.has(m.pool) && m.fits(q, &m.free) {
				return m
			}
		}
	}
	if m := q.mostPreferred(); m != nil {
		return m
	}
	return q.class.group.spare(q, everyPool)
}

// mostPreferred returns the best open member of those that meet most of the queue's
// preferences, or nil if none meets any.
func (q *Queue) mostPreferred() (best *Member) {
	for least := len(q.preferred); least > 0 && best == nil; least-- {
		enough := func(p *Pool) bool { return q.class.group.set.has(p) && q.preferencesMet(p) >= least }
		for _, c := range q.preferred[:len(q.preferred)-least+1] { // such a pool meets one of these
			if m := c.group.spare(q, enough); m != nil && (best == nil || m.betterThan(best)) {
				best = m
			}
		}
	}
	return best
}

func (q *Queue) preferencesMet(p *Pool) (met int) {
	for _, c := range q.preferred {
		if c.group.set.has(p) {
			met++
		}
	}
	return met
}

func (m *Member) betterThan(other *Member) bool {
	if relied := m.pool.relied > 0; relied != (other.pool.relied > 0) {
		return !relied
	}
	return m.inOpen.rank.before(other.inOpen.rank)
}

func everyPool(*Pool) bool { return true }

// spare is like longestFree, but takes a common worker before a rare one, so that the
// only GPU machine stays free for GPU jobs.
func (g *group) spare(q *Queue, eligible func(*Pool) bool) *Member {
	m := g.longestFree(q, eligible)
	if m == nil || m.pool.relied == 0 || g.manned == 1 {
		return m
	}
	spared := 0
	common := g.longestFree(q, func(p *Pool) bool {
		spared++
		return eligible(p) && (p.relied == 0 || spared > mostSpared)
	})
	if common != nil && common.pool.relied == 0 {
		return common
	}
	return m
}

// longestFree returns an open member of an eligible pool that can start the queue's
// first job, or nil.
func (g *group) longestFree(q *Queue, eligible func(*Pool) bool) (m *Member) {
	g.sync()
	limit := q.size.negated()
	g.open.first(&limit, func(l *link) bool {
		if eligible(l.pool) {
			m = l.pool.open.first(&limit, func(m *Member) bool { return m.fits(q, &m.free) })
		}
		return m != nil
	})
	return m
}
