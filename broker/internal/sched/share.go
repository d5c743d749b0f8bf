package sched

import (
	"math"
	"slices"
	"time"
)

const (
	// A job is charged ahead for its likely running time, so that workers which
	// become free together are shared too. Ticks charge whatever runs longer.
	firstEstimate   = 10 * time.Millisecond
	longestEstimate = time.Second
	// mostClocks bounds the priorities for which a group or pool remembers a clock.
	mostClocks = 8
)

// A meter adds up the time of running jobs.
type meter struct {
	running int
	used    time.Duration
	since   time.Duration // when used was brought up to date
}

func (m *meter) advance(now time.Duration) {
	m.used += time.Duration(m.running) * (now - m.since)
	m.since = now
}

// An account is a tenant's time on the workers of one group, whichever of its jobs
// used them. Its time on other workers does not count here.
type account struct {
	tenant *Tenant
	group  *group
	lanes  []*lane
	ready  int // the jobs in those lanes

	// share orders tenants: their charged seconds, by weight. It never falls.
	share   float64
	meter   meter
	charged time.Duration // the most that the meter and the estimates have come to
	uses    int
	ahead   time.Duration // the estimates for those of them that still wait for a slot
	index   int           // in Scheduler.working, while it has uses
}

func (g *group) account(t *Tenant) *account {
	a := g.accounts[t]
	if a == nil {
		a = &account{tenant: t, group: g}
		g.accounts[t] = a
	}
	return a
}

func (a *account) freeIfUnused() {
	if len(a.lanes)+a.uses == 0 {
		delete(a.group.accounts, a.tenant)
	}
}

// openAccounts finds the accounts to which a use is charged.
func (s *Scheduler) openAccounts(u *Use) {
	if u.Member.pool == nil {
		return
	}
	u.accounts = u.few[:0]
	for _, l := range u.Member.pool.links {
		a := l.group.accounts[u.tenant]
		if a == nil {
			continue
		}
		u.accounts = append(u.accounts, a)
		if a.uses++; a.uses == 1 {
			a.index, s.working = len(s.working), append(s.working, a)
		}
	}
}

func (s *Scheduler) closeAccounts(u *Use) {
	for _, a := range u.accounts {
		if a.uses--; a.uses == 0 {
			end := len(s.working) - 1
			last := s.working[end]
			s.working[a.index], last.index = last, a.index
			s.working = slices.Delete(s.working, end, end+1)
			a.freeIfUnused()
		}
	}
	u.accounts = nil
}

// charge brings the share up to date.
func (a *account) charge(now time.Duration) {
	a.meter.advance(now)
	if due := a.meter.used + a.ahead + time.Duration(a.meter.running)*a.tenant.typical; due > a.charged {
		a.share += (due - a.charged).Seconds() / a.tenant.Weight
		a.charged = due
	}
}

// run starts the charge for a use, or with -1 stops it.
func (s *Scheduler) run(u *Use, change int) {
	for _, a := range u.accounts {
		a.charge(s.now)
		a.meter.running += change
		a.charge(s.now)
	}
	t := u.tenant
	wasCapped := t.Capped()
	t.meter.advance(s.now)
	t.meter.running += change
	if wasCapped && !t.Capped() {
		s.uncap(t)
	}
}

func (s *Scheduler) learn(t *Tenant, took time.Duration) {
	took = min(took, longestEstimate)
	t.typical += (took - t.typical) / 4
	s.typical += (took - s.typical) / 16
}

// A clock is the share at which some workers are serving the jobs of one priority.
// A tenant that had nothing queued starts from there.
type clock struct {
	priority int
	share    float64
}

// clocks has the latest last.
type clocks []clock

func (c clocks) index(priority int) int {
	return slices.IndexFunc(c, func(k clock) bool { return k.priority == priority })
}

// at returns the clock of a priority. For one that has none, the latest stands in.
func (c clocks) at(priority int) float64 {
	if i := c.index(priority); i >= 0 {
		return c[i].share
	}
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1].share
}

func (c *clocks) set(priority int, share float64) {
	i := c.index(priority)
	if i < 0 && len(*c) == mostClocks {
		i = 0
	}
	if i >= 0 {
		*c = slices.Delete(*c, i, i+1)
	}
	*c = append(*c, clock{priority, share})
}

func (c *clocks) raiseTo(other clocks) {
	for _, k := range other {
		if i := c.index(k.priority); i < 0 || (*c)[i].share < k.share {
			c.set(k.priority, k.share)
		}
	}
}

// served notes that a lane has had its turn on a pool, when its share was from. A clock
// stays short of the lane's new share, so a newcomer is next. It moves all the same, so
// a stream of newcomers starves no one.
func (l *lane) served(p *Pool, from float64) {
	a := l.account
	a.share = max(a.share, from+time.Microsecond.Seconds(), math.Nextafter(from, math.Inf(1)))
	if l.retries {
		return
	}
	step := (a.share - from) / float64(len(a.group.accounts)+1)
	next := func(was float64) float64 { return min(max(was, from)+step, a.share-step) }
	p.clocks.set(l.priority, next(p.clocks.at(l.priority)))
	for _, link := range p.links {
		g := link.group
		was := g.clocks.at(l.priority)
		if g == a.group {
			g.clocks.set(l.priority, next(was))
		} else { // its other pools may be further on
			g.clocks.set(l.priority, max(was, next(was)))
		}
	}
}
