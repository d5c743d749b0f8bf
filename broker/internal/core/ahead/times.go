package ahead

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
)

// Several dones may come in one message, so the time of a done is not that of its job's end.
// A job that was held ahead is therefore recorded from the end of the job whose slot it got, for
// as long as its worker says. The record then never shows more jobs at once than there are slots.

// begin gives an attempt that is ahead the slot that has been free for longest.
func (ls *Lines) begin(l *line, a *attempts.Attempt) {
	if !a.Ahead() {
		return
	}
	ls.attempts.Begin(a)
	if len(l.freed) == 0 {
		return
	}
	freed := slices.MinFunc(l.freed, time.Time.Compare)
	i := slices.Index(l.freed, freed)
	l.freed = slices.Delete(l.freed, i, i+1)
	if a.Current() && a.SentAhead() {
		sent := ls.Clock.Wall().Add(a.SentAt() - ls.Clock.Now())
		a.Entry().Started = slices.MaxFunc([]time.Time{sent, freed}, time.Time.Compare)
	}
}

// end notes when an attempt's slot came free.
func (ls *Lines) end(l *line, a *attempts.Attempt, took time.Duration) {
	ended := ls.Clock.Wall()
	if a.Current() && a.SentAhead() {
		started := a.Entry().Started
		ended = started.Add(min(took, ended.Sub(started)))
		a.SetEnded(ended)
	}
	l.freed = append(l.freed, ended)
}
