package retries

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/protocol"
)

// retriesOn says whether a job's own options take a failure with one of these causes.
func retriesOn(spec *specs.Spec, causes ...string) bool {
	return spec.Retries > 0 && (len(spec.RetryOn) == 0 || slices.ContainsFunc(causes, func(c string) bool { return slices.Contains(spec.RetryOn, c) }))
}

// Failed takes a FAILED for one of a run's attempts. It says whether the run goes on, since its own retries allow that.
func (rs *Retries) Failed(r *jobs.Run, entry *records.Attempt, m protocol.Done) bool {
	if m.Status != protocol.StatusFailed || !retriesOn(r.Spec(), protocol.RetryOnFailed, strconv.Itoa(m.Usage.ExitCode)) {
		return false
	}
	current := rs.attempts.Current(r)
	if current == nil || current.Token != entry.Token { // it was given up, so the run has its next attempt already
		entry.End, entry.Message, entry.Retried = records.EndFailed, m.Message, true
		rs.table.Save(r)
		return true
	}
	return rs.again(current, records.EndFailed, m.Message)
}

// TimedOut says the same of a run whose current attempt has passed its timeout.
func (rs *Retries) TimedOut(r *jobs.Run, message string) bool {
	current := rs.attempts.Current(r)
	if !retriesOn(r.Spec(), protocol.RetryOnTimeout) || !rs.again(current, records.EndTimedOut, message) {
		return false
	}
	rs.Commit.OnceStored(current.Cancel)
	return true
}

// again counts an attempt against its run and queues that, unless it was the last. The worker
// is not shunned, since the fault is the job's.
func (rs *Retries) again(a *attempts.Attempt, end records.End, message string) bool {
	r := a.Run()
	if rs.queue.OnLastTry(r) {
		return false
	}
	rs.requeue(a, end, message)
	a.Entry().Counted, a.Entry().Retried = true, true
	r.Status().Failures++
	rs.table.Save(r)
	rs.line.Enter(r)
	return true
}

// Backoff is the checkpoint for the option backoff. It follows from the stored attempts, so it outlasts a restart.
type Backoff struct {
	*gates.Timed
	retries *Retries
}

// Backoff returns that checkpoint.
func (rs *Retries) Backoff() Backoff {
	return Backoff{gates.NewTimed(rs.Clock, func(r *jobs.Run) string {
		long, _ := backoff(r)
		return fmt.Sprintf("It backs off for %v, after %d of its %d attempts have failed.", long.Round(time.Millisecond), r.Failures(), rs.queue.MostFailures(r))
	}), rs}
}

// Stops implements [gates.Checkpoint].
func (b Backoff) Stops(r *jobs.Run) bool {
	if r.Spec().Backoff == 0 || r.Failures() == 0 {
		return false
	}
	long, since := backoff(r)
	left := long - b.retries.Clock.Wall().Sub(since)
	if left > 0 {
		b.Wait(r, min(left, long), b.retries.line.Enter)
	}
	return left > 0
}

// backoff returns the wait after a run's last counted failure, and when it began.
func backoff(r *jobs.Run) (long time.Duration, since time.Time) {
	for _, a := range slices.Backward(r.Attempts()) {
		if a.Counted {
			return a.Backoff(r.Spec().Backoff, r.Failures(), r.Seq()), a.Ended
		}
	}
	return 0, time.Time{}
}
