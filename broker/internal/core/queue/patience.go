package queue

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Patience is the checkpoint for the option wait_for_worker. A run with that option waits
// here while no known profile could run it, where any other run would be rejected or fail.
// The wait starts again at a restart, and each time that the last capable worker is lost.
type Patience struct {
	queue  *Queue
	bySpec map[*specs.Spec]*gates.List
	timers map[*jobs.Run]**clock.Timer
	pools  int // how many the scheduler had ever added, at the last look
}

// Patience returns that checkpoint.
func (q *Queue) Patience() *Patience { return q.patience }

// Stops implements [gates.Checkpoint].
func (p *Patience) Stops(r *jobs.Run) bool {
	q, spec := p.queue, r.Spec()
	if spec.WaitForWorker == 0 || spec.Reservation != "" || spec.Queue().Feasible() {
		return false
	}
	r.WaitAt(p)
	if p.bySpec[spec] == nil {
		p.bySpec[spec] = new(gates.List)
	}
	p.bySpec[spec].Add(r)
	long := spec.WaitForWorker
	if q.Clock.InFirstGrace() && !q.Mode.NewStore() {
		long = max(long, q.Config.Workers.Grace-q.Clock.GraceNow())
	}
	p.timers[r] = new(*clock.Timer)
	q.Clock.AfterGrace(p.timers[r], long, func() { p.expire(r) })
	return true
}

func (p *Patience) expire(r *jobs.Run) {
	q, spec := p.queue, r.Spec()
	if spec.Queue().Feasible() {
		q.line.Enter(r)
	} else {
		q.line.Fail(r, fmt.Sprintf("No capable worker connected within %v (wait_for_worker). %s", spec.WaitForWorker, q.specs.WhyInfeasible(spec)))
	}
}

// Wake lets go the runs that a new profile could run.
func (p *Patience) Wake() {
	q := p.queue
	if p.pools == q.sched.PoolsAdded() {
		return
	}
	p.pools = q.sched.PoolsAdded()
	var runs []*jobs.Run
	for spec, waiting := range p.bySpec {
		if spec.Queue().Feasible() {
			runs = append(runs, waiting.All()...)
		}
	}
	slices.SortFunc(runs, func(a, b *jobs.Run) int { return cmp.Compare(a.Seq(), b.Seq()) })
	clock.Each(q.Clock, runs, func(r *jobs.Run) { q.line.Resume(r, p) })
}

// Drop implements [jobs.Gate].
func (p *Patience) Drop(r *jobs.Run) {
	p.queue.Clock.Stop(*p.timers[r])
	delete(p.timers, r)
	waiting := p.bySpec[r.Spec()]
	waiting.Drop(r)
	if waiting.Len() == 0 {
		delete(p.bySpec, r.Spec())
	}
}

// Why implements [jobs.Gate].
func (p *Patience) Why(r *jobs.Run) string {
	until := p.queue.Clock.WallAt((*p.timers[r]).At())
	return "No capable worker is connected. It waits for one until " + until.Format(time.RFC3339) + " (wait_for_worker)."
}

// Explain implements [gates.Explainer].
func (p *Patience) Explain(r *jobs.Run, view *api.Waiting) {
	view.Workers = p.queue.obstacles(r)
	view.Reason += describe(view.Workers)
}
