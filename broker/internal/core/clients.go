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
	case protocol.GetState:
		c.toClient(peer, protocol.JobState{ID: m.ID, State: c.jobState(m.ID)}.Frames())
	case protocol.Wait:
		c.await(peer, m)
	case protocol.Locate:
		c.toClient(peer, c.locate(protocol.Locate{ID: m.ID}, nil).Frames())
	default:
		c.malformed("client", err)
		if len(frames) > 0 && frames[0] == "eval" {
			c.judge(verdict{peer: peer, err: refuse(ErrInvalid, "The job is malformed: %v.", err)})
		}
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
