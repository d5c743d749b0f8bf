package plan

import (
	"context"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
)

// A replay runs the recorded jobs on one fleet, in simulated time. Each job goes through the
// methods below from top to bottom.
type replay struct {
	fleet *fleet
	gap   time.Duration

	now     time.Duration
	events  timeline.Agenda[event]
	runs    []run  // by the index of a job
	arrived []*run // by their places, less one
	bounds  map[string]*bound

	worked, ended time.Duration
}

// An event is the next step of a run.
type event struct {
	step func(*replay, *run)
	run  *run
}

// A run is a job's state in one replay.
type run struct {
	*job
	place uint64 // in the order of arrival, from 1; 0 before it has arrived
	unmet int    // its unfinished dependencies

	readyAt, wait time.Duration // before its first attempt
	attempt, loan int           // how many of each are over
	use           *sched.Use
	awaits        int  // its children that have yet to finish, while it lends its slot
	lender        *run // the parent that waits for it
	state         state
}

type state uint8

const (
	live state = iota
	done
	infeasible // no worker of this fleet can run it
)

// A bound is the jobs with one concurrency key.
type bound struct {
	admitted int
	waiting  timeline.Agenda[*run] // by priority, then by place
}

func (rp *replay) after(d time.Duration, step func(*replay, *run), r *run) {
	rp.events.Add(int64(rp.now+d), event{step, r})
}

// play runs until every job has finished or is stuck.
func (rp *replay) play(ctx context.Context, jobs []*job) error {
	rp.runs, rp.bounds = make([]run, len(jobs)), map[string]*bound{}
	var coming []*run
	for i, j := range jobs {
		rp.runs[i] = run{job: j, unmet: j.comesAfter}
		if !j.nested {
			coming = append(coming, &rp.runs[i])
		}
	}
	origin := jobs[0].arrived.Truncate(time.Second)
	for round := 0; len(coming) > 0 || rp.events.Next() != timeline.Never; round++ {
		if round%1024 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		next := time.Duration(rp.events.Next())
		if len(coming) > 0 {
			next = min(next, coming[0].arrived)
		}
		rp.now = max(rp.now, next) // the recorded clock may have been set back
		rp.fleet.advance(rp.now - origin)
		for ; len(coming) > 0 && coming[0].arrived <= rp.now; coming = coming[1:] {
			rp.arrive(coming[0])
		}
		for rp.events.Next() <= int64(rp.now) {
			e := rp.events.Take()
			e.step(rp, e.run)
		}
		for place, use := rp.fleet.take(); use != nil; place, use = rp.fleet.take() {
			rp.start(rp.arrived[place-1], use)
		}
	}
	return nil
}

func (rp *replay) arrive(r *run) {
	rp.arrived = append(rp.arrived, r)
	r.place, r.readyAt = uint64(len(rp.arrived)), max(rp.now+r.delay, r.notBefore)
	rp.fleet.admit(r.spec)
	if r.started() && !rp.fleet.queue(r.spec).Feasible() {
		r.state = infeasible
		return
	}
	rp.awaitTime(r)
}

// awaitTime takes a job on, once it has arrived and its dependencies have finished.
func (rp *replay) awaitTime(r *run) {
	if r.place == 0 || r.unmet > 0 || r.state != live {
		return
	}
	r.readyAt = max(r.readyAt, rp.now)
	switch left := r.readyAt - rp.now; {
	case !r.started(): // it takes no worker, but other jobs may come after it
		rp.after(max(left+r.finished-r.ready, 0), (*replay).finish, r)
	case left > 0:
		rp.after(left, (*replay).enqueue, r)
	default:
		rp.enqueue(r)
	}
}

func (rp *replay) enqueue(r *run) {
	if r.spec.bound.Most == 0 {
		rp.fleet.Add(rp.fleet.queue(r.spec), r.place)
		return
	}
	b := rp.bounds[r.spec.bound.Key]
	if b == nil {
		b = new(bound)
		rp.bounds[r.spec.bound.Key] = b
	}
	b.waiting.Add(r.rank(), r)
	rp.letIn(b)
}

func (r *run) rank() int64 {
	if r.spec.reserved {
		return int64(r.place)
	}
	return -int64(r.spec.priority)<<40 + int64(r.place)
}

func (rp *replay) letIn(b *bound) {
	for b.waiting.Next() != timeline.Never {
		r := b.waiting.Take()
		if b.admitted >= r.spec.bound.Most {
			b.waiting.Add(r.rank(), r)
			return
		}
		b.admitted++
		rp.fleet.Add(rp.fleet.queue(r.spec), r.place)
	}
}

// start takes the slot at once. The job itself starts after the gap.
func (rp *replay) start(r *run, use *sched.Use) {
	if r.attempt == 0 {
		r.wait = rp.now + rp.gap - r.readyAt
	}
	r.use, r.loan = use, 0
	if n := r.attempts[r.attempt].nest; n != nil {
		for _, c := range n.detached {
			rp.after(rp.gap+c.offset, (*replay).arrive, &rp.runs[c.job.index])
		}
	}
	rp.work(r, rp.gap)
}

func (rp *replay) work(r *run, pause time.Duration) {
	a := &r.attempts[r.attempt]
	from, to := a.work(r.loan)
	rp.worked += to - from
	if r.loan < len(a.loans()) {
		rp.after(pause+to-from, (*replay).lend, r)
	} else {
		rp.after(pause+to-from, (*replay).endAttempt, r)
	}
}

func (rp *replay) lend(r *run) {
	children := r.attempts[r.attempt].loans()[r.loan].children
	r.awaits = len(children)
	rp.fleet.Lend(r.use, true)
	for _, c := range children {
		rp.runs[c.job.index].lender = r
		rp.after(c.offset, (*replay).arrive, &rp.runs[c.job.index])
	}
}

func (rp *replay) endLoan(r *run) {
	r.loan++
	rp.fleet.Lend(r.use, false)
	rp.work(r, 0)
}

func (rp *replay) endAttempt(r *run) {
	rp.fleet.release(r.use)
	if r.spec.bound.Most > 0 {
		b := rp.bounds[r.spec.bound.Key]
		b.admitted--
		defer rp.letIn(b) // after a retry has taken its place again
	}
	r.attempt++
	if r.attempt == len(r.attempts) {
		rp.finish(r)
	} else if rest := r.attempts[r.attempt].queued - r.attempts[r.attempt-1].end; rest > 0 {
		rp.after(rest, (*replay).enqueue, r)
	} else {
		rp.enqueue(r)
	}
}

func (rp *replay) finish(r *run) {
	r.state = done
	if r.started() {
		rp.ended = rp.now
	}
	rp.fleet.dismiss(r.spec)
	for _, j := range r.dependants {
		rp.runs[j.index].unmet--
		rp.awaitTime(&rp.runs[j.index])
	}
	if r.lender != nil {
		r.lender.awaits--
		if r.lender.awaits == 0 {
			rp.endLoan(r.lender)
		}
	}
}
