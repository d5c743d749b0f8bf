package attempts

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// indexFrom is how many attempts a worker has before they are found through a map.
const indexFrom = 8

// A holder is a worker and its attempts, which may be thousands.
type holder struct {
	worker         *fleet.Worker
	oldest, newest *Attempt
	index          map[protocol.Attempt]*Attempt // nil while there are few
	line           []*Attempt                    // those that wait for a slot, the next one first
	removed        bool
}

func (b *Book) give(w *fleet.Worker, which protocol.Attempt, use *sched.Use) *Attempt {
	h := b.holders[w]
	a := &Attempt{Attempt: which, book: b, holder: h, use: use, ahead: use.Ahead(), older: h.newest}
	if a.ahead {
		h.line = append(h.line, a)
	}
	if h.newest == nil {
		h.oldest = a
	} else {
		h.newest.newer = a
	}
	h.newest = a
	w.AddJob()
	switch {
	case h.index != nil:
		h.index[which] = a
	case w.Jobs() > indexFrom:
		h.index = map[protocol.Attempt]*Attempt{}
		for o := h.oldest; o != nil; o = o.newer {
			h.index[o.Attempt] = o
		}
	}
	return a
}

// Free takes an attempt off its worker, if it is on one.
func (b *Book) Free(a *Attempt) {
	h := a.holder
	if h == nil {
		return
	}
	if a.older == nil {
		h.oldest = a.newer
	} else {
		a.older.newer = a.newer
	}
	if a.newer == nil {
		h.newest = a.older
	} else {
		a.newer.older = a.older
	}
	if h.index[a.Attempt] == a {
		delete(h.index, a.Attempt)
	}
	if a.ahead {
		h.leaveLine(a)
	}
	use := a.use
	a.holder, a.use, a.older, a.newer = nil, nil, nil, nil
	h.worker.RemoveJob(use)
	if a.stopped != nil {
		a.stopped()
	}
	b.tidy(h)
}

// tidy forgets a worker that is removed, once its attempts have been dealt with.
func (b *Book) tidy(h *holder) {
	if h.removed && h.oldest == nil {
		delete(b.holders, h.worker)
	}
}

// On returns a worker's attempts, oldest first.
func (b *Book) On(w *fleet.Worker) (all []*Attempt) {
	if h := b.holders[w]; h != nil {
		for a := h.oldest; a != nil; a = a.newer {
			all = append(all, a)
		}
	}
	return all
}

// OldestSent returns when a worker's oldest attempt was sent, or [clock.Forever].
func (b *Book) OldestSent(w *fleet.Worker) time.Duration {
	if a := b.holders[w].oldest; a != nil && a.Sent() {
		return a.sentAt
	}
	return clock.Forever
}

// Meant returns the attempt that a worker means by an ID and a token, or nil. With no token
// that is its oldest with the ID.
func (b *Book) Meant(w *fleet.Worker, which protocol.Attempt) *Attempt {
	h := b.holders[w]
	if which.Token != 0 && h.index != nil {
		if a := h.index[which]; a != nil && a.Sent() {
			return a
		}
		return nil
	}
	for a := h.oldest; a != nil; a = a.newer {
		if a.ID == which.ID && (which.Token == 0 || which.Token == a.Token) && a.Sent() {
			return a
		}
	}
	return nil
}

// WithToken returns the attempt on a worker that has a token, or nil. It looks at the newest first.
func (b *Book) WithToken(w *fleet.Worker, token protocol.Token) *Attempt {
	a := b.holders[w].newest
	for a != nil && a.Token != token {
		a = a.older
	}
	return a
}
