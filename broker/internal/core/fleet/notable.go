package fleet

import (
	"cmp"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// A concern is how much a worker needs an operator's attention.
type concern int

const (
	hasLeft concern = iota
	isWell
	isReserved
	isDraining
	isAway
	isFailing
	isDead
	isStuck
	isQuarantined
)

// Notable returns the workers that most need an operator's attention, and those first.
func (f *Fleet) Notable(limit int, lists JobLists) []api.Worker {
	type ranked struct {
		concern concern
		name    string
		worker  *registry.Worker // nil for those of the name that the registry does not have
	}
	first := paging.NewShortlist(limit, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(b.concern, a.concern), strings.Compare(a.name, b.name))
	})
	for w := range f.registry.From("") {
		first.Add(ranked{f.concernFor(w, lists), w.Name, w})
	}
	for _, name := range f.absentNames("", "", "", limit) {
		first.Add(ranked{isAway, name, nil})
	}
	list := []api.Worker{}
	for _, r := range first.Sorted() {
		if r.worker == nil {
			list = append(list, f.viewAbsent(r.name, lists)...)
		} else {
			list = append(list, f.view(r.worker, lists))
		}
	}
	return list[:min(len(list), limit)]
}

func (f *Fleet) concernFor(registered *registry.Worker, lists JobLists) concern {
	switch w, state := f.workers[registered.Peer], f.stateOf(registered); {
	case state == api.WorkerLeft:
		return hasLeft
	case state == api.WorkerDead:
		return isDead
	case state == api.WorkerQuarantined:
		return isQuarantined
	case len(lists.Overruns(w)) > 0:
		return isStuck
	case w.conduct.failures >= failingAfter:
		return isFailing
	case state == api.WorkerDraining:
		return isDraining
	case w.Reserved():
		return isReserved
	}
	return isWell
}
