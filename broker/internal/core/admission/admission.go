// Package admission decides whether the broker takes a new job, and which options the job
// gets without asking. It owns only the current burst.
package admission

import (
	"cmp"
	"math"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/queue"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/reports"
	"github.com/evalbroker/evalbroker/broker/internal/core/reservations"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// Admission is those decisions.
type Admission struct {
	*env.Env
	sched        *sched.Scheduler
	specs        *specs.Specs
	table        *jobs.Table
	queue        *queue.Queue
	reservations *reservations.Reservations
	reports      *reports.Reports

	burst burst
}

// New returns an Admission that has seen no job.
func New(e *env.Env, s *sched.Scheduler, ss *specs.Specs, table *jobs.Table, q *queue.Queue, rs *reservations.Reservations, r *reports.Reports) *Admission {
	return &Admission{Env: e, sched: s, specs: ss, table: table, queue: q, reservations: rs, reports: r, burst: burst{last: clock.Never}}
}

// CheckRoom says why the broker takes no new job now, or none of this size.
func (a *Admission) CheckRoom(eval protocol.Eval) error {
	limits := &a.Config.Limits
	if a.Mode.Frozen() {
		return refusal.New(refusal.ErrFrozen, "The broker is frozen.")
	}
	if err := a.Commit.Trouble(); err != nil {
		return err
	}
	if err := refusal.CheckNames(limits, eval.ID, eval.Headers); err != nil {
		return err
	}
	switch size := int64(Size(eval)); {
	case size > limits.MessageBytes:
		return refusal.New(refusal.ErrLimit, "The job has more than %d bytes (limits.message_bytes).", limits.MessageBytes)
	case len(eval.Headers)+len(eval.Payload) > limits.Frames:
		return refusal.New(refusal.ErrLimit, "The job has more than %d frames (limits.frames).", limits.Frames)
	case a.table.Queued().Len() >= limits.QueuedJobs:
		return refusal.New(refusal.ErrLimit, "The queue is full at %d jobs (limits.queued_jobs).", limits.QueuedJobs)
	case size > a.Room():
		return a.NoRoom()
	}
	return a.reports.CheckRoom()
}

// Size returns the bytes of a job's frames.
func Size(eval protocol.Eval) int {
	size := len(eval.ID)
	for _, list := range [][]string{eval.Headers, eval.Payload} {
		for _, frame := range list {
			size += len(frame)
		}
	}
	return size
}

// Room returns how many more bytes of jobs may be queued.
func (a *Admission) Room() int64 { return a.Config.Limits.QueuedBytes - a.table.QueuedBytes() }

// NoRoom returns the refusal for a job that is larger than [Admission.Room].
func (a *Admission) NoRoom() error {
	return refusal.New(refusal.ErrLimit, "The queue is full at %d bytes (limits.queued_bytes).", a.Config.Limits.QueuedBytes)
}

// CheckSpec opens a spec, and says why the broker takes no job with it.
func (a *Admission) CheckSpec(spec *specs.Spec) error {
	switch {
	case len(spec.RetryOn) > 0 && !spec.SetsRetries():
		return refusal.New(refusal.ErrInvalid, "The job has retry_on, but no retries.")
	case spec.Concurrency.Most > 0 && spec.Reservation != "":
		return refusal.New(refusal.ErrInvalid, "A job in a reservation cannot have a concurrency key. Such jobs run one at a time as it is.")
	}
	if spec.Callback != "" {
		if err := a.reports.CheckCallback(spec.Callback); err != nil {
			return err
		}
	}
	if spec.Queue() == nil {
		if err := a.openWithinLimits(spec); err != nil {
			return err
		}
	}
	if t := spec.Queue().Tenant(); t.MaxQueued > 0 && t.Queued >= t.MaxQueued {
		return refusal.New(refusal.ErrLimit, "The tenant %s has %d jobs queued (max_queued in scheduling.tenants).", clip.Quote(t.Name), t.Queued)
	}
	if spec.Reservation != "" {
		return a.reservations.Check(spec)
	}
	if spec.WaitForWorker == 0 && !spec.Queue().Feasible() {
		return refusal.New(refusal.ErrNoWorker, "%s", a.specs.WhyInfeasible(spec))
	}
	return nil
}

// openWithinLimits refuses a spec that takes the scheduler past a limit, or further past it.
func (a *Admission) openWithinLimits(spec *specs.Spec) (err error) {
	limits := &a.Config.Limits
	mostMatches := cmp.Or(limits.Matches, math.MaxInt)
	if classes, tenants := a.sched.Size(); classes >= limits.Classes || tenants >= limits.Tenants || a.sched.Matches() >= mostMatches {
		a.specs.Sweep(spec)
	}
	hadClasses, hadTenants := a.sched.Size()
	hadMatches := a.sched.Matches()
	a.specs.Open(spec)
	switch classes, tenants := a.sched.Size(); {
	case classes > max(hadClasses, limits.Classes):
		err = refusal.New(refusal.ErrLimit, "Live jobs have %d different requirements already (limits.classes).", limits.Classes)
	case tenants > max(hadTenants, limits.Tenants):
		err = refusal.New(refusal.ErrLimit, "%d tenants have live jobs already (limits.tenants).", limits.Tenants)
	case a.sched.Matches() > max(hadMatches, mostMatches):
		err = refusal.New(refusal.ErrLimit, "The requirements of live jobs match too many different sets of workers (limits.matches).")
	default:
		return nil
	}
	a.specs.Sweep(nil)
	return err
}
