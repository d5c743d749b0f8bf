package core

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol"
)

var introFrames = protocol.Intro{}.Frames()

// FromWorker takes a message from the workers' socket. If the message was cut short,
// tooLarge names the setting that it passed.
func (c *Core) FromWorker(peer string, frames []string, tooLarge string) {
	w := c.fleet.On(peer)
	if w != nil {
		w.Hear()
	}
	if len(frames) > 0 && frames[0] == "init" {
		frames = clip.Copies(frames) // they are kept for as long as the worker
	}
	message, err := protocol.ParseFromWorker(frames)
	if tooLarge != "" {
		err = errTooLarge(tooLarge)
		message = c.salvage(peer, message, tooLarge)
	}
	if err != nil {
		c.malformed("worker", err)
	}
	switch m := message.(type) {
	case protocol.Done:
		c.done(peer, w, m)
	case protocol.Progress:
		c.progress.Step(m.ID, m.Step...)
	case protocol.Init:
		c.register(peer, m)
	default:
		if w != nil {
			c.fromRegistered(w, message, frames)
		} else {
			c.fromUnregistered(peer, message, frames)
		}
	}
}

// salvage returns what can be used of a message that was cut short, or nil.
func (c *Core) salvage(peer string, start protocol.Message, setting string) protocol.Message {
	switch m := start.(type) {
	case protocol.Init:
		if m.Instance != "" && c.fleet.On(peer) == nil {
			c.env.Out.ToWorker(peer, protocol.Reject{Reason: "Its init is larger than " + setting + " allows."}.Frames())
		}
	case protocol.Done: // its worker has stopped all the same
		return protocol.Done{ID: m.ID, Token: m.Token, Status: protocol.StatusInternalError, Message: "unreadable done: " + errTooLarge(setting).Error()}
	}
	return nil
}

// fromUnregistered asks a worker that pings to register. A client gets the same answer, and
// learns from it that it has the wrong port.
func (c *Core) fromUnregistered(peer string, message protocol.Message, frames []string) {
	_, isPing := message.(protocol.Ping)
	if _, err := protocol.ParseFromClient(frames); isPing || err == nil {
		c.env.Out.ToWorker(peer, introFrames)
	}
}

func (c *Core) fromRegistered(w *fleet.Worker, message protocol.Message, frames []string) {
	switch m := message.(type) {
	case protocol.Ping:
		w.SetLoad(m.Load)
		w.Pong()
		w.Audit(c.attempts.OldestSent(w))
	case protocol.Unstarted:
		c.ahead.Unstarted(w, m.Attempt)
	case protocol.Bye:
		c.fleet.Leave(w)
		c.claims.Left(w)
	case protocol.Have:
		for _, sum := range m.Sums {
			c.outputs.Have(w, sum)
		}
	case protocol.Lack:
		for _, sum := range m.Sums {
			c.outputs.Lack(w, sum)
		}
	case protocol.Locate:
		w.Send(c.outputs.Locate(m, w, w.Host()))
	case protocol.Handover:
		c.outputs.AnswerHandover(w)
	case protocol.Replicate:
		w.Send(c.outputs.Targets(m.Output.Sum, w))
	default:
		if len(frames) > 0 && frames[0] == "done" {
			w.Ask() // it has stopped, but did not say which job
		}
	}
}

// register takes an init, from a new worker or from one that is registered already.
func (c *Core) register(peer string, m protocol.Init) {
	registration, err := c.fleet.Check(peer, m)
	if err != nil {
		c.malformed("worker", err)
		return
	}
	w := c.fleet.Update(registration)
	if w != nil {
		c.claims.Reconcile(w, m)
	} else {
		w = c.claims.Join(c.fleet, registration)
	}
	c.ahead.Registered(w, m)
	w.Welcome()
}

func (c *Core) removeSilent() {
	for range clock.RoundBudget {
		silence, found := c.fleet.RemoveSilent()
		if !found {
			return
		}
		c.claims.Silent(silence)
	}
}

// Quiet returns the connections of the workers whose ping is overdue. Call
// [Core.Receiving] for each of them from which bytes have come all the same.
func (c *Core) Quiet() []string { return c.fleet.Quiet() }

// Receiving tells that a worker is in the middle of a long message. It is alive, and
// gets a pong, since its pings are stuck behind that message.
func (c *Core) Receiving(peer string) {
	if w := c.fleet.On(peer); w != nil {
		w.Hear()
		w.Pong()
	}
}

// stopping says whether a worker still has an attempt of a finished run, as after a cancel or a timeout.
func (c *Core) stopping(r *jobs.Run) bool {
	for _, entry := range r.Status().Attempts {
		for _, w := range c.fleet.Named(entry.Worker) {
			if c.attempts.Meant(w, protocol.Attempt{Token: entry.Token, ID: r.ID()}) != nil {
				return true
			}
		}
	}
	return false
}
