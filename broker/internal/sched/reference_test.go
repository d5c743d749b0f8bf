package sched

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

const reserveAfter = 5 * time.Second

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"seed": "1", "checks": "200", "steps": "100", "nofailfile": "true"} {
		_ = flag.Set("rapid."+name, value) // The command line is read later, and wins.
	}
	m.Run()
}

// A trial makes the same random changes to a scheduler and to the model.
type trial struct {
	model
	s      *Scheduler
	asks   []Ask
	seq    uint64
	joined int
}

func TestSchedulerAgreesWithANaiveReference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newTrial(t)
		t.Repeat(map[string]func(*rapid.T){
			"submit": r.submit, "submit more": r.submit, "cancel": r.cancel, "finish": r.finish, "retry": r.retry, "lend": r.lend,
			"join": r.join, "leave": r.leave, "resize": r.resize, "bar": r.bar, "reserve": r.reserve, "forget pool": r.forgetPool,
			"place": r.place, "place again": r.place, "place one": func(t *rapid.T) { r.placeOne(t) }, "tick": r.tick,
			"trust": r.trust, "rest": r.rest, "recap": r.recap, "best trust": r.checkBestTrust,
			"crowd": r.crowd, "indispensable": r.checkIndispensable, "": r.checkCounts,
		})
		r.place(t)
		r.checkAllIsFreed(t)
	})
}

func pick[T any](t *rapid.T, label string, from ...T) T {
	if len(from) == 0 {
		t.Skip("there is no " + label)
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, label)]
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(o T) bool { return o == item })
}

type amounts = map[string]protocol.Amount

func newTrial(t *rapid.T) *trial {
	r := &trial{model: model{caps: map[string]int{"c": pick(t, "cap", 1, 2)}, passedAt: map[uint64]time.Duration{}}}
	tenants := []config.Tenant{{Name: "b", Weight: 3}, {Name: "c", MaxRunning: r.caps["c"]}}
	r.s = New(config.Scheduling{ReserveAfter: reserveAfter, Tenants: tenants}, func(seq uint64) []*Member {
		if w := r.job(seq).near; w != nil {
			return []*Member{w.member}
		}
		return nil
	})
	for range pick(t, "pools", 2, 1, 3, 6) {
		r.pools = append(r.pools, &modelPool{init: protocol.Init{
			Instance: "i", Slots: pick(t, "slots", 4, 1, 2),
			Headers:   pick(t, "headers", []string{"env=c"}, []string{"env=c", "ssd=1"}, []string{"env=c", "env=go"}, []string{"env=c", "exclusive=x"}, nil),
			Resources: pick(t, "resources", amounts{"cpu": 2000}, amounts{"cpu": 4000}, amounts{"cpu": 3000}, nil),
			Units:     pick(t, "units", nil, map[string][]string{"gpu": {"0", "1"}}, map[string][]string{"gpu": {"1", "2", "3"}}),
		}})
	}
	for range pick(t, "asks", 3, 2, 5, 9) {
		r.asks = append(r.asks, Ask{
			Headers:   pick(t, "headers", nil, []string{"env=c"}, nil, []string{"env=go"}, []string{"exclusive=x"}),
			Needs:     pick(t, "needs", amounts{"cpu": 2000}, amounts{"cpu": 500}, nil, nil, amounts{"cpu": 4000}, amounts{"gpu": 1000}, amounts{"cpu": 1000, "gpu": 2000}),
			Avoid:     pick(t, "avoid", nil, nil, nil, []string{"ssd=1"}),
			Prefer:    pick(t, "prefer", nil, []string{"ssd=1"}, []string{"env=go", "ssd=1"}),
			Inputs:    pick(t, "inputs", false, false, true),
			Trust:     pick[Trust](t, "trust", 0, 0, 0, 1, 3),
			Isolation: pick(t, "isolation", Together, Together, Together, Apart, Alone),
		})
	}
	for range pick(t, "workers", 1, 3, 6) {
		r.join(t)
	}
	return r
}

func (r *trial) recap(t *rapid.T) {
	r.caps["c"] = pick(t, "cap", 1, 2, 9)
	r.s.SetTenants([]config.Tenant{{Name: "b", Weight: 3}, {Name: "c", MaxRunning: r.caps["c"]}})
}

func (r *trial) job(seq uint64) *modelJob {
	return r.queued[slices.IndexFunc(r.queued, func(j *modelJob) bool { return j.seq == seq })]
}

func (r *trial) submit(t *rapid.T) {
	ask, tenant, priority := pick(t, "ask", r.asks...), pick(t, "tenant", "a", "b", "c"), pick(t, "priority", 0, 0, 0, 1, -1)
	for range pick(t, "jobs", 1, 1, 2, 4) {
		r.seq++
		j := &modelJob{seq: r.seq, ask: ask, tenant: tenant, priority: priority}
		if ask.Inputs && len(r.workers) > 0 {
			j.near = pick(t, "holder", r.workers...)
		}
		r.enqueue(j)
	}
}

