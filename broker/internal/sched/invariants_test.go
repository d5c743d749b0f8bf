package sched

import (
	"slices"

	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/protocol"
)

func (r *trial) shares() shares {
	order := shares{}
	for _, j := range r.queued {
		own := rank{j.priority, j.queue.lane.account.share, j.seq}
		if len(j.ask.Shun) > 0 {
			own.share = 0
		}
		for _, o := range r.queued {
			if o.queue.lane == j.queue.lane {
				own.seq = min(own.seq, o.seq)
			}
		}
		order[j] = own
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
	q := w.member.heldFor
	large := r.job(q.Head())
	if q.holder != w.member || r.now-q.passedAt < reserveAfter || !r.couldClear(large, w) || r.fits(large, w, false) {
		t.Fatalf("%s is held for job %d with no cause", w.name, large.seq)
	}
	if j := r.first(r.shares(), func(j *modelJob) bool { return r.fits(j, w, false) }); j != nil && j.priority > large.priority {
		t.Fatalf("%s is held for job %d against the more urgent job %d", w.name, large.seq, j.seq)
	}
}

// placeOne checks that the next job and its worker are each other's first choice.
func (r *trial) placeOne(t *rapid.T) (placed bool) {
	order, turns, held := r.shares(), map[*modelWorker]uint64{}, map[*modelWorker]*Queue{}
	for _, w := range r.workers {
		turns[w], held[w] = w.member.inOpen.rank.seq, w.member.heldFor
	}
	seq, use := r.s.Next()
	if use == nil {
		return false
	}
	j, w := r.job(seq), r.workers[slices.IndexFunc(r.workers, func(w *modelWorker) bool { return w.member == use.Member })]
	if !r.fits(j, w, false) {
		t.Fatalf("job %d went to %s, where it does not fit", seq, w.name)
	}
	itsLargeJob := held[w] == j.queue
	if first := r.first(order, func(j *modelJob) bool { return r.fits(j, w, false) }); first != j && !itsLargeJob {
		t.Fatalf("job %d went to %s ahead of job %d", seq, w.name, first.seq)
	}
	for _, o := range r.workers {
		openThroughout := held[o] == nil && !o.member.Held() && o.member.inOpen.rank.seq == turns[o]
		if o == w || held[w] != nil || w.member.Held() || !openThroughout || !r.fits(j, o, false) {
			continue
		}
		if r.first(order, func(j *modelJob) bool { return r.fits(j, o, false) }) != j {
			continue // that worker has an earlier job to run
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
	if large == nil || r.fits(large, w, false) || j.priority > large.priority {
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
	r.checkGroups(t)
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

// checkGroups holds each job's group to the pools that match its class, and the groups to
// having different pools.
func (r *trial) checkGroups(t *rapid.T) {
	links := 0
	for key, g := range r.s.groups {
		links += len(g.allPools())
		if key != g.set.key() || len(g.classes) == 0 {
			t.Fatalf("a group of %d classes is listed under the wrong pools", len(g.classes))
		}
	}
	if r.s.Matches() != links {
		t.Fatalf("%d matches are counted, want %d", r.s.Matches(), links)
	}
	for _, j := range r.queued {
		g := j.queue.class.group
		if r.s.groups[g.set.key()] != g {
			t.Fatalf("job %d is in a group that has a twin", j.seq)
		}
		for _, p := range r.pools {
			if p.pool != nil && slices.Contains(g.allPools(), p.pool) != p.capable(j.class()) {
				t.Fatalf("job %d is in a group with the wrong pools", j.seq)
			}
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
		if free, all := w.member.free.room, w.member.Worker.Unreserved(); free.Slots != all.Slots || !slices.Equal(free.Amounts, all.Amounts) {
			t.Fatalf("%s has %v free, want %v", w.name, free, all)
		}
		s.Move(w.member, nil)
	}
	left := []int{len(s.queues), len(s.lanes), len(s.classes), len(s.groups), s.links, s.narrowed, len(s.tenants), len(s.working), len(s.held), len(s.woken)}
	for _, p := range slices.Clone(s.Pools()) {
		left = append(left, p.members, p.available, p.relied, len(p.keys), len(p.links))
		s.RemovePool(p)
	}
	left = append(left, len(s.byHeader))
	if slices.ContainsFunc(left, func(n int) bool { return n != 0 }) {
		t.Fatalf("the indexes still hold %v", left)
	}
}
