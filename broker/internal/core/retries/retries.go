// Package retries decides what an attempt that ended with no outcome costs its run, and sends
// the run back to the gates or fails it. It owns what that takes: each run's free attempts,
// the workers that it blames, and what is known of the frontend's health.
package retries

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/outputs"
	"github.com/evalbroker/evalbroker/broker/internal/core/progress"
	"github.com/evalbroker/evalbroker/broker/internal/core/queue"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// Retries is that state.
type Retries struct {
	*env.Env
	table    *jobs.Table
	line     *gates.Line
	attempts *attempts.Book
	queue    *queue.Queue
	inputs   *outputs.Inputs
	progress *progress.Progress

	pasts    map[*jobs.Run]*past
	holders  *gates.Timed // a run that failed without its inputs waits here
	frontend *frontend
}

// A past is what a live run's earlier attempts have left, beyond its status. A restart forgets it.
type past struct {
	blames []fleet.Blame
	free   freeAttempts
}

// A failure is an attempt that ended badly, and may yet count against its run.
type failure struct {
	run    *jobs.Run
	token  protocol.Token
	worker *fleet.Worker // nil if it is not known

	wasFailing bool // the worker had failed other jobs just before
	crowded    bool // the worker died with other jobs on it
}

// New returns Retries that know of no failure.
func New(e *env.Env, table *jobs.Table, line *gates.Line, book *attempts.Book, q *queue.Queue, in *outputs.Inputs, p *progress.Progress) *Retries {
	rs := &Retries{Env: e, table: table, line: line, attempts: book, queue: q, inputs: in, progress: p, pasts: map[*jobs.Run]*past{}}
	rs.holders = gates.NewTimed(e.Clock, func(*jobs.Run) string {
		return "It failed without its inputs, and waits to see whether their holders are alive."
	})
	rs.frontend = newFrontend(rs)
	return rs
}

func (rs *Retries) past(r *jobs.Run) *past {
	if rs.pasts[r] == nil {
		rs.pasts[r] = new(past)
	}
	return rs.pasts[r]
}

// End takes a run that is ending. If it has succeeded, the workers that failed it were at fault.
func (rs *Retries) End(r *jobs.Run, outcome records.State) {
	p := rs.pasts[r]
	if p == nil {
		return
	}
	delete(rs.pasts, r)
	if outcome == records.Succeeded {
		for _, blame := range p.blames {
			blame.Confirm(r.ID())
		}
	}
}

// InternalError ends a run's current attempt, for which a worker has sent that status. The
// worker is nil if its connection has not registered. Before the error counts, the broker
// looks for a cause that is not the job's: the worker's surroundings, inputs that no one
// could serve, or a frontend that is down.
func (rs *Retries) InternalError(r *jobs.Run, w *fleet.Worker, m protocol.Done) {
	current := rs.attempts.Current(r)
	f := failure{run: r, token: current.Token, worker: cmp.Or(w, current.Worker())}
	if !rs.requeue(current, records.EndInternalError, m.Message) {
		return
	}
	withoutInputs := w != nil && rs.inputs.MissingOn(w, r)
	if f.worker != nil && !withoutInputs {
		f.wasFailing = f.worker.Trust() < fleet.Untested || f.worker.FailedOther(r.Seq())
		f.worker.Failed(forWorker(r, m.Message))
	}
	switch {
	case m.Returned && rs.takeFree(r):
		rs.line.Enter(r)
	case withoutInputs:
		rs.awaitHolders(f)
	default:
		rs.frontend.check(f)
	}
}

func forWorker(r *jobs.Run, message string) fleet.Failure {
	f := fleet.Failure{Run: r.Seq(), Typical: r.Spec().Typical(), Retried: r.Failures() > 0, Message: message}
	if r.Spec().Reservation == "" {
		f.Queue = r.Spec().Queue()
	}
	return f
}

// awaitHolders waits until a dead holder of the run's inputs would have been noticed.
func (rs *Retries) awaitHolders(f failure) {
	failedAt := rs.Clock.Now()
	rs.holders.Wait(f.run, rs.Clock.Window()+2*rs.Clock.Beat(), func(r *jobs.Run) {
		if !rs.inputs.ServedSince(r, failedAt) && rs.takeFree(r) {
			rs.line.Enter(r)
		} else {
			rs.frontend.check(f)
		}
	})
}

