package core

import (
	"cmp"
	"errors"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/admission"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/core/verdicts"
	"github.com/evalbroker/evalbroker/protocol"
)

// Submit is [Agent.Submit] for a caller with no name.
func (c *Core) Submit(eval protocol.Eval, answer func(error)) { c.For(Caller{}).Submit(eval, answer) }

// submit is where every job starts. A plain job goes straight to decide. One that names earlier
// jobs, has once, is in a batch or must keep to a tenant first waits until the archive has been
// asked for those IDs.
func (c *Core) submit(eval protocol.Eval, v verdicts.Verdict) {
	eval = c.For(v.By).inTenant(eval)
	past := c.admission.PastOf(eval.ID, eval.Headers)
	needsOwnID := past.Batch || v.By.Tenant != ""
	if len(past.After) == 0 && !needsOwnID && !past.Once && !c.history.Waits(v.Peer) {
		c.decide(eval, false, v)
		return
	}
	kept, verdict := protocol.Eval{ID: eval.ID, Headers: slices.Clone(eval.Headers), Payload: slices.Clone(eval.Payload)}, v
	work := history.Recall{IDs: past.After, Peer: v.Peer, Bytes: admission.Size(eval), Then: func(err error) {
		verdict.Err = err
		c.decide(kept, past.Once, verdict)
	}}
	if past.Once {
		work.Whole = []string{eval.ID}
	} else if needsOwnID {
		work.IDs = append(work.IDs, eval.ID)
	}
	c.history.Recall(work)
}

// decide makes a new run, finds that the job repeats an earlier one, or rejects it.
func (c *Core) decide(eval protocol.Eval, once bool, v verdicts.Verdict) {
	agent := c.For(v.By)
	v.Err = cmp.Or(v.Err, agent.checkReach(eval), agent.checkFiles(eval))
	switch known := c.history.Find(eval.ID); {
	case v.Err != nil:
	case known != nil && (once || known.Phase() != jobs.Finished) && known.RepeatedBy(eval):
		v.Run = known
		c.graph.NoteRepeated(known, v.Peer)
	case known == nil || !known.Live() && !once:
		v.Run, v.Err = c.admit(eval, known, v, false)
		if v.New, v.Previous = v.Err == nil, known; v.New {
			agent.sign(v.Run, records.Change{Action: records.ActionSubmit})
		}
	case !known.Live():
		v.Err = refusal.New(refusal.ErrConflict, "Another job with the ID %s has finished, and this one may not replace it (once).", clip.Quote(eval.ID))
	default:
		v.Err = refusal.New(refusal.ErrConflict, "Another job with the ID %s is %s.", clip.Quote(eval.ID), known.State().Name())
	}
	if v.Err != nil {
		c.noteRejected(eval.ID, v)
	}
	c.verdicts.Give(v)
}

func (c *Core) noteRejected(id string, v verdicts.Verdict) {
	c.env.Log.Info().Str("job", clip.To(id, 200)).Str("reason", v.Err.Error()).Msg("job rejected")
	c.env.Out.Emit(protocol.Event{Type: protocol.JobRejected, Job: id, Tenant: v.By.Tenant, Message: v.Err.Error()})
	if errors.Is(v.Err, refusal.ErrNoWorker) {
		c.progress.End(id)
	}
	c.graph.NoteRejected(c.For(v.By).Find(id), v.Peer)
}

// admit makes a new run of an ID, and sends it to the gates. It may even be placed before it
// is stored, so that one commit serves both its accept and its dispatch.
// For allLabels, see [records.Request.AllLabels].
func (c *Core) admit(eval protocol.Eval, previous *jobs.Run, from verdicts.Verdict, allLabels bool) (*jobs.Run, error) {
	if err := cmp.Or(c.admission.CheckRoom(eval), c.history.CheckRoom()); err != nil {
		return nil, err
	}
	headers := eval.Headers
	if allLabels {
		headers = records.WithoutReserved(headers)
	}
	named, err := specs.Named(headers)
	if err != nil {
		return nil, refusal.Malformed(err)
	}
	ties, err := c.resolve(named, from)
	if err != nil {
		return nil, err
	}
	implied := c.admission.Implied(eval.ID, headers, ties.Parent)
	spec, err := c.specs.For(headers, implied)
	if err != nil {
		return nil, refusal.Malformed(err)
	}
	if err := c.admission.CheckSpec(spec); err != nil {
		return nil, err
	}
	files, err := c.uploads.Claim(named)
	if err != nil {
		return nil, err
	}
	origin := records.Submitted
	if previous != nil {
		origin = records.Resubmitted
	}
	r := c.jobs.Add(c.env.Commit.Encoder.Request(origin, c.env.Clock.Wall(), eval, implied, allLabels), spec)
	c.batches.Replace(r, previous)
	c.launch(r, ties, files)
	return r, nil
}

// resolve finds the runs that a new job names.
func (c *Core) resolve(named protocol.Options, from verdicts.Verdict) (graph.Ties, error) {
	ties, err := c.graph.Resolve(named, from.Peer, c.For(from.By))
	return ties, cmp.Or(err, c.outputs.Inputs().Check(ties.After))
}

// launch gives a new run its files, its dependencies and its parent, and sends it to the gates.
func (c *Core) launch(r *jobs.Run, ties graph.Ties, files []string) {
	c.uploads.Assign(r, files)
	for _, before := range ties.After {
		c.history.Keep(before)
	}
	c.graph.Bind(r, ties)
	c.reservations.Add(r)
	c.gates.Enter(r)
}

// accept runs once a new run is stored, just before its client is told. From here on, the
// run gets exactly one outcome.
func (c *Core) accept(v verdicts.Verdict) {
	c.jobs.MarkStored(v.Run)
	c.noteAccepted(v.Run, v.Previous)
}

func (c *Core) noteAccepted(r, previous *jobs.Run) {
	c.env.Tally.Accepted++
	if previous != nil {
		c.history.Replace(previous)
	}
	c.env.Log.Debug().Str("job", r.ID()).Msg("job accepted")
	c.env.Out.Emit(protocol.Event{Type: protocol.JobAccepted, Job: r.ID(), Tenant: r.Spec().Tenant})
}

// withdraw undoes admit, for a run that could not be stored in time.
func (c *Core) withdraw(v verdicts.Verdict) {
	r := v.Run
	if r.Live() {
		c.vacate(r, records.Failed, records.EndReturned)
	}
	c.jobs.Move(r, jobs.Gone)
	c.reports.Withdraw(r)
	c.waits.Answer(r)
	if v.Previous != nil && v.Previous.Phase() != jobs.Gone {
		c.jobs.Reinstate(v.Previous)
		c.graph.NoteRejected(v.Previous, v.Peer)
	}
}
