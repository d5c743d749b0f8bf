package sched

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// The model is the naive reference: plain lists, searched in full for each question.
// It shares no matching or counting with the scheduler and the registry.

type modelPool struct {
	init protocol.Init
	pool *Pool // nil while it is not known
}

type modelWorker struct {
	name        string
	pool        *modelPool
	member      *Member
	barred      bool
	resting     bool
	trust       Trust
	reservation *registry.Reservation // of one slot and one CPU
}

type modelJob struct {
	seq      uint64
	ask      Ask
	tenant   string
	priority int
	queue    *Queue
	near     *modelWorker

	worker *modelWorker // nil while it is queued
	use    *Use
	lent   bool
}

// class returns the job's ask with the lower bounds by which its needs are matched.
func (j *modelJob) class() Ask {
	class := j.ask
	class.Needs = amounts{}
	for _, n := range j.queue.class.needs {
		class.Needs[n.resource] = n.amount
	}
	return class
}

type model struct {
	now      time.Duration
	caps     map[string]int
	pools    []*modelPool
	workers  []*modelWorker
	queued   []*modelJob
	running  []*modelJob
	passedAt map[uint64]time.Duration // when a later job first started ahead of each
}

func (p *modelPool) has(header string) bool { return slices.Contains(p.init.Headers, header) }

func (p *modelPool) count(headers []string) (n int) {
	for _, header := range headers {
		if p.has(header) {
			n++
		}
	}
	return n
}

func (p *modelPool) capacity(resource string) protocol.Amount {
	return p.init.Resources[resource] + protocol.Amount(len(p.init.Units[resource]))*protocol.One
}

func (p *modelPool) atOnce(a Ask) int {
	n := p.init.Slots
	for resource, need := range a.Needs {
		for protocol.Amount(n)*need > p.capacity(resource) {
			n--
		}
	}
	return n
}

func (p *modelPool) capable(a Ask) bool {
	for resource, need := range a.Needs {
		if need > p.capacity(resource) {
			return false
		}
	}
	return p.count(a.Headers) == len(a.Headers) && p.count(a.Avoid) == 0 &&
		(!p.has("exclusive=x") || slices.Contains(a.Headers, "exclusive=x"))
}

// holding returns how much of a resource, or with "" how many slots, a worker's jobs hold.
func (m *model) holding(w *modelWorker, resource string) (sum protocol.Amount) {
	for _, j := range m.running {
		switch {
		case j.worker != w || j.lent && (resource == "" || resource == "cpu"):
		case resource == "":
			sum++
		default:
			sum += j.ask.Needs[resource]
		}
	}
	return sum
}

// fits says whether a job could start on a worker now or, if cleared, once its jobs have ended.
func (m *model) fits(j *modelJob, w *modelWorker, cleared bool) bool {
	free := map[string]protocol.Amount{"": protocol.Amount(w.pool.init.Slots), "cpu": w.pool.capacity("cpu"), "gpu": w.pool.capacity("gpu")}
	if w.reservation != nil {
		free[""], free["cpu"] = free[""]-1, free["cpu"]-protocol.One
	}
	for resource := range free {
		if !cleared {
			free[resource] -= m.holding(w, resource)
		}
		if need := j.ask.Needs[resource]; need > 0 && need > free[resource] {
			return false
		}
	}
	if !cleared && m.clashes(j, w) {
		return false
	}
	return free[""] > 0 && !w.resting && w.accepts(j.ask) && !m.capped(j.tenant)
}

func (w *modelWorker) accepts(a Ask) bool {
	return !w.barred && w.pool.capable(a) && !slices.Contains(a.Shun, w.name) && w.trust >= a.Trust
}

// clashes says whether isolation keeps a job from running beside one that a worker runs.
func (m *model) clashes(j *modelJob, w *modelWorker) bool {
	return slices.ContainsFunc(m.running, func(o *modelJob) bool {
		a, b := j.ask.Isolation, o.ask.Isolation
		return o.worker == w && !o.lent && (a == Alone || b == Alone || a == Apart && b == Apart)
	})
}

