// Package sched decides which job runs next, and where. It sees a job as a
// sequence number in a queue, and touches no socket, store or clock.
//
// The workers of one profile form a pool. The pools that can run a class of jobs
// form a group, which all classes with the same pools share. A job is listed in one
// group only, so memory grows with the jobs plus the workers, and not their product.
// Each group has two indexes, so that a placement scans neither:
//
//	the next job for a worker:   its groups → lane (a tenant at one priority) → queue
//	the next worker for a job:   its group → pool → member
//
// Each arrow is a search of a [tree], which skips what is too large or too full.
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

	matching
	axes     axes
	queues   map[queueKey]*Queue
	lanes    map[laneKey]*lane
	narrowed int    // the queues that are matched by their exact needs
	turns    uint64 // counts the times that a member became free

	fleetChanges uint64

	tenants  map[string]*Tenant
	settings tenantSettings
	working  []*account    // those with a job that has started
	typical  time.Duration // the recent running time of any job

	// Between rounds of placement, no free worker can take any queued job. Only
	// these three changes can break that, so a round starts from them.
	uncapped []*Tenant // fell below its cap
	fresh    []*Member // gained room
	woken    []*Queue  // gained a first job

	held []*Member // kept for a large job
}

// New returns a scheduler with no jobs and no workers. It asks near for the
// workers that already hold the inputs of a job that has some.
func New(cfg config.Scheduling, near func(seq uint64) []*Member) *Scheduler {
	return &Scheduler{
		cfg: cfg, near: near, typical: firstEstimate, matching: newMatching(), settings: newTenantSettings(cfg.Tenants),
		queues: map[queueKey]*Queue{}, lanes: map[laneKey]*lane{}, tenants: map[string]*Tenant{},
	}
}

// SetTime tells the time, on a clock that never runs backwards.
func (s *Scheduler) SetTime(now time.Duration) { s.now = now }

// Tick charges the running jobs for their time so far. Call it about once a second.
func (s *Scheduler) Tick() {
	for _, a := range s.working {
		a.charge(s.now)
		a.tenant.meter.advance(s.now)
	}
	s.narrowStuckQueues()
	s.freshenHeld()
}

// Size counts the classes and the tenants that are in use. Needs count as different
// classes only where they differ by a factor of two or so.
func (s *Scheduler) Size() (classes, tenants int) { return len(s.classes), len(s.tenants) }

// Matches counts the pairs of a group and one of its pools. It is the only part of the
// scheduler's memory that can grow as a product of jobs and workers.
func (s *Scheduler) Matches() int { return s.links }
