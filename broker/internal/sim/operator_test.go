package sim

import (
	"errors"
	"fmt"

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
	tokens map[string]string // of reservations, by name
}

// A change is one request. If it writes, its answer must wait for a commit that began later.
type change struct {
	name   string
	writes bool
	apply  func(*core.Core) error
}

func (o *operator) act() {
	id, name := o.clients.recentID(), pick(o.world, reservationNames...)
	worker := pick(o.world, pick(o.world, o.machines...).name, "twin")
	changes := []change{
		{"cancel", true, func(c *core.Core) error { return c.Cancel(id, "by hand") }},
		{"cancel", true, func(c *core.Core) error { return c.Cancel(o.someRunning(c), "") }},
		{"retry", true, func(c *core.Core) error { return c.Retry(id) }},
		{"priority", true, func(c *core.Core) error { return c.SetPriority(id, o.rand.IntN(5)-2) }},
		{"drain", true, func(c *core.Core) error { return c.Drain(worker) }},
		{"resume", false, func(c *core.Core) error { return c.Resume(worker) }},
		{"pause", true, func(c *core.Core) error { return o.toggle(c.Overview().Paused, c.SetPaused) }},
		{"freeze", true, func(c *core.Core) error { return o.toggle(c.Overview().Frozen, c.SetFrozen) }},
		{"reserve", true, func(c *core.Core) error { return o.reserve(c, name, worker) }},
		{"renew", false, func(c *core.Core) error { return second(c.Renew(name, o.tokens[name], pick(o.world, "", "8s"))) }},
		{"release", true, func(c *core.Core) error { return c.Release(name, o.tokens[name]) }},
		{"replay", true, func(c *core.Core) error { return c.Replay(firstParked(c)) }},
		{"discard", true, func(c *core.Core) error { return c.Discard(firstParked(c)) }},
	}
	o.request(pick(o.world, changes...), id)
	if o.chance(0.3) { // undo the changes that hold all work up
		o.request(change{"unpause", false, func(c *core.Core) error { c.SetPaused(false); c.SetFrozen(false); return nil }}, "")
	}
}

func second[T any](_ T, err error) error { return err }

func (o *operator) request(ch change, id string) {
	o.host.post(o.host.life, func() {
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

func (o *operator) toggle(set bool, to func(bool)) error {
	if !set && o.chance(0.5) {
		return errNothingToDo
	}
	to(!set)
	return nil
}

func (o *operator) someRunning(c *core.Core) string {
	running, _ := c.Jobs(api.Filter{State: protocol.Running}, 0, 10)
	return pick(o.world, append(running, api.Job{})...).ID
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
	}
	return err
}

func firstParked(c *core.Core) uint64 {
	if parked, _ := c.Reports(true, 0, 1); len(parked) > 0 {
		return parked[0].ID
	}
	return 0
}

// look calls every view, and holds them against each other and against the store.
func (o *operator) look() {
	o.host.post(o.host.life, func() {
		o.saw("views")
		c := o.host.core
		overview, listed := c.Overview(), map[protocol.State]int{}
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var page []api.Job
			page, cursor = c.Jobs(api.Filter{}, cursor, 16)
			for _, j := range page {
				listed[j.State]++
				o.lookAt(c, j)
			}
		}
		var classes api.Class
		for _, class := range c.Classes(1000) {
			classes.Queued, classes.Running = classes.Queued+class.Queued, classes.Running+class.Running
		}
		ofTenants := 0
		for _, tenant := range c.Tenants(1000) {
			ofTenants += tenant.Queued
		}
		o.require(listed[protocol.Queued] == overview.Queued && classes.Queued == overview.Queued && ofTenants == overview.Queued,
			"%d jobs are queued, but the list has %d, the classes %d and the tenants %d", overview.Queued, listed[protocol.Queued], classes.Queued, ofTenants)
		o.require(listed[protocol.Running] == overview.Running && classes.Running == overview.Running,
			"%d jobs run, but the list has %d and the classes %d", overview.Running, listed[protocol.Running], classes.Running)
		o.lookAtFleet(c, overview)
		c.Jobs(api.Filter{State: protocol.Queued, ID: "j*", Worker: "w0", Headers: []string{"env=c"}}, 0, 5)
		c.Timings()
		reports, _ := c.Reports(false, 0, 1000)
		o.require(len(reports) == overview.Reports+overview.Parked, "%d reports are listed, of %d and %d parked", len(reports), overview.Reports, overview.Parked)
		o.require(len(c.Reservations()) == overview.Reservations, "the list of reservations and their count differ")
	})
}

func (o *operator) lookAt(c *core.Core, j api.Job) {
	if !j.FinishedAt.IsZero() {
		o.ledger.outcomeLeft("a view", j.ID, j.State)
	}
	if j.FinishedAt.IsZero() || o.chance(0.2) {
		_, err := c.Job(j.ID)
		o.require(err == nil, "%s is listed, but: %v", j.ID, err)
	}
}

func (o *operator) lookAtFleet(c *core.Core, overview api.Overview) {
	workers, _ := c.Workers("", "", 1000)
	for _, w := range workers {
		overview.Workers[w.State]--
		_, err := c.WorkersNamed(w.Name)
		o.require(err == nil, "%s is listed, but: %v", w.Name, err)
	}
	for state, difference := range overview.Workers {
		o.require(difference == 0, "the count of %s workers is %d off their list", state, difference)
	}
}