// needsHold says whether a job would wait for ever on a worker that kept taking smaller ones.
func (m *model) needsHold(j *modelJob, w *modelWorker) bool {
	ordinary := *j
	ordinary.ask.Isolation = Together
	waitsForASuspect := j.ask.Isolation == Apart && m.clashes(j, w) && m.fits(&ordinary, w, false)
	return m.couldClear(j, w) && !waitsForASuspect
}

func (m *model) couldClear(j *modelJob, w *modelWorker) bool {
	return m.fits(j, w, true) && !slices.ContainsFunc(m.running, func(o *modelJob) bool { return o.worker == w && o.lent })
}

func (m *model) capped(tenant string) bool {
	running := 0
	for _, j := range m.running {
		if j.tenant == tenant && !j.lent {
			running++
		}
	}
	return m.caps[tenant] > 0 && running >= m.caps[tenant]
}

// shares holds, for each queued job, the rank of its lane at one moment. How shares
// move is tested apart.
type shares map[*modelJob]rank

// first returns the queued job that goes first among those that pass a test, or nil:
// the oldest job of the tenant whose lane is first, unless that tenant must yield.
func (m *model) first(order shares, test func(*modelJob) bool) (first *modelJob) {
	passing := slices.DeleteFunc(slices.Clone(m.queued), func(j *modelJob) bool { return !test(j) })
	for yields := 0; yields <= mostYields && len(passing) > 0; yields++ {
		won := order.best(passing, nil)
		if first != nil && won.priority < first.priority {
			break
		}
		first = won
		mustYield := false
		for _, j := range passing {
			if j.tenant != won.tenant || j.priority != won.priority || len(j.ask.Shun) > 0 || j.seq >= won.seq {
				continue
			}
			if j.seq < first.seq {
				first = j
			}
			rival := order.best(passing, j.queue.class.group)
			mustYield = mustYield || len(won.ask.Shun) == 0 && !slices.ContainsFunc(m.queued, func(o *modelJob) bool {
				return o.tenant == rival.tenant && o.queue.class.group == won.queue.class.group
			})
		}
		if !mustYield {
			break
		}
		passing = slices.DeleteFunc(passing, func(j *modelJob) bool { return j.tenant == won.tenant })
	}
	return first
}

// best returns the oldest job of the first lane, in one group or, with nil, in any.
func (s shares) best(jobs []*modelJob, in *group) (best *modelJob) {
	for _, j := range jobs {
		if in != nil && j.queue.class.group != in {
			continue
		}
		if best == nil || s[j].before(s[best]) || s[j] == s[best] && j.seq < best.seq {
			best = j
		}
	}
	return best
}

func (m *model) capableWorkers(a Ask) []*modelWorker {
	return slices.DeleteFunc(slices.Clone(m.workers), func(w *modelWorker) bool { return !w.pool.capable(a) })
}

// reliedOn says whether some queued job's class has capable workers in this pool alone.
func (m *model) reliedOn(p *modelPool) bool {
	return slices.ContainsFunc(m.queued, func(j *modelJob) bool {
		workers := m.capableWorkers(j.class())
		return len(workers) > 0 && !slices.ContainsFunc(workers, func(w *modelWorker) bool { return w.pool != p })
	})
}

// better says why a job should go to one worker and not to another, or returns "".
func (m *model) better(j *modelJob, w, than *modelWorker, freeLonger bool) string {
	preferred := w.pool.count(j.ask.Prefer) - than.pool.count(j.ask.Prefer)
	anyFreeWorkerFits := len(j.ask.Needs)+len(j.ask.Shun) == 0 && j.ask.Trust == 0 && j.ask.Isolation == Together
	switch {
	case j.near == than:
	case j.near == w:
		return "has its inputs"
	case preferred > 0:
		return "is preferred"
	case preferred < 0:
	case m.reliedOn(w.pool) != m.reliedOn(than.pool):
		if m.reliedOn(than.pool) {
			return "is needed by no other job"
		}
	case freeLonger && (w.pool == than.pool || anyFreeWorkerFits):
		return "has been free for longer"
	}
	return ""
}
