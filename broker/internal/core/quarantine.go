package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// mostDoublings bounds how long repeated quarantines grow.
const mostDoublings = 5

// A record is the evidence against a worker.
type record struct {
	streak      uint64 // changes when the worker finishes a job, or is quarantined
	evidence    int    // jobs that failed on it in this streak, and succeeded elsewhere
	quarantines int    // since it last finished a job
	standing
	resting bool
	timer   *timer // for the end of the rest
}

// clear forgets what speaks against the worker.
func (r *record) clear() {
	r.streak, r.evidence, r.quarantines, r.standing = r.streak+1, 0, 0, standing{proven: r.proven}
}

// A blame is a job's internal error on a worker. It is evidence only if the job then
// succeeds elsewhere, so a broken class of jobs sidelines no one.
type blame struct {
	worker *worker
	streak uint64
}

func (t *task) blame(w *worker) {
	if b := (blame{w, w.record.streak}); !slices.Contains(t.tie().blames, b) {
		t.blames = append(t.blames, b)
	}
}

// weighEvidence runs when a worker, which may be unknown, has finished a job.
func (c *Core) weighEvidence(t *task, finisher *worker, state job.State) {
	if finisher != nil {
		finisher.record.proven = true
		finisher.record.clear()
		c.retrust(finisher)
	}
	needed := c.cfg.Scheduling.QuarantineAfter
	if state != job.Succeeded {
		return
	}
	for _, b := range t.tied().blames {
		w := b.worker
		if w.state == "" || w.state == api.WorkerQuarantined || b.streak != w.record.streak {
			continue
		}
		w.record.evidence++
		c.retrust(w)
		if needed > 0 && w.record.evidence >= needed && !w.member.Indispensable() {
			c.quarantine(w, t)
		}
	}
}

func (c *Core) quarantine(w *worker, latest *task) {
	long := c.cfg.Scheduling.QuarantineFor << min(w.record.quarantines, mostDoublings)
	reason := fmt.Sprintf("%d jobs in a row failed on it and then succeeded elsewhere, the latest being %s.", w.record.evidence, quote(latest.id))
	w.record.streak, w.record.evidence, w.record.quarantines = w.record.streak+1, 0, w.record.quarantines+1
	key := nameKey(w.Name)
	if len(c.connected(w.Name)) > 1 { // its namesakes are not to blame
		key = w.key
	}
	c.changeMark(key, func(m *mark) { m.until, m.reason = c.wall.Add(long), reason })
	c.log.Error().Str("worker", w.Name).Str("address", w.address).Str("reason", reason).Dur("for", long).Msg("worker quarantined")
	c.reportError(fmt.Sprintf("The worker %s is quarantined for %v. %s", c.mention(w), long, reason))
}

func (c *Core) lift(key string) {
	c.changeMark(key, func(m *mark) { m.until, m.reason = time.Time{}, "" })
}

// liftIndispensable frees each quarantined worker that has become the last for some job.
func (c *Core) liftIndispensable() {
	if c.quarantined.Len() == 0 {
		return
	}
	wanted := c.sched.Wanted()
	for _, w := range c.quarantined.Values() {
		pool := w.profile.pool
		if wanted[pool] { // an earlier lift may have met the want
			wanted[pool] = w.member.Indispensable()
		}
		alone := c.states[api.WorkerIdle]+c.states[api.WorkerBusy] == 0 && !c.inFirstGrace()
		if _, m := c.marksOf(w); m != nil && (alone || wanted[pool]) {
			c.log.Warn().Str("worker", w.Name).Msg("quarantine lifted, since no other worker can stand in")
			c.lift(m.key)
		}
	}
}
