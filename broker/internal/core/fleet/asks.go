package fleet

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// asks is what the broker has asked a worker about its jobs. On a slow link an init can be
// minutes old, so its age says nothing. Order does: a connection delivers in order, so an
// init that answers an ask lists every job that was sent before that ask.
type asks struct {
	numbered    bool   // the worker repeats the number of the ask that it answers
	first, last uint64 // of this registration, from the counter of keys
	at          time.Duration
	inDoubt     bool // its last init left out a job that it may have
	behind      bool // it has repeated a done since the last ask
}

// Ask has the worker say which jobs it has.
func (w *Worker) Ask() {
	a := &w.asks
	a.at, a.last, a.behind = w.fleet.Clock.Now(), w.fleet.Commit.NewKey(), false
	if a.first == 0 {
		a.first = a.last
	}
	var intro protocol.Intro
	if a.numbered {
		intro.Ask = a.last
	}
	w.Send(intro)
}

// RepeatedDone notes a done that the broker has had before. A worker of the first release sends
// its dones again at each ping. On a slow link they pile up, and an init among them is old.
func (w *Worker) RepeatedDone() { w.asks.behind = true }

// TakeAnswer returns the latest ask that an init answers, or 0. For a worker that repeats
// no number, that can only be presumed.
func (w *Worker) TakeAnswer(m protocol.Init) (ask uint64) {
	a := &w.asks
	a.inDoubt = false
	switch {
	case !a.numbered && a.behind:
	case !a.numbered:
		ask = a.last
	case a.first <= m.Answers && m.Answers <= a.last:
		ask = m.Answers
	}
	if ask != 0 && w.condition.unconfirmed {
		w.change(func(c *condition) { c.unconfirmed = false })
	}
	return ask
}

// Audit asks a worker about its jobs, if that is due. Oldest is when the oldest of them was
// sent, or [clock.Forever] if none was.
func (w *Worker) Audit(oldest time.Duration) {
	patience, since := w.fleet.Clock.Window(), max(oldest, w.asks.at)
	switch {
	case w.condition.unconfirmed:
		since = w.asks.at
	case !w.asks.inDoubt:
		patience = w.dialect.auditAfter(patience)
	}
	if w.fleet.Clock.Now()-since > patience {
		w.Ask()
	}
}

// gaveUpOn says whether a native worker was taken for dead on the connection that it still uses.
// A job that was sent before that may yet reach it.
func (f *Fleet) gaveUpOn(peer string, m protocol.Init) bool {
	return m.Instance != "" && slices.ContainsFunc(f.registry.Named(m.Name), func(w *registry.Worker) bool {
		return w.Peer == peer && w.Departure != nil && !w.Departure.Left
	})
}
