package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
)

// flood submits enough short jobs for the workers to hold some ahead. A few are of other kinds.
func (cl *clients) flood() {
	longest := pick(cl.world, ms, 3*ms, 12*ms)
	for range 20 + cl.rand.IntN(50) {
		switch {
		case cl.chance(0.04):
			cl.submit(cl.drawEval())
		case cl.chance(0.02):
			cl.submitShort(planNested, longest, protocol.Options{})
		case cl.chance(0.08):
			cl.submitShort(planOK, pick(cl.world, 80*ms, 80*ms, 200*ms), protocol.Options{})
		case cl.weather.badFleet && cl.chance(0.01):
			cl.submitShort(pick(cl.world, planKiller, planPoison, planShutdown), longest, protocol.Options{})
		default:
			cl.submitShort(planOK, longest, protocol.Options{Tenant: pick(cl.world, "", "", "c", "d")})
		}
	}
}

func (cl *clients) submitShort(plan string, longest time.Duration, o protocol.Options) {
	took := cl.between(100*time.Microsecond, longest).Round(time.Microsecond)
	cl.submit(protocol.Eval{
		ID: fmt.Sprint("j", len(cl.sent)), Headers: append(o.Headers(), "env=c"), Payload: []string{plan, took.String(), fmt.Sprint("p", cl.next())},
	})
}

// meddle does something while a job is in line. That lasts too short a time for chance to hit it.
func (n *nativeWorker) meddle() {
	if len(n.waiting) == 0 {
		return
	}
	m, o, s, e := n.machine, n.operator, n.weather, n.waiting[len(n.waiting)-1]
	briefly := func(ch change, undo func(*core.Core)) {
		o.request(ch, "")
		m.after(m.between(ms, 300*ms), func() { m.host.post(m.host.life, func() { undo(m.host.core) }) })
	}
	switch which := m.rand.IntN(13); {
	case !m.stormy():
	case which < 2:
		o.request(change{"cancel", true, func(c *core.Core) error { return c.Cancel(e.ID, "") }}, e.ID)
	case which == 2:
		id := pick(m.world, e.ID, m.clients.recentID())
		o.request(change{"priority", true, func(c *core.Core) error { return c.SetPriority(id, pick(m.world, -2, 2)) }}, id)
	case which < 5:
		m.clients.submitShort(planOK, 5*ms, protocol.Options{Priority: 1, Needs: pick(m.world, nil, m.everything())})
	case which == 5:
		briefly(change{"pause", false, func(c *core.Core) error { c.SetPaused(true); return nil }}, func(c *core.Core) { c.SetPaused(false) })
	case which == 6:
		briefly(change{"drain", true, func(c *core.Core) error { o.setAside(m.name); return c.Drain(m.name) }}, func(c *core.Core) { _ = c.Resume(m.name) })
	case which == 7:
		o.act()
	case which == 8:
		m.reload()
	case m.chance(0.5):
	case which == 9 && s.badFleet:
		m.mishap()
	case which == 10 && s.badNetwork:
		m.disturb()
	case which == 11 && s.crashes:
		m.host.doom()
	case which == 12 && s.stops:
		m.host.terminate()
	}
}

const (
	sharedJobs = 100 // for each tenant
	// The broker charges a tenant for its slots, and those also idle while messages cross.
	shareTolerance = 0.2
)

// shareOut has two tenants of weights 2 and 1 compete for one worker, with short jobs. It needs
// a fleet that is free of faults.
func (w *world) shareOut(then func()) {
	i := slices.IndexFunc(w.machines, func(m *machine) bool { return m.holdsAhead() && m.downRate == 0 })
	if i < 0 {
		then()
		return
	}
	submit := func(tenant string, took time.Duration) {
		for range sharedJobs {
			id := fmt.Sprint(tenant, w.next(), "x")
			headers := append(protocol.Options{Tenant: tenant}.Headers(), w.machines[i].identity.Headers...)
			w.clients.submit(protocol.Eval{ID: id, Headers: headers, Payload: []string{planOK, took.String(), id}})
		}
	}
	w.disk.quick = true
	submit("earlier", 5*ms) // a new tenant's jobs are taken to be as long as the last ones
	w.await(patience, w.whatIsUnfinished, func() {
		w.host.post(w.host.life, func() {
			w.host.core.SetPaused(true) // until the next look at what is unfinished
			submit("heavy", pick(w, 3*ms, 5*ms, 9*ms))
			submit("light", pick(w, 3*ms, 5*ms, 9*ms))
		})
		w.await(patience, w.whatIsUnfinished, func() {
			w.ledger.checkShares()
			then()
		})
	})
}

// checkShares looks at the time that the jobs really ran, for as long as both tenants had more.
func (l *ledger) checkShares() {
	var ran []*execution
	for _, e := range l.executions {
		if (e.run.options.Tenant == "heavy" || e.run.options.Tenant == "light") && e.done != nil {
			ran = append(ran, e)
		}
	}
	slices.SortFunc(ran, func(a, b *execution) int { return int(a.Token) - int(b.Token) })
	used, count, ahead := map[string]time.Duration{}, map[string]int{}, 0
	for _, e := range ran {
		tenant := e.run.options.Tenant
		took, _ := time.ParseDuration(e.Payload[1])
		used[tenant] += took
		if e.Ahead {
			ahead++
		}
		if count[tenant]++; count[tenant] == sharedJobs {
			break
		}
	}
	if ahead < sharedJobs/2 { // other workers took most of them, or a limit refused them
		return
	}
	l.saw("tenants that share a line")
	share := float64(used["heavy"]) / float64(used["heavy"]+used["light"])
	l.require(share > 2./3-shareTolerance && share < 2./3+shareTolerance, "a tenant with 2/3 of the weight had %.2f of the time: %v", share, used)
}
