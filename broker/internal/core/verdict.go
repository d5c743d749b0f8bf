package core

import (
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// longestReason keeps a reject below the size at which the transport may drop it, which
// would pair every later verdict with the wrong job.
const longestReason = 4 << 10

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

// acknowledge answers a client's change in its turn, once it is stored or that is late.
// The protocol has no way to say which.
func (c *Core) acknowledge(peer string) {
	if c.owed[peer] == 0 && c.storeTrouble() != nil {
		c.toClient(peer, ackFrames)
	} else {
		c.withhold(verdict{peer: peer, withAck: true})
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
