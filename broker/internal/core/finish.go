package core

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/protocol"
)

// done takes a worker's result. The worker is nil if its connection has not registered.
func (c *Core) done(peer string, w *fleet.Worker, m protocol.Done) {
	which := protocol.Attempt{Token: m.Token, ID: m.ID}
	var own *attempts.Attempt // the attempt that the worker was known to have
	switch {
	case w != nil:
		own = c.attempts.Meant(w, which)
	case m.Token != 0:
		c.env.Out.ToWorker(peer, introFrames) // it repeats the done once it has registered
		return
	default:
		c.claims.Inherit(m.ID)
	}
	if own != nil {
		c.ahead.Done(own, m)
	}
	r := c.jobs.Latest(m.ID)
	entry := c.attempts.Credit(r, m.Token, own)
	if own != nil {
		c.attempts.Free(own)
	} else if w != nil && !w.Can(fleet.Tokens) && w.Jobs() > 0 {
		w.Ask() // it may have meant the job that it has
	}
	if w != nil {
		c.learnFrom(w, m, own != nil, entry)
	}
	m.Message = clip.Noted(m.Message, c.env.Config.Limits.ResultBytes, "by limits.result_bytes")
	noted := entry != nil && entry.Note(m)
	switch {
	case entry == nil:
		c.lateDone(m)
	case entry.Retried: // the run has gone on without it
	case m.Status != protocol.StatusInternalError:
		c.conclude(r, entry, m)
	case c.attempts.EndsCurrent(r, entry, own):
		c.retries.InternalError(r, w, m)
	case m.Token != 0:
		c.attempts.Spend(r, entry)
	}
	if noted && r.Live() { // an outcome has been saved already
		c.jobs.Save(r)
	}
	if m.Token != 0 && c.env.Commit.Trouble() == nil {
		c.env.Commit.OnceStored(func() { c.env.Out.ToWorker(peer, protocol.Recorded{Attempt: which}.Frames()) })
	}
}

// learnFrom notes what a done shows of its worker, also if it no longer matters to the job. Had
// says whether the worker was known to have the attempt. The entry may be nil.
func (c *Core) learnFrom(w *fleet.Worker, m protocol.Done, had bool, entry *records.Attempt) {
	if m.Output.Sum != "" {
		c.outputs.Have(w, m.Output.Sum)
	}
	if m.Token != 0 && (entry == nil || entry.End.Reported()) {
		w.RepeatedDone()
	}
	if m.Status != protocol.StatusInternalError && (had || entry != nil && !entry.Retried) {
		w.Finished()
	}
}

// lateDone takes the done of a job that has its outcome already, as after a cancel or a
// timeout. Its usage, its log and the files that it was asked to keep are still of use.
func (c *Core) lateDone(m protocol.Done) {
	if m.Token != 0 && (m.Usage.Measured || m.Log != protocol.Log{} || m.Output.Sum != "") {
		c.history.Recall(history.Recall{Whole: []string{m.ID}, Then: func(error) { c.amend(c.history.Find(m.ID), m) }})
	}
}

func (c *Core) amend(r *jobs.Run, m protocol.Done) {
	if r == nil || r.Live() {
		return
	}
	entry := r.Status().Find(m.Token)
	if entry == nil || entry.End.Reported() || entry.Process != nil {
		return
	}
	noted, kept := entry.Note(m), r.State() != records.Succeeded && c.keepOutput(r, m.Output, false)
	if noted || kept {
		c.history.Amend(r)
	}
}

// keepOutput gives a run the output of its attempt, and says whether it did.
func (c *Core) keepOutput(r *jobs.Run, output protocol.Output, succeeded bool) bool {
	if output.Sum == "" || r.Status().Output.Sum != "" || !succeeded && !r.Spec().KeepOutput {
		return false
	}
	r.Status().Output = protocol.Output{Sum: strings.Clone(output.Sum), Size: output.Size}
	c.outputs.Retain(r, c.env.Config.Outputs.Retention)
	return true
}

