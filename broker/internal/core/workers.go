package core

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// A worker is a registered connection, with its ties to the rest of the core.
type worker struct {
	*registry.Worker
	key     string // what outlasts a reconnect, if anything does: see workerKey
	member  *sched.Member
	profile *profile
	state   api.WorkerState // empty once it is removed
	held    attemptHeap
	byToken map[protocol.Token][]*attempt // the same, for a newer worker
	blocked []*reservation                // those whose next job it could not take
	load    float64

	asks        asks
	address     string // where it connects from, or else its connection's ID
	trouble     string // why it is leaving, if it says
	joinedAt    time.Duration
	leaving     bool
	unreachable bool // a job could not be sent to it

	record   record
	trust    sched.Trust // as the scheduler knows it
	transfer protocol.Transfer
	outputs  map[*output]time.Duration // since when it holds each
}

// workerKey tells workers apart. A newer worker's name is unique. A ReCodEx worker's
// is not, so all that is sure of it is its connection.
func workerKey(w *registry.Worker) string {
	if w.Instance != "" {
		return nameKey(w.Name)
	}
	return "peer:" + w.Peer
}

func nameKey(name string) string { return "name:" + name }

// sharesName says whether another connected worker has the worker's name.
func (c *Core) sharesName(w *worker) bool {
	return !w.newer() && slices.ContainsFunc(c.registry.Named(w.Name), func(o *registry.Worker) bool { return o != w.Worker && o.Departure == nil })
}

// mention names a worker in a message, with its address if the name alone is ambiguous.
func (c *Core) mention(w *worker) string {
	if c.sharesName(w) {
		return quote(w.Name) + " at " + w.address
	}
	return quote(w.Name)
}

// sign notes in an attempt which worker has it.
func (c *Core) sign(record *job.Attempt, w *worker) {
	record.Worker = w.Name
	if c.sharesName(w) {
		record.SoleName, record.Address = false, w.address
	} else {
		record.SoleName = !w.newer() && !w.Anonymous()
	}
}

// host is the worker's address without its port, or "" if that is not known.
func (w *worker) host() string { return w.address[:max(strings.LastIndexByte(w.address, ':'), 0)] }

func (w *worker) newer() bool { return w.Instance != "" }

// FromWorker takes a message from the workers' socket. If the message was cut short,
// tooLarge names the setting that it passed.
func (c *Core) FromWorker(peer string, frames []string, tooLarge string) {
	w := c.workers[peer]
	if w != nil {
		c.hear(w)
	}
	if len(frames) > 0 && frames[0] == "init" {
		frames = cloneAll(frames) // they are kept for as long as the worker
	}
	message, err := protocol.ParseFromWorker(frames)
	if tooLarge != "" {
		err = errors.New("the message is larger than " + tooLarge + " allows")
		if init, isInit := message.(protocol.Init); isInit && init.Instance != "" && w == nil {
			c.toWorker(peer, protocol.Reject{Reason: "Its init is larger than " + tooLarge + " allows."}.Frames())
		}
		done, isDone := message.(protocol.Done)
		if message = nil; isDone {
			message = protocol.Done{ID: done.ID, Token: done.Token, Status: protocol.StatusInternalError, Message: "unreadable done: " + err.Error()}
		}
	}
	if err != nil {
		c.malformed("worker", err)
	}
	switch m := message.(type) {
	case protocol.Done:
		c.done(peer, w, m)
	case protocol.Ping:
		c.ping(peer, w, m)
	case protocol.Progress:
		c.progress(m.ID, m.Step)
	case protocol.Init:
		c.register(peer, w, m)
	default:
		if w != nil {
			c.fromRegistered(w, message, frames)
		} else if _, err := protocol.ParseFromClient(frames); err == nil {
			c.toWorker(peer, introFrames) // from which a client learns that it has the wrong port
		}
	}
}

func (c *Core) fromRegistered(w *worker, message protocol.Message, frames []string) {
	switch m := message.(type) {
	case protocol.Bye:
		c.leave(w)
	case protocol.Have:
		for _, sum := range m.Sums {
			c.holds(w, sum)
		}
	case protocol.Lack:
		for _, sum := range m.Sums {
			c.lacks(w, c.outputs[sum])
		}
	case protocol.Locate:
		c.toWorker(w.Peer, c.locate(m, w).Frames())
	case protocol.Replicate:
		c.toWorker(w.Peer, c.targets(m.Output.Sum, w).Frames())
	default:
		if len(frames) > 0 && frames[0] == "done" {
			c.ask(w) // it has stopped, but did not say which job
		}
	}
}

// leave takes a bye. The jobs that the worker still held cost nothing.
func (c *Core) leave(w *worker) {
	c.log.Info().Str("worker", w.Name).Str("address", w.address).Msg("worker left")
	c.emitWorker(protocol.WorkerLeft, w, "")
	c.remove(w, &registry.Departure{Time: c.wall, Reason: "It said bye.", Left: true}, func(a *attempt) {
		c.giveBack(a, "The worker "+quote(w.Name)+" left.")
	})
}

// remove takes a worker out, and then hands each of its attempts to end.
func (c *Core) remove(w *worker, d *registry.Departure, end func(*attempt)) {
	c.setWorkerState(w, "")
	c.stop(w.record.timer)
	delete(c.workers, w.Peer)
	c.registry.Remove(w.Worker, d)
	c.setProfile(w, nil)
	c.loseOutputs(w)
	c.loseReservations(w)
	for _, a := range w.held.inOrder() {
		end(a)
	}
}

// restate brings the counts and the scheduler up to date after any change to a worker.
func (c *Core) restate(w *worker) {
	if w.state == "" {
		return
	}
	state := api.WorkerIdle
	switch drained, quarantine := c.marksOf(w); {
	case drained || w.leaving:
		state = api.WorkerDraining
	case quarantine != nil:
		state = api.WorkerQuarantined
	case len(w.held) > 0:
		state = api.WorkerBusy
	}
	c.setWorkerState(w, state)
	if barred := !w.takesJobs() || w.allReserved(); barred != w.member.Barred() {
		c.sched.Bar(w.member, barred)
		c.fleetChanged = true // a retry may have waited for this worker
	}
	c.sched.Rest(w.member, w.asks.unconfirmed || w.record.resting)
	c.nudgeWorker(w)
}

func (w *worker) takesJobs() bool {
	return !w.unreachable && (w.state == api.WorkerIdle || w.state == api.WorkerBusy)
}

func (c *Core) setWorkerState(w *worker, state api.WorkerState) {
	if state == w.state {
		return
	}
	if c.states[w.state]--; w.state == api.WorkerQuarantined {
		c.quarantined.Delete(w.Peer)
	}
	if w.state = state; state != "" {
		c.states[state]++
	}
	if state == api.WorkerQuarantined {
		c.quarantined.Set(w.Peer, w)
	}
}

func (c *Core) emitWorker(what protocol.EventType, w *worker, message string) {
	if c.Watched {
		c.emit(protocol.Event{Type: what, Worker: w.Name, Message: message, Resources: capacity(w.Profile)})
	}
}
