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
	undeliverable, cancelled, doneRead    bool
	crashedUnder                          bool // the broker has seen its worker start again without it

	forewarned bool // its worker was failing other jobs before the broker read this error
	suspect    bool // it may have been
	onNewcomer bool // its worker had never finished a job when it got this one
	reports    int  // how often its done was sent

	failedAt time.Duration // when the broker read its error, or saw its crash
}

// checkRerun holds a second dispatch against what became of the one before.
func (l *ledger) checkRerun(r *run, next *execution) {
	last := r.last
	if r.last = next; last == nil {
		return
	}
	// A ReCodEx worker's word on another run of the ID can be taken for this one.
	confusable := len(l.byID[r.id]) > 1 && last.Token == 0
	if !last.failed && !last.timedOut && !confusable && last.machine.undisturbedSince(last.placed) {
		l.require(false, "%s, of %d bytes, is sent again, though nothing has happened to %s or its link", r.id, len(r.request), last.machine.name)
	}
	brokers := last.undeliverable || !l.over(l.host.upsetUntil, last.placed)
	if !brokers && l.over(l.frontend.downUntil, last.placed) {
		r.reruns++
	}
	l.sawIf(r.reruns == mostFree, "job that uses up its free attempts")
	l.require(r.reruns < mostFree+mostUndelivered+l.mostFailures(r), "%s runs again after %d attempts", r.id, r.reruns)
}

// good says whether a job succeeds on any sound worker, with no help from another. With a
// reused ID, an error of the earlier run can count for it.
func (l *ledger) good(r *run) bool {
	payload := r.request.Payload(nil)
	return len(payload) > 0 && (payload[0] == planOK || payload[0] == planOutput && r.options.Copies < 2) &&
		len(l.inputs(r)) == 0 && r.options.Reservation == "" && !r.setsRetries() && len(l.byID[r.id]) == 1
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
		l.sawIf(r.metCrash, "good job that outlasts a worker that crashes")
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
	m, only := e.machine, l.cfg.Workers.MaxRequestFailures == 1
	broken := e.metBrokenWorker && e.failed || e.crashedUnder && m.crashes && m.brokenUntil > e.placed
	switch {
	case e.metOutage:
		return true // the ledger checks elsewhere that the broker excuses each outage that it can see
	case !broken: // the worker or its link died, which the job could have caused
		return !l.over(m.struckUntil, e.placed) || only && !l.over(m.upsetUntil, e.placed)
	case e.forewarned: // the attempt must be given back, unless the healthy worker looked no better
		return healthy.failingUntil >= e.failedAt || e.run.failedOn(healthy) && !healthy.provenBy(e.failedAt)
	}
	// The worker had shown nothing bad. A retry should still prefer one that has proved itself.
	better := healthy.provenBy(e.placed) && healthy.failingUntil < e.placed && !e.run.failedOn(healthy)
	return only || !e.onNewcomer || !better
}

// failedOn says whether the broker holds an attempt at the run against a machine.
func (r *run) failedOn(m *machine) bool {
	return slices.ContainsFunc(r.status.Attempts, func(a records.Attempt) bool {
		e := m.ledger.executions[a.Token]
		return a.Shun != "" && (e == nil || e.machine == m)
	})
}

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
	return hasFeatures(r, worker)
}
