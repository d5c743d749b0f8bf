package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var (
	reservationNames = []string{"r1", "r2"}
	errNothingToDo   = errors.New("there is nothing to change")
)

// An operator does what the HTTP API allows.
type operator struct {
	*world
	tokens   map[string]string // of reservations, by name
	stranded map[string]stranding
}

// A change is one request. If it writes, its answer must wait for a commit that began later.
type change struct {
	name   string
	writes bool
	apply  func(*core.Core) error
}

func (o *operator) act() {
	id, name := o.clients.recentID(), pick(o.world, reservationNames...)
	if held := pick(o.world, o.machines...).process; held != nil && len(held.holds()) > 0 && o.chance(0.4) {
		id = pick(o.world, held.holds()...).ID
	}
	worker := pick(o.world, pick(o.world, o.machines...).name, "twin")
	changes := []change{
		{"cancel", true, func(c *core.Core) error { return c.Cancel(id, "by hand") }},
		{"cancel", true, func(c *core.Core) error { return c.Cancel(id, "") }},
		{"retry", true, func(c *core.Core) error { return c.Retry(id) }},
		{"retry", true, func(c *core.Core) error { return c.Retry(id) }},
		{"priority", true, func(c *core.Core) error { return c.SetPriority(id, o.rand.IntN(5)-2) }},
		{"drain", true, func(c *core.Core) error { o.setAside(worker); return c.Drain(worker) }},
		{"resume", false, func(c *core.Core) error { return c.Resume(worker) }},
		{"pause", true, func(c *core.Core) error { return o.toggle(c.Overview().Paused, c.SetPaused) }},
		{"freeze", true, func(c *core.Core) error { return o.toggle(c.Overview().Frozen, c.SetFrozen) }},
		{"reserve", true, func(c *core.Core) error { return o.reserve(c, name, worker) }},
		{"reserve", true, func(c *core.Core) error { return o.reserve(c, name, worker) }},
		{"renew", false, func(c *core.Core) error { return second(c.Renew(name, o.tokens[name], pick(o.world, "", "8s"))) }},
		{"release", true, func(c *core.Core) error { return c.Release(name, o.tokens[name]) }},
		{"replay", true, func(c *core.Core) error { return c.Replay(firstParked(c)) }},
		{"discard", true, func(c *core.Core) error { return c.Discard(firstParked(c)) }},
	}
	if o.leaning(onReservations, 0) {
		changes = named(changes, "reserve", "renew", "release")
	} else if o.leaning(onReuse, 0) || o.leaning(onKeys, 0) {
		changes = named(changes, "cancel", "retry")
	} else if o.weather.focus == onBadWorkers || o.weather.focus == onBadJobs { // the healthy workers must stay
		changes = named(changes, "cancel", "priority", "pause", "freeze", "replay", "discard")
	}
	chosen := pick(o.world, changes...)
	if slices.Contains([]string{"cancel", "retry", "priority"}, chosen.name) {
		o.request(chosen, id)
	} else {
		o.request(chosen, "")
	}
	if o.chance(0.2) { // a client has the same job in mind
		o.clients.resubmit(id)
	}
	if o.chance(0.3) { // undo the changes that hold all work up
		o.request(change{"unpause", false, func(c *core.Core) error { c.SetPaused(false); c.SetFrozen(false); return nil }}, "")
	}
}

func named(changes []change, names ...string) []change {
	return slices.DeleteFunc(changes, func(ch change) bool { return !slices.Contains(names, ch.name) })
}

func second[T any](_ T, err error) error { return err }

// recall does what the HTTP API does before it reads or changes a job.
func (o *operator) recall(id string, then func()) {
	o.host.post(o.host.life, func() {
		if id == "" {
			then()
			return
		}
		o.host.core.Recall([]string{id}, func(err error) {
			if err == nil {
				o.ledger.checkLatest(id, true)
				then()
			}
		})
	})
}

func (o *operator) request(ch change, id string) {
	o.recall(id, func() {
		c, begun := o.host.core, o.disk.begun
		err := ch.apply(c)
		if o.logf("operator: %s (%s): %v", ch.name, id, err); err != nil {
			return
		}
		var retried *submission
		if ch.name == "retry" {
			retried = o.ledger.retried(id)
		}
		c.AfterCommit(func(err error) {
			if err != nil {
				o.saw("operator: not stored")
				return
			}
			o.saw("operator: " + ch.name)
			o.require(!ch.writes || o.disk.acked > begun, "the answer to an operator's %s left before its commit", ch.name)
			if retried != nil {
				o.ledger.judged(retried, nil)
			}
		})
	})
}

// setAside notes that the workers of a name may no longer be there for every job. The
// broker makes up the name of a worker that gives none.
func (o *operator) setAside(name string) {
	for _, m := range o.machines {
		if own := m.identity.Name + m.identity.Description; own == name || own == "" {
			m.unfitUntil = forever
		}
	}
}

func (o *operator) toggle(set bool, to func(bool)) error {
	if !set && o.chance(0.5) {
		return errNothingToDo
	}
	to(!set)
	return nil
}

func (o *operator) reserve(c *core.Core, name, worker string) error {
	request := api.ReservationRequest{Name: name, TTL: pick(o.world, "5s", "30s")}
	if o.chance(0.3) {
		request.Worker = worker
	}
	if o.chance(0.4) {
		request.Needs = map[string]protocol.Amount{"cpu": protocol.One}
	}
	r, err := c.Reserve(request, fmt.Sprint("token", o.next()))
	if err == nil {
		o.tokens[name] = r.Token
		o.setAside(r.Worker)
	}
	return err
}

func firstParked(c *core.Core) uint64 {
	if parked, _ := c.Reports(true, 0, 1); len(parked) > 0 {
		return parked[0].ID
	}
	return 0
}
