package core

import (
	"errors"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
)

// Submit takes a job that did not come over ZeroMQ. The answer is nil for an accept.
func (c *Core) Submit(eval protocol.Eval, answer func(error)) {
	if err := eval.Validate(); err != nil {
		answer(refuse(ErrInvalid, "The job is malformed: %v.", err))
		return
	}
	c.submit(eval, verdict{answer: answer})
}

func (c *Core) submit(eval protocol.Eval, v verdict) {
	switch known := c.jobs[eval.ID]; {
	case known != nil && !known.shown.Final() && known.request.Origin() != job.Found && known.request.Repeats(eval):
		v.task = known
	case known == nil || !known.live():
		v.task, v.err = c.admit(eval, known, v.peer, false)
		v.fresh, v.previous = v.err == nil, known
	default:
		v.err = refuse(ErrConflict, "Another job with the ID %s is %s.", quote(eval.ID), known.state().Name())
	}
	if v.err != nil {
		c.log.Info().Str("job", cut(eval.ID, 200)).Str("reason", v.err.Error()).Msg("job rejected")
		c.emit(protocol.Event{Type: protocol.JobRejected, Job: eval.ID, Message: v.err.Error()})
		if errors.Is(v.err, errNoWorker) {
			c.endProgress(eval.ID)
		}
	}
	c.noteVerdict(eval.ID, v.peer, v.err != nil)
	c.judge(v)
}

// admit makes a new run of an ID, and sets it on its way. It may even be placed
// before it is stored, so that one commit serves its accept and its dispatch.
// For allLabels, see [job.Request.AllLabels].
func (c *Core) admit(eval protocol.Eval, previous *task, peer string, allLabels bool) (*task, error) {
	if err := c.checkRoom(eval); err != nil {
		return nil, err
	}
	meant := eval
	if allLabels {
		meant.Headers = job.WithoutReserved(eval.Headers)
	}
	named, err := tiesOf(meant.Headers)
	if err != nil {
		return nil, refuse(ErrInvalid, "The job is malformed: %v.", err)
	}
	parent, after, err := c.resolve(named, peer)
	if err != nil {
		return nil, err
	}
	implied := c.implied(meant, parent)
	k, err := c.kindFor(meant.Headers, implied, len(after) > 0)
	if err != nil {
		return nil, refuse(ErrInvalid, "The job is malformed: %v.", err)
	}
	if err := c.checkKind(k); err != nil {
		return nil, err
	}
	origin := job.Submitted
	if previous != nil {
		origin = job.Resubmitted
	}
	t := c.create(job.NewRequest(&c.encoder, origin, c.wall, eval, implied, allLabels), k)
	c.bind(t, parent, after)
	c.ready(t)
	return t, nil
}

func (c *Core) create(request job.Request, k *kind) *task {
	t := &task{seq: c.next(), id: request.ID(), request: request, kind: k}
	c.jobs[t.id] = t
	c.list(t)
	c.put(store.Request, t.seq, string(request))
	return t
}

// accept runs once a job is stored. From here on it gets exactly one outcome.
func (c *Core) accept(v verdict) {
	t := v.task
	t.accepted = true
	c.totals.Accepted++
	if v.previous != nil {
		c.expire(v.previous)
	}
	c.log.Debug().Str("job", t.id).Msg("job accepted")
	c.emit(protocol.Event{Type: protocol.JobAccepted, Job: t.id})
}

// withdraw undoes admit, for a job that could not be stored in time.
func (c *Core) withdraw(v verdict) {
	t := v.task
	if t.live() {
		c.vacate(t, job.EndReturned)
	}
	c.unlist(t)
	c.forget(t)
	c.answerWaiters(t)
	c.wakeDependants(t)
	if v.previous != nil && !v.previous.gone {
		c.jobs[t.id] = v.previous
		c.noteVerdict(t.id, v.peer, true)
	}
}
