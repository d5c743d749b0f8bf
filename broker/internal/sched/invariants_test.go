package sched

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/protocol"
)

func (r *trial) shares() shares {
	order := shares{}
	for t := range r.s.Tenants() {
		order[t.Name] = t.share
	}
	return order
}

// place runs a whole round, after which no free worker may be able to take a job.
func (r *trial) place(t *rapid.T) {
	for r.placeOne(t) {
	}
	for _, w := range r.workers {
		if j := r.first(nil, func(j *modelJob) bool { return r.fits(j, w, false) }); j != nil && !w.member.Held() {
			t.Fatalf("job %d waits, though it fits on %s", j.seq, w.name)
		}
	}
	// A change of share reaches a held worker at the next tick.
	for r.s.Tick(); r.placeOne(t); {
		r.s.Tick()
	}
	for _, w := range r.workers {
		if w.member.Held() {
			r.checkHold(t, w)
		}
	}
}

func (r *trial) checkHold(t *rapid.T, w *modelWorker) {
	q, order := w.member.heldFor, r.shares()
	large := r.job(q.Head())
	if q.holder != w.member || r.now-q.passedAt < reserveAfter || !r.couldClear(large, w) || r.fits(large, w, false) {
		t.Fatalf("%s is held for job %d with no cause", w.name, large.seq)
	}
	if j := r.first(order, func(j *modelJob) bool { return r.fits(j, w, false) }); j != nil && order.before(j, large) {
		t.Fatalf("%s is held for job %d against the earlier job %d", w.name, large.seq, j.seq)
	}
}

// placeOne checks that the next job and its worker are each other's first choice.
func (r *trial) placeOne(t *rapid.T) (placed bool) {
	order, turns, held := r.shares(), map[*modelWorker]uint64{}, map[*modelWorker]*Queue{}
	for _, w := range r.workers {
		turns[w], held[w] = w.member.turn, w.member.heldFor
	}
	seq, use := r.s.Next()
	if use == nil {
		return false
	}
	j, w := r.job(seq), r.workers[slices.IndexFunc(r.workers, func(w *modelWorker) bool { return w.member == use.Member })]
	if !r.fits(j, w, false) {
		t.Fatalf("job %d went to %s, where it does not fit", seq, w.name)
	}
	if first := r.first(order, func(j *modelJob) bool { return r.fits(j, w, false) }); first != j {
		t.Fatalf("job %d went to %s ahead of job %d", seq, w.name, first.seq)
	}
	for _, o := range r.workers {
		openThroughout := held[o] == nil && !o.member.Held() && o.member.turn == turns[o]
		if o == w || held[w] != nil || w.member.Held() || !openThroughout || !r.fits(j, o, false) {
			continue
		}
		if why := r.better(j, o, w, turns[o] < turns[w]); why != "" {
			t.Fatalf("job %d went to %s, but %s %s", seq, w.name, o.name, why)
		}
	}
	r.checkPassing(t, order, j, w)
	r.checkUnits(t, j, w, use.Units["gpu"])
	r.dequeue(j)
	j.worker, j.use, r.running = w, use, append(r.running, j)
	return true
}

// checkPassing holds the scheduler to keeping a worker for a job that has been passed for long.
func (r *trial) checkPassing(t *rapid.T, order shares, j *modelJob, w *modelWorker) {
	large := r.first(order, func(o *modelJob) bool { return r.needsHold(o, w) })
	if large == nil || !order.before(large, j) {
		return
	}
	since, passed := r.passedAt[large.seq]
	if !passed {
		r.passedAt[large.seq] = r.now
	} else if large.queue.holder == w.member || r.now-since >= reserveAfter && large.queue.holder == nil && !w.member.Held() {
		t.Fatalf("job %d went to %s, which should be kept for job %d", j.seq, w.name, large.seq)
	}
}

func (r *trial) checkUnits(t *rapid.T, j *modelJob, w *modelWorker, units []string) {
	free := slices.Clone(w.pool.init.Units["gpu"])
	for _, o := range r.running {
		if o.worker == w {
			free = slices.DeleteFunc(free, func(unit string) bool { return slices.Contains(o.use.Units["gpu"], unit) })
		}
	}
	given := slices.DeleteFunc(free, func(unit string) bool { return !slices.Contains(units, unit) })
	if want := int(j.ask.Needs["gpu"] / protocol.One); len(units) != want || len(given) != want {
		t.Fatalf("job %d got the units %q, want %d that are free", j.seq, units, want)
	}
}

