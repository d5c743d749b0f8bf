package core

import (
	"errors"
	"strconv"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// FromClient takes a message from the clients' socket. If the message was cut short,
// tooLarge names the setting that it passed.
func (c *Core) FromClient(peer string, frames []string, tooLarge string) {
	message, err := protocol.ParseFromClient(frames)
	if tooLarge != "" {
		message, err = nil, errors.New("the message is larger than "+tooLarge+" allows")
	}
	switch m := message.(type) {
	case protocol.Eval:
		c.submit(m, verdict{peer: peer})
	case protocol.Freeze:
		c.freezeFor(peer, true)
	case protocol.Unfreeze:
		c.freezeFor(peer, false)
	case protocol.GetStats:
		c.toClient(peer, c.stats().Frames())
	case protocol.Hello:
		c.toClient(peer, append(c.stats(), c.clientLimits()...).Frames())
	case protocol.GetState:
		c.toClient(peer, protocol.JobState{ID: m.ID, State: c.jobState(m.ID)}.Frames())
	case protocol.Wait:
		c.await(peer, m)
	case protocol.Renewal:
		c.renew(peer, m)
	case protocol.Locate:
		c.toClient(peer, c.locate(protocol.Locate{ID: m.ID}, nil).Frames())
	default:
		c.malformed("client", err)
		if len(frames) > 0 && frames[0] == "eval" {
			if len(frames) > 1 {
				c.noteVerdict(frames[1], peer, true)
			}
			c.judge(verdict{peer: peer, err: refuse(ErrInvalid, "The job is malformed: %v.", err)})
		}
	}
}

func (c *Core) renew(peer string, m protocol.Renewal) {
	if t := c.jobs[m.Wait.ID]; t != nil && t.shown.Final() {
		c.toClient(peer, protocol.Ended{ID: t.id, Number: m.Number}.Frames())
	} else {
		c.await(peer, m.Wait)
	}
}

// Owes says whether a client waits for the verdict on an earlier job.
func (c *Core) Owes(peer string) bool { return c.owed[peer] > 0 }

// QueueRoom returns how many more bytes of jobs may be queued.
func (c *Core) QueueRoom() int64 { return c.cfg.Limits.QueuedBytes - c.queuedBytes }

// RefuseForRoom rejects a client's job that was not kept, since it was beyond [Core.QueueRoom].
func (c *Core) RefuseForRoom(peer, id string) {
	err := refuse(ErrLimit, "The queue is full at %d bytes (limits.queued_bytes).", c.cfg.Limits.QueuedBytes)
	c.log.Info().Str("job", cut(id, 200)).Str("reason", err.Error()).Msg("job rejected")
	c.emit(protocol.Event{Type: protocol.JobRejected, Job: id, Message: err.Error()})
	c.noteVerdict(id, peer, true)
	c.judge(verdict{peer: peer, err: err})
}

func (c *Core) clientLimits() protocol.Stats {
	return protocol.Stats{
		{Name: "limits.frame_bytes", Value: strconv.FormatInt(c.cfg.Limits.FrameBytes, 10)},
		{Name: "limits.waiters", Value: strconv.Itoa(c.cfg.Limits.Waiters)},
		{Name: "history.max_jobs", Value: strconv.Itoa(c.cfg.History.MaxJobs)},
	}
}

func (c *Core) freezeFor(peer string, frozen bool) {
	c.SetFrozen(frozen)
	c.acknowledge(peer)
}

func (c *Core) jobState(id string) protocol.State {
	if t := c.jobs[id]; t != nil && t.accepted {
		return t.shown.Name()
	}
	return protocol.Unknown
}

func (c *Core) malformed(party string, err error) {
	c.totals.Malformed++
	if c.complaints.take(c.now, time.Second, 5) {
		c.log.Warn().Err(err).Str("from", party).Uint64("so_far", c.totals.Malformed).Msg("malformed message")
	}
}

func (c *Core) stats() protocol.Stats {
	o := c.Overview()
	number := func(name string, n int) protocol.Stat { return protocol.Stat{Name: name, Value: strconv.Itoa(n)} }
	flag := func(name string, set bool) protocol.Stat {
		if set {
			return number(name, 1)
		}
		return number(name, 0)
	}
	return protocol.Stats{
		number("evaluated-jobs", int(o.Totals.Succeeded)),
		number("failed-jobs", int(o.Totals.Failed+o.Totals.Cancelled)),
		number("idle-worker-count", o.Workers[api.WorkerIdle]),
		flag("is-frozen", o.Frozen),
		number("jobs-in-progress", o.Running),
		number("queued-jobs", o.Queued),
		number("worker-count", len(c.workers)),
		flag("is-paused", o.Paused),
		flag("is-store-failing", o.StoreError != ""),
		number("oldest-queued-seconds", int(o.OldestSeconds)),
		number("quarantined-worker-count", o.Workers[api.WorkerQuarantined]),
		number("undelivered-reports", o.Reports),
		number("parked-reports", o.Parked),
	}
}
