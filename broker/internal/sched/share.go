package sched

import (
	"iter"
	"maps"
	"math"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

const (
	// A job is charged ahead for its likely running time, so that workers which
	// become free together are shared too. Ticks charge whatever runs longer.
	firstEstimate   = 10 * time.Millisecond
	longestEstimate = time.Second
	// sampledPools bounds the work of placing a newcomer among its rivals.
	sampledPools = 16
)

// A Tenant is a party among which worker time is shared.
type Tenant struct {
	config.Tenant
	// Queued is the caller's count of the tenant's waiting jobs, ready or not.
	Queued int

	// share orders tenants: their charged seconds, by weight. It never falls,
	// which is what lets the heaps be lazy.
	share   float64
	used    time.Duration // worker time
	charged time.Duration // the most that used and the estimates have come to
	since   time.Duration // when used was brought up to date
	typical time.Duration

	ready, running, lent int
	queues               map[*Queue]struct{}
	parked               []*lane // set aside while the tenant is at its cap
}

// A level is the lanes of one priority in one pool.
type level struct {
	clock float64 // the share at which they are being served
	lanes int
}

func (s *Scheduler) tenant(name string) *Tenant {
	t := s.tenants[name]
	if t == nil {
		settings, listed := s.settings[name]
		if !listed {
			settings = s.settings["*"]
		}
		if settings.Name = name; settings.Weight == 0 {
			settings.Weight = 1
		}
		t = &Tenant{Tenant: settings, typical: s.typical, queues: map[*Queue]struct{}{}}
		s.tenants[name] = t
	}
	return t
}

func (s *Scheduler) freeIfUnused(t *Tenant) {
	if len(t.queues) == 0 && t.running+t.lent == 0 {
		delete(s.tenants, t.Name)
	}
}

// Tenants yields the tenants that are in use, in no order.
func (s *Scheduler) Tenants() iter.Seq[*Tenant] { return maps.Values(s.tenants) }

// Capped says whether the tenant runs as many jobs as it may.
func (t *Tenant) Capped() bool { return t.MaxRunning > 0 && t.running >= t.MaxRunning }

// Usage returns the tenant's running jobs, and its worker time so far.
func (t *Tenant) Usage() (running int, used time.Duration) { return t.running + t.lent, t.used }

// charge brings the share up to date.
func (t *Tenant) charge(now time.Duration) {
	t.used += time.Duration(t.running) * (now - t.since)
	t.since = now
	if due := t.used + time.Duration(t.running)*t.typical; due > t.charged {
		t.share += (due - t.charged).Seconds() / t.Weight
		t.charged = due
	}
}

// run changes the number of the tenant's running jobs by one.
func (s *Scheduler) run(t *Tenant, change int) {
	t.charge(s.now)
	wasCapped := t.Capped()
	t.running += change
	t.charge(s.now)
	if t.running == 0 {
		delete(s.working, t)
	} else if t.running == change {
		s.working[t] = struct{}{}
	}
	if wasCapped && !t.Capped() {
		s.unpark(t)
	}
}

func (s *Scheduler) learn(t *Tenant, took time.Duration) {
	took = min(took, longestEstimate)
	t.typical += (took - t.typical) / 4
	s.typical += (took - s.typical) / 16
}

// served notes that a job of the lane has started, when its tenant's share was
// from. The clock stays short of the tenant's new share, so a newcomer is next.
// It moves all the same, so a stream of newcomers starves no one.
func (l *lane) served(from float64) {
	t := l.tenant
	t.share = max(t.share, from+time.Microsecond.Seconds(), math.Nextafter(from, math.Inf(1)))
	step := (t.share - from) / float64(l.level.lanes+1)
	l.level.clock = min(max(l.level.clock, from)+step, t.share-step)
}

// catchUp denies a tenant credit for the time in which it had nothing to run.
func (t *Tenant) catchUp(q *Queue) {
	for _, e := range q.entries[:min(len(q.entries), sampledPools)] {
		t.share = max(t.share, e.lane.level.clock)
	}
}

func (p *Pool) joinLevel(key laneKey) *level {
	v := p.levels[key.priority]
	if v == nil {
		v = &level{clock: key.tenant.share}
		p.levels[key.priority] = v
	}
	v.lanes++
	return v
}

func (p *Pool) leaveLevel(l *lane) {
	if l.level.lanes--; l.level.lanes == 0 {
		delete(p.levels, l.priority)
	}
}
