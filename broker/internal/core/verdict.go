package core

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// longestReason keeps a reject below the size at which the transport may drop it, which
// would pair every later verdict with the wrong job.
const longestReason = 4 << 10

// ackWait is how long the ack of a freeze or an unfreeze waits for its commit. ReCodEx
// allows 100 ms for that ack, connecting included.
const ackWait = 40 * time.Millisecond

// A verdict is the accept or the reject of one eval, on its way. One with no task and
// no error is only an ack.
type verdict struct {
	peer     string
	answer   func(error) // in place of a peer
	withAck  bool        // the ack has waited too
	since    time.Duration
	err      error
	task     *task
	fresh    bool  // this eval made the task, and did not just repeat it
	previous *task // the run of the ID that the task replaces
}

// judge answers an eval, with the verdict as soon as that is true. A client tells
// answers apart only by their order, and the ReCodEx broker gives each verdict before
// the next ack. So an eval that follows an unanswered one waits for both its answers.
func (c *Core) judge(v verdict) {
	if v.answer == nil {
		if v.withAck = c.owed[v.peer] > 0; !v.withAck {
			c.toClient(v.peer, ackFrames)
		}
	}
	if (v.err != nil || v.task.kept()) && !v.withAck {
		c.tell(v)
		return
	}
	c.withhold(v)
}

// acknowledge answers a client's change in its turn, once it is stored or has waited
// for ackWait. The protocol has no way to say which.
func (c *Core) acknowledge(peer string) {
	if c.owed[peer] == 0 && c.storeTrouble() != nil {
		c.toClient(peer, ackFrames)
		return
	}
	c.withhold(verdict{peer: peer, withAck: true})
	c.after(ackWait, func() { c.hurryAcks(peer) })
}

// hurryAcks gives a client its overdue acks without their commit, and the rejects that
// only waited behind them. It stops at an eval whose verdict depends on a commit.
func (c *Core) hurryAcks(peer string) {
	blocked := false
	for _, b := range c.unstored() {
		if blocked || c.owed[peer] == 0 {
			return
		}
		b.verdicts = slices.DeleteFunc(b.verdicts, func(v verdict) bool {
			if blocked || v.peer != peer {
				return false
			}
			blocked = v.err == nil && (v.task != nil || c.now < v.since+ackWait)
			if !blocked {
				c.deliver(v)
			}
			return !blocked
		})
	}
}

func (c *Core) withhold(v verdict) {
	v.since = c.now
	c.owed[v.peer]++
	c.open.verdicts = append(c.open.verdicts, v)
}

// deliver gives a verdict that was held.
func (c *Core) deliver(v verdict) {
	if c.owed[v.peer]--; c.owed[v.peer] == 0 {
		delete(c.owed, v.peer)
	}
	if v.withAck {
		c.toClient(v.peer, ackFrames)
	}
	c.tell(v)
}

func (c *Core) tell(v verdict) {
	if v.err != nil {
		c.totals.Rejected++
	}
	switch {
	case v.answer != nil:
		v.answer(v.err)
	case v.err != nil:
		c.toClient(v.peer, protocol.Reject{Reason: cut(v.err.Error(), longestReason)}.Frames())
	case v.task != nil:
		c.toClient(v.peer, acceptFrames)
	}
}
