package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// These are the attempts that the manual lets a job have at no cost.
const (
	mostFree        = 20 // of any kind, with one outage of the frontend counting once
	mostUndelivered = 2  // more, that never reached their worker
)

// A fate is what an execution really met with.
type fate struct {
	metBrokenWorker, metOutage, metKiller bool
	undeliverable, cancelled              bool

	forewarned bool // its worker was failing other jobs before the broker read this error
	suspect    bool // it may have been
	onNewcomer bool // its worker had never finished a job when it got this one
	reports    int  // how often its done was sent
}

// checkRerun holds a second dispatch against what became of the one before.
func (l *ledger) checkRerun(r *run, next *execution) {
	last := r.last
	if r.last = next; last == nil {
		return
	}
	// A ReCodEx worker's word on another run of the ID can be taken for this one.
	confusable := len(l.byID[r.id]) > 1 && last.Token == 0
	if !last.failed && !confusable && last.machine.undisturbedSince(last.placed) {
		l.require(false, "%s, of %d bytes, is sent again, though nothing has happened to %s or its link", r.id, len(r.request), last.machine.name)
	}
	brokers := last.undeliverable || !l.over(l.host.upsetUntil, last.placed)
	if !brokers && l.over(l.frontend.downUntil, last.placed) {
		r.reruns++
	}
	l.sawIf(r.reruns == mostFree, "job that uses up its free attempts")
	l.require(r.reruns < mostFree+mostUndelivered+l.cfg.Workers.MaxRequestFailures, "%s runs again after %d attempts", r.id, r.reruns)
}

// good says whether a job succeeds on any sound worker, with no help from another. With a
// reused ID, an error of the earlier run can count for it.
func (l *ledger) good(r *run) bool {
	payload := r.request.Payload(nil)
	return len(payload) > 0 && (payload[0] == planOK || payload[0] == planOutput && r.options.Copies < 2) &&
		len(l.inputs(r)) == 0 && r.options.Reservation == "" && len(l.byID[r.id]) == 1
}

// checkGoodJob requires that a good job does not fail while a healthy worker that can run
// it stays, unless its last attempt met something that no broker could have foreseen.
func (l *ledger) checkGoodJob(r *run) {
	s := &r.status
	if !l.good(r) {
		return
	}
	switch last := r.last; {
	case s.State == records.Succeeded:
		l.sawIf(r.metBrokenWorker, "good job that outlasts a broken worker")
		l.sawIf(r.metKiller, "good job that outlasts a killer beside it")
	case strings.Contains(s.Message, "No capable worker"):
		for _, m := range l.machines {
			l.require(!m.staysFor(r, s.Finished.Sub(epoch)), "the good job %s fails while %s stays: %s", r.id, m.name, s.Message)
		}
	case strings.Contains(s.Message, "gave up") && last != nil && last.attempt == s.Last().Token:
		if last.metKiller && l.over(last.machine.struckUntil, last.placed) && l.cfg.Workers.MaxRequestFailures > 1 {
			l.require(false, "the good job %s fails because a job beside it ended %s: %s", r.id, last.machine.name, s.Message)
		}
		for _, m := range l.machines {
			if m != last.machine && m.staysFor(r, last.placed) && !l.unforeseeable(last, m) {
				l.require(false, "the good job %s fails on %s while %s stays healthy: %s", r.id, last.machine.name, m.name, s.Message)
			}
		}
	}
}

// unforeseeable says whether a broker could not have known better than to spend a job's
// last attempt as it did, with a healthy worker at hand.
func (l *ledger) unforeseeable(e *execution, healthy *machine) bool {
	only := l.cfg.Workers.MaxRequestFailures == 1
	switch m := e.machine; {
	case !l.over(m.struckUntil, e.placed), e.metOutage:
		return true
	case !e.metBrokenWorker || !e.failed:
		return only && !l.over(m.upsetUntil, e.placed) // any job on it may have killed it
	case healthy.failingUntil >= e.placed || e.run.triedOn(healthy):
		return true // the healthy worker looked no better
	case e.forewarned:
		return false
	}
	// The worker had shown nothing bad. A retry should still prefer one that has proved itself.
	return only || !e.onNewcomer || !healthy.provenBy(e.placed)
}

func (r *run) triedOn(m *machine) bool { return slices.Contains(r.machines, m) }

func (m *machine) provenBy(then time.Duration) bool { return m.worst.finished && m.provenAt < then }

// staysFor says whether the machine can run a job, and has been ready to since then.
func (m *machine) staysFor(r *run, since time.Duration) bool {
	c := m.conn
	registered := c.alive() && len(c.capacities) > 0 && c.capacities[0].at.Sub(epoch) < since
	if !registered || !m.undisturbedSince(since) || !m.over(max(m.brokenUntil, m.unfitUntil), since) {
		return false
	}
	has := m.everything()
	for resource, need := range r.options.Needs {
		if need > has[resource] {
			return false
		}
	}
	return suits(r, m.identity) && (m.patient() || m.downRate == 0)
}

// suits says whether a worker's headers are those that a job asks for.
func suits(r *run, worker protocol.Init) bool {
	for _, header := range r.request.Headers(nil) {
		avoided, avoids := strings.CutPrefix(header, "meta.avoid=")
		if slices.Contains(worker.Headers, avoided) == avoids && (avoids || !strings.HasPrefix(header, protocol.MetaPrefix)) {
			return false
		}
	}
	return true
}
