package sched

import (
	"time"

	"github.com/evalbroker/evalbroker/registry"
)

// A Use is an attempt's part of a worker, for which its tenant is charged.
type Use struct {
	Member *Member
	Units  map[string][]string

	allocation *registry.Allocation // nil while it waits for a slot
	tenant     *Tenant              // nil once no one is charged
	accounts   []*account           // the tenant's, in the groups that hold the member
	few        [2]*account          // saves an allocation for accounts
	since      time.Duration
	estimate   time.Duration // what it is charged while it waits for a slot
	lent       bool
	isolation  Isolation
}

// Start accounts for an allocation. With a nil tenant, no one is charged for it.
func (s *Scheduler) Start(m *Member, t *Tenant, a *registry.Allocation) *Use {
	u := &Use{Member: m, Units: a.Units, allocation: a, tenant: t, since: s.now}
	if t != nil {
		s.openAccounts(u)
		s.run(u, 1)
	}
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
		s.run(u, change)
	}
	s.Update(u.Member)
}

// Transfer charges another tenant for the rest of a use. That tenant's share rises to the
// old one's, which has paid for the use so far.
func (s *Scheduler) Transfer(u *Use, to *Tenant) {
	from, lent := u.tenant, u.lent
	if from == nil {
		return
	}
	s.Lend(u, false)
	s.charge(u, -1)
	for _, old := range u.accounts {
		if a := old.group.accounts[to]; a != nil {
			a.share = max(a.share, old.share)
		}
	}
	s.closeAccounts(u)
	u.tenant = to
	s.openAccounts(u)
	s.charge(u, 1)
	s.Lend(u, lent)
	s.freeIfUnused(from)
}

// charge starts the charge for a use, whether it runs or waits for a slot, or with -1 stops it.
func (s *Scheduler) charge(u *Use, change int) {
	if u.Ahead() {
		s.chargeAhead(u, change)
	} else {
		s.run(u, change)
	}
}

// Excuse ends the charge for a use that goes on, such as that of a cancelled job
// on a worker which cannot stop it.
func (s *Scheduler) Excuse(u *Use) {
	t := u.tenant
	if t == nil {
		return
	}
	if !u.Ahead() {
		s.Lend(u, false)
		s.learn(t, s.now-u.since)
	}
	s.charge(u, -1)
	s.closeAccounts(u)
	u.tenant = nil
	s.freeIfUnused(t)
}

// Stop gives back all that a use holds.
func (s *Scheduler) Stop(u *Use) {
	s.Excuse(u)
	u.count(-1)
	if u.Ahead() {
		u.Member.ahead--
	} else {
		u.allocation.Release()
	}
	s.Update(u.Member)
}
