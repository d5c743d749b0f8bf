package sched

import (
	"time"

	"github.com/evalbroker/evalbroker/registry"
)

// A Use is an attempt's part of a worker, for which its tenant is charged.
type Use struct {
	Member *Member
	Units  map[string][]string

	allocation *registry.Allocation
	tenant     *Tenant // nil once no one is charged
	since      time.Duration
	lent       bool
	isolation  Isolation
}

// Start accounts for an allocation. With a nil tenant, no one is charged for it.
func (s *Scheduler) Start(m *Member, t *Tenant, a *registry.Allocation) *Use {
	if t != nil {
		s.run(t, 1)
	}
	u := &Use{Member: m, Units: a.Units, allocation: a, tenant: t, since: s.now}
	u.count(1)
	s.Update(m)
	return u
}

// Lend gives the slot and the CPU back while the job waits, or takes them again.
// Meanwhile it does not count against its tenant's cap, or its child could not run.
func (s *Scheduler) Lend(u *Use, lent bool) {
	if u.lent == lent {
		return
	}
	u.count(-1)
	u.lent = lent
	u.count(1)
	u.allocation.Lend(lent)
	if u.tenant != nil {
		change := 1
		if lent {
			change = -1
		}
		u.tenant.lent -= change
		s.run(u.tenant, change)
	}
	s.Update(u.Member)
}

// Excuse ends the charge for a use that goes on, such as that of a cancelled job
// on a worker which cannot stop it.
func (s *Scheduler) Excuse(u *Use) {
	t := u.tenant
	if t == nil {
		return
	}
	s.Lend(u, false)
	u.tenant = nil
	s.learn(t, s.now-u.since)
	s.run(t, -1)
	s.freeIfUnused(t)
}

// Stop gives back all that a use holds.
func (s *Scheduler) Stop(u *Use) {
	s.Excuse(u)
	u.count(-1)
	u.allocation.Release()
	s.Update(u.Member)
}
