package claims

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/retries"
)

// Join registers a new worker, in place of any that had its connection or its name. It claims
// the jobs that it lists, and the other jobs of those that it replaces are tried again.
func (cs *Claims) Join(f *fleet.Fleet, r *fleet.Registration) *fleet.Worker {
	var dropped, undelivered []*attempts.Attempt
	for old := range f.Replace(r) {
		left := cs.Attempts.On(old.Worker)
		for _, a := range left {
			cs.Orphan(a)
		}
		if old.SameProcess {
			undelivered = left
		} else {
			dropped = append(dropped, left...)
		}
	}
	w := f.Join(r)
	cs.noteNamesake(w)
	cs.Reconcile(w, r.Init)
	cs.Retries.Crashed(w, dropped)
	for _, a := range undelivered {
		cs.Retries.NeverReached(a)
	}
	if !w.Can(fleet.Tokens) {
		cs.hurry(w.Name())
		return w
	}
	for _, run := range cs.Unclaimed(w.Name()) { // from before a restart or a stall
		cs.Retries.TakeBack(cs.Attempts.Current(run), retries.NotThere)
	}
	return w
}

// noteNamesake notes in a worker's attempts that a newcomer has its name too. Any earlier
// namesake's attempts were changed when the next one joined.
func (cs *Claims) noteNamesake(newcomer *fleet.Worker) {
	w := newcomer.Namesake()
	// One that has been silent since a stall may be the newcomer's own old connection.
	if w == nil || w.Heard() <= cs.Clock.StalledAt() {
		return
	}
	for _, a := range cs.Attempts.On(w) {
		if a.Current() && a.Entry().SoleName {
			w.Sign(a.Entry())
			cs.Table.Save(a.Run())
		}
	}
}

// Left deals with the jobs of a worker that has said bye.
func (cs *Claims) Left(w *fleet.Worker) {
	for _, a := range cs.Attempts.On(w) {
		cs.Retries.GiveBack(a, "The worker "+clip.Quote(w.Name())+" left.")
	}
}

// Silent deals with the jobs of a worker that was removed for its silence.
func (cs *Claims) Silent(s fleet.Silence) {
	left := cs.Attempts.On(s.Worker)
	for _, a := range left {
		if s.BrokersOwn {
			cs.Orphan(a)
		} else {
			cs.Retries.Lose(a, "The worker "+s.Mention+" went silent.", len(left) > 1)
		}
	}
	if s.HasRejoined {
		cs.hurry(s.Name())
	}
}
