package sched

import "slices"

// Next takes the next job that can start out of its queue, and gives it its part
// of a worker. It returns a nil use when no job can start.
func (s *Scheduler) Next() (seq uint64, use *Use) {
	for len(s.fresh) > 0 {
		m := s.fresh[len(s.fresh)-1]
		if e := s.nextFor(m); e != nil {
			return s.place(s.agree(e, m))
		}
		if s.fresh[len(s.fresh)-1] == m {
			m.fresh, s.fresh = false, s.fresh[:len(s.fresh)-1]
		}
	}
	for len(s.woken) > 0 {
		q := s.woken[len(s.woken)-1]
		m := s.choose(q)
		if m == nil {
			q.woken, s.woken = false, s.woken[:len(s.woken)-1]
		} else if e := s.nextFor(m); e != nil {
			return s.place(s.agree(e, m))
		}
	}
	return 0, nil
}

// agree starts from a member and its next job, and finds a pair in which each is
// the other's first choice. Every round moves to an earlier job, or ends.
func (s *Scheduler) agree(e *entry, m *Member) (*entry, *Member) {
	for m.heldFor == nil {
		other := s.choose(e.queue)
		if other == m {
			break
		}
		if next := s.nextFor(other); next != nil {
			e, m = next, other
		}
	}
	return e, m
}

func (s *Scheduler) place(e *entry, m *Member) (uint64, *Use) {
	q := e.queue
	seq, share := q.head, q.tenant.share
	s.Remove(q, seq)
	use := s.Start(m, q.tenant, m.Worker.Allocate(q.demand.Needs, nil, nil))
	if q.demand.Isolation != Together {
		s.Isolate(use, q.demand.Isolation)
	}
	e.lane.served(share)
	return seq, use
}

// nextFor returns the entry with the first job that a member can start now, or nil.
// For an open member that can start some job, nil means that it has just been held.
func (s *Scheduler) nextFor(m *Member) *entry {
	if m.heldFor != nil && !m.heldFor.ready() {
		s.unhold(m)
	}
	if m.pool == nil || !m.hasSlot() {
		return nil
	}
	var fitting, large *entry
	for _, sh := range m.pool.shapes {
		e := sh.first()
		switch {
		case e == nil || !sh.admits(m):
		case m.fits(sh):
			fitting = earlier(fitting, e)
		case sh.isolation == Apart && m.room.Fits(sh.amounts): // it is next when the other suspect ends
		case m.couldClear(sh):
			large = earlier(large, e)
		}
	}
	if fitting == nil {
		return nil
	}
	if large != nil && earlier(fitting, large) == large {
		s.pass(large.queue, m)
	}
	if m.heldFor != nil && m.heldFor.rank().before(fitting.queue.rank()) {
		return nil
	}
	return fitting
}

func earlier(a, b *entry) *entry {
	if a == nil || b.queue.rank().before(a.queue.rank()) {
		return b
	}
	return a
}

// choose returns the best open member for a queue's first job, or nil: one that has
// its inputs, then one that it prefers, then one on which no other jobs rely, and
// among equals the one that has been free longest.
func (s *Scheduler) choose(q *Queue) *Member {
	if !q.ready() {
		return nil
	}
	d := q.demand
	if d.Inputs {
		for _, m := range s.near(q.head) {
			if m.canStart(d) {
				return m
			}
		}
	}
	var best *Member
	var tried []ranked[*link]
	for l := d.firstOpen(); l != nil; l = d.firstOpen() {
		if best != nil && l.preferred < best.pool.links[d].preferred {
			break
		}
		m := l.pool.longestFree(l.shape)
		if m != nil && (l.pool.relied == 0 || d.only == l.pool) {
			best = m
			break
		}
		if best == nil {
			best = m
		}
		tried = append(tried, d.open[0])
		d.open.remove(&l.at)
	}
	for _, t := range tried {
		d.open.offer(t.item, t.at, t.rank)
	}
	return best
}

func (m *Member) canStart(d *demand) bool {
	if m.bucket == nil {
		return false
	}
	l := m.pool.links[d]
	return l != nil && m.fits(l.shape)
}

// firstOpen returns the link to the best pool that has an open member, or nil.
func (d *demand) firstOpen() *link {
	for len(d.open) > 0 {
		l := d.open[0].item
		if m := l.pool.longestFree(nil); m == nil {
			d.open.remove(&l.at)
			l.closed = l.pool.closed.PushBack(l)
		} else if d.open.confirm(rank{priority: l.preferred, seq: m.turn}) {
			return l
		}
	}
	return nil
}

// pass notes that a smaller job is about to take a member ahead of a queue's first
// job. Once that has gone on for long enough, the member is held for the large one.
func (s *Scheduler) pass(q *Queue, m *Member) {
	if !q.passed {
		q.passed, q.passedAt = true, s.now
	}
	if s.now-q.passedAt >= s.cfg.ReserveAfter && q.holder == nil && m.heldFor == nil {
		q.holder, m.heldFor, s.held = m, q, append(s.held, m)
		m.close()
	}
}

// couldClear says whether a job of the shape will fit once the member's jobs have
// ended. A job that lends its slot may not end unless others are let in.
func (m *Member) couldClear(sh *shape) bool {
	return !m.barred && !m.resting && sh.admits(m) && !m.Worker.Lends() && m.Worker.Unreserved().Fits(sh.amounts)
}

func (s *Scheduler) unhold(m *Member) {
	if m.heldFor != nil {
		m.heldFor.holder, m.heldFor = nil, nil
		s.held = slices.DeleteFunc(s.held, func(o *Member) bool { return o == m })
		s.Update(m)
	}
}

// freshenHeld makes the next round look at the held members, which no bucket lists.
func (s *Scheduler) freshenHeld() {
	for _, m := range s.held {
		s.freshen(m)
	}
}

// Held says whether the member is kept for a large job.
func (m *Member) Held() bool { return m.heldFor != nil }
