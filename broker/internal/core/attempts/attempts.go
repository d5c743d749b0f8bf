// Package attempts owns which worker has which run. It starts attempts, sends them and ends
// them. Whether a run is tried again, and at what cost, is for package retries.
package attempts

import (
	"cmp"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/waits"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// An Attempt is a job that a worker has, or is about to get. It keeps the worker busy until
// that says done or is removed, even after the run has gone on without it.
type Attempt struct {
	protocol.Attempt
	book      *Book
	run       *jobs.Run // nil if the job is not one that the broker wants
	holder    *holder   // nil once it is off its worker, and while the run is unclaimed
	use       *sched.Use
	current   bool // the run's fate depends on this attempt
	ahead     bool // it waits on its worker for a slot, or did so when it was taken off
	sentAhead bool
	sentAt    time.Duration
	ended     time.Time // if that was before its done came
	sentKey   uint64    // the counter of keys at that time, for comparing with an ask
	timeout   *clock.Timer
	stopped   func() // if set, runs when it is taken off its worker

	older, newer *Attempt // on the same worker
}

// Run returns the run that the attempt counts for, or nil.
func (a *Attempt) Run() *jobs.Run { return a.run }

// Current says whether the attempt is the one that its run waits for.
func (a *Attempt) Current() bool { return a.current }

// Sent says whether the worker may have the job.
func (a *Attempt) Sent() bool { return !a.current || !a.run.Phase().Unsent() }

// SentAt returns when the attempt was sent or claimed.
func (a *Attempt) SentAt() time.Duration { return a.sentAt }

// SentBefore says whether it was sent before the ask with that number.
func (a *Attempt) SentBefore(ask uint64) bool { return a.sentKey < ask }

// Worker returns the worker that has the attempt, or nil.
func (a *Attempt) Worker() *fleet.Worker {
	if a.holder == nil {
		return nil
	}
	return a.holder.worker
}

// Use returns what the attempt takes of its worker, or nil.
func (a *Attempt) Use() *sched.Use { return a.use }

// Entry returns the attempt in its run's status.
func (a *Attempt) Entry() *records.Attempt { return a.run.Status().Find(a.Token) }

// A Book is all the attempts.
type Book struct {
	*env.Env
	table *jobs.Table
	sched *sched.Scheduler
	waits *waits.Waits

	current  map[*jobs.Run]*Attempt
	earlier  map[*jobs.Run]*earlier
	holders  map[*fleet.Worker]*holder
	timedOut func(r *jobs.Run, limit time.Duration)
	onLoan   []func(*jobs.Run)
	outlives func(*jobs.Run) (stopped func())
	payload  []string
}

// earlier is what is known of the attempts that a run has given up.
type earlier struct {
	running []*Attempt // they may still be on their workers
	// spent have reported an internal error since. Their workers forget them once that is
	// recorded, so an init that was written before must not bring them back.
	spent []protocol.Token
}

// New returns a book with no attempts. A run that passes its timeout goes to timedOut.
func New(e *env.Env, table *jobs.Table, s *sched.Scheduler, f *fleet.Fleet, w *waits.Waits, timedOut func(*jobs.Run, time.Duration)) *Book {
	b := &Book{
		Env: e, table: table, sched: s, waits: w, timedOut: timedOut,
		current: map[*jobs.Run]*Attempt{}, earlier: map[*jobs.Run]*earlier{}, holders: map[*fleet.Worker]*holder{},
	}
	f.Watch(fleet.Watcher{
		Joined:  func(w *fleet.Worker) { b.holders[w] = &holder{worker: w} },
		Removed: func(w *fleet.Worker) { b.holders[w].removed = true; b.tidy(b.holders[w]) },
	})
	return b
}

// Current returns the attempt that a run waits for, or nil.
func (b *Book) Current(r *jobs.Run) *Attempt { return b.current[r] }

// Start gives a queued run its next attempt. The worker gets it with [Book.Send].
func (b *Book) Start(r *jobs.Run, w *fleet.Worker, use *sched.Use) *Attempt {
	a := b.give(w, protocol.Attempt{Token: protocol.Token(b.Commit.NewKey()), ID: r.ID()}, use)
	entry := records.Attempt{Token: a.Token, Started: b.Clock.Wall(), Units: use.Units}
	w.Sign(&entry)
	r.Status().Begin(entry)
	b.makeCurrent(a, r)
	b.move(a, jobs.Starting)
	return a
}

func (b *Book) makeCurrent(a *Attempt, r *jobs.Run) {
	a.run, a.current = r, true
	b.current[r] = a
}

// Send hands a started attempt to its worker.
func (b *Book) Send(a *Attempt, inputs []protocol.Input, setting protocol.Setting) {
	r, w := a.run, a.Worker()
	b.payload = r.Request().Payload(b.payload[:0])
	w.SendRun(protocol.Run{
		ID: a.ID, Payload: b.payload, Token: a.Token, Units: a.use.Units, Inputs: inputs, Copies: r.Spec().Copies, Setting: setting, Ahead: a.ahead,
	})
	clear(b.payload)
	a.sentAt, a.sentKey, a.sentAhead = b.Clock.Now(), b.Commit.LastKey(), a.ahead
	if a.ahead {
		b.move(a, jobs.Running)
	} else {
		b.announce(a, !r.Dispatched())
	}
}

// announce starts an attempt's running time and its timeout, and tells of it.
func (b *Book) announce(a *Attempt, first bool) {
	r, worker := a.run, a.Worker().Name()
	if first {
		b.Tally.FirstAttempt(max(b.Clock.Wall().Sub(gates.NotBefore(r)), 0))
	} else {
		b.Tally.Retries++
	}
	a.Entry().Started = b.Clock.Wall()
	b.table.Move(r, jobs.Running)
	b.armTimeout(a, 0)
	b.Log.Debug().Str("job", a.ID).Str("worker", worker).Msg("job started")
	b.Out.Emit(protocol.Event{Type: protocol.JobStarted, Job: a.ID, Tenant: r.Spec().Tenant, Worker: worker})
}

// Unsend undoes [Book.Send] for an attempt that could not be delivered.
func (b *Book) Unsend(a *Attempt) {
	if a.current {
		b.move(a, jobs.Starting)
	}
}

func (b *Book) armTimeout(a *Attempt, least time.Duration) {
	limit := cmp.Or(a.run.Spec().Timeout, b.Config.Scheduling.DefaultTimeout)
	if limit == 0 {
		return
	}
	left := limit - max(b.Clock.Wall().Sub(a.Entry().Started), 0)
	a.timeout = b.Clock.After(max(left, least), func() { b.timedOut(a.run, limit) })
}

// End ends a run's current attempt, if it has one. One that was never sent leaves no trace.
// One that its worker still has goes on there. The caller moves the run to its next phase.
func (b *Book) End(r *jobs.Run, end records.End, message string) {
	a := b.current[r]
	if a == nil {
		return
	}
	sent := a.Sent()
	a.current = false
	delete(b.current, r)
	b.Clock.Stop(a.timeout)
	b.waits.EndLoansBy(a)
	if !sent {
		b.Free(a)
		r.Status().Remove(a.Token)
		return
	}
	entry := a.Entry()
	entry.End, entry.Ended, entry.Message = end, cmp.Or(a.ended, b.Clock.Wall()), message
	if a.holder != nil {
		b.sched.Excuse(a.use)
		b.keepEarlier(a)
		a.stopped = b.outlives(r)
	}
}

// OnOutlive has notice called when a run gives up an attempt that its worker still has. What
// that returns, unless it is nil, is called when the worker no longer has it.
func (b *Book) OnOutlive(notice func(*jobs.Run) (stopped func())) { b.outlives = notice }

func (b *Book) earlierOf(r *jobs.Run) *earlier {
	if b.earlier[r] == nil {
		b.earlier[r] = new(earlier)
	}
	return b.earlier[r]
}

func (b *Book) keepEarlier(a *Attempt) {
	e := b.earlierOf(a.run)
	e.running = append(slices.DeleteFunc(e.running, func(o *Attempt) bool { return o.holder == nil }), a)
}

// Close stops the attempts that are still running for a run whose outcome is stored.
func (b *Book) Close(r *jobs.Run) {
	if e := b.earlier[r]; e != nil {
		for _, a := range e.running {
			a.Cancel()
		}
		delete(b.earlier, r)
	}
}

// Cancel stops an attempt that is of no more use, if its worker can do that. Only a stored
// outcome may lead here, since after a crash the done that follows would count.
func (a *Attempt) Cancel() {
	if w := a.Worker(); w != nil && w.Can(fleet.Cancels) {
		w.Send(protocol.Cancel{Attempt: a.Attempt})
	}
}
