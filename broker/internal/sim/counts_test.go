package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

var batchNames = []string{"b1", "b2"}

// audit compares the core's counts with the ledger's. Call it when all is stored.
func (l *ledger) audit() {
	if l.now < l.nextAudit {
		return
	}
	l.nextAudit = l.now + time.Second
	l.checkDemand()
	l.checkReasons()
	l.files.checkReferences()
	if l.host.core.Unarchived() == 0 && len(l.live) > 0 {
		for _, name := range batchNames {
			l.checkBatch(name)
		}
	}
}

// checkBatch requires that a batch's live counts and its archived ones, less those that
// are being replaced, count each of its jobs once.
func (l *ledger) checkBatch(name string) {
	var want, got records.Counts
	for _, id := range l.batches[name] {
		latest, archived := l.current(id), l.lastArchived(id)
		if latest != nil && latest.options.Batch == name {
			want[latest.status.State]++
		}
		switch {
		case archived == nil || archived.options.Batch != name:
		case latest.options.Batch != name: // it leaves the batch when its new run is archived
		case latest != archived && latest.request.Origin() == records.Submitted && l.archive.forgotten[id] >= archived.key:
		default:
			got[archived.status.State]++
		}
	}
	live := l.host.core.LiveBatch(name, "")
	got[records.Queued], got[records.Running] = live.Queued, live.Running
	for state, replaced := range live.Replaced {
		l.sawIf(replaced > 0, "job that replaces another in its batch")
		got[state] -= replaced
	}
	l.require(got == want, "the batch %s counts %v, and not %v", name, got, want)
}

// checkDemand requires that the demand has each job that is ready and that no worker
// could take, and none that a healthy worker could.
func (l *ledger) checkDemand() {
	groups, total := l.host.core.Demand(1000)
	counted, least, most := map[string]int{}, map[string]int{}, map[string]int{}
	for _, g := range groups {
		counted[g.Class] += g.Jobs
		total -= g.Jobs
	}
	l.require(total == 0, "the total of the demand is %d off its groups", total)
	for _, r := range l.live {
		if r.status.State != records.Queued || r.options.Reservation != "" {
			continue
		}
		fresh := len(r.status.Attempts) == 0
		if fresh && slices.ContainsFunc(l.machines, func(m *machine) bool { return m.staysFor(r, l.now) }) {
			continue
		}
		class := r.class()
		most[class]++
		ready := fresh && len(r.predecessors()) == 0 && r.options.Delay == 0 && r.options.At.IsZero() && r.options.Concurrency.Most == 0
		if ready && l.over(l.host.upsetUntil, l.now) && !slices.ContainsFunc(l.machines, func(m *machine) bool { return suits(r, m.identity) && !l.over(m.heardAt, l.now) }) {
			least[class]++
			r.unserved = true
		}
	}
	for _, class := range slices.Sorted(maps.Keys(least)) {
		l.saw("demand that no worker meets")
		l.require(counted[class] >= least[class], "the demand has %d jobs of %q, and %d wait with no worker", counted[class], class, least[class])
	}
	for _, g := range groups {
		l.require(counted[g.Class] <= most[g.Class], "the demand has %d jobs of %q, and at most %d lack a worker", counted[g.Class], g.Class, most[g.Class])
	}
}

func (r *run) class() string {
	headers := slices.DeleteFunc(r.request.Headers(nil), func(h string) bool { return strings.HasPrefix(h, protocol.MetaPrefix) })
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(headers))), " ")
}

// scaleToZero stops every worker for a while, as an autoscaler does.
func (w *world) scaleToZero() {
	w.saw("fleet that goes to zero")
	until := w.spell(5*time.Second, 40*time.Second)
	for _, m := range w.machines {
		m.offUntil = max(m.offUntil, until)
		if n, native := m.process.(*nativeWorker); native {
			n.leave()
		} else if m.process != nil {
			m.halt()
		}
	}
}
