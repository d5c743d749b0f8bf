package core

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// register takes an init. The worker is nil if the connection is new.
func (c *Core) register(peer string, w *worker, m protocol.Init) {
	if err := c.checkWorker(w, m); err != nil {
		c.malformed("worker", err)
		if m.Instance != "" {
			c.toWorker(peer, protocol.Reject{Reason: err.Error()}.Frames())
		}
		return
	}
	// An init lists each running job, and as many again may await their Recorded.
	if most := max(c.cfg.Limits.Frames/2, 1); m.Slots > most {
		if m.Slots = most; w == nil {
			c.log.Warn().Str("worker", m.Name).Int("slots", most).Msg("a worker's slots are cut to half of limits.frames")
		}
	}
	p := c.profileOf(registry.NewProfile(m))
	if w != nil && w.continuesAs(m, p) {
		c.update(w, m, p)
	} else {
		w = c.replace(peer, w, m, p)
	}
	if w.newer() {
		c.toWorker(peer, protocol.Welcome{
			PingInterval: c.cfg.Workers.PingInterval, MaxLiveness: c.cfg.Workers.MaxLiveness, Grace: c.cfg.Workers.Grace,
			ResultBytes: c.cfg.Limits.ResultBytes, OutputBytes: c.cfg.Outputs.MaxBytes, ClientsPort: c.ClientsPort,
		}.Frames())
	}
}

func (c *Core) checkWorker(known *worker, m protocol.Init) error {
	limits := c.cfg.Limits
	if known == nil && len(c.workers) >= limits.Workers && c.namesake(m) == nil {
		return refuse(ErrLimit, "%d workers are connected already (limits.workers).", limits.Workers)
	}
	if c.glutted() {
		return refuse(ErrLimit, "%d registrations wait for the store already (twice limits.workers).", c.novel)
	}
	texts := []string{m.HWGroup, m.Description, m.CurrentJob, m.Instance, m.Transfer.Address, m.Transfer.Pin, m.Transfer.Secret}
	for _, a := range m.Running {
		texts = append(texts, a.ID)
	}
	return cmp.Or(c.checkTexts(m.Name, m.Headers), c.checkLengths(texts...))
}

// continuesAs says whether an init comes from the worker as it is registered. A newer
// worker may change its profile. A ReCodEx worker that does has been replaced.
func (w *worker) continuesAs(m protocol.Init, p *profile) bool {
	if w.newer() || m.Instance != "" {
		return w.Instance == m.Instance && w.Name == m.Name
	}
	return w.profile == p && (m.Description == "" || m.Description == w.Name)
}

func (c *Core) update(w *worker, m protocol.Init, p *profile) {
	if w.newer() {
		changed := p != w.profile || m.Leaving != w.leaving
		w.leaving, w.transfer = m.Leaving, m.Transfer
		w.SetUnits(m.Units)
		if p != w.profile {
			c.setProfile(w, p)
		}
		if c.restate(w); changed {
			c.emitWorker(protocol.WorkerChanged, w, "")
		}
	}
	c.reconcile(w, m)
}

// namesake returns the connected newer worker whose name an init takes over, or nil.
func (c *Core) namesake(m protocol.Init) *worker {
	if m.Instance != "" {
		for _, w := range c.connected(m.Name) {
			if w.newer() {
				return w
			}
		}
	}
	return nil
}

func (c *Core) connected(name string) []*worker {
	var workers []*worker
	for _, w := range c.registry.Named(name) {
		if w.Departure == nil {
			workers = append(workers, c.workers[w.Peer])
		}
	}
	return workers
}

// replace registers a worker, in place of any that had its connection or its name.
func (c *Core) replace(peer string, old *worker, m protocol.Init, p *profile) *worker {
	var dropped []*attempt // by a process that is gone
	if old != nil {
		if !old.newer() && old.profile != p {
			message := fmt.Sprintf("The worker %s registered again with other headers, and was replaced.", quote(old.Name))
			c.log.Warn().Str("worker", old.Name).Msg("a worker registered again with other headers")
			c.reportError(message)
		}
		dropped = c.supersede(old)
	}
	if namesake := c.namesake(m); namesake != nil {
		if orphans := c.supersede(namesake); namesake.Instance != m.Instance {
			dropped = append(dropped, orphans...)
			c.toWorker(namesake.Peer, protocol.Reject{Reason: "Another process has registered as " + quote(m.Name) + "."}.Frames())
		}
	}
	w := c.join(strings.Clone(peer), m, p)
	c.reconcile(w, m)
	for _, a := range dropped {
		if a.current() {
			c.lose(a, "The worker "+quote(a.record().Worker)+" started again without the job.")
		}
	}
	if w.newer() {
		for _, a := range c.unclaimed[w.Name].inOrder() {
			c.takeBack(a, "The job never reached its worker.")
		}
	}
	return w
}

// supersede removes a worker whose successor is here, and returns the jobs that it
// leaves for that one to claim.
func (c *Core) supersede(w *worker) []*attempt {
	orphans := w.held.inOrder()
	c.remove(w, nil, c.orphan)
	return orphans
}

func (c *Core) join(peer string, m protocol.Init, p *profile) *worker {
	w := &worker{Worker: c.registry.Join(peer, m, p.pool.Profile, c.now), joinedAt: c.now, askedAt: c.now}
	w.Joined, w.key, w.state = c.wall, workerKey(w.Worker), api.WorkerIdle
	if w.newer() {
		w.leaving, w.transfer = m.Leaving, m.Transfer
	}
	c.workers[peer] = w
	c.states[w.state]++
	w.member = sched.NewMember(w.Worker, w.key)
	c.setProfile(w, p)
	c.followWorker(w)
	c.restate(w)
	c.log.Info().Str("worker", w.Name).Str("hwgroup", m.HWGroup).Msg("worker joined")
	c.emitWorker(protocol.WorkerJoined, w, "")
	return w
}
