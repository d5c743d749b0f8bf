package sched

import "slices"

// Trust says how far a member is trusted to run jobs well, from 0 to [MaxTrust].
type Trust uint8

// MaxTrust is the highest trust.
const MaxTrust Trust = 3

// byTrust counts members by their trust.
type byTrust [MaxTrust + 1]int

// SetTrust changes a member's trust, which starts at 0.
func (s *Scheduler) SetTrust(m *Member, t Trust) {
	if m.trust == t {
		return
	}
	if t < m.trust {
		s.fleetChanges++
	}
	counted := m.pool != nil && !m.barred
	if counted {
		m.pool.countAvailable(m, -1)
	}
	m.trust = t
	if counted {
		m.pool.countAvailable(m, 1)
	}
	s.Update(m)
}

// Rest keeps new jobs from a member for a short while, or lets them come again.
// Unlike a barred member, a resting one is waited for.
func (s *Scheduler) Rest(m *Member, resting bool) {
	if m.resting != resting {
		m.resting = resting
		s.Update(m)
	}
}

// Trust returns the least trust that a member needs to get the queue's jobs.
func (q *Queue) Trust() Trust { return q.ask.Trust }

// BestTrust returns the highest trust among the capable members that are not barred,
// leaving out those with the given keys. It ignores the queue's own Trust and Shun.
func (q *Queue) BestTrust(skip []string) (best Trust, found bool) {
	q.anyPool(func(p *Pool) bool {
		t, some := p.bestTrust(skip)
		best, found = max(best, t), found || some
		return best == MaxTrust
	})
	return best, found
}

func (p *Pool) bestTrust(skip []string) (best Trust, found bool) {
	counts := p.trusted
	for i, key := range skip {
		if slices.Contains(skip[:i], key) {
			continue
		}
		for t, n := range p.keys[key] {
			counts[t] -= n
		}
	}
	for t, n := range counts {
		if n > 0 {
			best, found = Trust(t), true
		}
	}
	return best, found
}
