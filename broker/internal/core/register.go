package core

import (
	"cmp"
	"encoding/hex"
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
	if w.asks.unconfirmed && w.asks.first == 0 {
		c.ask(w)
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
		c.noteTrouble(w, m)
		w.SetUnits(m.Units)
		if p != w.profile {
			c.setProfile(w, p)
		}
		if c.restate(w); changed {
			c.emitWorker(protocol.WorkerChanged, w, w.trouble)
		}
	}
	c.reconcile(w, m)
}

// noteTrouble logs why a worker has stopped taking jobs, and when it takes them again.
func (c *Core) noteTrouble(w *worker, m protocol.Init) {
	trouble := cut(m.Trouble, 1<<10)
	switch {
	case trouble == w.trouble:
	case trouble != "":
		c.log.Warn().Str("worker", w.Name).Str("reason", trouble).Msg("worker takes no jobs")
	case !m.Leaving:
		c.log.Info().Str("worker", w.Name).Msg("worker takes jobs again")
	}
	w.trouble = trouble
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
	var undelivered []*attempt // to the same process, on its last connection
	var before record
	if namesake := c.namesake(m); namesake != nil {
		if orphans := c.supersede(namesake); namesake.Instance == m.Instance {
			undelivered, before = orphans, namesake.record
		} else {
			dropped = append(dropped, orphans...)
			c.toWorker(namesake.Peer, protocol.Reject{Reason: "Another process has registered as " + quote(m.Name) + "."}.Frames())
		}
	}
	w := c.join(strings.Clone(peer), m, p)
	w.record.standing = before.standing
	c.retrust(w)
	c.reconcile(w, m)
	for _, a := range dropped {
		if a.current() {
			c.lose(a, "The worker "+quote(a.record().Worker)+" started again without the job.", len(dropped) > 1)
		}
	}
	for _, a := range undelivered {
		if a.current() {
			c.neverReached(a)
		}
	}
	if w.newer() {
		for _, a := range c.unclaimed[w.Name].inOrder() {
			c.takeBack(a, "The job never reached its worker.")
		}
	} else {
		c.hurryUnclaimed(w.Name)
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
	w := &worker{asks: c.firstAsks(peer, m), joinedAt: c.now}
	w.Worker = c.registry.Join(peer, m, p.pool.Profile, c.now)
	if c.AddressOf != nil {
		w.address = c.AddressOf(peer)
	}
	w.address = cmp.Or(w.address, "connection "+hex.EncodeToString([]byte(peer)))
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
	c.noteNamesake(w)
	c.log.Info().Str("worker", w.Name).Str("address", w.address).Str("hwgroup", m.HWGroup).Msg("worker joined")
	c.noteTrouble(w, m)
	c.emitWorker(protocol.WorkerJoined, w, "")
	return w
}