// conclude gives a run the outcome that one of its attempts has reported, unless that is a
// failure which the job has retries for. The first outcome wins.
func (c *Core) conclude(r *jobs.Run, entry *records.Attempt, m protocol.Done) {
	retried := c.retries.Failed(r, entry, m)
	if retried {
		return
	}
	outcome, end := records.Succeeded, records.EndOK
	if m.Status == protocol.StatusFailed {
		outcome, end = records.Failed, records.EndFailed
	}
	if current := c.attempts.Current(r); current != nil && current.Token == entry.Token {
		c.attempts.End(r, end, "")
	} else {
		entry.End, entry.Ended, entry.Message = end, c.env.Clock.Wall(), ""
	}
	took := max(entry.Ended.Sub(entry.Started), 0)
	c.env.Tally.Ran.Observe(took)
	r.Spec().Learn(took)
	s := r.Status()
	s.Result = clip.To(m.Result, c.env.Config.Limits.ResultBytes)
	s.ResultCut = m.Cut || len(s.Result) < len(m.Result)
	c.keepOutput(r, m.Output, outcome == records.Succeeded)
	c.finish(r, outcome, records.EndReturned, m.Message)
}

// fail gives a live run its outcome, for a reason that is not a worker's result.
func (c *Core) fail(r *jobs.Run, message string) {
	c.finish(r, records.Failed, records.EndReturned, message)
}

func (c *Core) timeOut(r *jobs.Run, limit time.Duration) {
	message := fmt.Sprintf("The job ran for longer than its timeout of %v.", limit)
	c.cancelChildren(r)
	retried := c.retries.TimedOut(r, message)
	if !retried {
		c.finish(r, records.Failed, records.EndTimedOut, message)
	}
}

// cancel finishes a run from outside.
func (c *Core) cancel(r *jobs.Run, message string) {
	c.cancelChildren(r)
	c.finish(r, records.Cancelled, records.EndCancelled, message)
}

// cancelChildren cancels, later in the round, the jobs that a run waits for or has submitted.
// The waits alone would not do: a restart loses them, and a client has only so many open.
func (c *Core) cancelChildren(r *jobs.Run) {
	children := append(slices.Collect(c.attempts.Awaited(r, 0)), c.graph.Children(r)...)
	clock.Each(c.env.Clock, children, func(child *jobs.Run) {
		if child.Live() {
			c.cancel(child, "The job "+clip.Quote(r.ID())+", in which this one is nested, was stopped.")
		}
	})
}

// finish gives a live run its one outcome, and puts that in one commit with its reports.
// An attempt that is still current ends as given.
func (c *Core) finish(r *jobs.Run, outcome records.State, end records.End, message string) {
	c.vacate(r, outcome, end)
	c.jobs.Finish(r, outcome, message)
	c.reports.Outcome(r)
	if r.Spec().Callback != "" {
		c.reports.CallBack(r, views.Outcome(r))
	}
	c.outcomes.Add(r)
}

// vacate frees what a run that is ending holds: its place at a gate, its worker and its reservation.
func (c *Core) vacate(r *jobs.Run, outcome records.State, end records.End) {
	c.retries.End(r, outcome)
	r.StopWaiting()
	c.attempts.End(r, end, "")
	c.waits.EndLoansFor(r)
	c.reservations.Remove(r)
	c.graph.Unbind(r)
}

// announce tells everyone of an outcome that is stored, and hands its run to the history.
// The report leaves next, from package reports.
func (c *Core) announce(r *jobs.Run) {
	if r.Phase() == jobs.Gone { // it was withdrawn
		return
	}
	c.jobs.Move(r, jobs.Finished)
	s := r.Status()
	c.env.Tally.Outcome(s.State)
	if by := s.Decisive(); by == nil || by.End != records.EndOK && by.End != records.EndFailed {
		c.progress.End(r.ID()) // no worker has ended it
	}
	c.attempts.Close(r)
	c.uploads.Finished(r)
	c.waits.Answer(r)
	c.logOutcome(r)
	c.env.Out.Emit(protocol.Event{Type: protocol.JobFinished, Job: r.ID(), Tenant: r.Spec().Tenant, State: s.State.Name(), Message: s.Message})
	c.history.Add(r, c.progress.Size(r))
	if r.Request().Origin() == records.Rebuild {
		c.outputs.Rebuilds().Ended(r)
	}
}

func (c *Core) logOutcome(r *jobs.Run) {
	line, s := c.env.Log.Info(), r.Status()
	if line == nil {
		return
	}
	line.Str("job", r.ID()).Str("outcome", string(s.State.Name()))
	if by := s.Decisive(); by != nil {
		line.Str("worker", by.Worker)
		if by.Address != "" {
			line.Str("address", by.Address)
		}
	}
	if s.State != records.Succeeded {
		line.Str("reason", clip.Noted(s.Message, 1<<10, "in the log"))
	}
	line.Msg("job finished")
}
