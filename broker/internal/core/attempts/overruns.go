package attempts

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Overruns returns the attempts that have timed out or been cancelled, and that a worker has not stopped.
func (b *Book) Overruns(w *fleet.Worker) (overruns []api.Overrun) {
	for _, a := range b.On(w) {
		if a.Current() || a.Run() == nil {
			continue
		}
		if e := a.Entry(); e != nil && (e.End == records.EndTimedOut || e.End == records.EndCancelled) {
			overruns = append(overruns, api.Overrun{Job: a.ID, Status: e.End.String(), EndedAt: e.Ended.UTC()})
		}
	}
	return overruns
}

// Stuck says whether a worker has an overrun, and cannot be told to stop it.
func (b *Book) Stuck(w *fleet.Worker) bool { return !w.Can(fleet.Cancels) && len(b.Overruns(w)) > 0 }