// Lose ends an attempt whose worker went silent, or came back without it. Crowded says
// whether the worker had other jobs too.
func (rs *Retries) Lose(a *attempts.Attempt, why string, crowded bool) {
	if !a.Current() || !a.Sent() {
		rs.TakeBack(a, "")
		return
	}
	rs.lose(a, why, failure{worker: a.Worker(), crowded: crowded})
}

// Crashed ends the attempts that a worker's last process had, and that its new one has not
// claimed. Like an internal error, that speaks against the worker.
func (rs *Retries) Crashed(successor *fleet.Worker, left []*attempts.Attempt) {
	failures, blamed := make([]failure, len(left)), -1
	for i, a := range left {
		failures[i].crowded = len(left) > 1
		// Only a native worker's name stands for one worker.
		if a.Current() && successor.Can(fleet.Tokens) && successor.Name() == a.Entry().Worker {
			failures[i].worker, failures[i].wasFailing = successor, successor.FailedOther(a.Run().Seq())
			if blamed < 0 {
				blamed = i
			}
		}
	}
	if blamed >= 0 { // one crash is one failure, however many jobs it took
		successor.Failed(forWorker(left[blamed].Run(), "The worker started again without its job."))
	}
	for i, a := range left {
		if a.Current() {
			rs.lose(a, "The worker "+clip.Quote(a.Entry().Worker)+" started again without the job.", failures[i])
		}
	}
}

func (rs *Retries) lose(a *attempts.Attempt, why string, f failure) {
	if a.Ahead() {
		rs.TakeBack(a, why)
		return
	}
	f.run, f.token = a.Run(), a.Token
	rs.attempts.Free(a)
	rs.progress.Step(a.ID, "ABORTED")
	if rs.requeue(a, records.EndLost, why) {
		rs.charge(f)
	}
}

// TakeBack ends an attempt at no cost.
func (rs *Retries) TakeBack(a *attempts.Attempt, why string) {
	rs.attempts.Free(a)
	if a.Current() && rs.requeue(a, records.EndReturned, why) {
		rs.line.Enter(a.Run())
	}
}

// requeue ends a current attempt, and says whether its run is queued again. It is at no gate yet.
func (rs *Retries) requeue(a *attempts.Attempt, end records.End, message string) bool {
	r, sent, entry := a.Run(), a.Sent(), *a.Entry()
	rs.attempts.End(r, end, message)
	if r.Found() {
		rs.line.Fail(r, "The job cannot run again, since it was not submitted to this broker. "+message)
		return false
	}
	rs.table.Move(r, jobs.Queued)
	if sent {
		line := rs.Log.Warn().Str("job", r.ID()).Str("worker", entry.Worker)
		if entry.Address != "" {
			line.Str("address", entry.Address)
		}
		line.Stringer("end", end).Str("reason", clip.Noted(message, 1<<10, "in the log")).Msg("attempt ended with no outcome")
		rs.Out.Emit(protocol.Event{Type: protocol.JobRequeued, Job: r.ID(), Tenant: r.Spec().Tenant, Worker: entry.Worker, Message: message})
	}
	return true
}

// charge counts a failure against its run, which then fails or is tried again.
func (rs *Retries) charge(f failure) {
	r, entry := f.run, f.run.Status().Find(f.token)
	if f.worker != nil {
		entry.Shun = f.worker.Key()
		if entry.End == records.EndInternalError {
			rs.blame(r, f.worker)
		}
	}
	last := rs.queue.OnLastTry(r)
	if !last || !rs.spare(f, entry) {
		entry.Counted = true
		r.Status().Failures++
	}
	if last && entry.Counted {
		setting := "workers.max_request_failures"
		if r.Spec().SetsRetries() {
			setting = "the job's retries"
		}
		rs.line.Fail(r, fmt.Sprintf("The broker gave up after attempt %d (%s): %s", r.Failures(), setting, entry.Message))
		return
	}
	rs.table.Save(r)
	if r.Spec().Reservation != "" { // no other worker may have it
		rs.queue.BackOff(r)
	} else {
		rs.line.Enter(r)
	}
}

func (rs *Retries) blame(r *jobs.Run, w *fleet.Worker) {
	if p := rs.past(r); !slices.Contains(p.blames, w.Blame()) {
		p.blames = append(p.blames, w.Blame())
	}
}
