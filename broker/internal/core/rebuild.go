package core

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/outputs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/core/verdicts"
	"github.com/evalbroker/evalbroker/protocol"
)

// rebuild runs a finished job again, to replace its lost output. The new run has an ID of
// its own and makes no report, so the job's outcome stays the first one.
func (c *Core) rebuild(lost *jobs.Run) {
	eval := outputs.RebuildOf(lost)
	named, _ := specs.Named(eval.Headers)
	c.history.Recall(history.Recall{IDs: graph.Predecessors(named), Then: func(err error) {
		previous := c.history.Find(eval.ID)
		if err == nil && (previous == nil || previous.Phase() == jobs.Finished) { // or else it is under way since before a restart
			err = c.admitRebuild(eval, named, previous)
		}
		if err != nil {
			c.outputs.Rebuilds().Fail(eval.ID, err.Error())
		}
	}})
}

// admitRebuild passes by the limits on new jobs, since accepted ones wait for it.
func (c *Core) admitRebuild(eval protocol.Eval, named protocol.Options, previous *jobs.Run) error {
	ties, err := c.resolve(named, verdicts.Verdict{})
	if err != nil {
		return err
	}
	spec, err := c.specs.For(eval.Headers, nil)
	if err != nil {
		return err
	}
	files, err := c.uploads.Claim(named)
	if err != nil {
		return err
	}
	c.specs.Open(spec)
	r := c.jobs.Add(c.env.Commit.Encoder.Request(records.Rebuild, c.env.Clock.Wall(), eval, nil, false), spec)
	c.jobs.Promise(r)
	c.noteAccepted(r, previous)
	c.launch(r, ties, files)
	return nil
}
