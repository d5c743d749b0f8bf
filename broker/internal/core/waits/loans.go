package waits

import (
	"iter"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

func (ws *Waits) lend(lender Lender, w *waiter) {
	if slices.Contains(w.lenders, lender) {
		return
	}
	if ws.loans[lender] == nil {
		ws.loans[lender] = new(children)
	}
	others, _ := ws.loans[lender].Get(w.run.Seq())
	ws.loans[lender].Set(w.run.Seq(), append(others, w))
	w.lenders = append(w.lenders, lender)
	lender.Lend(true)
}

// EndLoansFor takes back the slots that were lent for a run which is ending. That cannot wait
// for the outcome's commit, or another job would take the slot that the run gives back.
func (ws *Waits) EndLoansFor(r *jobs.Run) {
	for _, w := range ws.of(r) {
		ws.endLoans(w)
	}
}

func (ws *Waits) endLoans(w *waiter) {
	lenders := w.lenders
	w.lenders = nil
	for _, lender := range lenders {
		awaited, seq := ws.loans[lender], w.run.Seq()
		others, _ := awaited.Get(seq)
		others = slices.DeleteFunc(others, func(o *waiter) bool { return o == w })
		if len(others) > 0 {
			awaited.Set(seq, others)
			continue
		}
		awaited.Delete(seq)
		if awaited.Len() == 0 {
			delete(ws.loans, lender)
			lender.Lend(false)
		}
	}
}

// EndLoansBy takes back the slot of an attempt that is ending. Its waits go on.
func (ws *Waits) EndLoansBy(lender Lender) {
	if !ws.Lends(lender) {
		return
	}
	for _, waiters := range ws.loans[lender].Values() {
		for _, w := range waiters {
			w.lenders = slices.DeleteFunc(w.lenders, func(o Lender) bool { return o == lender })
		}
	}
	delete(ws.loans, lender)
	lender.Lend(false)
}

// Lends says whether an attempt has lent its slot.
func (ws *Waits) Lends(lender Lender) bool { return len(ws.loans) > 0 && ws.loans[lender] != nil }

// AwaitedBy yields the runs for which an attempt has lent its slot, in the order of their
// arrival and from a sequence number on.
func (ws *Waits) AwaitedBy(lender Lender, from uint64) iter.Seq[*jobs.Run] {
	return func(yield func(*jobs.Run) bool) {
		if ws.Lends(lender) {
			ws.loans[lender].Ascend(from, func(_ uint64, waiters []*waiter) bool { return yield(waiters[0].run) })
		}
	}
}
