package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// The two ways in which a cordon, or a job's attempt, names a worker. They are part of the store's format.
const (
	nameKey = "name:"
	peerKey = "peer:"
)

// cordons keep new jobs from workers, across their reconnects and the broker's restarts.
// A cordon is a drain, a quarantine or both, and exists only while it is one of them.
type cordons struct {
	fleet    *Fleet
	byWorker map[string]*cordon
}

type cordon struct {
	records.Cordon
	key uint64
	end *clock.Timer // of the quarantine
}

func (c *cordon) quarantines() bool { return !c.Until.IsZero() }

func (c *cordon) endQuarantine() { c.Until, c.Reason, c.Evidence = time.Time{}, "", records.Evidence{} }

// of returns whether a worker is drained, and its quarantine or nil.
func (cs *cordons) of(w *Worker) (drained bool, quarantine *cordon) {
	if len(cs.byWorker) == 0 {
		return false, nil
	}
	for _, key := range []string{nameKey + w.Name(), w.key} {
		if c := cs.byWorker[key]; c != nil {
			drained = drained || c.Drained
			if c.quarantines() {
				quarantine = c
			}
		}
	}
	return drained, quarantine
}

func (cs *cordons) drained(name string) bool {
	c := cs.byWorker[nameKey+name]
	return c != nil && c.Drained
}

// edit changes the cordon on a worker's key, and stores it.
func (cs *cordons) edit(worker string, apply func(*cordon)) {
	f, c := cs.fleet, cs.byWorker[worker]
	if c == nil {
		c = &cordon{Cordon: records.Cordon{Worker: worker}, key: f.Commit.NewKey()}
	}
	apply(c)
	if c.Drained || c.quarantines() {
		cs.keep(c)
		f.Commit.Save(c.key, &c.Cordon)
	} else {
		f.Clock.Stop(c.end)
		delete(cs.byWorker, worker)
		f.Commit.Delete(store.Cordon, c.key)
	}
	for _, w := range cs.workersOf(c) {
		before := w.state
		w.change(func(*condition) {})
		if w.state != before {
			w.emit(protocol.WorkerChanged, "It is "+string(w.state)+".")
		}
	}
}

func (cs *cordons) restore(key uint64, value string) error {
	stored, err := records.DecodeCordon(value)
	cs.keep(&cordon{Cordon: stored, key: key})
	return err
}

func (cs *cordons) keep(c *cordon) {
	clk := cs.fleet.Clock
	cs.byWorker[c.Worker] = c
	clk.Stop(c.end)
	if c.quarantines() {
		c.end = clk.After(c.Until.Sub(clk.Wall()), func() { cs.lift(c) })
	}
}

func (cs *cordons) lift(c *cordon) {
	cs.edit(c.Worker, func(c *cordon) { c.endQuarantine() })
}

func (cs *cordons) workersOf(c *cordon) []*Worker {
	if name, byName := strings.CutPrefix(c.Worker, nameKey); byName {
		return cs.fleet.Named(name)
	}
	if w := cs.fleet.On(strings.TrimPrefix(c.Worker, peerKey)); w != nil {
		return []*Worker{w}
	}
	return nil
}

func (cs *cordons) drain(name string) {
	cs.edit(nameKey+name, func(c *cordon) {
		c.Drained = true
		if workers := cs.fleet.known(name); len(workers) > 0 {
			cs.setAwaited(c, workers)
		}
	})
}

// setAwaited makes a drain keep the profiles of these workers known. For the profiles that
// it kept until now, the grace starts.
func (cs *cordons) setAwaited(c *cordon, workers []*registry.Worker) {
	before := c.Profiles
	c.Profiles = nil
	for _, p := range cs.fleet.profiles.oldestFirst() {
		if slices.ContainsFunc(workers, func(w *registry.Worker) bool { return w.Profile == p.pool.Profile }) {
			c.Profiles = append(c.Profiles, p.key)
		} else if p.pool.Members() == 0 && slices.Contains(before, p.key) {
			cs.fleet.profiles.linger(p)
		}
	}
}

// await says whether some drain keeps a profile known.
func (cs *cordons) await(p *profile) bool {
	for _, c := range cs.byWorker {
		if slices.Contains(c.Profiles, p.key) {
			return true
		}
	}
	return false
}

// known returns the workers with a name that are connected, have departed lately or are away.
func (f *Fleet) known(name string) []*registry.Worker {
	return slices.Concat(f.registry.Named(name), f.roster.awayNamed(name))
}

// Knows says whether a worker with this name is connected, is away, has departed lately or has a cordon.
func (f *Fleet) Knows(name string) bool {
	return len(f.known(name)) > 0 || f.cordons.byWorker[nameKey+name] != nil
}

// Unknown returns the refusal for a name that no worker has.
func (f *Fleet) Unknown(name string) error {
	if !f.Mode.NewStore() && f.Clock.InFirstGrace() {
		return refusal.New(refusal.ErrNotFound, "No worker is named %s. The broker has just started, so it may yet reconnect.", clip.Quote(name))
	}
	return refusal.New(refusal.ErrNotFound, "No worker is named %s.", clip.Quote(name))
}

// Drain lets the workers with a name finish their jobs, and gives them no more.
func (f *Fleet) Drain(name string) error {
	all := f.cordons.byWorker
	if all[nameKey+name] == nil && len(all) >= f.Config.Limits.Workers {
		return refusal.New(refusal.ErrLimit, "%d workers are drained or quarantined already (limits.workers).", len(all))
	}
	f.cordons.drain(name)
	f.roster.write() // so that a crash cannot keep the drain and lose its worker
	return nil
}

// Resume undoes a drain, and lifts a quarantine.
func (f *Fleet) Resume(name string) {
	keys := []string{nameKey + name}
	for _, w := range f.Named(name) {
		w.change(func(*condition) { w.conduct.forgive() })
		keys = append(keys, w.key)
	}
	for _, key := range slices.Compact(keys) {
		if f.cordons.byWorker[key] != nil {
			f.cordons.edit(key, func(c *cordon) {
				c.Drained = false
				c.endQuarantine()
				f.cordons.setAwaited(c, nil)
			})
		}
	}
}
