package worker

import (
	"context"
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// A unitLocks keeps two handlers from having the same unit. A broker can give one out
// twice when it has taken back a job whose run was still on its way, or when it has no
// more use for a job that has not stopped yet.
type unitLocks struct {
	taken map[unit]bool
	held  []*attempt // those that wait for units, oldest first
}

type unit struct{ resource, name string }

func unitsOf(run protocol.Run) (units []unit) {
	for resource, names := range run.Units {
		for _, name := range names {
			units = append(units, unit{resource, name})
		}
	}
	return units
}

// take gives an attempt all of its units, or else none.
func (l *unitLocks) take(a *attempt) bool {
	if slices.ContainsFunc(a.units, func(u unit) bool { return l.taken[u] }) {
		return false
	}
	for _, u := range a.units {
		l.taken[u] = true
	}
	a.hasUnits = true
	return true
}

// acquire closes a.granted, now or once the attempt has its units.
func (l *unitLocks) acquire(a *attempt) {
	a.granted = make(chan struct{})
	if l.take(a) {
		close(a.granted)
	} else {
		l.held = append(l.held, a)
	}
}

// awaitUnits is for the attempt's own goroutine. It is false if ctx ends first.
func (a *attempt) awaitUnits(ctx context.Context) bool {
	select {
	case <-a.granted:
		return true
	case <-ctx.Done():
		return false
	}
}

// release is for an attempt that has ended, whether or not it got its units.
func (l *unitLocks) release(ended *attempt) {
	if ended.hasUnits {
		for _, u := range ended.units {
			delete(l.taken, u)
		}
	}
	var still []*attempt
	for _, a := range l.held {
		switch {
		case a == ended:
		case l.take(a):
			close(a.granted)
		default:
			still = append(still, a)
		}
	}
	l.held = still
}
