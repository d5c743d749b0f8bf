package reservations

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// list tells a worker of all its reservations, if it wants to know.
func (rs *Reservations) list(w *fleet.Worker) {
	if !w.Profile().Meets(records.ReservationsFeature) {
		return
	}
	var m protocol.Reservations
	for _, r := range rs.byWorker[w.Name()] {
		m.Names = append(m.Names, r.Name)
	}
	w.Send(m)
}

// NameFor returns the reservation that a worker is told with a run. It is empty for one that has
// ended, since the worker would never hear of that end again.
func (rs *Reservations) NameFor(run *jobs.Run, w *fleet.Worker) string {
	if r := rs.of(run); r != nil && w.Profile().Meets(records.ReservationsFeature) {
		return r.Name
	}
	return ""
}
