package core

import (
	"fmt"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	firstBackoff   = time.Second
	longestBackoff = 32 * time.Second
)

// A failure is an attempt that ended badly, and may yet cost its job one of its tries.
type failure struct {
	task   *task
	token  protocol.Token
	worker *worker // nil if it is not known

	wasFailing bool // the worker had failed other jobs just before
	crowded    bool // the worker died with other jobs on it
}

// internalError ends the current attempt. Before that counts, the broker looks
// for a cause that is neither the job's nor the worker's: inputs that no one
// could serve, or a frontend that is down.
func (c *Core) internalError(t *task, w *worker, m protocol.Done) {
	f := failure{task: t, token: t.attempt.Token, worker: w}
	if w == nil {
		f.worker = t.attempt.worker
	}
	if !c.requeue(t, job.EndInternalError, m.Message) {
		return
	}
	withoutInputs := t.lacksInputsOn(w)
	if f.worker != nil && !withoutInputs {
		f.wasFailing = f.worker.trust < untested
		c.noteFailure(f.worker, t)
	}
	switch {
	case m.Returned && t.tie().free.take():
		c.ready(t)
		return
	case !withoutInputs:
		c.checkFrontend(f)
		return
	}
	failedAt := c.now
	c.waitFor(t, forHolders, c.window()+2*c.beat, func(t *task) {
		if t.inputsServedSince(failedAt) || !t.tie().free.take() {
			c.checkFrontend(f)
		} else {
			c.ready(t)
		}
	})
}

// lose ends an attempt whose worker went silent, or came back without it.
func (c *Core) lose(a *attempt, why string, crowded bool) {
	w := a.worker
	c.free(a)
	switch t := a.task; {
	case !a.current():
	case !a.sent:
		c.takeBack(a, "")
	default:
		c.progress(t.id, []string{"ABORTED"})
		if c.requeue(t, job.EndLost, why) {
			c.charge(failure{task: t, token: a.Token, worker: w, crowded: crowded})
		}
	}
}

// takeBack ends an attempt at no cost.
func (c *Core) takeBack(a *attempt, why string) {
	c.free(a)
	if a.current() && c.requeue(a.task, job.EndReturned, why) {
		c.ready(a.task)
	}
}

// requeue ends the current attempt, and says whether the job can run again.
func (c *Core) requeue(t *task, end job.End, message string) bool {
	sent, worker, address := t.attempt.sent, t.attempt.record().Worker, t.attempt.record().Address
	c.detach(t, end, message)
	if t.request.Origin() == job.Found {
		c.fail(t, "The job cannot run again, since it was not submitted to this broker. "+message)
		return false
	}
	c.setState(t, job.Queued)
	if sent {
		line := c.log.Warn().Str("job", t.id).Str("worker", worker)
		if address != "" {
			line.Str("address", address)
		}
		line.Stringer("end", end).Str("reason", cut(message, 1<<10)).Msg("attempt ended with no outcome")
		c.emit(protocol.Event{Type: protocol.JobRequeued, Job: t.id, Worker: worker, Message: message})
	}
	return true
}

func (c *Core) onLastTry(t *task) bool {
	return t.status.Failures+1 >= c.cfg.Workers.MaxRequestFailures
}

// charge counts a failure against its job, which then fails or runs again.
func (c *Core) charge(f failure) {
	t, last := f.task, c.onLastTry(f.task)
	record := t.status.Find(f.token)
	if f.worker != nil {
		record.Shun = f.worker.key
		if record.End == job.EndInternalError {
			t.blame(f.worker)
		}
	}
	if last && c.spared(f, record) {
		last = false
	} else {
		record.Counted = true
		t.status.Failures++
	}
	if last {
		c.fail(t, fmt.Sprintf("The broker gave up after attempt %d (workers.max_request_failures): %s", t.status.Failures, record.Message))
		return
	}
	c.save(t)
	if t.kind.Reservation != "" {
		c.backOff(t)
	} else {
		c.ready(t)
	}
}

// backOff rests a job that only workers which have failed it could run.
func (c *Core) backOff(t *task) {
	rest := min(firstBackoff<<min(max(t.status.Failures-1, 0), 8), longestBackoff)
	c.waitFor(t, forBackoff, rest, func(t *task) {
		t.rested = true
		c.ready(t)
	})
}