// crowd passes a large job with small ones for long, which chance alone seldom does.
func (r *trial) crowd(t *rapid.T) {
	w := pick(t, "worker", r.workers...)
	for _, cpu := range []protocol.Amount{500, max(w.pool.capacity("cpu"), 2000), 500, 500} {
		r.seq++
		r.enqueue(&modelJob{seq: r.seq, ask: Ask{Needs: amounts{"cpu": cpu}}, tenant: "a"})
		r.place(t)
		r.tick(t)
	}
}

func (r *trial) enqueue(j *modelJob) {
	j.queue, r.queued = r.s.Open(j.ask, j.tenant, j.priority), append(r.queued, j)
	r.s.Add(j.queue, j.seq)
}

func (r *trial) cancel(t *rapid.T) { r.drop(pick(t, "queued job", r.queued...)) }

func (r *trial) drop(j *modelJob) {
	r.s.Remove(j.queue, j.seq)
	r.s.Close(j.queue)
	r.dequeue(j)
}

func (r *trial) dequeue(j *modelJob) {
	r.queued = without(r.queued, j)
	for _, o := range r.queued {
		if o.queue == j.queue {
			delete(r.passedAt, o.seq) // its queue's wait starts again
		}
	}
	delete(r.passedAt, j.seq)
}

func (r *trial) finish(t *rapid.T) {
	j := pick(t, "running job", r.running...)
	r.stop(j)
	r.s.Close(j.queue)
}

func (r *trial) stop(j *modelJob) {
	r.s.Stop(j.use)
	r.running, j.worker, j.lent = without(r.running, j), nil, false
}

func (r *trial) retry(t *rapid.T) {
	j := pick(t, "running job", r.running...)
	if rapid.Bool().Draw(t, "shun") {
		j.ask.Shun = slices.Sorted(slices.Values(append(slices.Clone(j.ask.Shun), j.worker.name)))
	}
	r.requeue(j)
}

func (r *trial) requeue(j *modelJob) {
	old := j.queue
	r.stop(j)
	r.enqueue(j)
	r.s.Close(old)
}

func (r *trial) lend(t *rapid.T) {
	j := pick(t, "running job", r.running...)
	j.lent = !j.lent
	r.s.Lend(j.use, j.lent)
}

func (r *trial) join(t *rapid.T) {
	r.joined++
	w := &modelWorker{name: fmt.Sprint("w", r.joined)}
	w.member, r.workers = NewMember(new(registry.Worker), w.name), append(r.workers, w)
	r.move(w, pick(t, "pool", r.pools...))
}

func (r *trial) resize(t *rapid.T) {
	r.move(pick(t, "worker", r.workers...), pick(t, "pool", r.pools...))
}

func (r *trial) move(w *modelWorker, p *modelPool) {
	if p.pool == nil {
		p.pool = r.s.AddPool(registry.NewProfile(p.init))
	}
	w.pool, w.member.Worker.Profile = p, p.pool.Profile
	w.member.Worker.SetUnits(p.init.Units)
	r.s.Move(w.member, p.pool)
}

func (r *trial) leave(t *rapid.T) {
	w := pick(t, "worker", r.workers...)
	r.s.Move(w.member, nil)
	r.workers = without(r.workers, w)
	for _, j := range slices.Clone(r.running) {
		if j.worker == w {
			r.requeue(j)
		}
	}
}

func (r *trial) bar(t *rapid.T) {
	w := pick(t, "worker", r.workers...)
	w.barred = !w.barred && pick(t, "barred", false, true)
	r.s.Bar(w.member, w.barred)
}

func (r *trial) trust(t *rapid.T) {
	w := pick(t, "worker", r.workers...)
	w.trust = pick[Trust](t, "trust", 3, 0, 1, 2)
	r.s.SetTrust(w.member, w.trust)
}

func (r *trial) rest(t *rapid.T) {
	w := pick(t, "worker", r.workers...)
	w.resting = !w.resting && pick(t, "resting", false, true)
	r.s.Rest(w.member, w.resting)
}

func (r *trial) reserve(t *rapid.T) {
	w := pick(t, "worker", r.workers...)
	w.member.Worker.Unreserve(w.reservation)
	if w.reservation = nil; pick(t, "reserved", false, false, true) {
		w.reservation = &registry.Reservation{Needs: amounts{"cpu": protocol.One}}
		w.member.Worker.Reserve(w.reservation)
	}
	r.s.Update(w.member)
}

func (r *trial) forgetPool(*rapid.T) {
	for _, p := range r.pools {
		if p.pool != nil && !slices.ContainsFunc(r.workers, func(w *modelWorker) bool { return w.pool == p }) {
			r.s.RemovePool(p.pool)
			p.pool = nil
		}
	}
}

func (r *trial) tick(t *rapid.T) {
	r.now += pick(t, "wait", reserveAfter, time.Millisecond, time.Second)
	r.s.SetTime(r.now)
	r.s.Tick()
}
