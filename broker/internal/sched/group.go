package sched

import (
	"maps"
	"slices"
)

// A group is a set of pools, and the jobs that exactly those pools match. No two groups
// have the same pools. Tenants share worker time within each group.
type group struct {
	set     poolSet
	classes map[*class]struct{}

	pools  tree[*link] // all of them, with their negated capacity
	open   tree[*link] // those with an open member, longest free first, with their negated room
	stale  []*link     // their place in open is out of date
	manned int         // how many of its pools have a member
	only   *Pool       // that pool, if there is just one

	lanes    tree[*lane] // those with a job, in the order of service
	queued   int
	accounts map[*Tenant]*account
	clocks   clocks
}

// A link is a pool's place in one group.
type link struct {
	group           *group
	pool            *Pool
	inPools, inOpen node[*link]
	index           int // in pool.links
	stale           bool
}

// groupOf finds or makes the group of these pools.
func (s *Scheduler) groupOf(pools []*Pool) *group {
	var set poolSet
	for _, p := range pools {
		set.add(p)
	}
	key := set.key()
	if g := s.groups[key]; g != nil {
		return g
	}
	g := &group{classes: map[*class]struct{}{}, accounts: map[*Tenant]*account{}}
	s.groups[key] = g
	slices.SortFunc(pools, func(a, b *Pool) int { return a.id - b.id }) // so that every run is the same
	for _, p := range pools {
		s.link(g, p)
		g.clocks.raiseTo(p.clocks)
	}
	return g
}

func (s *Scheduler) link(g *group, p *Pool) {
	l := &link{group: g, pool: p, index: len(p.links)}
	l.inPools.item, l.inOpen.item = l, l
	p.links = append(p.links, l)
	s.links++
	g.set.add(p)
	capacity := p.sizeOf(p.capacity.Amounts)
	capacity[trustAxis], capacity[isolationAxis] = int64(MaxTrust), int64(Alone)
	g.pools.put(&l.inPools, rank{seq: uint64(p.id)}, new(capacity.negated()))
	l.markStale()
	if p.members > 0 {
		g.countManned(1)
	}
}

func (g *group) allPools() (pools []*Pool) {
	g.pools.each(func(l *link) { pools = append(pools, l.pool) })
	return pools
}

func (s *Scheduler) freeIfEmpty(g *group) {
	if len(g.classes) > 0 {
		return
	}
	if key := g.set.key(); s.groups[key] == g {
		delete(s.groups, key)
	}
	g.pools.each(func(l *link) {
		links := l.pool.links
		last := links[len(links)-1]
		links[l.index], last.index = last, l.index
		links[len(links)-1] = nil
		l.pool.links = links[:len(links)-1]
		s.links--
	})
}

// admit adds a new pool to the groups whose classes match it. A group in which only
// some do is split, and the side with fewer queues moves out.
func (s *Scheduler) admit(p *Pool) {
	for _, g := range slices.Collect(maps.Values(s.groups)) {
		var matched, others []*class
		for c := range g.classes {
			if c.matches(p) {
				matched = append(matched, c)
			} else {
				others = append(others, c)
			}
		}
		switch {
		case len(matched) == 0:
		case len(others) > 0 && countQueues(matched) <= countQueues(others):
			s.split(g, matched, append(g.allPools(), p))
		default:
			delete(s.groups, g.set.key())
			if len(others) > 0 {
				s.split(g, others, g.allPools())
			}
			s.link(g, p)
			s.groups[g.set.key()] = g
		}
	}
}

func countQueues(classes []*class) (n int) {
	for _, c := range classes {
		n += len(c.queues)
	}
	return n
}

func (s *Scheduler) split(g *group, leaving []*class, pools []*Pool) {
	to := s.groupOf(pools)
	to.clocks = slices.Clone(g.clocks)
	s.regroup(leaving, to)
}

// expel takes a pool with no members out of its groups, and merges those that then
// have the same pools.
func (s *Scheduler) expel(p *Pool) {
	for _, l := range p.links {
		g := l.group
		delete(s.groups, g.set.key())
		g.set.remove(p)
		g.pools.remove(&l.inPools)
		g.sync() // which takes the pool out of g.open
		s.links--
		key := g.set.key()
		twin := s.groups[key]
		if twin == nil {
			s.groups[key] = g
			continue
		}
		if len(twin.accounts)+twin.queued < len(g.accounts)+g.queued {
			g, twin = twin, g
		}
		s.groups[key] = twin
		s.regroup(slices.Collect(maps.Keys(g.classes)), twin)
		s.freeIfEmpty(g)
	}
	p.links = nil
}

// regroup moves classes to another group. Their tenants take their shares along.
func (s *Scheduler) regroup(classes []*class, to *group) {
	for _, c := range classes {
		delete(c.group.classes, c)
		c.group, to.classes[c] = to, struct{}{}
		for q := range c.queues {
			share := q.lane.account.share
			s.leaveLane(q)
			s.enterLane(q)
			q.lane.account.share = max(q.lane.account.share, share)
		}
	}
}

func (l *link) markStale() {
	if !l.stale {
		l.stale, l.group.stale = true, append(l.group.stale, l)
	}
}

// sync brings g.open up to date. That waits until a job of the group looks for a
// worker, since a pool may be in many groups that have no such job.
func (g *group) sync() {
	for _, l := range g.stale {
		l.stale = false
		if members := &l.pool.open; members.root == nil {
			g.open.remove(&l.inOpen)
		} else {
			g.open.put(&l.inOpen, members.front().rank, &members.root.least)
		}
	}
	clear(g.stale)
	g.stale = g.stale[:0]
}

// countQueued notes that jobs were queued or taken.
func (g *group) countQueued(change int) {
	g.rely(-1)
	g.queued += change
	g.rely(1)
}

// countManned notes that a pool has gained its first member, or lost its last.
func (g *group) countManned(change int) {
	g.rely(-1)
	g.manned += change
	g.only = nil
	if g.manned == 1 {
		g.only = g.pools.first(&unlimited, func(l *link) bool { return l.pool.members > 0 }).pool
	}
	g.rely(1)
}

func (g *group) rely(sign int) {
	if g.only != nil && g.queued > 0 {
		g.only.relied += sign
	}
}
