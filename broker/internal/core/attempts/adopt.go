package attempts

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// Occupy notes that a worker is busy with a job that it was not known to have. The attempt
// counts for no run yet.
func (b *Book) Occupy(w *fleet.Worker, which protocol.Attempt, use *sched.Use) *Attempt {
	a := b.give(w, which, use)
	a.sentAt, a.sentKey = b.Clock.Now(), b.Commit.LastKey()
	return a
}

// Join lets such an attempt go on beside a run's current one. The first of them to finish wins.
func (b *Book) Join(a *Attempt, r *jobs.Run) {
	a.run = r
	b.keepEarlier(a)
	b.Outlives(a, r)
}

// Outlives notes that such an attempt is one which a run has given up.
func (b *Book) Outlives(a *Attempt, r *jobs.Run) { a.stopped = b.outlives(r) }

// Adopt makes such an attempt the current one of a run that has none, and whose status lists it.
func (b *Book) Adopt(a *Attempt, r *jobs.Run) {
	b.makeCurrent(a, r)
	b.table.Move(r, jobs.Running)
	b.table.Save(r)
	b.armTimeout(a, b.Clock.Window()) // its done may have waited for the broker
}

// Presume gives a run the current attempt that its status lists under a token, on no worker.
func (b *Book) Presume(r *jobs.Run, token protocol.Token) *Attempt {
	a := &Attempt{Attempt: protocol.Attempt{Token: token, ID: r.ID()}, book: b}
	b.makeCurrent(a, r)
	return a
}

// Orphan takes a current attempt off its worker, and leaves its run unclaimed.
func (b *Book) Orphan(a *Attempt) {
	b.waits.EndLoansBy(a)
	b.Free(a)
	b.Clock.Stop(a.timeout)
	b.table.Move(a.run, jobs.Unclaimed)
}
