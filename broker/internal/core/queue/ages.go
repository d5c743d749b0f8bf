package queue

import (
	"slices"
	"sort"
	"time"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// Ages knows which queued run has waited longest. A run waits from when it is ready: its delay
// has passed, and the jobs that it comes after have ended. Most are ready when they arrive,
// and the table has those in order already, so only the others cost memory here.
type Ages struct {
	*env.Env
	table *jobs.Table
	graph *graph.Graph

	deferred btree.Map[uint64, time.Time] // the other queued runs by Seq, with when each is ready if that is known
	ready    *btree.BTreeG[readiness]     // those for which it is known
}

type readiness struct {
	at  time.Time
	seq uint64
}

// NewAges returns Ages that follow the table and the line by themselves.
func NewAges(e *env.Env, table *jobs.Table, line *gates.Line, g *graph.Graph) *Ages {
	earlier := func(a, b readiness) bool { return a.at.Before(b.at) || a.at.Equal(b.at) && a.seq < b.seq }
	a := &Ages{Env: e, table: table, graph: g, ready: btree.NewBTreeGOptions(earlier, btree.Options{NoLocks: true})}
	table.OnCount(a.count)
	table.OnMove(a.countRetry)
	line.OnEnter(a.enter)
	return a
}

func isDeferred(r *jobs.Run) bool {
	spec := r.Spec()
	return spec.Delay > 0 || spec.Scheduled || spec.Dependant
}

func (a *Ages) count(r *jobs.Run, change int) {
	if !isDeferred(r) || r.Shown() != records.Queued {
		return
	}
	if change > 0 {
		a.deferred.Set(r.Seq(), time.Time{})
	} else if at, found := a.deferred.Delete(r.Seq()); found {
		a.ready.Delete(readiness{at, r.Seq()})
	}
}

func (a *Ages) enter(r *jobs.Run) {
	if !isDeferred(r) {
		return
	}
	if at, found := a.deferred.Get(r.Seq()); found && at.IsZero() && !slices.ContainsFunc(a.graph.After(r), (*jobs.Run).Live) {
		at = a.Ready(r)
		a.deferred.Set(r.Seq(), at)
		a.ready.Set(readiness{at, r.Seq()})
	}
}

// countRetry adds the wait between two attempts to the totals, when the later one is sent.
func (a *Ages) countRetry(r *jobs.Run) {
	all := r.Attempts()
	if r.Phase() != jobs.Running || len(all) < 2 {
		return
	}
	if ended, started := all[len(all)-2].Ended, all[len(all)-1].Started; !ended.IsZero() && started.Equal(a.Clock.Wall()) {
		a.Tally.WaitedSeconds += max(started.Sub(ended), 0).Seconds()
	}
}

// Ready returns when a live run could first have started, if those that it comes after have ended.
func (a *Ages) Ready(r *jobs.Run) time.Time {
	at := gates.NotBefore(r)
	for _, before := range a.graph.After(r) {
		if ended := before.Status().Finished; ended.After(at) {
			at = ended
		}
	}
	return at
}

// Longest returns the longest wait of a queued run.
func (a *Ages) Longest(now time.Time) (longest time.Duration) {
	queued := a.table.Queued()
	// Both lists are in the order of arrival, so they agree up to the first run that is not deferred.
	first := sort.Search(a.deferred.Len(), func(i int) bool {
		seq, _, _ := queued.GetAt(i)
		deferred, _, _ := a.deferred.GetAt(i)
		return seq != deferred
	})
	if _, r, found := queued.GetAt(first); found {
		longest = r.Age(now)
	}
	if earliest, found := a.ready.Min(); found {
		longest = max(longest, now.Sub(earliest.at))
	}
	return longest
}
