package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// Put stores runs, all or none, and is durable when it returns nil. A run that the archive has
// already gets the new status. It keeps its request, its progress if the new one is empty, and
// its long texts if the new status is slim.
func (a *Archive) Put(ctx context.Context, finished []records.Finished) error {
	if len(finished) == 0 {
		return nil
	}
	runs, err := decodeRuns(finished)
	if err != nil {
		return err
	}
	for i := range runs {
		a.untenantedFrom = min(a.untenantedFrom, runs[i].Outcome.Finished.UnixMicro())
	}
	return a.write(ctx, func(l *ledger) error { return l.put(runs) })
}

// decodeRuns returns the runs sorted.
func decodeRuns(finished []records.Finished) ([]Run, error) {
	runs := make([]Run, len(finished))
	for i, f := range finished {
		outcome, err := records.DecodeStatus(f.Status)
		if err != nil || !outcome.State.Final() {
			return nil, fmt.Errorf("the job %.80q has no outcome to archive", f.Request.ID())
		}
		f.Tenant, f.Batch = shortName(f.Tenant), shortName(f.Batch)
		runs[i] = Run{Finished: f, Outcome: outcome}
	}
	return inOrder(runs), nil
}

func (l *ledger) put(runs []Run) error {
	if err := l.countMembers(runs); err != nil {
		return err
	}
	if err := l.takeOverRepeats(runs); err != nil {
		return err
	}
	return l.add(runs)
}

func bySeq(r Run, seq uint64) int { return cmp.Compare(r.Seq, seq) }

// inOrder sorts runs by Seq, and joins the copies of one run.
func inOrder(runs []Run) []Run {
	order := make([]int, len(runs))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(cmp.Compare(runs[i].Seq, runs[j].Seq), i-j) })
	sorted := make([]Run, 0, len(runs))
	for _, i := range order {
		if last := len(sorted) - 1; last >= 0 && sorted[last].Seq == runs[i].Seq {
			runs[i].inherit(sorted[last])
			sorted = sorted[:last]
		}
		sorted = append(sorted, runs[i])
	}
	return sorted
}

// takeOverRepeats deletes the stored copies of sorted runs, which inherit from them.
func (l *ledger) takeOverRepeats(runs []Run) error {
	end, _ := slices.BinarySearchFunc(runs, l.LastSeq+1, bySeq)
	var stored []Run
	var w row
	for part := range slices.Chunk(runs[:end], listLength) {
		err := l.each(wholeSQL+` FROM evalbroker_runs WHERE seq IN (`+numbers(seqsOf(part))+`)`, nil, w.places(), func() error {
			old, err := w.run()
			if !errors.Is(err, store.ErrDamaged) {
				i, _ := slices.BinarySearchFunc(part, old.Seq, bySeq)
				part[i].inherit(old)
			}
			stored = append(stored, old)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return l.remove(stored)
}

// inherit takes from an older copy of the run what this one lacks.
func (r *Run) inherit(old Run) {
	r.Request, r.Progress = old.Request, cmp.Or(r.Progress, old.Progress)
	s, whole := r.Outcome, old.Outcome
	if !s.Slim {
		return
	}
	s.Slim, s.Result, s.Message, s.Dropped = whole.Slim, whole.Result, whole.Message, whole.Dropped
	for i := range s.Attempts {
		a := &s.Attempts[i]
		was := whole.Find(a.Token)
		if was == nil {
			continue
		}
		a.Message = cmp.Or(was.Message, a.Message)
		if log := was.Log(); log.Stdout != "" || log.Stderr != "" {
			a.Process = &records.Process{Usage: a.Usage(), Log: log}
		}
	}
	r.Status = s.Encoded()
}
