package sched

import (
	"container/list"
	"slices"

	"github.com/evalbroker/evalbroker/registry"
)

// A Pool is the workers of one profile. It may be empty while they are expected back.
type Pool struct {
	Profile *registry.Profile

	members   int
	available int                // members that are not barred
	trusted   byTrust            // the same, by trust
	keys      map[string]byTrust // and by key
	buckets   []*bucket
	relied    int // demands with queued jobs that no other pool can serve

	links   map[*demand]*link
	closed  list.List // the links that found no room here
	shapes  []*shape
	shapeOf map[string]*shape
	levels  map[int]*level
}

// A bucket is the members of a pool with the same free resources, longest free first.
type bucket struct {
	room    registry.Room
	members list.List
}

// A Member is a worker as the scheduler sees it.
type Member struct {
	Worker *registry.Worker

	key     string
	pool    *Pool // nil once it has left
	barred  bool
	resting bool
	trust   Trust
	running [Alone + 1]int // its jobs that have not lent their slot, by isolation
	room    registry.Room
	fresh   bool
	heldFor *Queue

	bucket   *bucket // nil unless it is open to any job that fits
	inBucket *list.Element
	turn     uint64
}

// AddPool makes a profile known. Its jobs are feasible from now on.
func (s *Scheduler) AddPool(profile *registry.Profile) *Pool {
	p := &Pool{
		Profile: profile, keys: map[string]byTrust{},
		links: map[*demand]*link{}, shapeOf: map[string]*shape{}, levels: map[int]*level{},
	}
	s.pools = append(s.pools, p)
	for _, d := range s.demands {
		d.link(p)
	}
	for _, sh := range p.shapes { // or each clock would be that of whichever lane came first
		for _, l := range sh.laneOf {
			l.level.clock = min(l.level.clock, l.tenant.share)
		}
	}
	return p
}

// RemovePool forgets a pool that has no members.
func (s *Scheduler) RemovePool(p *Pool) {
	s.pools = slices.DeleteFunc(s.pools, func(o *Pool) bool { return o == p })
	for _, l := range p.links {
		l.unlink()
	}
	for _, sh := range p.shapes {
		for _, l := range sh.laneOf {
			l.entries = nil // a tenant may still have the lane parked
		}
	}
}

// Pools returns the known pools, oldest first.
func (s *Scheduler) Pools() []*Pool { return s.pools }

// Members counts the pool's workers.
func (p *Pool) Members() int { return p.members }

// NewMember returns a member that is in no pool yet. Jobs shun it by its key.
func NewMember(w *registry.Worker, key string) *Member { return &Member{Worker: w, key: key} }

// Move puts a member in the pool of its profile or, with nil, takes it out for good.
func (s *Scheduler) Move(m *Member, p *Pool) {
	if old := m.pool; old != nil {
		m.close()
		old.count(m, -1)
		m.pool = nil // its worker has the new profile already, so it must not reopen in the old pool
		s.unhold(m)
	}
	if m.pool = p; p != nil {
		p.count(m, 1)
		s.Update(m)
	}
}

func (p *Pool) count(m *Member, change int) {
	p.members += change
	if !m.barred {
		p.countAvailable(m, change)
	}
	if p.members == max(change, 0) { // the first has come, or the last has gone
		for d := range p.links {
			d.manned += change
			d.findOnly()
		}
	}
}

func (p *Pool) countAvailable(m *Member, change int) {
	p.available += change
	p.trusted[m.trust] += change
	counts := p.keys[m.key]
	counts[m.trust] += change
	p.keys[m.key] = counts
	if counts == (byTrust{}) {
		delete(p.keys, m.key)
	}
}

// Bar keeps new jobs from a member, or lets them come again.
func (s *Scheduler) Bar(m *Member, barred bool) {
	if m.barred == barred {
		return
	}
	if m.barred = barred; barred {
		m.pool.countAvailable(m, -1)
	} else {
		m.pool.countAvailable(m, 1)
	}
	s.Update(m)
}

// Barred says whether new jobs are kept from the member.
func (m *Member) Barred() bool { return m.barred }

// Update reads a member's free room again, as after a change of its reservations.
func (s *Scheduler) Update(m *Member) {
	if m.pool == nil {
		return
	}
	m.close()
	m.room = m.Worker.Free(nil)
	if q := m.heldFor; q != nil && !m.couldClear(m.pool.links[q.demand].shape) {
		s.unhold(m)
		return
	}
	if !m.hasSlot() {
		return
	}
	s.freshen(m)
	if m.heldFor == nil {
		s.open(m)
	}
}

// hasSlot says whether the member could start a job that asks for nothing.
func (m *Member) hasSlot() bool {
	return !m.barred && !m.resting && m.room.Slots > 0 && m.Allows(Together)
}

func (s *Scheduler) freshen(m *Member) {
	if !m.fresh {
		m.fresh, s.fresh = true, append(s.fresh, m)
	}
}

func (s *Scheduler) open(m *Member) {
	p := m.pool
	i := slices.IndexFunc(p.buckets, func(b *bucket) bool { return slices.Equal(b.room.Amounts, m.room.Amounts) })
	if i < 0 {
		i, p.buckets = len(p.buckets), append(p.buckets, &bucket{room: m.room})
	}
	s.turns++
	m.bucket, m.inBucket, m.turn = p.buckets[i], p.buckets[i].members.PushBack(m), s.turns
	for p.closed.Len() > 0 {
		l := p.closed.Remove(p.closed.Front()).(*link)
		l.closed = nil
		l.demand.open.offer(l, &l.at, rank{priority: l.preferred, seq: m.turn})
	}
}

func (m *Member) close() {
	b := m.bucket
	if b == nil {
		return
	}
	b.members.Remove(m.inBucket)
	m.bucket, m.inBucket = nil, nil
	if b.members.Len() == 0 && len(b.room.Amounts) > 0 { // with no resources, the one bucket stays
		m.pool.buckets = slices.DeleteFunc(m.pool.buckets, func(o *bucket) bool { return o == b })
	}
}

// longestFree returns the open member that has waited longest: of those that could
// start a job of the shape now or, with nil, of all.
func (p *Pool) longestFree(sh *shape) *Member {
	var best *Member
	for _, b := range p.buckets {
		if sh != nil && !b.room.Fits(sh.amounts) {
			continue
		}
		e := b.members.Front()
		for e != nil && sh != nil && !e.Value.(*Member).fits(sh) {
			e = e.Next()
		}
		if e != nil && (best == nil || e.Value.(*Member).turn < best.turn) {
			best = e.Value.(*Member)
		}
	}
	return best
}

// Indispensable says whether some demand in use has no other member that takes jobs.
func (m *Member) Indispensable() bool {
	others := func(l *link) bool {
		if l.pool == m.pool && !m.barred {
			return l.pool.available > 1
		}
		return l.pool.available > 0
	}
	for d := range m.pool.links {
		if !slices.ContainsFunc(d.links, others) {
			return true
		}
	}
	return false
}

// Wanted returns the pools that could serve some demand for which no member takes jobs.
func (s *Scheduler) Wanted() map[*Pool]bool {
	wanted := map[*Pool]bool{}
	for _, d := range s.demands {
		if !slices.ContainsFunc(d.links, func(l *link) bool { return l.pool.available > 0 }) {
			for _, l := range d.links {
				wanted[l.pool] = true
			}
		}
	}
	return wanted
}
