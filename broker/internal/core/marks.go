package core

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// A mark keeps jobs from the workers with a name or a key, across their reconnects
// and the broker's restarts.
type mark struct {
	seq      uint64
	key      string
	drained  bool
	profiles []uint64  // of the drained workers, for which jobs wait while those are away
	until    time.Time // the end of a quarantine, or zero
	reason   string    // for the quarantine
	timer    *timer
}

func (c *Core) marksOf(w *worker) (drained bool, quarantine *mark) {
	if len(c.marks) == 0 {
		return false, nil
	}
	for _, key := range []string{nameKey(w.Name), w.key} {
		if m := c.marks[key]; m != nil {
			if drained = drained || m.drained; !m.until.IsZero() {
				quarantine = m
			}
		}
	}
	return drained, quarantine
}

// changeMark changes the mark under a key, which exists only while it says something.
func (c *Core) changeMark(key string, change func(*mark)) {
	m := c.marks[key]
	if m == nil {
		m = &mark{seq: c.next(), key: key}
	}
	if change(m); !m.drained && m.until.IsZero() {
		c.stop(m.timer)
		delete(c.marks, key)
		c.put(store.Mark, m.seq, "")
	} else {
		c.keepMark(m)
		w := &c.encoder
		w.Text(m.key)
		w.Bool(m.drained)
		w.Time(m.until)
		w.Text(m.reason)
		w.Uint(uint64(len(m.profiles)))
		for _, seq := range m.profiles {
			w.Uint(seq)
		}
		c.put(store.Mark, m.seq, w.Finish())
	}
	for _, w := range c.marked(key) {
		before := w.state
		if c.restate(w); w.state != before {
			c.emitWorker(protocol.WorkerChanged, w, "It is "+string(w.state)+".")
		}
	}
}

func (c *Core) restoreMark(seq uint64, in *codec.Reader) {
	m := &mark{seq: seq, key: in.Text(), drained: in.Bool(), until: in.Time(), reason: in.Text()}
	for range in.Count() {
		m.profiles = append(m.profiles, in.Uint())
	}
	c.keepMark(m)
}

func (c *Core) keepMark(m *mark) {
	c.marks[m.key] = m
	if c.stop(m.timer); !m.until.IsZero() {
		m.timer = c.after(m.until.Sub(c.wall), func() { c.lift(m.key) })
	}
}

func (c *Core) marked(key string) []*worker {
	if name, byName := strings.CutPrefix(key, nameKey("")); byName {
		return c.connected(name)
	}
	if _, peer, _ := strings.Cut(key, ":"); c.workers[peer] != nil {
		return []*worker{c.workers[peer]}
	}
	return nil
}

func (c *Core) drained(name string) bool {
	m := c.marks[nameKey(name)]
	return m != nil && m.drained
}

// checkKnown also passes a worker that ran a job at the restart, and has yet to reconnect.
func (c *Core) checkKnown(name string) error {
	if len(c.registry.Named(name)) == 0 && c.marks[nameKey(name)] == nil && len(c.unclaimed[name]) == 0 {
		return c.noWorker(name)
	}
	return nil
}

func (c *Core) noWorker(name string) error {
	if !c.newStore && c.inFirstGrace() {
		return refuse(ErrNotFound, "No worker is named %s. The broker has just started, so it may yet reconnect.", quote(name))
	}
	return refuse(ErrNotFound, "No worker is named %s.", quote(name))
}

// Drain lets the workers with a name finish their jobs, and gives them no more.
func (c *Core) Drain(name string) error {
	if err := c.checkKnown(name); err != nil {
		return err
	}
	if c.marks[nameKey(name)] == nil && len(c.marks) >= c.cfg.Limits.Workers {
		return refuse(ErrLimit, "%d workers are drained or quarantined already (limits.workers).", len(c.marks))
	}
	c.markDrained(name)
	return nil
}

func (c *Core) markDrained(name string) {
	c.changeMark(nameKey(name), func(m *mark) {
		m.drained = true
		if workers := c.registry.Named(name); len(workers) > 0 {
			c.awaitProfiles(m, workers)
		}
	})
}

// awaitProfiles makes a drain keep the profiles of these workers known. For those
// that it kept until now, the grace starts.
func (c *Core) awaitProfiles(m *mark, workers []*registry.Worker) {
	before := m.profiles
	m.profiles = nil
	for _, p := range slices.SortedFunc(maps.Values(c.profiles), func(a, b *profile) int { return cmp.Compare(a.seq, b.seq) }) {
		if slices.ContainsFunc(workers, func(w *registry.Worker) bool { return w.Profile == p.pool.Profile }) {
			m.profiles = append(m.profiles, p.seq)
		} else if p.pool.Members() == 0 && slices.Contains(before, p.seq) {
			c.linger(p)
		}
	}
}

func (c *Core) awaitedByDrain(p *profile) bool {
	for _, m := range c.marks {
		if slices.Contains(m.profiles, p.seq) {
			return true
		}
	}
	return false
}

// Resume undoes a drain, and lifts a quarantine.
func (c *Core) Resume(name string) error {
	if err := c.checkKnown(name); err != nil {
		return err
	}
	keys := []string{nameKey(name)}
	for _, w := range c.connected(name) {
		w.record.clear()
		c.retrust(w)
		keys = append(keys, w.key)
	}
	for _, key := range slices.Compact(keys) {
		if c.marks[key] != nil {
			c.changeMark(key, func(m *mark) {
				m.drained, m.until = false, time.Time{}
				c.awaitProfiles(m, nil)
			})
		}
	}
	return nil
}
