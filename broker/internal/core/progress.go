package core

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	// keptProgress bounds the bytes of progress that a job's page shows. None is stored.
	keptProgress = 8 << 10
	// progressAfterDone is how long progress may trail the done that overtook it.
	progressAfterDone = 5 * time.Second
)

// progress passes on one step of a job.
func (c *Core) progress(id string, step []string) {
	if id == "0" && step[0] == "exit" { // the ReCodEx monitor takes this as its order to stop
		return
	}
	start := len(c.out.frames)
	c.out.frames = append(append(c.out.frames, id), step...)
	frames := slices.Clip(c.out.frames[start:])
	c.out.Progress = append(c.out.Progress, frames)
	if c.Watched {
		c.emit(protocol.Event{Type: protocol.JobProgress, Job: id, Step: slices.Clone(step)})
	}
	if t := c.jobs[id]; t != nil && (t.live() || c.wall.Sub(t.status.Finished) < progressAfterDone) {
		c.keepStep(t, frames[1:])
	}
}

// endProgress ends the progress stream of a job that the broker itself has failed.
// Only FINISHED closes the browser's dialog, and frees the monitor's memory.
func (c *Core) endProgress(id string) {
	c.progress(id, []string{"FAILED"})
	c.progress(id, []string{"FINISHED"})
}

func (c *Core) keepStep(t *task, step []string) {
	c.encoder.Time(c.wall)
	c.encoder.List(step)
	encoded := c.encoder.Finish()
	if len(encoded) > keptProgress {
		return
	}
	r := codec.Read(t.tie().progress)
	for len(r.Rest())+len(encoded) > keptProgress {
		r.Time()
		r.SkipList()
	}
	t.progress = r.Rest() + encoded
}

func (t *task) steps() []api.Step {
	var steps []api.Step
	for r := codec.Read(t.tied().progress); r.Rest() != ""; {
		steps = append(steps, api.Step{Time: r.Time(), Step: r.List(nil)})
	}
	return steps
}
