package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// Counts returns how many workers are in each state, including those that have departed lately.
func (f *Fleet) Counts() map[api.WorkerState]int {
	counts := map[api.WorkerState]int{api.WorkerIdle: 0, api.WorkerBusy: 0, api.WorkerDraining: 0, api.WorkerQuarantined: 0}
	maps.Copy(counts, f.states)
	counts[api.WorkerDead], counts[api.WorkerLeft] = f.registry.Departed()
	return counts
}

// JobLists says which jobs workers have, which the fleet itself does not know.
type JobLists interface {
	// On returns the IDs of the jobs on a connected worker.
	On(*Worker) []string
	// Unclaimed returns the IDs of the jobs that an absent worker is expected to bring back.
	Unclaimed(name string) []string
	// SoleOutputs counts the outputs that a draining worker has yet to hand over.
	SoleOutputs(*Worker) int
}

// List returns the workers in a state, or with "" in any, by name and from a name on.
// Next is the name to go on from, or "" at the end. Namesakes stay on one page.
func (f *Fleet) List(state api.WorkerState, from string, limit int, lists JobLists) (page []api.Worker, next string) {
	page, limit = []api.Worker{}, max(limit, 1)
	for w := range f.registry.From(from) {
		if state != "" && state != f.stateOf(w) {
			continue
		}
		if len(page) >= limit && page[len(page)-1].Name != w.Name {
			next = w.Name
			break
		}
		page = append(page, f.view(w, lists))
	}
	if state != "" && state != api.WorkerDraining {
		return page, next
	}
	for _, name := range f.absentNames(from, next, limit+1) {
		page = append(page, viewAbsent(name, lists))
	}
	slices.SortStableFunc(page, func(a, b api.Worker) int { return strings.Compare(a.Name, b.Name) })
	for i := limit; i < len(page); i++ {
		if page[i].Name != page[i-1].Name {
			return page[:i], page[i].Name
		}
	}
	return page, next
}

// ListNamed returns the workers with a name.
func (f *Fleet) ListNamed(name string, lists JobLists) (list []api.Worker, err error) {
	for _, w := range f.registry.Named(name) {
		list = append(list, f.view(w, lists))
	}
	switch {
	case list != nil:
		return list, nil
	case f.cordons.drained(name):
		return []api.Worker{viewAbsent(name, lists)}, nil
	}
	return nil, f.Unknown(name)
}

// absentNames returns the first names in [from, to) that only a drain remembers. An empty to is the end.
func (f *Fleet) absentNames(from, to string, limit int) []string {
	first := paging.NewShortlist(limit, strings.Compare)
	for key, c := range f.cordons.byWorker {
		name := strings.TrimPrefix(key, nameKey)
		if c.Drained && name >= from && (to == "" || name < to) && len(f.registry.Named(name)) == 0 {
			first.Add(name)
		}
	}
	return first.Sorted()
}

// viewAbsent lists a drained worker that is away. Otherwise it would come back one day and
// take no jobs, for a reason that no one could see.
func viewAbsent(name string, lists JobLists) api.Worker {
	return api.Worker{
		Name: name, State: api.WorkerDraining, Drained: true, Headers: []string{}, Running: append([]string{}, lists.Unclaimed(name)...),
		Reason: "An operator drained it. It is not connected.",
	}
}

func (f *Fleet) stateOf(w *registry.Worker) api.WorkerState {
	switch {
	case w.Departure == nil:
		return f.workers[w.Peer].state
	case w.Departure.Left:
		return api.WorkerLeft
	}
	return api.WorkerDead
}

func (f *Fleet) view(w *registry.Worker, lists JobLists) api.Worker {
	view := api.Worker{
		Name: w.Name, State: f.stateOf(w), Protocol: dialectOf(protocol.Init{Instance: w.Instance}).name(), HWGroup: w.Profile.HWGroup,
		Slots: w.Profile.Slots, Running: []string{},
		JoinedAt: w.Joined.UTC(), SeenAt: f.Clock.WallAt(w.Heard), Resources: capacity(w.Profile), Drained: f.cordons.drained(w.Name),
	}
	view.Headers, view.Features = records.SplitFeatures(w.Profile.Headers)
	if w.Departure == nil {
		connected := f.workers[w.Peer]
		view.SoleOutputs = lists.SoleOutputs(connected)
		view.Running = append(view.Running, lists.On(connected)...)
		connected.addActivity(&view)
		return view
	}
	view.DepartedAt, view.Reason = w.Departure.Time.UTC(), w.Departure.Reason
	if view.Drained {
		view.Reason += " It stays drained."
	}
	return view
}

func (w *Worker) addActivity(view *api.Worker) {
	view.Load, view.Address = w.load, w.address
	for _, r := range w.registered.Reservations() {
		view.Reservations = append(view.Reservations, r.Name)
	}
	if len(view.Resources) > 0 {
		view.Used = map[string]protocol.Amount{}
		for name := range view.Resources {
			view.Used[name] = w.registered.Used(name)
		}
	}
	switch drained, quarantine := w.fleet.cordons.of(w); {
	case drained:
		view.Reason = "An operator drained it."
	case w.condition.leaving && w.condition.trouble != "":
		view.Reason = "It takes no jobs for now: " + w.condition.trouble
	case w.condition.leaving:
		view.Reason = "It is shutting down."
	case quarantine != nil:
		view.Reason, view.Until = quarantine.Reason, quarantine.Until.UTC()
	case w.conduct.failures >= failingAfter:
		view.Reason = fmt.Sprintf("Its last %d jobs ended in internal errors.", w.conduct.failures)
	}
}

// Obstacle says in a word or two what keeps a capable worker from starting a job.
func (w *Worker) Obstacle() string {
	switch {
	case w.condition.unreachable:
		return "unreachable"
	case !w.TakesJobs():
		return string(w.state)
	case w.condition.unconfirmed:
		return "still registering"
	case w.condition.resting:
		return "resting after failures"
	case w.member.Held():
		return "kept for a large job"
	case w.Reserved():
		return "reserved"
	}
	return string(w.state)
}
