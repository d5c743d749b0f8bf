package sim

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// A job may run again only if a worker that had it went silent, came back without it,
// left, or failed it. The ledger works that out from the messages that the core reads.

// announced is an init, and when the core read it.
type announced struct {
	at   time.Time
	init protocol.Init
}

func (c *conn) capacityAt(then time.Time) protocol.Init {
	for _, a := range slices.Backward(c.capacities) {
		if !a.at.After(then) {
			return a.init
		}
	}
	c.require(false, "%s gets a job that was placed before its init", c.peer)
	return protocol.Init{}
}

func (l *ledger) entrust(r *run, e *execution) {
	if !slices.Contains(r.custody, e) {
		r.custody = append(r.custody, e)
	}
	if m := e.machine; !slices.Contains(m.custody, e) {
		m.custody = append(slices.DeleteFunc(m.custody, func(o *execution) bool { return o.run.finished() }), e)
	}
}

// gone says whether the broker has cause to give up on an execution.
func (l *ledger) gone(e *execution) bool {
	if e.conn == nil {
		return e.ended || e.failed || e.timedOut || l.host.awake >= e.claimBy
	}
	return e.ended || e.failed || e.timedOut || l.silent(e.conn)
}

func (l *ledger) silent(c *conn) bool { return l.host.awake-c.heard > l.window() }

func (l *ledger) checkCause(r *run) {
	l.require(r.concludedIn != l.host.life, "%s runs again after its worker's done was read", r.id)
	if r.dispatches++; r.dispatches == 1 {
		r.custody = nil
		return
	}
	l.saw("second attempt")
	l.require(slices.ContainsFunc(r.custody, l.gone), "%s runs again, though its worker has neither gone silent nor failed it", r.id)
	if len(r.custody) == 1 && r.custody[0].costly && (!l.frontend.seenDown || r.setsRetries()) && !l.mayBeSpared(r.custody[0]) {
		r.charges++
	}
	l.require(r.charges < l.mostFailures(r), "%s runs again after %d failures", r.id, r.charges)
	r.custody = slices.DeleteFunc(r.custody, l.gone)
}

// mayBeSpared says whether an internal error came on a job's last attempt, from a worker
// that was failing other jobs too.
func (l *ledger) mayBeSpared(e *execution) bool {
	return e.suspect && !e.run.setsRetries() && e.run.status.Failures == l.cfg.Workers.MaxRequestFailures-1
}

// checkConclusions requires that a clean stop loses no result that the broker has read.
func (l *ledger) checkConclusions() {
	for _, r := range l.live {
		l.require(r.concludedIn != l.host.life, "the broker stops without storing the done of %s", r.id)
	}
}

// awaitClaims starts the grace after a restart.
func (l *ledger) awaitClaims(r *run) {
	for _, e := range r.custody {
		e.ended, e.costly = l.gone(e) || e.claimIsLost(), false
		e.conn, e.claimBy = nil, l.host.awake+l.cfg.Workers.Grace
	}
}

// claimIsLost says whether the store knows that an execution was gone, but not that its
// worker came back with it.
func (e *execution) claimIsLost() bool {
	if !e.lapsed {
		return false
	}
	stored := e.run.status.Find(e.attempt)
	return stored != nil && stored.End != records.EndNone
}

func (l *ledger) hear(c *conn) {
	if c.machine != nil {
		c.machine.heardAt = l.now
		for _, e := range c.machine.custody {
			e.ended = e.ended || e.conn == c && l.gone(e)
		}
	}
	c.heard = l.host.awake
}

func (l *ledger) hearInit(c *conn, init protocol.Init, named []*execution) {
	crashed := len(c.capacities) == 0 && l.hearCrash(c.machine, init)
	if !crashed && (len(c.capacities) == 0 || !c.machine.undisturbedSince(l.now)) {
		c.machine.startRecord()
	}
	c.capacities = append(c.capacities, announced{l.wall(), init})
	for _, e := range named {
		e.lapsed = e.lapsed || e.run != nil && l.gone(e)
	}
	for _, e := range c.machine.custody {
		e.ended = true
	}
	for _, e := range named {
		l.confuse(e)
		if e.run == nil || e.run.finished() {
			continue
		}
		l.sawIf(e.conn == nil, "claim after a restart")
		l.sawIf(e.conn != nil && e.conn != c, "claim after a reconnect")
		e.claimed = e.claimed || e.conn != c || e.lapsed
		e.conn, e.ended = c, false
		l.entrust(e.run, e)
	}
}

// confuse notes that a ReCodEx worker spoke of an earlier run of an ID. With no token
// to tell by, the broker may take that for the present one.
func (l *ledger) confuse(e *execution) {
	if r := l.current(e.ID); e.Token == 0 && r != nil && r != e.run {
		r.custody = append(r.custody, &execution{failed: true})
	}
}

func (l *ledger) hearBye(c *conn) {
	for _, e := range c.machine.custody {
		e.ended = true
	}
}

func (l *ledger) hearDone(c *conn, e *execution) {
	l.confuse(e)
	repeated := e.doneRead
	e.doneRead = true
	if e.done.Status == protocol.StatusOK {
		l.succeeded[e.ID]++
	}
	r := e.run
	if r == nil {
		e.machine.record(e, false)
		return
	}
	inCustody := e.conn == c && !l.gone(e) && !l.mayBeTimedOut(e)
	view, _ := l.host.core.Job(e.ID)
	e.machine.record(e, inCustody && !repeated && e == r.last && view.State == protocol.Running && view.SubmittedAt.Equal(r.request.Time()))
	if e.done.Status == protocol.StatusInternalError {
		e.failed, e.costly = true, e.costly || inCustody && len(e.Inputs) == 0 && !e.done.Returned
		l.entrust(r, e)
	} else if e.done.Status == protocol.StatusFailed && r.retriesAfter(records.EndFailed, e.done.Usage) {
		e.failed, e.costly = true, e.costly || inCustody
		l.entrust(r, e)
	} else if inCustody || e.Token == 0 && !l.mayBeTimedOut(e) {
		r.concludedIn = l.host.life
	}
}
