// Package progress passes jobs' steps on to the monitors, and owns the recent steps that a
// job's page shows. They are stored only in the archive.
package progress

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	// keptBytes bounds the steps that are kept for one run.
	keptBytes = 8 << 10
	// afterDone is how long progress may trail the done that overtook it.
	afterDone = 5 * time.Second
)

// Progress is the kept steps.
type Progress struct {
	*env.Env
	history *history.History
	steps   map[*jobs.Run]string // each a time and a list, encoded to save memory
	encoder codec.Writer
}

// New returns a Progress that has seen no step.
func New(e *env.Env, table *jobs.Table, h *history.History) *Progress {
	p := &Progress{Env: e, history: h, steps: map[*jobs.Run]string{}}
	forget := func(r *jobs.Run) { delete(p.steps, r) }
	table.OnGone(forget)
	h.OnSlimmed(forget)
	return p
}

// Step passes on one step of a job.
func (p *Progress) Step(id string, step ...string) {
	if id == "0" && step[0] == "exit" { // the ReCodEx monitor takes this as its order to stop
		return
	}
	p.Out.ToMonitor(id, step)
	r := p.history.Find(id)
	if p.Out.Watched {
		event := protocol.Event{Type: protocol.JobProgress, Job: id, Step: slices.Clone(step)}
		if r != nil {
			event.Tenant = r.Spec().Tenant
		}
		p.Out.Emit(event)
	}
	if r != nil && (r.Live() || p.Clock.Wall().Sub(r.Status().Finished) < afterDone) {
		p.keep(r, step)
	}
}

// End ends the progress of a job that the broker itself has failed. Only FINISHED closes
// the browser's dialog, and frees the monitor's memory.
func (p *Progress) End(id string) {
	p.Step(id, "FAILED")
	p.Step(id, "FINISHED")
}

func (p *Progress) keep(r *jobs.Run, step []string) {
	p.encoder.Time(p.Clock.Wall())
	p.encoder.List(step)
	encoded := p.encoder.Finish()
	if len(encoded) > keptBytes {
		return
	}
	kept := codec.Read(p.steps[r])
	for len(kept.Rest())+len(encoded) > keptBytes {
		kept.Time()
		kept.SkipList()
	}
	p.steps[r] = kept.Rest() + encoded
}

// Size returns the bytes that are kept for a run.
func (p *Progress) Size(r *jobs.Run) int { return len(p.steps[r]) }

// Encoded returns a run's kept steps for the archive.
func (p *Progress) Encoded(r *jobs.Run) string { return p.steps[r] }

// Restore takes them back from there.
func (p *Progress) Restore(r *jobs.Run, encoded string) {
	if encoded != "" {
		p.steps[r] = encoded
	}
}

// Steps returns a run's kept steps, oldest first.
func (p *Progress) Steps(r *jobs.Run) []api.Step {
	var steps []api.Step
	for kept := codec.Read(p.steps[r]); kept.Rest() != ""; {
		steps = append(steps, api.Step{Time: kept.Time(), Step: kept.List(nil)})
	}
	return steps
}
