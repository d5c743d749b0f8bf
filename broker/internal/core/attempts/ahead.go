package attempts

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// Ahead says whether the attempt has only waited on its worker, as far as the broker knows.
func (a *Attempt) Ahead() bool { return a.ahead }

// SentAhead says whether the attempt was sent to wait for a slot.
func (a *Attempt) SentAhead() bool { return a.sentAhead }

// SetEnded tells when the attempt ended on its worker, for [Book.End] to record.
func (a *Attempt) SetEnded(at time.Time) { a.ended = at }

// Line returns the attempts that wait on a worker for a slot, the next one first. It is for reading.
func (b *Book) Line(w *fleet.Worker) []*Attempt { return b.holders[w].line }

// A turn is the gate of a run that waits on a worker. The worker's line is its waiting set.
type turn struct{ attempt *Attempt }

func (turn) Drop(*jobs.Run) {}

func (t turn) Why(*jobs.Run) string {
	return "It is in line for the next free slot of the worker " + clip.Quote(t.attempt.Entry().Worker) + "."
}

// move takes a current attempt's run to Starting or Running, or to the like phase for one that is ahead.
func (b *Book) move(a *Attempt, to jobs.Phase) {
	if !a.ahead {
		b.table.Move(a.run, to)
		return
	}
	if to == jobs.Starting {
		b.table.Move(a.run, jobs.GoingAhead)
	} else {
		b.table.Move(a.run, jobs.Ahead)
	}
	a.run.WaitAt(turn{a})
}

// Begin notes that an attempt which was ahead has its slot. It does nothing for any other.
func (b *Book) Begin(a *Attempt) {
	if !a.ahead || a.holder == nil {
		return
	}
	sent := a.Sent()
	a.holder.leaveLine(a)
	a.ahead = false
	b.sched.Begin(a.use)
	switch {
	case !a.current:
	case sent:
		b.announce(a, true)
	default:
		b.table.Move(a.run, jobs.Starting)
	}
}

func (h *holder) leaveLine(a *Attempt) {
	if i := slices.Index(h.line, a); i == 0 {
		h.line[0], h.line = nil, h.line[1:]
	} else if i > 0 {
		h.line = slices.Delete(h.line, i, i+1)
	}
}

// Withdraw takes an attempt that never started off its worker, and leaves no trace of it. If it
// was current, its run is queued again, at no gate yet.
func (b *Book) Withdraw(a *Attempt) (queued bool) {
	b.Free(a)
	if !a.current {
		return false
	}
	if !a.ahead { // the broker has told of its start already
		b.Out.Emit(protocol.Event{Type: protocol.JobRequeued, Job: a.ID, Tenant: a.Run().Spec().Tenant, Worker: a.Entry().Worker})
	}
	b.End(a.run, records.EndReturned, "")
	a.run.Status().Remove(a.Token)
	b.table.Move(a.run, jobs.Queued)
	return true
}
