package plan

import "time"

// A nest is the jobs that one attempt submitted. The history does not say whether it waited for
// them, so a child that ran and finished before the attempt did counts as awaited.
//
// The attempt then takes turns at working and at lending its slot. Only the work is replayed
// at its recorded length. A loan lasts until its children have finished.
type nest struct {
	loans    []loan
	detached []child // they outlived the attempt; their offsets count from its start
}

// A loan is a time in which an attempt waited for children.
type loan struct {
	start, end time.Duration
	children   []child // their offsets count from its start
}

type child struct {
	job    *job
	offset time.Duration
}

// newNest takes an attempt's children in order of arrival.
func newNest(a *attempt, children []*job) *nest {
	n := new(nest)
	for i, j := range children {
		order := time.Duration(i) // a nanosecond each keeps those that arrived together in order
		if !j.started() || j.finished > a.end {
			n.detached = append(n.detached, child{j, j.arrived - a.start + order})
			continue
		}
		if len(n.loans) == 0 || j.arrived >= n.loans[len(n.loans)-1].end {
			n.loans = append(n.loans, loan{start: j.arrived})
		}
		l := &n.loans[len(n.loans)-1]
		l.end = max(l.end, j.finished, l.start)
		l.children = append(l.children, child{j, max(j.arrived-l.start, 0) + order})
	}
	return n
}

func (a *attempt) loans() []loan {
	if a.nest == nil {
		return nil
	}
	return a.nest.loans
}

// work returns the span in which the attempt held its slot before one of its loans or, past
// the last loan, until its end.
func (a *attempt) work(beforeLoan int) (from, to time.Duration) {
	from, to = a.start, a.end
	loans := a.loans()
	if beforeLoan > 0 {
		from = loans[beforeLoan-1].end
	}
	if beforeLoan < len(loans) {
		to = loans[beforeLoan].start
	}
	return from, max(from, to)
}

// worked returns how long the attempt held its slot.
func (a *attempt) worked() (total time.Duration) {
	for i := range len(a.loans()) + 1 {
		from, to := a.work(i)
		total += to - from
	}
	return total
}
