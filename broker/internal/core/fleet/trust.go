package fleet

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
)

// A worker that fails at once is always free, so it would take the whole queue before any
// job could succeed elsewhere and prove it broken. Two things act sooner than a quarantine:
// it rests between jobs, and a job's last attempt goes to the most trusted worker there is.
const (
	Broken   sched.Trust = iota // it fails job after job, and has never finished one or fails good ones
	Doubtful                    // it fails, but that may be the jobs' fault
	Untested                    // no job has ended on it
	Healthy                     // it has finished a job, and is not failing
)

const (
	// failingAfter is how many different jobs in a row a worker fails before it is slowed.
	failingAfter = 2
	firstRest    = 25 * time.Millisecond
	longestRest  = time.Second
	// restWithoutEvidence bounds the rests of a worker whose failures may all be the jobs'
	// fault, so that such jobs hold up no others for long. Slow classes get more.
	restWithoutEvidence = 5 * time.Second
)

// conduct is how a worker's recent jobs have ended.
type conduct struct {
	standing
	streak      uint64   // changes when the worker finishes a job, or is quarantined
	evidence    int      // jobs that failed on it in this streak, and succeeded elsewhere
	proofs      []string // the IDs of the first of those
	quarantines int      // since it last finished a job
	rest        *clock.Timer
}

// A standing is the part of a worker's conduct that outlasts a reconnect.
type standing struct {
	proven     bool   // it has finished a job
	failures   int    // different jobs since then that ended in an internal error
	lastFailed uint64 // the latest of them
	errors     int    // the attempts that ended so, also of the same job
	lastError  string
	rested     time.Duration
}

// forgive forgets what speaks against the worker.
func (c *conduct) forgive() {
	c.streak, c.evidence, c.quarantines, c.standing = c.streak+1, 0, 0, standing{proven: c.proven}
}

// accused says whether a job that failed on the worker has succeeded elsewhere.
func (c *conduct) accused() bool { return c.evidence+c.quarantines > 0 }

// Trust returns how far the worker is trusted.
func (w *Worker) Trust() sched.Trust {
	switch c := &w.conduct; {
	case c.proven && c.failures < failingAfter:
		return Healthy
	case c.failures == 0:
		return Untested
	case c.accused() || !c.proven && c.failures >= failingAfter:
		return Broken
	}
	return Doubtful
}

// FailedOther says whether a run other than this one has failed on the worker since it last finished one.
func (w *Worker) FailedOther(run uint64) bool {
	c := &w.conduct
	return c.failures > 1 || c.failures == 1 && c.lastFailed != run
}

// Finished notes that the worker has given a job its outcome, which shows that it works.
func (w *Worker) Finished() {
	c := &w.conduct
	if c.proven && c.failures == 0 && !c.accused() { // the usual case, in which nothing else changes
		c.streak++
		return
	}
	w.change(func(*condition) {
		c.proven = true
		c.forgive()
	})
}

// A Failure is a job's internal error, as far as it bears on its worker.
type Failure struct {
	Run     uint64
	Queue   *sched.Queue  // has the workers that could run the job; nil if only this one could
	Typical time.Duration // the running time of such jobs
	Message string
	Retried bool // the job has failed before, so it says little about this worker
}

// Failed counts an internal error against the worker, and slows it if another could do better.
func (w *Worker) Failed(f Failure) {
	c := &w.conduct
	if w.state == "" {
		return
	}
	w.noteError(f.Message)
	if c.lastFailed == f.Run {
		return
	}
	w.change(func(*condition) { c.failures, c.lastFailed = c.failures+1, f.Run })
	if c.failures < failingAfter || w.condition.resting || f.Queue == nil {
		return
	}
	mayBeTheJobs := f.Retried || c.rested >= max(restWithoutEvidence, 2*f.Typical)
	if best, _ := f.Queue.BestTrust(nil); best <= w.Trust() || mayBeTheJobs && !c.accused() {
		return
	}
	rest := min(firstRest<<min(c.failures-failingAfter, 8), longestRest)
	c.rested += rest
	w.change(func(c *condition) { c.resting = true })
	w.fleet.Clock.Rearm(&c.rest, rest, func() { w.change(func(c *condition) { c.resting = false }) })
}
