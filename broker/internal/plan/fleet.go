package plan

import (
	"strconv"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// A fleet is the broker's scheduler with made-up workers. It treats the scheduler as the core does.
type fleet struct {
	*sched.Scheduler
	queues   []openQueue // by the index of a spec
	unused   []*spec     // their queues may have no live jobs
	tickedAt time.Duration

	workers map[*sched.Member]*worker
	idle    []int // the workers of each part that have no job
	// saturated says that some part had no idle worker at some time. If not, more workers change nothing.
	saturated bool
}

type openQueue struct {
	*sched.Queue
	live int
}

type worker struct{ part, jobs int }

func newFleet(cfg config.Scheduling, m *mix, counts []int, specs int) *fleet {
	noHolders := func(uint64) []*sched.Member { return nil }
	f := &fleet{Scheduler: sched.New(cfg, noHolders), queues: make([]openQueue, specs), workers: map[*sched.Member]*worker{}, idle: append([]int{}, counts...)}
	var known registry.Registry
	for i, p := range m.parts {
		if counts[i] == 0 {
			f.saturated = true
			continue
		}
		pool, units := f.AddPool(p.profile), unitsOf(p.profile)
		for range counts[i] {
			name := strconv.Itoa(len(f.workers))
			member := sched.NewMember(known.Join(name, protocol.Init{Instance: name, Name: name, Units: units}, p.profile, 0), name)
			f.workers[member] = &worker{part: i}
			f.Move(member, pool)
		}
	}
	return f
}

func unitsOf(p *registry.Profile) map[string][]string {
	units := map[string][]string{}
	for _, r := range p.Resources {
		for n := 0; r.Units && n < int(r.Amount/protocol.One); n++ {
			units[r.Name] = append(units[r.Name], strconv.Itoa(n))
		}
	}
	return units
}

// advance tells the time. The core ticks once a second. Here only the last tick before an event
// is made, so that a quiet month costs nothing.
func (f *fleet) advance(now time.Duration) {
	if second := now.Truncate(time.Second); second > f.tickedAt {
		f.tick(second)
	}
	f.SetTime(now)
}

func (f *fleet) tick(now time.Duration) {
	f.tickedAt = now
	f.SetTime(now)
	f.Tick()
	for _, s := range f.unused {
		if q := &f.queues[s.index]; q.live == 0 && q.Queue != nil {
			f.Close(q.Queue)
			q.Queue = nil
		}
	}
	f.unused = f.unused[:0]
}

// admit counts a live job of a spec, which keeps its queue open.
func (f *fleet) admit(s *spec) {
	q := &f.queues[s.index]
	if q.Queue == nil {
		q.Queue = f.Open(s.ask, s.tenant, s.priority)
	}
	q.live++
}

// dismiss undoes admit.
func (f *fleet) dismiss(s *spec) {
	f.queues[s.index].live--
	if f.queues[s.index].live == 0 {
		f.unused = append(f.unused, s)
	}
}

// queue returns the queue of a spec that has a live job.
func (f *fleet) queue(s *spec) *sched.Queue { return f.queues[s.index].Queue }

// take is [sched.Scheduler.Next].
func (f *fleet) take() (place uint64, use *sched.Use) {
	place, use = f.Next()
	if use == nil {
		return 0, nil
	}
	w := f.workers[use.Member]
	if w.jobs == 0 {
		f.idle[w.part]--
		f.saturated = f.saturated || f.idle[w.part] == 0
	}
	w.jobs++
	return place, use
}

// release is [sched.Scheduler.Stop].
func (f *fleet) release(use *sched.Use) {
	w := f.workers[use.Member]
	w.jobs--
	if w.jobs == 0 {
		f.idle[w.part]++
	}
	f.Stop(use)
}
