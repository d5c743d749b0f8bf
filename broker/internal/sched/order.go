package sched

import (
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// A shape orders the jobs of one pool that fit the same members at any moment.
type shape struct {
	pool      *Pool
	key       string
	amounts   []protocol.Amount
	shun      []string
	trust     Trust
	isolation Isolation
	links     int
	lanes     lazyHeap[*lane]
	laneOf    map[laneKey]*lane
}

type laneKey struct {
	tenant   *Tenant
	priority int
}

// A lane orders by arrival the queues of a shape that have one tenant and priority.
// A change of the tenant's share moves the lane, and none of its queues.
type lane struct {
	laneKey
	shape   *shape
	level   *level
	entries lazyHeap[*entry]
	size    int // its entries, in the heap or not
	at      int // in shape.lanes
	parked  bool
}

// An entry is a queue in one lane.
type entry struct {
	queue *Queue
	lane  *lane
	at    int // in lane.entries
}

func (p *Pool) shape(d *demand, amounts []protocol.Amount) *shape {
	sh := p.shapeOf[d.shapeKey]
	if sh == nil {
		sh = &shape{pool: p, key: d.shapeKey, amounts: amounts, shun: d.Shun, trust: d.Trust, isolation: d.Isolation, laneOf: map[laneKey]*lane{}}
		p.shapeOf[sh.key], p.shapes = sh, append(p.shapes, sh)
	}
	sh.links++
	return sh
}

func (p *Pool) releaseShape(sh *shape) {
	if sh.links--; sh.links == 0 {
		delete(p.shapeOf, sh.key)
		p.shapes = slices.DeleteFunc(p.shapes, func(o *shape) bool { return o == sh })
	}
}

func (sh *shape) admits(m *Member) bool {
	return m.trust >= sh.trust && !slices.Contains(sh.shun, m.key)
}

func (m *Member) fits(sh *shape) bool {
	return sh.admits(m) && m.room.Fits(sh.amounts) && m.Allows(sh.isolation)
}

// enter gives the queue its entry in a shape.
func (q *Queue) enter(sh *shape) {
	key := laneKey{q.tenant, q.priority}
	l := sh.laneOf[key]
	if l == nil {
		l = &lane{laneKey: key, shape: sh, level: sh.pool.joinLevel(key)}
		sh.laneOf[key] = l
	}
	l.size++
	e := &entry{queue: q, lane: l}
	q.entries = append(q.entries, e)
	if q.head == 0 {
		q.unlisted = append(q.unlisted, e)
	} else {
		e.list()
	}
}

func (e *entry) leave() {
	l := e.lane
	l.entries.remove(&e.at)
	if l.size--; l.size == 0 {
		l.shape.lanes.remove(&l.at)
		delete(l.shape.laneOf, l.laneKey)
		l.shape.pool.leaveLevel(l)
	}
}

// list makes the queue's first job visible to the entry's pool.
func (e *entry) list() {
	q, l := e.queue, e.lane
	q.latest = max(q.latest, q.head)
	l.entries.offer(e, &e.at, rank{seq: q.head})
	if !l.parked {
		l.shape.lanes.offer(l, &l.at, q.rank())
	}
}

// first returns the entry with the lane's oldest job, or nil.
func (l *lane) first() *entry {
	for len(l.entries) > 0 {
		e := l.entries[0].item
		q := e.queue
		if q.head == 0 {
			l.entries.remove(&e.at)
			q.unlisted = append(q.unlisted, e)
			continue
		}
		q.latest = max(q.latest, q.head)
		if l.entries.confirm(rank{seq: q.head}) {
			return e
		}
	}
	return nil
}

// first returns the entry with the shape's next job, or nil.
func (sh *shape) first() *entry {
	for len(sh.lanes) > 0 {
		l := sh.lanes[0].item
		switch e := l.first(); {
		case e == nil:
			sh.lanes.remove(&l.at)
		case l.tenant.Capped():
			sh.lanes.remove(&l.at)
			l.parked, l.tenant.parked = true, append(l.tenant.parked, l)
		case sh.lanes.confirm(e.queue.rank()):
			return e
		}
	}
	return nil
}

// unpark puts a tenant's jobs back in order, once it is below its cap.
func (s *Scheduler) unpark(t *Tenant) {
	for _, l := range t.parked {
		l.parked = false
		if e := l.first(); e != nil {
			e.list()
		}
	}
	t.parked = nil
	var waiting []*Queue
	for q := range t.queues {
		if q.head != 0 {
			waiting = append(waiting, q)
		}
	}
	sortByHead(waiting)
	for _, q := range waiting {
		s.wake(q)
	}
}