// checkCounts compares all that the scheduler counts or caches with a fresh search.
func (r *trial) checkCounts(t *rapid.T) {
	for _, w := range r.workers {
		for _, resource := range []string{"cpu", "gpu"} {
			if got, want := w.member.Worker.Used(resource), r.holding(w, resource); got != want {
				t.Fatalf("%s uses %v %s, want %v", w.name, got, resource, want)
			}
		}
	}
	stranded := r.s.Stranded()
	for _, j := range r.queued {
		workers, slots := r.capableWorkers(j.ask), 0
		for _, w := range workers {
			if !w.barred {
				slots += w.pool.atOnce(j.ask)
			}
		}
		feasible := slices.ContainsFunc(r.pools, func(p *modelPool) bool { return p.pool != nil && p.capable(j.ask) })
		shunsAll := slots > 0 && !slices.ContainsFunc(workers, func(w *modelWorker) bool { return w.accepts(j.ask) })
		got := [...]any{j.queue.Feasible(), j.queue.Manned(), j.queue.ShunsAll(), j.queue.Slots(), j.queue.Tenant().Capped()}
		if want := [...]any{feasible, len(workers) > 0, shunsAll, slots, r.capped(j.tenant)}; got != want {
			t.Fatalf("job %d: feasible, manned, shuns all, slots and capped are %v, want %v", j.seq, got, want)
		}
		if want := !feasible || shunsAll; slices.Contains(stranded, j.queue) != want {
			t.Fatalf("job %d: stranded should be %v", j.seq, want)
		}
	}
}

func (r *trial) checkBestTrust(t *rapid.T) {
	j, skipped := pick(t, "queued job", r.queued...), pick(t, "worker", r.workers...)
	want, some := Trust(0), false
	for _, w := range r.capableWorkers(j.ask) {
		if !w.barred && w != skipped {
			want, some = max(want, w.trust), true
		}
	}
	if got, found := j.queue.BestTrust([]string{skipped.name, skipped.name}); got != want || found != some {
		t.Fatalf("job %d: the best trust is %v, %v, want %v, %v", j.seq, got, found, want, some)
	}
}

func (r *trial) checkIndispensable(t *rapid.T) {
	w := pick(t, "worker", r.workers...)
	want := slices.ContainsFunc(slices.Concat(r.queued, r.running), func(j *modelJob) bool {
		return w.pool.capable(j.ask) && !slices.ContainsFunc(r.capableWorkers(j.ask), func(o *modelWorker) bool { return o != w && !o.barred })
	})
	if w.member.Indispensable() != want {
		t.Fatalf("%s: indispensable should be %v", w.name, want)
	}
	if w.barred && r.s.Wanted()[w.pool.pool] != want {
		t.Fatalf("%s: wanted should be %v", w.name, want)
	}
}

func (r *trial) checkAllIsFreed(t *rapid.T) {
	for len(r.running) > 0 {
		r.requeue(r.running[0])
	}
	for len(r.queued) > 0 {
		r.drop(r.queued[0])
	}
	r.place(t)
	r.checkCounts(t)
	s := r.s
	for _, w := range r.workers {
		if free, all := w.member.room, w.member.Worker.Unreserved(); free.Slots != all.Slots || !slices.Equal(free.Amounts, all.Amounts) {
			t.Fatalf("%s has %v free, want %v", w.name, free, all)
		}
		s.Move(w.member, nil)
	}
	if left := [...]int{len(s.queues), len(s.demands), len(s.tenants), len(s.working), len(s.held), len(s.woken)}; left != [6]int{} {
		t.Fatalf("the scheduler's indexes still hold %v", left)
	}
	for _, p := range s.Pools() {
		left := [...]int{p.members, p.available, p.relied, len(p.keys), len(p.links), p.closed.Len(), len(p.shapes), len(p.shapeOf), len(p.levels)}
		if left != [9]int{} || len(p.buckets) > 1 || len(p.buckets) > 0 && len(p.Profile.Resources) > 0 {
			t.Fatalf("a pool's indexes still hold %v, and %d buckets", left, len(p.buckets))
		}
	}
}
