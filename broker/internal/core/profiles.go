package core

import (
	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// A profile is known while it has workers, and for the grace after that or after a
// restart. A drained worker's is known for as long as the drain lasts. Only jobs that
// some known profile could run are accepted and kept.
type profile struct {
	seq     uint64
	encoded string
	pool    *sched.Pool
	timer   *timer
}

// profileOf returns the known profile that equals p, and makes it known if need be.
func (c *Core) profileOf(p *registry.Profile) *profile {
	w := &c.encoder
	w.Text(p.HWGroup)
	w.List(p.Headers)
	w.Int(int64(p.Slots))
	w.Uint(uint64(len(p.Resources)))
	for _, r := range p.Resources {
		w.Text(r.Name)
		w.Int(int64(r.Amount))
		w.Bool(r.Units)
	}
	encoded := w.Finish()
	if known := c.profiles[encoded]; known != nil {
		return known
	}
	known := c.addProfile(c.next(), encoded, p)
	c.put(store.Profile, known.seq, encoded)
	c.novel++
	return known
}

func (c *Core) restoreProfile(record store.Record, in *codec.Reader) {
	p := &registry.Profile{HWGroup: in.Text(), Headers: in.List(nil), Slots: int(in.Int())}
	for range in.Count() {
		p.Resources = append(p.Resources, registry.Resource{Name: in.Text(), Amount: protocol.Amount(in.Int()), Units: in.Bool()})
	}
	c.linger(c.addProfile(record.Key, record.Value, p))
}

func (c *Core) addProfile(seq uint64, encoded string, p *registry.Profile) *profile {
	c.profiles[encoded] = &profile{seq: seq, encoded: encoded, pool: c.sched.AddPool(p)}
	return c.profiles[encoded]
}

// setProfile moves a worker to a profile or, with nil, out of its last.
func (c *Core) setProfile(w *worker, p *profile) {
	old := w.profile
	c.fleetChanged, w.profile = true, p
	if p == nil {
		c.sched.Move(w.member, nil)
	} else {
		c.stop(p.timer)
		w.Profile = p.pool.Profile
		c.sched.Move(w.member, p.pool)
		if c.drained(w.Name) {
			c.markDrained(w.Name)
		}
	}
	if old != nil && old.pool.Members() == 0 {
		c.linger(old)
	}
}

// linger keeps a profile with no workers for the grace. Workers that keep changing
// cannot fill the broker with such profiles.
func (c *Core) linger(p *profile) {
	grace := c.cfg.Workers.Grace
	if len(c.profiles) > 2*c.cfg.Limits.Workers {
		grace = 0
	}
	c.afterGrace(&p.timer, grace, func() {
		if c.awaitedByDrain(p) {
			return
		}
		delete(c.profiles, p.encoded)
		c.put(store.Profile, p.seq, "")
		c.sched.RemovePool(p.pool)
		c.fleetChanged = true
	})
}

func capacity(p *registry.Profile) map[string]protocol.Amount {
	if len(p.Resources) == 0 {
		return nil
	}
	amounts := map[string]protocol.Amount{}
	for _, r := range p.Resources {
		amounts[r.Name] = r.Amount
	}
	return amounts
}
