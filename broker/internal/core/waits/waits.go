// Package waits owns the clients that wait for outcomes. When such a client is itself a
// running job, that job lends its slot meanwhile, and this package keeps track of the loan.
package waits

import (
	"container/list"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol"
)

// life is how long a wait lasts unless its client repeats it.
const life = 10 * time.Second

// A Lender is an attempt that can give back its slot.
type Lender interface{ Lend(lent bool) }

// Waits is the waiting clients and the loans.
type Waits struct {
	*env.Env
	waiters map[waiterKey]*waiter
	byRun   map[*jobs.Run]*list.List // of *waiter, oldest first
	loans   map[Lender]*children
}

type waiterKey struct {
	peer string
	run  *jobs.Run
}

type waiter struct {
	waiterKey
	lenders []Lender
	expiry  *clock.Timer
	inList  *list.Element
}

// children are the runs for which one attempt lends its slot, in the order of their arrival.
// It may wait for one on several connections.
type children = btree.Map[uint64, []*waiter]

// New returns Waits with no one waiting.
func New(e *env.Env) *Waits {
	return &Waits{Env: e, waiters: map[waiterKey]*waiter{}, byRun: map[*jobs.Run]*list.List{}, loans: map[Lender]*children{}}
}

// Add answers a client when a run's outcome is stored, which may be at once. The lenders give
// back their slots until then.
func (ws *Waits) Add(peer string, r *jobs.Run, lenders []Lender) {
	if r.Phase() == jobs.Finished {
		ws.Out.ToClient(peer, outcome(r).Frames())
		return
	}
	w := ws.waiters[waiterKey{peer, r}]
	if w == nil && len(ws.waiters) >= ws.Config.Limits.Waiters {
		why := fmt.Sprintf("%d clients wait for outcomes already (limits.waiters)", len(ws.waiters)) // An older client reads these words.
		ws.Out.ToClient(peer, protocol.Outcome{ID: r.ID(), State: protocol.Unknown, Message: why, Code: protocol.RejectLimit}.Frames())
		return
	}
	if w == nil {
		w = ws.newWaiter(strings.Clone(peer), r)
	}
	ws.Clock.Rearm(&w.expiry, life, func() { ws.dismiss(w) })
	for _, lender := range lenders {
		ws.lend(lender, w)
	}
}

// Refuse tells a client why it cannot wait for a job.
func (ws *Waits) Refuse(peer, id string, why error) {
	ws.Out.ToClient(peer, protocol.Outcome{ID: id, State: protocol.Unknown, Message: why.Error()}.Frames())
}

func (ws *Waits) newWaiter(peer string, r *jobs.Run) *waiter {
	w := &waiter{waiterKey: waiterKey{peer, r}}
	if ws.byRun[r] == nil {
		ws.byRun[r] = list.New()
	}
	ws.waiters[w.waiterKey], w.inList = w, ws.byRun[r].PushBack(w)
	return w
}

func outcome(r *jobs.Run) protocol.Outcome {
	if !r.Accepted() {
		return protocol.Outcome{ID: r.ID(), State: protocol.Unknown, Message: "The job was not accepted."}
	}
	s := r.Status()
	o := protocol.Outcome{ID: r.ID(), State: s.State.Name(), Message: s.Message, Result: s.Result, Cut: s.ResultCut}
	if s.Dropped != "" { // what is left of the result is its empty start
		o.Message, o.Cut = strings.TrimSpace(s.Message+" "+s.Dropped), true
	}
	return o
}

func (ws *Waits) of(r *jobs.Run) (waiters []*waiter) {
	if all := ws.byRun[r]; all != nil {
		for e := all.Front(); e != nil; e = e.Next() {
			waiters = append(waiters, e.Value.(*waiter))
		}
	}
	return waiters
}

// Answer tells all who wait for a run how it has ended.
func (ws *Waits) Answer(r *jobs.Run) {
	for _, w := range ws.of(r) {
		// Its key may have been revoked, or bound to another tenant, since it began to wait.
		if client := ws.Network.Client(w.peer); !client.Revoked && client.Sees(r.Spec().Tenant) {
			ws.Out.ToClient(w.peer, outcome(r).Frames())
		}
		ws.dismiss(w)
	}
}

func (ws *Waits) dismiss(w *waiter) {
	ws.Clock.Stop(w.expiry)
	delete(ws.waiters, w.waiterKey)
	all := ws.byRun[w.run]
	all.Remove(w.inList)
	if all.Len() == 0 {
		delete(ws.byRun, w.run)
	}
	ws.endLoans(w)
}
