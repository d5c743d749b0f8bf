package core

import (
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// auditWindows is how many liveness windows a newer worker holds a job before it is
// asked to list its jobs. That finds a run or a cancel that was lost on the way.
const auditWindows = 8

func (c *Core) hear(w *worker) {
	c.registry.Hear(w.Worker, c.now)
	if w.unreachable {
		w.unreachable = false
		c.restate(w)
	}
}

func (c *Core) ping(peer string, w *worker, m protocol.Ping) {
	if w == nil {
		c.toWorker(peer, introFrames)
		return
	}
	w.load = m.Load
	c.toWorker(peer, pongFrames)
	if len(w.held) == 0 || !w.doubted && !w.newer() {
		return
	}
	patience := c.window()
	if !w.doubted {
		patience *= auditWindows
	}
	if a := w.held[0]; a.sent && c.now-max(a.sentAt, w.askedAt) > patience {
		c.ask(w)
	}
}

// ask has a worker say which jobs it holds.
func (c *Core) ask(w *worker) {
	w.askedAt = c.now
	c.toWorker(w.Peer, introFrames)
}

func (c *Core) expireSilent() {
	for range roundBudget {
		silent := c.registry.SilentSince(c.now - c.window())
		if silent == nil {
			return
		}
		c.expireWorker(c.workers[silent.Peer])
	}
}

func (c *Core) expireWorker(w *worker) {
	reason := fmt.Sprintf("It was silent for %v.", c.window())
	end := func(a *attempt) { c.lose(a, "The worker "+quote(w.Name)+" went silent.") }
	if w.Heard <= c.pausedAt+c.cfg.Workers.PingInterval {
		// Its pings went unanswered, so it has reconnected, and will claim its jobs.
		reason, end = "It gave up on the broker, which was paused.", c.orphan
	}
	departure := &registry.Departure{Time: c.wall, Reason: reason}
	if c.rejoined(w) {
		departure = nil // it lives on, on a new connection
	}
	c.log.Warn().Str("worker", w.Name).Str("reason", reason).Msg("worker died")
	c.emitWorker(protocol.WorkerDied, w, reason)
	c.remove(w, departure, end)
}

// rejoined says whether a namesake has joined since a worker was last heard. A whole
// fleet may share one name, so it looks only at the latest.
func (c *Core) rejoined(w *worker) bool {
	for _, o := range slices.Backward(c.registry.Named(w.Name)) {
		if o != w.Worker && o.Departure == nil {
			return c.workers[o.Peer].joinedAt >= w.Heard
		}
	}
	return false
}

func (c *Core) publishHeartbeat() {
	if !c.Watched {
		return
	}
	e := protocol.Event{Type: protocol.WorkerHeartbeat}
	for w := range c.registry.HeardSince(c.now - c.beat) {
		e.Workers = append(e.Workers, protocol.Heartbeat{Name: w.Name, Running: len(c.workers[w.Peer].held), Load: c.workers[w.Peer].load})
	}
	c.emit(e)
}
