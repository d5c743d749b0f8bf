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
	patience := c.window()
	switch {
	case w.asks.unconfirmed:
		if c.now-w.asks.at > patience {
			c.ask(w)
		}
		return
	case len(w.held) == 0 || !w.asks.doubted && !w.newer():
		return
	case !w.asks.doubted:
		patience *= auditWindows
	}
	if a := w.held[0]; a.sent && c.now-max(a.sentAt, w.asks.at) > patience {
		c.ask(w)
	}
}

// Quiet returns the connections of the workers whose ping is overdue. Call
// [Core.Receiving] for each of them from which bytes have come all the same.
func (c *Core) Quiet() []string {
	since := c.now - c.cfg.Workers.PingInterval*3/2
	if c.registry.SilentSince(since) == nil {
		return nil
	}
	var peers []string
	for w := range c.registry.HeardSince(never) {
		if w.Heard < since {
			peers = append(peers, w.Peer)
		}
	}
	return peers
}

// Receiving tells that a worker is in the middle of a long message. It is alive, and
// gets a pong, since its pings are stuck behind that message.
func (c *Core) Receiving(peer string) {
	if w := c.workers[peer]; w != nil {
		c.hear(w)
		c.toWorker(peer, pongFrames)
	}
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
	why, crowded := "The worker "+c.mention(w)+" went silent.", len(w.held) > 1
	end := func(a *attempt) { c.lose(a, why, crowded) }
	if w.Heard <= c.pausedAt+c.cfg.Workers.PingInterval {
		// Its pings went unanswered, so it has reconnected, and will claim its jobs.
		reason, end = "It gave up on the broker, which was paused.", c.orphan
	}
	if c.rejoined(w) {
		c.log.Info().Str("worker", w.Name).Str("address", w.address).Msg("a worker's old connection has ended")
		c.remove(w, nil, end)
		c.hurryUnclaimed(w.Name)
		return
	}
	c.log.Warn().Str("worker", w.Name).Str("address", w.address).Str("reason", reason).Msg("worker died")
	c.emitWorker(protocol.WorkerDied, w, reason)
	c.remove(w, &registry.Departure{Time: c.wall, Reason: reason}, end)
}

// rejoined says whether a namesake on the same host has joined since a worker was last heard.
// A whole fleet may share one name, so it looks only at the latest.
func (c *Core) rejoined(w *worker) bool {
	for _, o := range slices.Backward(c.registry.Named(w.Name)) {
		if o.Departure == nil {
			latest := c.workers[o.Peer]
			return latest != w && latest.joinedAt >= w.Heard && latest.host() == w.host()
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
