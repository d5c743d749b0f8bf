package core

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/outputs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// place starts the runs that can start, up to the round's budget. It says whether that was all.
func (c *Core) place() (done bool) {
	c.ahead.Advance()
	c.queue.Patience().Wake() // also in a pause, or the demand would count jobs that have a worker
	if !c.env.Mode.Placing() {
		return true
	}
	if c.reservations.Due() {
		c.reservations.Place(c.start)
	}
	done = c.queue.Place(c.start)
	if done {
		c.ahead.Fill(c.start)
	}
	return done
}

// nearInputs tells the scheduler which workers hold a queued run's inputs.
func (c *Core) nearInputs(seq uint64) []*sched.Member {
	r, _ := c.jobs.Queued().Get(seq)
	return c.outputs.Inputs().Near(r)
}

// start records an attempt. The worker gets it only once that is stored, so that a broker
// which restarts knows of every job that may be running.
func (c *Core) start(r *jobs.Run, w *fleet.Worker, use *sched.Use) {
	c.dispatches.Add(c.attempts.Start(r, w, use))
}

// send hands out an attempt that is stored, unless it was taken back meanwhile.
func (c *Core) send(a *attempts.Attempt) {
	if !a.Current() {
		return
	}
	if c.env.Mode.Stopping() {
		c.retries.TakeBack(a, "")
		return
	}
	c.attempts.Send(a, c.outputs.Inputs().List(a.Run()), c.setting(a.Run(), a.Worker()))
}

// setting returns what a run's next attempt gets besides its payload and its inputs.
func (c *Core) setting(r *jobs.Run, w *fleet.Worker) protocol.Setting {
	spec := r.Spec()
	s := protocol.Setting{Number: r.Status().Omitted + len(r.Attempts()), Limits: spec.Limits, KillGrace: spec.KillGrace, KeepOutput: spec.KeepOutput}
	s.Original, s.Reservation = outputs.Original(r), c.reservations.NameFor(r, w)
	if slices.Contains(spec.Zero, "kill_grace") {
		s.KillGrace = -1
	}
	if spec.Dependant {
		s.Endings = c.graph.Endings(r)
	}
	if spec.BringsFiles || spec.Numbered {
		named := r.Named()
		s.Files, s.Stdin, s.Index, s.Row = named.Files, named.Stdin, named.Index, named.Row
	}
	return s
}

// Undelivered tells that a [Message] with a token could not be sent. The job goes back
// at no cost, and the worker gets no other until it is heard from.
func (c *Core) Undelivered(peer string, token protocol.Token) {
	w := c.fleet.On(peer)
	if w == nil {
		return
	}
	w.Unreachable()
	if a := c.attempts.WithToken(w, token); a != nil {
		c.attempts.Unsend(a)
		c.retries.TakeBack(a, "")
	}
}
