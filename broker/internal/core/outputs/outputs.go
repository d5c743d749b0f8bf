// Package outputs owns the directory of which worker holds which job's files. The bytes never
// come here. The directory is not stored, since workers list their outputs when they register.
package outputs

import (
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// unwantedLife is how long a worker may keep an output that no job has claimed.
	// A copy arrives before the done of its job does.
	unwantedLife = time.Hour
	// mostUnwanted bounds the directory, beyond one entry for each finished job.
	mostUnwanted = 1_000_000
)

// Outputs is that directory.
type Outputs struct {
	*env.Env
	graph   *graph.Graph
	history *history.History
	fleet   *fleet.Fleet

	stopping func(*jobs.Run) bool // says whether a worker still has an attempt of a finished run

	bySum    map[string]*output
	holdings map[*fleet.Worker]map[*output]time.Duration // since when each worker holds each
	retained map[*jobs.Run]*retention
	inputs   *Inputs
	rebuilds *Rebuilds
}

type output struct {
	sum        string
	holders    []*fleet.Worker
	referenced bool // the file store keeps it, if it has it
	inStore    bool
	runs       int           // that retain it
	lostAt     time.Duration // on the grace's clock: when its last holder went
	waiting    gates.List    // for a holder
	timer      *clock.Timer  // ends their wait or, if no run retains the output, drops it
}

func (o *output) available() bool { return len(o.holders) > 0 || o.inStore }

// A retention keeps a run's output until its timer has fired and no live run comes after it.
type retention struct {
	output  *output
	timer   *clock.Timer
	failure string // a space and why the last rebuild failed, if it did
}

// New returns an empty directory. A run whose output is lost and may be made again goes to rebuild.
func New(
	e *env.Env, table *jobs.Table, line *gates.Line, g *graph.Graph, h *history.History, f *fleet.Fleet,
	rebuild func(*jobs.Run), stopping func(*jobs.Run) bool,
) *Outputs {
	d := &Outputs{
		Env: e, graph: g, history: h, fleet: f, stopping: stopping,
		bySum: map[string]*output{}, holdings: map[*fleet.Worker]map[*output]time.Duration{}, retained: map[*jobs.Run]*retention{},
	}
	d.inputs = &Inputs{outputs: d, line: line, awaited: map[*jobs.Run]*output{}}
	d.rebuilds = &Rebuilds{outputs: d, start: rebuild, lost: map[string]*jobs.Run{}}
	table.OnGone(d.release)
	g.OnUnneeded(d.releaseIfDue)
	f.Watch(fleet.Watcher{Removed: func(w *fleet.Worker) {
		for o := range d.holdings[w] {
			d.removeHolder(o, w)
		}
	}})
	return d
}

// Inputs returns the outputs as the jobs that come after them see them.
func (d *Outputs) Inputs() *Inputs { return d.inputs }

func (d *Outputs) entry(sum string) *output {
	o := d.bySum[sum]
	if o == nil {
		o = &output{sum: strings.Clone(sum), lostAt: d.Clock.GraceNow()}
		o.timer = d.Clock.After(unwantedLife, func() { d.drop(o) })
		d.bySum[o.sum] = o
	}
	return o
}

// of returns a run's output while it is retained, and otherwise nil.
func (d *Outputs) of(r *jobs.Run) *output {
	if kept := d.retained[r]; kept != nil {
		return kept.output
	}
	return nil
}

// Retain keeps a run's output for that long, and then for as long as a live run comes after it.
func (d *Outputs) Retain(r *jobs.Run, long time.Duration) {
	o := d.entry(r.Status().Output.Sum)
	if o.runs == 0 {
		d.Clock.Stop(o.timer)
	}
	o.runs++
	d.retained[r] = &retention{output: o, timer: d.Clock.After(min(long, d.Config.History.MaxAge), func() { d.releaseIfDue(r) })}
	d.history.Hold(r)
	if d.Files.Has(o.sum) || !d.Files.Listed() {
		d.keepInStore(o)
	}
}

func (d *Outputs) releaseIfDue(r *jobs.Run) {
	if kept := d.retained[r]; kept != nil && !kept.timer.Armed() && !d.graph.Needed(r) {
		d.release(r)
	}
}

func (d *Outputs) release(r *jobs.Run) {
	kept := d.retained[r]
	if kept == nil {
		return
	}
	d.Clock.Stop(kept.timer)
	delete(d.retained, r)
	d.history.Release(r)
	kept.output.runs--
	if kept.output.runs == 0 {
		// Until its dependants' outcomes are stored, a crash could make them run again.
		d.Commit.OnceStored(func() { d.drop(kept.output) })
	}
}

func (d *Outputs) drop(o *output) {
	if o.runs > 0 || d.bySum[o.sum] != o {
		return
	}
	d.Clock.Stop(o.timer)
	delete(d.bySum, o.sum)
	if o.referenced {
		d.Files.Release(o.sum)
	}
	for _, w := range slices.Clone(o.holders) {
		d.removeHolder(o, w)
		w.Send(protocol.Drop{Sums: []string{o.sum}})
	}
}

// Have notes that a worker holds an output.
func (d *Outputs) Have(w *fleet.Worker, sum string) {
	if w.Transfer().Address == "" || d.bySum[sum] == nil && len(d.bySum) >= d.history.Len()+mostUnwanted {
		return
	}
	o := d.entry(sum)
	if d.holds(w, o) {
		return
	}
	if d.holdings[w] == nil {
		d.holdings[w] = map[*output]time.Duration{}
	}
	d.holdings[w][o], o.holders = d.Clock.Now(), append(o.holders, w)
	d.found(o)
}

// found lets go the runs that waited for an output.
func (d *Outputs) found(o *output) {
	if o.waiting.Len() > 0 && o.runs > 0 {
		d.Clock.Stop(o.timer)
		d.inputs.resume(o)
	}
}

// Lack undoes [Outputs.Have].
func (d *Outputs) Lack(w *fleet.Worker, sum string) {
	if o := d.bySum[sum]; d.holds(w, o) {
		d.removeHolder(o, w)
	}
}

func (d *Outputs) holds(w *fleet.Worker, o *output) bool {
	_, holds := d.holdings[w][o]
	return holds
}

func (d *Outputs) removeHolder(o *output, w *fleet.Worker) {
	delete(d.holdings[w], o)
	if len(d.holdings[w]) == 0 {
		delete(d.holdings, w)
	}
	o.holders = slices.DeleteFunc(o.holders, func(h *fleet.Worker) bool { return h == w })
	o.lostAt = d.Clock.GraceNow()
}

// Holders returns the names of the workers that hold a run's output, and then "(the broker)" if that does.
func (d *Outputs) Holders(r *jobs.Run) (names []string) {
	if o := d.of(r); o != nil {
		for _, w := range o.holders {
			names = append(names, w.Name())
		}
		if o.inStore {
			names = append(names, "(the broker)")
		}
	}
	return names
}
