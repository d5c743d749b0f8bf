// Package queue is the last gate, at which a run waits for a worker. It stands between runs
// and the scheduler, which sees only sequence numbers, and it decides what each retry asks for.
package queue

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
)

const (
	firstBackoff   = time.Second
	longestBackoff = 32 * time.Second
)

// A Queue is that gate. Its waiting set is in the scheduler.
type Queue struct {
	*env.Env
	sched    *sched.Scheduler
	specs    *specs.Specs
	table    *jobs.Table
	line     *gates.Line
	fleet    *fleet.Fleet
	attempts *attempts.Book

	own      map[*jobs.Run]*sched.Queue // of the runs that ask for something other than their spec does
	backoff  *gates.Timed
	patience *Patience
	rested   map[*jobs.Run]bool // they have backed off, and may now go to a worker that has failed them

	highest    int    // see [Queue.TakeHighest]
	swept      uint64 // the scheduler's count of changes at the last sweep
	firstGrace bool   // it had not ended at the last sweep
}

// New returns a queue with no runs.
func New(e *env.Env, s *sched.Scheduler, ss *specs.Specs, table *jobs.Table, line *gates.Line, f *fleet.Fleet, book *attempts.Book) *Queue {
	q := &Queue{
		Env: e, sched: s, specs: ss, table: table, line: line, fleet: f, attempts: book,
		own: map[*jobs.Run]*sched.Queue{}, rested: map[*jobs.Run]bool{}, firstGrace: true, highest: math.MinInt,
	}
	q.backoff = gates.NewTimed(e.Clock, func(*jobs.Run) string { return "It rests before a retry, since every capable worker has failed it." })
	q.patience = &Patience{queue: q, bySpec: map[*specs.Spec]*gates.List{}, timers: map[*jobs.Run]**clock.Timer{}}
	table.OnGone(func(r *jobs.Run) { delete(q.rested, r) })
	return q
}

// SetTime tells the scheduler the time of a new round.
func (q *Queue) SetTime() { q.sched.SetTime(q.Clock.Now()) }

// Charge has the scheduler charge the running jobs to their tenants. It is work of each beat.
func (q *Queue) Charge() { q.sched.Tick() }

// Stops implements [gates.Checkpoint]. It hands a run to the scheduler, for the workers that
// have not failed it. When all have, it backs off first, and may then go to any.
func (q *Queue) Stops(r *jobs.Run) bool {
	queue := q.open(r, true)
	if queue.ShunsAll() {
		q.close(r)
		if !q.rested[r] {
			q.BackOff(r)
			return true
		}
		queue = q.open(r, false)
	}
	if q.hopeless(queue) {
		q.close(r)
		if r.Spec().WaitForWorker > 0 {
			q.line.Enter(r) // it stops at the checkpoint for that
			return true
		}
		q.line.Fail(r, fmt.Sprintf("No capable worker came back within %v (workers.grace). %s", q.Config.Workers.Grace, q.specs.WhyInfeasible(r.Spec())))
		return true
	}
	r.WaitAt(q)
	q.sched.Add(queue, r.Seq())
	q.highest = max(q.highest, r.Priority())
	return true
}

// TakeHighest returns the highest priority that was queued since the last call, or [math.MinInt].
func (q *Queue) TakeHighest() (priority int) {
	priority, q.highest = q.highest, math.MinInt
	return priority
}

func (q *Queue) hopeless(queue *sched.Queue) bool {
	return !queue.Feasible() && !q.Clock.InFirstGrace()
}

// open returns the scheduler's queue for a run. With shun, it avoids the workers that have failed it.
func (q *Queue) open(r *jobs.Run, shun bool) *sched.Queue {
	spec := r.Spec()
	if len(r.Attempts()) == 0 && r.Priority() == spec.Priority {
		return spec.Queue()
	}
	ask := spec.Ask()
	ask.Trust, ask.Isolation = q.trustNeeded(r), q.isolation(r)
	if shun {
		ask.Shun = r.Status().Shunned()
	}
	q.own[r] = q.sched.Open(ask, spec.Tenant, r.Priority())
	return q.own[r]
}

func (q *Queue) of(r *jobs.Run) *sched.Queue { return cmp.Or(q.own[r], r.Spec().Queue()) }

func (q *Queue) close(r *jobs.Run) {
	if own := q.own[r]; own != nil {
		q.sched.Close(own)
		delete(q.own, r)
	}
}

// Drop implements [jobs.Gate].
func (q *Queue) Drop(r *jobs.Run) {
	q.sched.Remove(q.of(r), r.Seq())
	q.close(r)
}

// Place hands each run that can start now to start, up to the round's budget. It says whether that was all.
func (q *Queue) Place(start func(*jobs.Run, *fleet.Worker, *sched.Use)) (done bool) {
	for range clock.RoundBudget {
		seq, use := q.sched.Next()
		if use == nil {
			return true
		}
		r, _ := q.table.Queued().Get(seq)
		r.Released()
		q.close(r)
		w := q.fleet.On(use.Member.Worker.Peer)
		if w.Trust() < q.trustNeeded(r) { // a better worker has turned up since the run was queued
			q.sched.Stop(use)
			q.Stops(r)
			continue
		}
		delete(q.rested, r)
		start(r, w, use)
	}
	return false
}

// PlaceAhead hands start the runs that a busy worker would get next, for as long as may takes them.
func (q *Queue) PlaceAhead(w *fleet.Worker, start func(*jobs.Run, *fleet.Worker, *sched.Use), may func(*jobs.Run) bool) {
	var r *jobs.Run
	consider := func(seq uint64) bool {
		r, _ = q.table.Queued().Get(seq)
		return may(r)
	}
	for {
		_, use := q.sched.NextAhead(w.Member(), consider)
		if use == nil {
			return
		}
		r.Released()
		q.close(r)
		start(r, w, use)
	}
}

// BackOff rests a run that only workers which have failed it could take.
func (q *Queue) BackOff(r *jobs.Run) {
	rest := min(firstBackoff<<min(max(r.Failures()-1, 0), 8), longestBackoff)
	q.backoff.Wait(r, rest, func(r *jobs.Run) {
		q.rested[r] = true
		q.line.Enter(r)
	})
}

// Reorder queues a run again if it waits here, since its priority or the fleet has changed.
func (q *Queue) Reorder(r *jobs.Run) {
	if r.Gate() == q {
		r.StopWaiting()
		q.Stops(r)
	}
}

// Respec gives a live run another open spec, which differs in its tenant.
func (q *Queue) Respec(r *jobs.Run, spec *specs.Spec) {
	waiting := r.Gate() == q || r.Gate() == q.patience
	if waiting {
		r.StopWaiting()
	}
	q.table.SetSpec(r, spec)
	if waiting {
		q.line.Enter(r)
	} else if a := q.attempts.Current(r); a != nil && a.Use() != nil {
		q.sched.Transfer(a.Use(), spec.Queue().Tenant())
	}
}

// Sweep looks again at the runs that a change in the fleet has left with no worker, or with
// none that they would go to. It is work of each beat.
func (q *Queue) Sweep() {
	changes, firstGrace := q.sched.FleetChanges(), q.Clock.InFirstGrace()
	if changes == q.swept && firstGrace == q.firstGrace {
		return
	}
	q.swept, q.firstGrace = changes, firstGrace
	for _, queue := range q.sched.Stranded() {
		q.Clock.Repeat(func() bool {
			r, waiting := q.table.Queued().Get(queue.Head())
			if !waiting || !queue.ShunsAll() && !q.hopeless(queue) {
				return false
			}
			q.Reorder(r)
			return true
		})
	}
}
