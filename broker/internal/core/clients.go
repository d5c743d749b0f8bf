package core

import (
	"errors"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/verdicts"
	"github.com/evalbroker/evalbroker/broker/internal/core/waits"
	"github.com/evalbroker/evalbroker/protocol"
)

// FromClient takes a message from the clients' socket. If the message was cut short,
// tooLarge names the setting that it passed.
func (c *Core) FromClient(peer string, frames []string, tooLarge string) {
	client := c.env.Network.Client(peer)
	if client.Revoked {
		return
	}
	agent := c.For(client.Caller)
	message, err := protocol.ParseFromClient(frames)
	if tooLarge != "" {
		message, err = nil, errTooLarge(tooLarge)
	}
	switch m := message.(type) {
	case protocol.Eval:
		c.submit(m, verdicts.Verdict{Peer: peer, By: client.Caller})
	case protocol.Freeze, protocol.Unfreeze:
		c.freezeFor(peer, client.Caller, m == protocol.Freeze{})
	case protocol.GetStats:
		c.env.Out.ToClient(peer, c.Stats().Frames())
	case protocol.Hello:
		c.env.Out.ToClient(peer, slices.Concat(c.Stats(), c.ClientLimits(), c.env.Files.ForClient(c.env.Network.ClientHost(peer), client.Key).Stats()).Frames())
	case protocol.GetState:
		c.about(peer, history.Recall{IDs: []string{m.ID}}, func() {
			c.env.Out.ToClient(peer, protocol.JobState{ID: m.ID, State: agent.JobState(m.ID)}.Frames())
		})
	case protocol.Wait:
		c.about(peer, history.Recall{Whole: []string{m.ID}}, func() { agent.wait(peer, m) })
	case protocol.Renewal:
		c.about(peer, history.Recall{IDs: []string{m.Wait.ID}}, func() { agent.renewWait(peer, m) })
	case protocol.Locate:
		c.about(peer, history.Recall{IDs: []string{m.ID}}, func() { agent.locate(peer, m.ID) })
	default:
		c.malformed("client", err)
		if len(frames) > 0 && frames[0] == "eval" {
			c.refuseMalformed(peer, frames, err)
		}
	}
}

// freezeFor gives no ack to a client that is bound to a tenant, since the protocol has no refusal for this.
func (c *Core) freezeFor(peer string, by Caller, frozen bool) {
	if by.Tenant != "" {
		c.malformed("client "+by.Name, errors.New("a key that is bound to a tenant may not freeze or unfreeze the broker"))
		return
	}
	c.inTurn(peer, func() {
		c.SetFrozen(frozen)
		c.verdicts.Acknowledge(peer)
	})
}

// locate tells a client where a job's output is.
func (a Agent) locate(peer, id string) {
	c := a.core
	if _, err := a.get(id); err != nil {
		c.env.Out.ToClient(peer, protocol.Located{Locate: protocol.Locate{ID: id}, Reason: err.Error()}.Frames())
		return
	}
	c.env.Out.ToClient(peer, c.outputs.Locate(protocol.Locate{ID: id}, nil, c.env.Network.ClientHost(peer)).Frames())
}

// inTurn does a client's work after its earlier jobs, which may be waiting for the archive.
func (c *Core) inTurn(peer string, work func()) {
	c.history.Recall(history.Recall{Peer: peer, Bytes: 1, Then: func(error) { work() }})
}

// about answers a client's question once its job is in memory. If the archive cannot be read
// there is no answer, since "unknown" would be untrue, and the client asks again.
func (c *Core) about(peer string, job history.Recall, answer func()) {
	job.Peer, job.Then = peer, func(err error) {
		if err == nil {
			answer()
		}
	}
	c.history.Recall(job)
}

func (c *Core) refuseMalformed(peer string, frames []string, err error) {
	var id string
	if len(frames) > 1 {
		id = frames[1]
	}
	c.history.Recall(history.Recall{IDs: []string{id}, Peer: peer, Bytes: 1, Then: func(error) {
		c.graph.NoteRejected(c.history.Find(id), peer)
		c.verdicts.Give(verdicts.Verdict{Peer: peer, Err: refusal.Malformed(err)})
	}})
}

func errTooLarge(setting string) error {
	return errors.New("the message is larger than " + setting + " allows")
}

func (c *Core) malformed(party string, err error) {
	logHasRoom := c.env.Tally.CountMalformed(c.env.Clock.Now())
	if logHasRoom {
		c.env.Log.Warn().Err(err).Str("from", party).Uint64("so_far", c.env.Tally.Malformed).Msg("malformed message")
	}
}

// wait answers a client when a job has its outcome. If the client is a running job, that lends its slot meanwhile.
func (a Agent) wait(peer string, m protocol.Wait) {
	c := a.core
	r, err := a.get(m.ID)
	if err != nil {
		c.waits.Refuse(peer, m.ID, err)
		return
	}
	var lenders []waits.Lender
	if parent := c.jobs.Latest(m.Parent); parent != nil && parent != r && r.Live() && a.by.Sees(parent.Spec().Tenant) {
		lenders = c.attempts.Lenders(parent)
	}
	c.waits.Add(peer, r, lenders)
}

// renewWait does not send an outcome again, since it may still be crossing a slow link.
func (a Agent) renewWait(peer string, m protocol.Renewal) {
	if r := a.Find(m.Wait.ID); r != nil && r.Phase() == jobs.Finished {
		a.core.env.Out.ToClient(peer, protocol.Ended{ID: r.ID(), Number: m.Number}.Frames())
	} else {
		a.wait(peer, m.Wait)
	}
}

// Owes says whether a client waits for the verdict on an earlier job.
func (c *Core) Owes(peer string) bool { return c.verdicts.Owes(peer) || c.history.Waits(peer) }

// QueueRoom returns how many more bytes of jobs may be queued.
func (c *Core) QueueRoom() int64 { return c.admission.Room() }

// RefuseForRoom rejects a client's job that was not kept, since it was beyond [Core.QueueRoom].
func (c *Core) RefuseForRoom(peer, id string) {
	c.inTurn(peer, func() {
		c.decide(protocol.Eval{ID: id}, false, verdicts.Verdict{Peer: peer, Err: c.admission.NoRoom()})
	})
}
