package permits

import (
	"maps"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// outlive takes a permit for an attempt that its worker has yet to stop, as after a cancel.
// The run stays in the store meanwhile, so that [Permits.Restore] finds it.
func (p *Permits) outlive(r *jobs.Run) (stopped func()) {
	if !bounded(r) {
		return nil
	}
	stopped = p.keepPermit(r)
	if r.Phase() == jobs.Finished { // a worker has claimed the attempt, perhaps under a new name
		p.endPresumptionOf(r)
	}
	return stopped
}

// endPresumptionOf keeps a run's only attempt from having two permits.
func (p *Permits) endPresumptionOf(r *jobs.Run) {
	if len(r.Attempts()) != 1 {
		return
	}
	name := r.Attempts()[0].Worker
	if i := slices.IndexFunc(p.presumed[name], func(held *presumption) bool { return held.run == r }); i >= 0 {
		held := p.presumed[name][i]
		p.presumed[name] = slices.Delete(p.presumed[name], i, i+1)
		held.end()
	}
}

func (p *Permits) keepPermit(r *jobs.Run) (end func()) {
	k := p.keyOf(r)
	k.used++
	p.history.Pin(r)
	return func() {
		p.history.Unpin(r)
		p.giveBack(k)
	}
}

// A presumption is a permit for an attempt that may not have been stopped before a restart.
type presumption struct {
	run      *jobs.Run
	soleName bool // no other worker had the name of its worker
	end      func()
}

// Restore takes a permit for each attempt of a stored run that was cancelled or timed out, and
// is not known to have stopped. It lasts until the worker is back, or the grace is over.
func (p *Permits) Restore(r *jobs.Run) {
	if !bounded(r) {
		return
	}
	for _, a := range r.Attempts() {
		if a.End != records.EndCancelled && a.End != records.EndTimedOut || a.Usage().Measured {
			continue
		}
		held := &presumption{run: r, soleName: a.SoleName, end: p.keepPermit(r)}
		p.presumed[a.Worker] = append(p.presumed[a.Worker], held)
	}
	if len(p.presumed) > 0 && !p.graceEnds.Armed() {
		p.Clock.AfterGrace(&p.graceEnds, p.Config.Workers.Grace, p.endPresumptions)
	}
}

// rejoined ends the presumptions about a worker. If it still has such a job, its init says so,
// and that takes a permit before any waiting run can.
func (p *Permits) rejoined(w *fleet.Worker) {
	all := p.presumed[w.Name()]
	delete(p.presumed, w.Name())
	for _, held := range all {
		if held.soleName || w.Can(fleet.Tokens) {
			held.end()
		} else {
			p.presumed[w.Name()] = append(p.presumed[w.Name()], held)
		}
	}
}

func (p *Permits) endPresumptions() {
	for _, name := range slices.Sorted(maps.Keys(p.presumed)) {
		for _, held := range p.presumed[name] {
			held.end()
		}
	}
	clear(p.presumed)
}
