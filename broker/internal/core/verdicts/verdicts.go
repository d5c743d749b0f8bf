// Package verdicts owns the answers that clients are waiting for. A verdict is the accept or
// the reject of one eval. Verdicts carry no ID, so each client gets them in the order of its evals.
package verdicts

import (
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/commit"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// longestReason keeps a reject below the size at which the transport may drop it, which
	// would pair every later verdict with the wrong job.
	longestReason = 4 << 10
	// ackWait is how long the ack of a freeze or an unfreeze waits for its commit. ReCodEx
	// allows 100 ms for that ack, connecting included.
	ackWait = 40 * time.Millisecond
)

var (
	ackFrames    = protocol.Ack{}.Frames()
	acceptFrames = protocol.Accept{}.Frames()
)

// A Verdict is the answer to one eval.
type Verdict struct {
	Peer     string
	By       env.Caller
	Answer   func(error) // in place of a peer, for a job that came over HTTP
	Err      error       // why the job is rejected, or nil
	Run      *jobs.Run   // nil for a reject
	New      bool        // this eval made the run, and did not just repeat it
	Previous *jobs.Run   // the run of the ID that a new one replaces, or nil
}

// An owed answer is a verdict or, if it has neither a run nor an error, only an ack.
type owed struct {
	Verdict
	withAck bool
	since   time.Duration
}

// Verdicts is the answers that wait for a commit, or behind one that does.
type Verdicts struct {
	*env.Env
	queue            *commit.Queue[owed]
	count            map[string]int // by client
	accept, withdraw func(Verdict)
}

// New returns Verdicts that owe nothing. Each new run goes to accept when it is stored, or to
// withdraw when it cannot be stored in time, just before its client is told.
func New(e *env.Env, accept, withdraw func(Verdict)) *Verdicts {
	vs := &Verdicts{Env: e, count: map[string]int{}, accept: accept, withdraw: withdraw}
	vs.queue = commit.NewQueue(e.Commit, commit.Verdicts, vs.stored)
	return vs
}

// Give answers an eval: with an ack at once, and with the verdict as soon as that is true.
// The ReCodEx broker gives each verdict before the next ack. So an eval that follows an
// unanswered one on its connection waits for both its answers.
func (vs *Verdicts) Give(v Verdict) {
	behind := v.Answer == nil && vs.Owes(v.Peer)
	if v.Answer == nil && !behind {
		vs.Out.ToClient(v.Peer, ackFrames)
	}
	if behind || v.Err == nil && v.Run.Durability() < jobs.Stored {
		vs.owe(owed{Verdict: v, withAck: behind})
	} else {
		vs.tell(v)
	}
}

// Acknowledge answers a freeze or an unfreeze in its turn, once it is stored or has waited
// for ackWait. The protocol has no way to say which.
func (vs *Verdicts) Acknowledge(peer string) {
	if !vs.Owes(peer) && vs.Commit.Trouble() != nil {
		vs.Out.ToClient(peer, ackFrames)
		return
	}
	peer = strings.Clone(peer)
	vs.owe(owed{Verdict: Verdict{Peer: peer}, withAck: true})
	vs.Clock.After(ackWait, func() { vs.hurryAcks(peer) })
}

// hurryAcks gives a client its overdue acks without their commit, and the rejects that
// only waited behind them. It stops at an eval whose verdict depends on a commit.
func (vs *Verdicts) hurryAcks(peer string) {
	if !vs.Owes(peer) {
		return
	}
	blocked := false
	vs.queue.Take(func(o owed) bool {
		if blocked || o.Peer != peer {
			return false
		}
		blocked = o.Err == nil && (o.Run != nil || vs.Clock.Now() < o.since+ackWait)
		if !blocked {
			vs.pay(o)
		}
		return !blocked
	})
}

// Owes says whether a client waits for an answer.
func (vs *Verdicts) Owes(peer string) bool { return vs.count[peer] > 0 }

// Due returns when the oldest answer will be late.
func (vs *Verdicts) Due() time.Duration {
	if oldest := vs.queue.Oldest(); oldest != nil {
		return oldest.since + vs.Config.Store.MaxLag
	}
	return clock.Forever
}

// RejectUnstored gives every answer now. The runs that waited for their commit are
// withdrawn, the newest first, since it may refer to older ones.
func (vs *Verdicts) RejectUnstored(why error) {
	all := vs.queue.TakeAll()
	for _, o := range slices.Backward(all) {
		if o.New {
			vs.withdraw(o.Verdict)
		}
	}
	for _, o := range all {
		if o.Run != nil && o.Run.Durability() < jobs.Stored {
			o.Err = why
		}
		vs.pay(o)
	}
}

func (vs *Verdicts) owe(o owed) {
	o.since = vs.Clock.Now()
	vs.count[o.Peer]++
	vs.queue.Add(o)
}

func (vs *Verdicts) stored(o owed) {
	if o.New {
		vs.accept(o.Verdict)
	}
	vs.pay(o)
}

func (vs *Verdicts) pay(o owed) {
	if left := vs.count[o.Peer] - 1; left > 0 {
		vs.count[o.Peer] = left
	} else {
		delete(vs.count, o.Peer)
	}
	if o.withAck {
		vs.Out.ToClient(o.Peer, ackFrames)
	}
	vs.tell(o.Verdict)
}

func (vs *Verdicts) tell(v Verdict) {
	if v.Err != nil {
		vs.Tally.Rejected++
	}
	switch {
	case v.Answer != nil:
		v.Answer(v.Err)
	case v.Err != nil:
		reject := protocol.Reject{Reason: clip.To(v.Err.Error(), longestReason)}
		if vs.Network.SaidHello(v.Peer) {
			reject.Code = refusal.Code(v.Err)
		}
		vs.Out.ToClient(v.Peer, reject.Frames())
	case v.Run != nil:
		vs.Out.ToClient(v.Peer, acceptFrames)
	}
}
