package views

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Workers lists the workers in a state, or with "" in any, by name and from a name on.
// Next is the name to go on from, or "" at the end. Namesakes stay on one page.
func (v *Views) Workers(state api.WorkerState, from string, limit int) (page []api.Worker, next string) {
	return v.of.Fleet.List(state, from, limit, jobLists{&v.of})
}

// WorkersNamed returns the workers with a name.
func (v *Views) WorkersNamed(name string) ([]api.Worker, error) {
	return v.of.Fleet.ListNamed(name, jobLists{&v.of})
}

// NotableWorkers returns the workers that most need an operator's attention, and those first.
func (v *Views) NotableWorkers(limit int) []api.Worker {
	return v.of.Fleet.Notable(limit, jobLists{&v.of})
}

// jobLists implements [fleet.JobLists].
type jobLists struct{ *Parts }

func (l jobLists) On(w *fleet.Worker) (ids []string) {
	for _, a := range l.Attempts.On(w) {
		if !a.Ahead() {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

func (l jobLists) Overruns(w *fleet.Worker) []api.Overrun { return l.Attempts.Overruns(w) }

func (l jobLists) Unclaimed(name string) (ids []string) {
	for _, r := range l.Claims.Unclaimed(name) {
		ids = append(ids, r.ID())
	}
	return ids
}

func (l jobLists) SoleOutputs(w *fleet.Worker) (int, string) { return l.Outputs.CountSole(w) }
