package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// line_test.go has the worker's side of holding jobs ahead. This file judges the broker's.

const (
	// mostReturns is how often a job may be given back before it must wait for a free slot.
	mostReturns = 2
	// crossingTime is more than a message and its round take, on a sound link with no limit.
	crossingTime = 20 * ms
)

// A turn is what the broker has said and heard of an execution that it sent ahead.
type turn struct {
	sentAt   time.Duration
	priority int  // of its job then
	recalled bool // its worker has been asked to give it back
	begun    bool // the broker has cause to think that it has a slot
	returned bool // the broker has read that it was given back, in time to believe it
}

func (m *machine) holdsAhead() bool {
	return slices.Contains(m.identity.Features, protocol.FeatureAhead)
}

// prompt says whether messages have crossed at once since then.
func (m *machine) prompt(since time.Duration) bool {
	return m.downRate == 0 && m.undisturbedSince(since)
}

// sentAhead takes a dispatch that is to wait on its worker.
func (l *ledger) sentAhead(e *execution) {
	r, o := e.run, &e.run.options
	l.saw("job held ahead")
	l.require(slices.Contains(e.room.Features, protocol.FeatureAhead), "%s is sent ahead to %s, which has not offered that", r.id, e.machine.name)
	needsMore := len(o.Needs)+len(e.Inputs)+o.Concurrency.Most > 0 || o.Reservation != "" || o.Tenant == "b"
	l.require(!needsMore, "%s needs more than a slot, and is sent ahead", r.id)
	l.require(r.returns < mostReturns, "%s is sent ahead after it was given back %d times", r.id, r.returns)
	view, _ := l.host.core.Job(r.id)
	e.sentAt, e.priority = l.now, view.Priority
	l.ahead = append(l.ahead, e)
}

func (l *ledger) recall(c *conn) {
	for _, e := range l.ahead {
		e.recalled = e.recalled || e.conn == c
	}
}

// begin takes the broker's word that a job has started.
func (l *ledger) begin(id string) {
	for _, e := range l.ahead {
		e.begun = e.begun || e.ID == id
	}
}

func (l *ledger) hearUnstarted(c *conn, e *execution) {
	l.saw("job given back")
	if e.conn == c && !l.gone(e) && !e.claimed && !l.mayBeTimedOut(e) {
		e.returned = true
		e.run.returns++
	}
	e.failed, e.doneRead = true, true // it is gone for good
}

// checkStartFromLine takes a job that a worker is about to start from its line.
func (l *ledger) checkStartFromLine(e *execution) {
	l.saw("start from the line")
	if r := e.run; r.finished() && e.machine.prompt(e.placed) {
		l.require(l.now-r.finishedAt < crossingTime, "%s starts %v after it was stored as %s", r.id, l.now-r.finishedAt, r.status.State.Name())
	}
}

// checkNoTrace requires that a job which was given back starts afresh.
func (l *ledger) checkNoTrace(r *run, next *execution) {
	if last := r.last; last != nil && last.returned && last.sentAt > l.host.startedAt {
		l.saw("job that runs after it was given back")
		l.require(r.status.Find(last.Token) == nil, "%s was given back, and that is among its attempts", r.id)
		l.require(next.Setting.Number <= last.Setting.Number || last.Setting.Number == 0, "%s was given back, and is told that this is its attempt %d", r.id, next.Setting.Number)
	}
}

// checkLines runs after each round. Whatever makes it wrong for a job to start from its line
// must have made the broker recall it by then.
func (l *ledger) checkLines() {
	l.ahead = slices.DeleteFunc(l.ahead, func(e *execution) bool {
		return e.begun || e.doneRead || e.conn == nil || e.run.finished() || e.run.last != e || l.gone(e)
	})
	if len(l.ahead) == 0 {
		return
	}
	e, c := pick(l.world, l.ahead...), l.host.core
	view, _ := c.Job(e.ID)
	if view.Waiting == nil || !strings.HasPrefix(view.Waiting.Reason, "It is in line") || !view.SubmittedAt.Equal(e.run.request.Time()) {
		return
	}
	m, waited := e.machine, l.now-e.sentAt
	l.require(waited < protocol.AheadLimit+2*crossingTime || !m.prompt(e.placed), "%s has been in line for %v", e.ID, waited)
	if e.undeliverable || e.conn.life != l.host.life {
		return
	}
	workers, _ := c.WorkersNamed(m.name)
	for _, cause := range []struct {
		what  string
		holds bool
	}{
		{"a pause", c.Overview().Paused},
		{"a stop", l.host.windingDown},
		{"a drain", slices.ContainsFunc(workers, func(w api.Worker) bool { return w.State == api.WorkerDraining })},
		{"a reservation", slices.ContainsFunc(workers, func(w api.Worker) bool { return len(w.Reservations) > 0 })},
		{"a change of its priority", view.Priority != e.priority},
		{"a higher priority", l.outranked(e, view.Priority)},
	} {
		l.sawIf(cause.holds, "recall for "+cause.what)
		l.require(!cause.holds || e.recalled, "%s stays in line on %s, despite %s", e.ID, m.name, cause.what)
	}
}

// outranked says whether a job of a higher priority waits for a slot that an execution would take.
func (l *ledger) outranked(e *execution, priority int) bool {
	return slices.ContainsFunc(l.live, func(r *run) bool {
		o := &r.options
		if max(o.Priority, r.status.Priority) <= priority || len(r.status.Attempts)+len(o.Needs) > 0 || o.Tenant == "b" || !suits(r, e.room) {
			return false
		}
		view, _ := l.host.core.Job(r.id)
		return view.Priority > priority && view.SubmittedAt.Equal(r.request.Time()) && view.Waiting != nil && strings.HasPrefix(view.Waiting.Reason, "It waits for a free worker")
	})
}
