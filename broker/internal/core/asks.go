package core

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// asks is what the broker has asked a worker about its jobs. On a slow link an init can
// be minutes old, so its age says nothing. Order does: a connection delivers in order,
// so an init that answers an ask lists every job that was sent before that ask.
type asks struct {
	numbered    bool   // the worker repeats the number of the ask that it answers
	first, last uint64 // of this registration, from the core's counter
	at          time.Duration
	doubted     bool // its last init left out a job that it should hold
	unconfirmed bool // a job from before it registered may be on its way, so it gets no other yet
}

// answered returns the latest ask that an init answers, or 0. For a worker that
// repeats no number, that can only be presumed.
func (a *asks) answered(m protocol.Init) uint64 {
	switch {
	case !a.numbered:
		return a.last
	case a.first <= m.Answers && m.Answers <= a.last:
		return m.Answers
	}
	return 0
}

// ask has a worker say which jobs it holds.
func (c *Core) ask(w *worker) {
	a := &w.asks
	a.at, a.last = c.now, c.next()
	if a.first == 0 {
		a.first = a.last
	}
	var intro protocol.Intro
	if a.numbered {
		intro.Ask = a.last
	}
	c.toWorker(w.Peer, intro.Frames())
}

// firstAsks returns the asks of a worker that is about to join. One that repeats no
// numbers is unconfirmed only on a connection that the broker had given up for dead.
func (c *Core) firstAsks(peer string, m protocol.Init) asks {
	a := asks{at: c.now}
	if m.Instance == "" {
		return a
	}
	a.numbered = slices.Contains(m.Features, protocol.FeatureAnswers)
	a.unconfirmed = a.numbered
	for _, w := range c.registry.Named(m.Name) {
		a.unconfirmed = a.unconfirmed || w.Peer == peer && w.Departure != nil && !w.Departure.Left
	}
	return a
}
