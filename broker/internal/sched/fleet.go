package sched

import (
	"slices"

	"github.com/evalbroker/evalbroker/registry"
)

// A Pool is the workers of one profile. It may be empty while they are expected back.
type Pool struct {
	Profile *registry.Profile

	id       int           // small, and used again once the pool has gone
	capacity registry.Room // of one member
	axes     []int         // of each resource

	members   int
	available int                // members that are not barred
	trusted   byTrust            // the same, by trust
	keys      map[string]byTrust // and by key
	open      tree[*Member]      // those that take any job that fits, longest free first, with their negated room

	links  []*link
	relied int // groups with queued jobs in which no other pool has a member
	clocks clocks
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
	ahead   int            // those of them that still wait for a slot

	free    offer
	fresh   bool
	heldFor *Queue
	inOpen  node[*Member]
}

// An offer is the room that a member has for a job, with its trust and the strictest
// isolation that it allows.
type offer struct {
	room registry.Room
	size size
}

func (m *Member) offer(room registry.Room, i Isolation) offer {
	o := offer{room, m.pool.sizeOf(room.Amounts)}
	o.size[trustAxis], o.size[isolationAxis] = int64(m.trust), int64(i)
	return o
}

// fits says whether the queue's jobs fit in an offer of the member, whose pool must be
// in the queue's group.
func (m *Member) fits(q *Queue, o *offer) bool {
	return q.size.within(&o.size) && m.pool.timesOver(q.needs, o.room) > 0 && !slices.Contains(q.ask.Shun, m.key)
}

// AddPool makes a profile known. Its jobs are feasible from now on.
func (s *Scheduler) AddPool(profile *registry.Profile) *Pool {
	p := &Pool{Profile: profile, id: len(s.pools), capacity: registry.Room{Slots: profile.Slots}, keys: map[string]byTrust{}}
	if spare := len(s.spareIDs); spare > 0 {
		p.id, s.spareIDs = s.spareIDs[spare-1], s.spareIDs[:spare-1]
	}
	for _, r := range profile.Resources {
		p.capacity.Amounts, p.axes = append(p.capacity.Amounts, r.Amount), append(p.axes, s.axes.of(r.Name))
	}
	for _, header := range profile.Headers {
		if s.byHeader[header] == nil {
			s.byHeader[header] = map[*Pool]struct{}{}
		}
		s.byHeader[header][p] = struct{}{}
	}
	s.pools = append(s.pools, p)
	s.poolsAdded++
	s.admit(p)
	return p
}

// RemovePool forgets a pool that has no members.
func (s *Scheduler) RemovePool(p *Pool) {
	s.fleetChanges++
	s.expel(p)
	s.pools = slices.DeleteFunc(s.pools, func(o *Pool) bool { return o == p })
	s.spareIDs = append(s.spareIDs, p.id)
	for _, header := range p.Profile.Headers {
		delete(s.byHeader[header], p)
		if len(s.byHeader[header]) == 0 {
			delete(s.byHeader, header)
		}
	}
}

// FleetChanges counts the changes that may have left a queued job with no worker to go to.
func (s *Scheduler) FleetChanges() uint64 { return s.fleetChanges }

// PoolsAdded counts the pools that were ever added.
func (s *Scheduler) PoolsAdded() int { return s.poolsAdded }

// Pools returns the known pools, oldest first.
func (s *Scheduler) Pools() []*Pool { return s.pools }

// Members counts the pool's workers.
func (p *Pool) Members() int { return p.members }

// Available counts those of them that are not barred from jobs.
func (p *Pool) Available() int { return p.available }

// NewMember returns a member that is in no pool yet. Jobs shun it by its key.
func NewMember(w *registry.Worker, key string) *Member {
	m := &Member{Worker: w, key: key}
	m.inOpen.item = m
	return m
}

// Move puts a member in the pool of its profile or, with nil, takes it out for good.
func (s *Scheduler) Move(m *Member, p *Pool) {
	s.fleetChanges++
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
		for _, l := range p.links {
			l.group.countManned(change)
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
	m.barred = barred
	s.fleetChanges++ // also on its return, which may leave a retry with only workers that failed it
	if barred {
		m.pool.countAvailable(m, -1)
	} else {
		m.pool.countAvailable(m, 1)
	}
	s.Update(m)
}

// Update reads a member's free room again, as after a change of its reservations.
func (s *Scheduler) Update(m *Member) {
	if m.pool == nil {
		return
	}
	m.close()
	m.free = m.offer(m.Worker.Free(nil), m.strictest())
	if m.heldFor != nil && !m.couldClear(m.heldFor) {
		s.unhold(m)
		return
	}
	if !m.hasSlot() {
		return
	}
	s.freshen(m)
	if m.heldFor == nil {
		s.turns++
		m.pool.open.put(&m.inOpen, rank{seq: s.turns}, new(m.free.size.negated()))
		m.pool.markStale()
	}
}

// hasSlot says whether the member could start a job that asks for nothing. While jobs wait
// there, any of them may have taken a slot that seems free.
func (m *Member) hasSlot() bool {
	return !m.barred && !m.resting && m.ahead == 0 && m.free.room.Slots > 0 && m.Allows(Together)
}

func (s *Scheduler) freshen(m *Member) {
	if !m.fresh {
		m.fresh, s.fresh = true, append(s.fresh, m)
	}
}

func (m *Member) close() {
	if m.inOpen.listed {
		m.pool.open.remove(&m.inOpen)
		m.pool.markStale()
	}
}

func (p *Pool) markStale() {
	for _, l := range p.links {
		l.markStale()
	}
}
