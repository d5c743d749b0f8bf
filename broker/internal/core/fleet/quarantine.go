package fleet

import (
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// mostDoublings bounds how long repeated quarantines grow.
const mostDoublings = 5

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
	w.change(func(*condition) { w.conduct.evidence++ })
	if needed := w.fleet.Config.Scheduling.QuarantineAfter; needed > 0 && w.conduct.evidence >= needed && !w.member.Indispensable() {
		w.quarantine(jobID)
	}
}

func (w *Worker) quarantine(latestJob string) {
	f, c := w.fleet, &w.conduct
	long := f.Config.Scheduling.QuarantineFor << min(c.quarantines, mostDoublings)
	reason := fmt.Sprintf("%d jobs in a row failed on it and then succeeded elsewhere, the latest being %s.", c.evidence, clip.Quote(latestJob))
	c.streak, c.evidence, c.quarantines = c.streak+1, 0, c.quarantines+1
	key := nameKey + w.Name()
	if w.SharesName() { // its namesakes are not to blame
		key = w.key
	}
	f.cordons.edit(key, func(c *cordon) { c.Until, c.Reason = f.Clock.Wall().Add(long), reason })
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
