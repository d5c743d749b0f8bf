package attempts

import (
	"iter"

	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/waits"
)

// OnLoan has notice called for a run each time that it lends its slot or takes it back.
func (b *Book) OnLoan(notice func(*jobs.Run)) { b.onLoan = append(b.onLoan, notice) }

// Lend implements [waits.Lender].
func (a *Attempt) Lend(lent bool) {
	if w := a.Worker(); w != nil {
		a.book.Begin(a) // the done that freed its slot may still be on its way
		w.Lend(a.use, lent)
		for _, notice := range a.book.onLoan {
			notice(a.run)
		}
	}
}

// Lenders returns the attempts of a run that give back their slots when it waits for another
// job. A wait names no attempt, and one that kept its slot could block that job, so all do.
func (b *Book) Lenders(r *jobs.Run) (lenders []waits.Lender) {
	all := []*Attempt{b.current[r]}
	if e := b.earlier[r]; e != nil {
		all = append(all, e.running...)
	}
	for _, a := range all {
		if a != nil && a.holder != nil && a.Sent() && a.Worker().Can(fleet.Lends) {
			lenders = append(lenders, a)
		}
	}
	return lenders
}

// Lends says whether a run has lent its slot.
func (b *Book) Lends(r *jobs.Run) bool { return b.current[r] != nil && b.waits.Lends(b.current[r]) }

// Awaited yields the runs for which a run has lent its slot, from a sequence number on.
func (b *Book) Awaited(r *jobs.Run, from uint64) iter.Seq[*jobs.Run] {
	return b.waits.AwaitedBy(b.current[r], from)
}
