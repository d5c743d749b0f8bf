package sim

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// policies_test.go requires that no job starts sooner than its policies allow. This file
// requires that a policy holds a job no longer than it must, and that "why it waits" is true.

// A reason is one that a policy gives for a wait.
type reason struct {
	name, words string
	holds       func(*ledger, *run) bool
}

func reasons() []reason {
	return []reason{
		{"waits for its dependencies", "of the jobs that it comes after", (*ledger).awaitsOutcome},
		{"waits for its time", "It starts no sooner than", (*ledger).awaitsTime},
		{"waits for its back-off", "It backs off for", (*ledger).backsOff},
		{"waits for its key", "with the concurrency key", (*ledger).awaitsKey},
		{"waits for a worker to connect", "(wait_for_worker)", (*ledger).awaitsWorker},
		{"waits for a rebuild", "rebuilds it", (*ledger).awaitsRebuild},
	}
}

// checkReasons looks at the jobs that have a policy. Call it when all is stored.
func (l *ledger) checkReasons() {
	for _, r := range l.live {
		o := &r.options
		hasPolicy := len(o.After)+len(o.AfterAny)+o.Concurrency.Most > 0 || o.Backoff+o.WaitForWorker > 0 || !o.At.IsZero()
		if !hasPolicy || r.status.State != records.Queued {
			continue
		}
		view, _ := l.host.core.Job(r.id)
		l.require(view.Waiting != nil && view.Waiting.Reason != "", "%s is queued, and does not say why", r.id)
		for _, why := range reasons() {
			if strings.Contains(view.Waiting.Reason, why.words) {
				l.sawPolicy(why.name, r.request.Time())
				l.require(why.holds(l, r), "%s gives a reason that does not hold: %s", r.id, view.Waiting.Reason)
			}
		}
	}
}

func (l *ledger) awaitsOutcome(r *run) bool {
	return slices.ContainsFunc(r.predecessors(), func(id string) bool { return !l.latest(id, r.key).finished() })
}

func (l *ledger) awaitsTime(r *run) bool {
	then := l.wall().Add(-ms)
	return then.Before(r.options.At) || then.Before(r.request.Time().Add(r.options.Delay))
}

func (l *ledger) backsOff(r *run) bool {
	least, since := r.backoff()
	return least > 0 && l.wall().Sub(since)-l.host.stalledSince(since.Sub(epoch)) < least+least/4+ms
}

// awaitsKey counts the jobs that may hold a run's key: those that have had their turn, and the
// attempts that a worker has yet to stop.
func (l *ledger) awaitsKey(r *run) bool {
	limit, holders := r.options.Concurrency, 0
	for _, other := range l.live {
		if other == r || other.options.Concurrency != limit {
			continue
		}
		view, _ := l.host.core.Job(other.id)
		if view.Waiting == nil || !slices.ContainsFunc(reasons(), func(why reason) bool { return strings.Contains(view.Waiting.Reason, why.words) }) {
			holders++
		}
	}
	for _, e := range l.executions {
		current := e == e.run.last && e.run.status.State == records.Running && !e.run.deleted
		if e.run.options.Concurrency == limit && !current && !l.knownStopped(e) {
			holders++
			if e.Token == 0 && e.machine.upsetUntil > e.placed && !e.machine.undisturbedSince(l.now) {
				holders++ // a ReCodEx worker that has reconnected looks like two, until its old connection is silent
			}
		}
	}
	return holders >= limit.Most
}

// knownStopped says whether the broker must know by now that an execution has ended.
func (l *ledger) knownStopped(e *execution) bool {
	m := e.machine
	if !m.undisturbedSince(l.now) { // an old init can list it again
		return false
	}
	if e.placed < l.host.startedAt && !m.native() { // a restart forgets that, and the worker's name may not be its own
		return e.doneRead && l.host.awake-l.host.awakeAtStart > 2*l.cfg.Workers.Grace
	}
	registered := m.conn.alive() && len(m.conn.capacities) > 0
	return registered && (e.doneRead || m.native() && e.conn != m.conn && !slices.Contains(m.process.holds(), e))
}

func (l *ledger) awaitsWorker(r *run) bool {
	return r.options.WaitForWorker > 0 && !slices.ContainsFunc(l.machines, func(m *machine) bool { return m.staysFor(r, l.now) })
}

func (l *ledger) awaitsRebuild(r *run) bool {
	return slices.ContainsFunc(r.predecessors(), func(id string) bool { return l.latest(id, r.key).rebuildable() })
}
