package attempts

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// Credit returns the entry in a run's status for which a done counts, or nil if it counts
// for none. Own is the attempt that the done's sender was known to have, or nil. A job
// belongs to its ID, so a done with no token counts from any connection.
func (b *Book) Credit(r *jobs.Run, token protocol.Token, own *Attempt) *records.Attempt {
	switch {
	case r == nil || !r.Live() || !r.Dispatched() || own != nil && own.run != r:
		return nil
	case token != 0:
		return r.Status().Find(token)
	case own != nil:
		return own.Entry()
	}
	return b.likelySender(r)
}

// likelySender picks the attempt to credit with a done from a new connection.
func (b *Book) likelySender(r *jobs.Run) *records.Attempt {
	current, entries := b.current[r], r.Attempts()
	switch last := len(entries) - 1; {
	case current == nil:
		return &entries[last]
	case !current.Sent():
		return &entries[last-1]
	case current.holder != nil && current.Worker().Can(fleet.Tokens): // it would have given its token
		for i, entry := range slices.Backward(entries) {
			if entry.End.MayRunUnseen() {
				return &entries[i]
			}
		}
	}
	return current.Entry()
}

// EndsCurrent says whether an internal error that is credited to an entry ends the run's
// current attempt. From a new connection it does not if an earlier attempt may still be
// running unseen, since it could be that one's.
func (b *Book) EndsCurrent(r *jobs.Run, entry *records.Attempt, own *Attempt) bool {
	if current := b.current[r]; current == nil || current.Token != entry.Token {
		return false
	}
	return own != nil || !slices.ContainsFunc(r.Attempts(), func(a records.Attempt) bool { return a.End.MayRunUnseen() })
}

// Spend notes that an attempt which was given up has reported an internal error.
func (b *Book) Spend(r *jobs.Run, entry *records.Attempt) {
	if entry.End.MayRunUnseen() && !b.Over(r, entry) {
		e := b.earlierOf(r)
		e.spent = append(e.spent, entry.Token)
	}
}

// Over says whether the broker has had the done of an attempt.
func (b *Book) Over(r *jobs.Run, entry *records.Attempt) bool {
	e := b.earlier[r]
	return entry.End.Reported() || e != nil && slices.Contains(e.spent, entry.Token)
}
