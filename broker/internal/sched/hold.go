package sched

import "slices"

// largeAhead returns the queue whose job would be the member's next if the member were
// empty, but which does not fit now. It returns nil if there is none.
func (s *Scheduler) largeAhead(m *Member) *Queue {
	if m.Allows(Alone) || m.Worker.Lends() { // it is empty already, or may never be
		return nil
	}
	cleared := m.offer(m.Worker.Unreserved(), Alone)
	// A job that waits only for another suspect to end needs no hold: it is next then.
	beside := m.offer(m.free.room, Apart)
	first := s.firstFor(m.pool, &cleared.size, func(q *Queue) bool {
		waitsForSuspect := q.ask.Isolation == Apart && !m.Allows(Apart) && m.fits(q, &beside)
		return m.fits(q, &cleared) && !waitsForSuspect
	})
	if first.queue == nil || m.fits(first.queue, &m.free) {
		return nil
	}
	return first.queue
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

// couldClear says whether the queue's job will fit once the member's jobs have ended.
// A job that lends its slot may not end unless others are let in.
func (m *Member) couldClear(q *Queue) bool {
	return !m.barred && !m.resting && !m.Worker.Lends() && m.fits(q, new(m.offer(m.Worker.Unreserved(), Alone)))
}

func (s *Scheduler) unhold(m *Member) {
	if m.heldFor != nil {
		m.heldFor.holder, m.heldFor = nil, nil
		s.held = slices.DeleteFunc(s.held, func(o *Member) bool { return o == m })
		s.Update(m)
	}
}

// freshenHeld makes the next round look at the held members, which are not open.
func (s *Scheduler) freshenHeld() {
	for _, m := range s.held {
		s.freshen(m)
	}
}

// Held says whether the member is kept for a large job.
func (m *Member) Held() bool { return m.heldFor != nil }
