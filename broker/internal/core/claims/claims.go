// Package claims makes the broker's view of a worker's jobs agree with what the worker says
// it has. It owns the unclaimed runs, whose workers are expected back.
package claims

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/queue"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/reports"
	"github.com/evalbroker/evalbroker/broker/internal/core/reservations"
	"github.com/evalbroker/evalbroker/broker/internal/core/retries"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// Claims is the unclaimed runs, and the rules for claiming any run.
type Claims struct {
	*env.Env
	Parts
	unclaimed *unclaimed
}

// Parts are what [Claims] works on.
type Parts struct {
	Specs        *specs.Specs
	Table        *jobs.Table
	History      *history.History
	Attempts     *attempts.Book
	Queue        *queue.Queue
	Retries      *retries.Retries
	Reservations *reservations.Reservations
	Reports      *reports.Reports
}

// New returns Claims with no unclaimed run.
func New(e *env.Env, parts Parts) *Claims {
	return &Claims{Env: e, Parts: parts, unclaimed: newUnclaimed(e.Clock)}
}

// Reconcile takes the jobs that a worker's init lists, and deals with those that it leaves out.
func (cs *Claims) Reconcile(w *fleet.Worker, m protocol.Init) {
	listed, answered := w.Listed(m), w.TakeAnswer(m)
	named := make(map[protocol.Attempt]bool, len(listed))
	for _, which := range listed {
		named[which] = true
	}
	for _, a := range cs.Attempts.On(w) {
		if a.Sent() && !named[a.Attempt] && !named[protocol.Attempt{ID: a.ID}] {
			recent := cs.Clock.Now()-a.SentAt() <= cs.Clock.Window()
			cs.omitted(a, fleet.Omission{Recent: recent, Asked: a.SentBefore(answered), NamesOther: len(listed) > 0})
		}
	}
	for _, which := range listed {
		if a := cs.Attempts.Meant(w, which); a != nil {
			cs.listedAgain(a)
		} else {
			cs.claim(w, which)
		}
	}
}

func (cs *Claims) omitted(a *attempts.Attempt, o fleet.Omission) {
	switch w := a.Worker(); w.Judge(o) {
	case fleet.InDoubt:
	case fleet.NeverReached:
		cs.Retries.NeverReached(a)
	case fleet.Dropped:
		cs.Retries.Lose(a, "The worker "+w.Mention()+" no longer has the job.", false)
	}
}

// listedAgain deals with an attempt that the broker knew its worker to have.
func (cs *Claims) listedAgain(a *attempts.Attempt) {
	switch w, r := a.Worker(), a.Run(); {
	case a.Current():
	case r == nil || !r.Live() || timedOut(a.Entry()):
		cs.cancelOnceStored(a)
	case r.Phase() == jobs.Queued: // the run had given it up, and has no other
		cs.Attempts.Free(a)
		cs.claim(w, a.Attempt)
	}
}

// claim deals with a job that a worker says it has, and that the broker did not think it had.
func (cs *Claims) claim(w *fleet.Worker, which protocol.Attempt) {
	r := cs.History.Find(which.ID)
	if r == nil && cs.isStranger(which) {
		r = cs.found(which.ID)
	}
	var entry *records.Attempt
	if r != nil {
		entry = continued(r, w, which.Token)
	}
	switch {
	case r == nil || !r.Live() || !r.Accepted() || timedOut(entry) || entry == nil && !mayBeThisRun(r, w):
		a := cs.occupy(w, which, r, entry, nil)
		if r != nil {
			cs.Attempts.Outlives(a, r)
		}
		cs.cancelOnceStored(a)
	case entry != nil && which.Token != 0 && cs.Attempts.Over(r, entry): // the init is older than the done
	case which.Token != 0 && r.Phase() == jobs.Running && cs.Attempts.Current(r).Token != which.Token:
		cs.Attempts.Join(cs.occupy(w, which, r, entry, nil), r)
	default:
		cs.adopt(w, r, which, entry)
	}
}

// timedOut says whether an attempt, which may be nil, is of no more use though its run is tried again.
func timedOut(entry *records.Attempt) bool { return entry != nil && entry.End == records.EndTimedOut }

// continued returns the entry of the attempt that a worker is going on with, or nil.
func continued(r *jobs.Run, w *fleet.Worker, token protocol.Token) *records.Attempt {
	entries := r.Attempts()
	if r.Phase().Unsent() { // no worker can have the last one yet
		entries = entries[:len(entries)-1]
	}
	for i, entry := range slices.Backward(entries) {
		if entry.Token == token || token == 0 && entry.Worker == w.Name() && !entry.End.Reported() {
			return &entries[i]
		}
	}
	return nil
}

// mayBeThisRun says whether a worker that the run has no entry for may be running this run
// of the ID, and not an earlier one. A worker that gives tokens would have an entry.
func mayBeThisRun(r *jobs.Run, w *fleet.Worker) bool {
	switch {
	case r.Found():
		return true
	case w.Can(fleet.Tokens):
		return false
	case r.Request().Origin() == records.Resubmitted:
		return r.Dispatched() && w.Anonymous() // its name changes with each connection
	}
	return true
}

// occupy notes that a worker is busy with a job. The run, its entry and the tenant may be nil.
func (cs *Claims) occupy(w *fleet.Worker, which protocol.Attempt, r *jobs.Run, entry *records.Attempt, tenant *sched.Tenant) *attempts.Attempt {
	if entry == nil || r.Found() { // it may be using any of the worker
		return cs.Attempts.Occupy(w, which, w.Allocate(w.Capacity(), nil, nil, tenant))
	}
	return cs.Attempts.Occupy(w, which, w.Allocate(r.Spec().Needs, entry.Units, cs.Reservations.Within(r, w), tenant))
}

func (cs *Claims) cancelOnceStored(a *attempts.Attempt) {
	if cs.Commit.Trouble() == nil {
		cs.Commit.OnceStored(a.Cancel)
	}
}

// adopt makes a worker's job the run's current attempt, and sends nothing.
func (cs *Claims) adopt(w *fleet.Worker, r *jobs.Run, which protocol.Attempt, earlier *records.Attempt) {
	s, entry := r.Status(), records.Attempt{Token: which.Token, Started: cs.Clock.Wall()}
	if earlier != nil {
		entry.Token, entry.Started, entry.Units = earlier.Token, earlier.Started, earlier.Units
		if earlier.Counted { // the worker had not died after all
			s.Failures--
		}
	} else if which.Token == 0 {
		entry.Token = protocol.Token(cs.Commit.NewKey())
	}
	w.Sign(&entry)
	r.StopWaiting()
	cs.Attempts.End(r, records.EndReturned, "The job turned up on the worker "+clip.Quote(w.Name())+".")
	s.Remove(entry.Token)
	s.Begin(entry)
	a := cs.occupy(w, protocol.Attempt{Token: entry.Token, ID: r.ID()}, r, &entry, r.Spec().Queue().Tenant())
	cs.Attempts.Adopt(a, r)
	cs.Queue.Isolate(r, a.Use())
	cs.Log.Info().Str("job", r.ID()).Str("worker", w.Name()).Msg("job claimed by its worker")
}
