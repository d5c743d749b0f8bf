package sched

import (
	"container/list"
	"maps"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/protocol"
)

// An Ask is what a job wants of a worker.
type Ask struct {
	Headers []string // sorted, with no meta. ones
	Needs   map[string]protocol.Amount
	Avoid   []string
	Prefer  []string
	Shun    []string // the keys of the members that have failed it, sorted
	Inputs  bool     // it would rather run where its inputs are

	Trust     Trust // the least that its member must have
	Isolation Isolation
}

// keys returns one string for all of the ask, and one for the part that differs
// among the members of a pool.
func (a Ask) keys() (demand, shape string) {
	var w codec.Writer
	w.List(a.Shun)
	w.Uint(uint64(a.Trust))
	w.Uint(uint64(a.Isolation))
	for _, name := range slices.Sorted(maps.Keys(a.Needs)) {
		w.Text(name)
		w.Int(int64(a.Needs[name]))
	}
	shape = w.Finish()
	w.Text(shape)
	w.List(a.Headers)
	w.List(a.Avoid)
	w.List(a.Prefer)
	w.Bool(a.Inputs)
	return w.Finish(), shape
}

// A demand is shared by the queues with one ask.
type demand struct {
	Ask
	key, shapeKey string
	queues        map[*Queue]struct{}
	queued        int

	links  []*link
	open   lazyHeap[*link] // by preference and then turn; a pool found full drops out until it has room
	manned int             // how many of its pools have a member
	only   *Pool           // that pool, if there is just one
}

// A link says that the members of a pool could run the jobs of a demand.
type link struct {
	demand    *demand
	pool      *Pool
	shape     *shape
	preferred int           // how many of the demand's preferences the pool meets
	at        int           // in demand.open
	closed    *list.Element // in pool.closed
}

func (s *Scheduler) demand(ask Ask) *demand {
	key, shapeKey := ask.keys()
	d := s.demands[key]
	if d == nil {
		d = &demand{Ask: ask, key: key, shapeKey: shapeKey, queues: map[*Queue]struct{}{}}
		s.demands[key] = d
		for _, p := range s.pools {
			d.link(p)
		}
		d.findOnly()
	}
	return d
}

// link connects the demand to a pool, if they match.
func (d *demand) link(p *Pool) {
	if p.Profile.Mismatch(d.Headers, d.Avoid) != "" {
		return
	}
	amounts, short := p.Profile.Amounts(d.Needs)
	if short != "" {
		return
	}
	l := &link{demand: d, pool: p, shape: p.shape(d, amounts)}
	for _, header := range d.Prefer {
		if p.Profile.Meets(header) {
			l.preferred++
		}
	}
	d.links, p.links[d] = append(d.links, l), l
	d.open.offer(l, &l.at, rank{priority: l.preferred})
	if p.members > 0 {
		d.manned++
	}
	for q := range d.queues {
		q.enter(l.shape)
	}
}

// detach takes the link out of its pool.
func (l *link) detach() {
	delete(l.pool.links, l.demand)
	if l.closed != nil {
		l.pool.closed.Remove(l.closed)
	}
	l.pool.releaseShape(l.shape)
}

// unlink parts the demand from a pool that has no members, and is going.
func (l *link) unlink() {
	d := l.demand
	d.open.remove(&l.at)
	d.links = slices.DeleteFunc(d.links, func(o *link) bool { return o == l })
	inPool := func(e *entry) bool { return e.lane.shape == l.shape }
	for q := range d.queues {
		q.entries, q.unlisted = slices.DeleteFunc(q.entries, inPool), slices.DeleteFunc(q.unlisted, inPool)
	}
}

// count notes that jobs were queued or taken.
func (d *demand) count(change int) {
	d.burden(-1)
	d.queued += change
	d.burden(1)
}

func (d *demand) burden(sign int) {
	if d.only != nil && d.queued > 0 {
		d.only.relied += sign
	}
}

func (d *demand) findOnly() {
	d.burden(-1)
	d.only = nil
	if d.manned == 1 {
		d.only = d.links[slices.IndexFunc(d.links, func(l *link) bool { return l.pool.members > 0 })].pool
	}
	d.burden(1)
}
