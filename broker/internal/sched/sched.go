// Package sched decides which job runs next, and where. It sees a job as a
// sequence number in a queue, and touches no socket, store or clock.
//
// Jobs that ask the same of a worker share a demand, and identical workers share
// a pool. A link between the two caches their match. Two indexes hang on the
// links, so that a placement scans neither jobs nor workers:
//
//	the next job for a worker:   pool → shape (needs) → lane (tenant, priority) → queue
//	the next worker for a job:   demand → open pool → bucket (free room) → member
package sched

import (
	"time"

	"github.com/evalbroker/evalbroker/config"
)

// A Scheduler holds the queues, the tenants and the workers' free room.
type Scheduler struct {
	cfg config.Scheduling
	now time.Duration
	// near returns the workers that hold the inputs of a job.
	near func(seq uint64) []*Member

	queues  map[queueKey]*Queue
	demands map[string]*demand
	pools   []*Pool
	turns   uint64 // counts the times that a member became free

	tenants  map[string]*Tenant
	settings map[string]config.Tenant
	working  map[*Tenant]struct{} // the tenants with a running job
	typical  time.Duration        // the recent running time of any job

	// Between rounds of placement, no free worker can take any queued job. Only
	// these two kinds of change can break that, so a round starts from them.
	fresh []*Member // gained room
	woken []*Queue  // gained a first job, or its tenant fell below its cap

	held []*Member // kept for a large job
}

// New returns a scheduler with no jobs and no workers. It asks near for the
// workers that already hold the inputs of a job that has some.
func New(cfg config.Scheduling, near func(seq uint64) []*Member) *Scheduler {
	s := &Scheduler{
		cfg: cfg, near: near, typical: firstEstimate,
		queues: map[queueKey]*Queue{}, demands: map[string]*demand{},
		tenants: map[string]*Tenant{}, settings: map[string]config.Tenant{}, working: map[*Tenant]struct{}{},
	}
	for _, t := range cfg.Tenants {
		s.settings[t.Name] = t
	}
	return s
}

// SetTime tells the time, on a clock that never runs backwards.
func (s *Scheduler) SetTime(now time.Duration) { s.now = now }

// Tick charges the running jobs for their time so far. Call it about once a second.
func (s *Scheduler) Tick() {
	for t := range s.working {
		t.charge(s.now)
	}
	s.freshenHeld()
}

// Size counts the distinct demands and the tenants that are in use.
func (s *Scheduler) Size() (demands, tenants int) { return len(s.demands), len(s.tenants) }
