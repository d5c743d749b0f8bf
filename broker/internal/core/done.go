package core

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol"
)

// done takes a result. The worker is nil if the connection has not registered.
func (c *Core) done(peer string, w *worker, m protocol.Done) {
	if m.Token != 0 && w == nil {
		c.toWorker(peer, introFrames) // it repeats the done once it has registered
		return
	}
	if w == nil && c.isPredecessors(m.ID) {
		c.inherit(m.ID)
	}
	own := w.holding(protocol.Attempt{Token: m.Token, ID: m.ID})
	t, record := c.subject(m, own)
	if own != nil {
		c.free(own)
	} else if w != nil && !w.newer() && len(w.held) > 0 {
		c.ask(w) // it may have meant the job that it holds
	}
	if m.Output.Sum != "" && w != nil {
		c.holds(w, m.Output.Sum)
	}
	m.Message = cut(m.Message, c.cfg.Limits.ResultBytes)
	switch {
	case t == nil:
	case m.Status != protocol.StatusInternalError:
		c.conclude(t, record, w, m)
	case t.attempt != nil && t.attempt.Token == record.Token && (own != nil || !t.hadLoss()):
		c.internalError(t, w, m)
	case m.Token != 0 && mayRunUnseen(*record) && !slices.Contains(t.tied().spent, m.Token):
		t.tie().spent = append(t.tie().spent, m.Token)
	}
	if m.Token != 0 && c.storeTrouble() == nil {
		recorded := protocol.Recorded{Attempt: protocol.Attempt{Token: m.Token, ID: m.ID}}
		c.onceStored(func() { c.toWorker(peer, recorded.Frames()) })
	}
}

// subject returns the live job and the attempt for which a done counts, or nil. A
// job belongs to its ID, so a done with no token counts from any connection.
func (c *Core) subject(m protocol.Done, own *attempt) (*task, *job.Attempt) {
	t := c.jobs[m.ID]
	if t == nil || !t.live() || !t.dispatched() || own != nil && own.task != t {
		return nil, nil
	}
	var record *job.Attempt
	switch {
	case m.Token != 0:
		record = t.status.Find(m.Token)
	case own != nil:
		record = own.record()
	default:
		record = t.likelySender()
	}
	if record == nil {
		return nil, nil
	}
	return t, record
}

// likelySender picks the attempt to credit with a done from a new connection.
func (t *task) likelySender() *job.Attempt {
	current, last := t.attempt, len(t.status.Attempts)-1
	switch {
	case current == nil:
		return &t.status.Attempts[last]
	case !current.sent:
		return &t.status.Attempts[last-1]
	case current.worker != nil && current.worker.newer(): // which would have given its token
		for i, r := range slices.Backward(t.status.Attempts) {
			if mayRunUnseen(r) {
				return &t.status.Attempts[i]
			}
		}
	}
	return current.record()
}

func mayRunUnseen(r job.Attempt) bool { return r.End == job.EndLost || r.End == job.EndReturned }

// hadLoss says whether an earlier attempt may still be running unseen. An internal
// error from a new connection could then be that one's, and must not end the current.
func (t *task) hadLoss() bool { return slices.ContainsFunc(t.status.Attempts, mayRunUnseen) }

// conclude gives a job the outcome that one of its attempts reported. The first wins.
func (c *Core) conclude(t *task, record *job.Attempt, w *worker, m protocol.Done) {
	state, end := job.Succeeded, job.EndOK
	if m.Status == protocol.StatusFailed {
		state, end = job.Failed, job.EndFailed
	}
	if t.attempt != nil && t.attempt.Token == record.Token {
		c.detach(t, end, "")
	}
	record.End, record.Ended, record.Message = end, c.wall, ""
	c.countRun(t, record)
	t.status.Result = cut(m.Result, c.cfg.Limits.ResultBytes)
	if state == job.Succeeded && m.Output.Sum != "" {
		t.status.Output = protocol.Output{Sum: strings.Clone(m.Output.Sum), Size: m.Output.Size}
		c.retain(t, c.cfg.Outputs.Retention)
	}
	c.weighEvidence(t, w, state)
	t.announced = true
	c.finish(t, state, job.EndReturned, m.Message)
}
