package sched

import "time"

// NextAhead takes the job that a busy member would get next, to wait there for a slot. It returns
// a nil use if there is none, if may refuses it, or if it needs more than any slot of that member.
// It never passes over a job, so one that cannot wait there gets the next slot that is free.
//
// The use takes no room until [Scheduler.Begin]. Its tenant is charged an estimate at once, so
// that tenants take turns in a member's line too. That estimate stays as it is, or one long job
// would raise the price of every job that its tenant has in a line.
func (s *Scheduler) NextAhead(m *Member, may func(seq uint64) bool) (seq uint64, use *Use) {
	if m.pool == nil || m.barred || m.resting || m.heldFor != nil || !m.Allows(Together) {
		return 0, nil
	}
	cleared := m.offer(m.Worker.Unreserved(), Alone)
	t := s.firstFor(m.pool, &cleared.size, func(q *Queue) bool { return m.fits(q, &cleared) })
	q := t.queue
	if q == nil || !may(q.head) || !q.needsOnlyASlot() {
		return 0, nil
	}
	seq, share := q.head, t.won.account.share
	s.Remove(q, seq)
	use = &Use{Member: m, tenant: q.tenant, estimate: q.tenant.typical}
	use.count(1)
	m.ahead++
	s.openAccounts(use)
	s.chargeAhead(use, 1)
	t.won.served(m.pool, share)
	s.makeWay(q)
	return seq, use
}

func (q *Queue) needsOnlyASlot() bool {
	return len(q.needs) == 0 && len(q.preferred) == 0 && !q.ask.Inputs && q.ask.Isolation == Together && q.tenant.MaxRunning == 0
}

// Begin gives a slot to a use from [Scheduler.NextAhead], whether one is free or not.
func (s *Scheduler) Begin(u *Use) {
	m := u.Member
	m.ahead--
	u.allocation, u.since = m.Worker.Allocate(nil, nil, nil), s.now
	if u.tenant != nil {
		s.chargeAhead(u, -1)
		s.run(u, 1)
	}
	s.Update(m)
}

func (s *Scheduler) chargeAhead(u *Use, change int) {
	for _, a := range u.accounts {
		a.ahead += time.Duration(change) * u.estimate
		a.charge(s.now)
	}
}

// Ahead says whether the use still waits for its slot.
func (u *Use) Ahead() bool { return u.allocation == nil }

// Ahead counts the member's uses that still wait for a slot.
func (m *Member) Ahead() int { return m.ahead }
