package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	// mostDoublings bounds how long repeated quarantines grow.
	mostDoublings = 5
	// These bound the evidence that is kept.
	mostProofs = 5
	errorBytes = 1 << 10
)

// noteError counts an attempt that has failed on the worker. Some may still end so after its quarantine has begun.
func (w *Worker) noteError(message string) {
	c, cordons := &w.conduct, &w.fleet.cordons
	c.errors, c.lastError = c.errors+1, clip.Noted(message, errorBytes, "here")
	if _, quarantine := cordons.of(w); quarantine != nil && !quarantine.Evidence.Since.IsZero() {
		cordons.edit(quarantine.Worker, func(q *cordon) { q.Evidence.Failures, q.Evidence.Error = q.Evidence.Failures+1, c.lastError })
	}
}

// A Blame is a job's internal error on a worker. It becomes evidence only if the job then
// succeeds elsewhere, so jobs that fail everywhere get no worker quarantined.
type Blame struct {
	worker *Worker
	streak uint64
}

// Blame returns the blame for an internal error that the worker has just reported.
func (w *Worker) Blame() Blame { return Blame{w, w.conduct.streak} }

// Confirm tells that the job has succeeded. With enough such evidence the worker is quarantined.
func (b Blame) Confirm(jobID string) {
	w := b.worker
	if w.state == "" || w.state == api.WorkerQuarantined || b.streak != w.conduct.streak {
		return
	}
	if c := &w.conduct; c.evidence < mostProofs {
		c.proofs = append(c.proofs[:c.evidence], strings.Clone(jobID))
	}
	w.change(func(*condition) { w.conduct.evidence++ })
	if needed := w.fleet.Config.Scheduling.QuarantineAfter; needed > 0 && w.conduct.evidence >= needed && !w.member.Indispensable() {
		w.quarantine(jobID)
	}
}

func (w *Worker) quarantine(latestJob string) {
	f, c := w.fleet, &w.conduct
	long := f.Config.Scheduling.QuarantineFor << min(c.quarantines, mostDoublings)
	reason := fmt.Sprintf("Jobs that failed on it have succeeded elsewhere, the latest being %s.", clip.Quote(latestJob))
	evidence := records.Evidence{Since: f.Clock.Wall(), Failures: c.errors, Error: c.lastError, Jobs: slices.Clone(c.proofs)}
	c.streak, c.evidence, c.quarantines = c.streak+1, 0, c.quarantines+1
	key := nameKey + w.Name()
	if w.SharesName() { // its namesakes are not to blame
		key = w.key
	}
	f.cordons.edit(key, func(c *cordon) { c.Until, c.Reason, c.Evidence = f.Clock.Wall().Add(long), reason, evidence })
	reason += fmt.Sprintf(" Failed attempts in a row: %d. The last error: %s", evidence.Failures, evidence.Error)
	f.Log.Error().Str("worker", w.Name()).Str("address", w.address).Str("reason", reason).Dur("for", long).Msg("worker quarantined")
	f.reports.Fault(fmt.Sprintf("The worker %s is quarantined for %v. %s", w.Mention(), long, reason))
}

// liftIndispensable ends the quarantine of each worker that has become the last for some job.
func (f *Fleet) liftIndispensable() {
	if f.quarantined.Len() == 0 {
		return
	}
	wanted := f.sched.Wanted()
	for _, w := range f.quarantined.Values() {
		pool := w.profile.pool
		if wanted[pool] { // a worker that was just let back may be enough
			wanted[pool] = w.member.Indispensable()
		}
		alone := f.states[api.WorkerIdle]+f.states[api.WorkerBusy] == 0 && !f.Clock.InFirstGrace()
		if _, quarantine := f.cordons.of(w); quarantine != nil && (alone || wanted[pool]) {
			f.Log.Warn().Str("worker", w.Name()).Msg("quarantine lifted, since no other worker can stand in")
			f.cordons.lift(quarantine)
		}
	}
}
