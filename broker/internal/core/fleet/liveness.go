package fleet

import (
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

var pongFrames = protocol.Pong{}.Frames()

// Hear notes that the worker has sent something.
func (w *Worker) Hear() {
	w.fleet.registry.Hear(w.registered, w.fleet.Clock.Now())
	if w.condition.unreachable {
		w.change(func(c *condition) { c.unreachable = false })
	}
}

// Unreachable notes that a job could not be sent. The worker gets no other until it is heard from.
func (w *Worker) Unreachable() { w.change(func(c *condition) { c.unreachable = true }) }

// SetLoad notes the load average from a ping.
func (w *Worker) SetLoad(load float64) { w.load = load }

// Pong tells the worker that the broker is alive.
func (w *Worker) Pong() { w.fleet.Out.ToWorker(w.Peer(), pongFrames) }

// Quiet returns the connections of the workers whose ping is overdue.
func (f *Fleet) Quiet() []string {
	since := f.Clock.Now() - f.Config.Workers.PingInterval*3/2
	if f.registry.SilentSince(since) == nil {
		return nil
	}
	var peers []string
	for w := range f.registry.HeardSince(clock.Never) {
		if w.Heard < since {
			peers = append(peers, w.Peer)
		}
	}
	return peers
}

// A Silence is a worker that was removed because nothing came from it.
type Silence struct {
	*Worker
	Mention     string // how messages named it while it was connected
	BrokersOwn  bool   // the broker had stalled, so the worker has most likely reconnected with its jobs
	HasRejoined bool   // a worker that seems to be the same is on a new connection
}

// RemoveSilent removes one worker that has been silent for the liveness window, if there is any.
func (f *Fleet) RemoveSilent() (s Silence, found bool) {
	silent := f.registry.SilentSince(f.Clock.Now() - f.Clock.Window())
	if silent == nil {
		return Silence{}, false
	}
	w := f.workers[silent.Peer]
	s = Silence{w, w.Mention(), w.Heard() <= f.Clock.StalledAt()+f.Config.Workers.PingInterval, w.hasRejoined()}
	if s.HasRejoined {
		f.Log.Info().Str("worker", w.Name()).Str("address", w.address).Msg("a worker's old connection has ended")
		f.remove(w, nil)
		return s, true
	}
	reason := fmt.Sprintf("It was silent for %v.", f.Clock.Window())
	if s.BrokersOwn {
		reason = "It gave up on the broker, which was paused."
	}
	f.Log.Warn().Str("worker", w.Name()).Str("address", w.address).Str("reason", reason).Msg("worker died")
	w.emit(protocol.WorkerDied, reason)
	f.remove(w, &registry.Departure{Time: f.Clock.Wall(), Reason: reason})
	return s, true
}

// hasRejoined says whether a namesake on the same host has joined since the worker was last
// heard. A whole fleet may share one name, so it looks only at the latest.
func (w *Worker) hasRejoined() bool {
	for _, o := range slices.Backward(w.fleet.registry.Named(w.Name())) {
		if o.Departure == nil {
			latest := w.fleet.workers[o.Peer]
			return latest != w && latest.joinedAt >= w.Heard() && sameHost(latest, w)
		}
	}
	return false
}

// Tick is the fleet's work of each beat, other than [Fleet.RemoveSilent].
func (f *Fleet) Tick() {
	f.publishHeartbeat()
	f.liftIndispensable()
	f.roster.tick()
}

func (f *Fleet) publishHeartbeat() {
	if !f.Out.Watched {
		return
	}
	e := protocol.Event{Type: protocol.WorkerHeartbeat}
	for heard := range f.registry.HeardSince(f.Clock.Now() - f.Clock.Beat()) {
		w := f.workers[heard.Peer]
		e.Workers = append(e.Workers, protocol.Heartbeat{Name: w.Name(), Running: w.Started(), Load: w.load})
	}
	f.Out.Emit(e)
}
