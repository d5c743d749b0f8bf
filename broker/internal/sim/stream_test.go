package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const (
	longestStreamJob = 2 * time.Second
	// longestTurn is how long a tenant's first job may wait beside the streams. It allows
	// for the other tenants' turns, for scheduling.reserve_after, and for a back-off.
	longestTurn = time.Minute
)

// A stream keeps one machine full and some jobs queued for it, for as long as it flows.
type stream struct {
	*machine
	options protocol.Options // with no tenant, each job has its own
	plans   []string
	live    []string // job IDs
}

// A contest is steady streams of work, and a few latecomers at the same priority. The
// streams stop only once every latecomer has its outcome, so one that can be passed for
// ever is found out.
type contest struct {
	*world
	streams    []*stream
	latecomers []string // job IDs; nil until they come
}

// holdContest needs a fleet that is free of faults.
func (w *world) holdContest(then func()) {
	c := &contest{world: w}
	for i, m := range w.machines {
		s := &stream{machine: m, plans: pick(w, []string{planOK}, []string{planOK}, []string{planOK, planOK, planPoison})}
		s.options.Tenant = pick(w, fmt.Sprint("t", i), fmt.Sprint("t", i), "t0", "a", "")
		if m.native() && w.chance(0.5) {
			s.options.Needs = map[string]protocol.Amount{"cpu": protocol.One / 2}
		}
		c.streams = append(c.streams, s)
	}
	w.after(w.between(2*time.Second, 8*time.Second), c.sendLatecomers)
	c.flow(then)
}

func (c *contest) flow(then func()) {
	if c.latecomers != nil && !slices.ContainsFunc(c.latecomers, c.isLive) {
		c.saw("latecomers beside steady streams")
		then()
		return
	}
	for _, s := range c.streams {
		s.live = slices.DeleteFunc(s.live, func(id string) bool { return !c.isLive(id) })
		for len(s.live) < 2*max(s.identity.Slots, 1)+1 {
			s.live = append(s.live, c.submit(s.machine, s.options, pick(c.world, s.plans...)))
		}
	}
	c.checkTurns()
	c.after(longestStreamJob/2, func() { c.flow(then) })
}

// sendLatecomers submits jobs whose tenant is busy on another machine, or is new. Some
// need all of their machine, and some need several attempts.
func (c *contest) sendLatecomers() {
	for range 3 {
		here, elsewhere := pick(c.world, c.streams...), pick(c.world, c.streams...)
		options := protocol.Options{Tenant: elsewhere.options.Tenant}
		c.sawIf(options.Tenant != here.options.Tenant && options.Tenant != "" && c.weather.unlike, "latecomer whose tenant is busy in another pool")
		if here.native() && c.chance(0.4) {
			c.saw("latecomer that needs a whole worker")
			options.Needs = here.everything()
		}
		c.latecomers = append(c.latecomers, c.submit(here.machine, options, pick(c.world, planOK, planOK, planFlaky)))
	}
}

func (c *contest) submit(m *machine, options protocol.Options, plan string) (id string) {
	if id = fmt.Sprint("s", c.next()); options.Tenant == "" {
		options.Tenant = id
	}
	took := c.between(longestStreamJob/2, longestStreamJob).Round(ms)
	c.clients.submit(protocol.Eval{ID: id, Headers: append(options.Headers(), m.identity.Headers...), Payload: []string{plan, took.String(), id}})
	return id
}

// isLive is also true of a job that is still on its way to the store.
func (c *contest) isLive(id string) bool {
	r := c.ledger.current(id)
	return len(c.ledger.byID[id]) == 0 || r != nil && !r.finished()
}

// checkTurns covers the jobs of the streams too, since they compete with each other.
func (c *contest) checkTurns() {
	for _, r := range c.ledger.live {
		if c.wall().Sub(r.lastTurn()) <= longestTurn {
			continue
		}
		// A tenant's jobs go in order, and there are only so many ahead of this one.
		since := r.lastTurn()
		for _, ahead := range c.ledger.runs {
			if ahead.key < r.key && ahead.options.Tenant == r.options.Tenant && ahead.lastTurn().After(since) {
				since = ahead.lastTurn()
			}
		}
		waited := c.wall().Sub(since)
		c.require(waited <= longestTurn, "%s has waited %v beside steady streams at its own priority, with %v", r.id, waited, r.request.Headers(nil))
	}
}

// lastTurn is when the job last started, or else when it arrived.
func (r *run) lastTurn() time.Time {
	if len(r.status.Attempts) == 0 {
		return r.request.Time()
	}
	return r.status.Last().Started
}
