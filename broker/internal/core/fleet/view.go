package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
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
	if f.roster.awayCount > 0 {
		counts[api.WorkerAway] = f.roster.awayCount
	}
	return counts
}

// JobLists says which jobs workers have, which the fleet itself does not know.
type JobLists interface {
	// On returns the IDs of the jobs on a connected worker.
	On(*Worker) []string
	// Overruns returns those of them that have timed out or been cancelled.
	Overruns(*Worker) []api.Overrun
	// Unclaimed returns the IDs of the jobs that an absent worker is expected to bring back.
	Unclaimed(name string) []string
	// SoleOutputs counts the outputs that a draining worker has yet to hand over, and says why it cannot, if so.
	SoleOutputs(*Worker) (count int, obstacle string)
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
	for _, name := range f.absentNames(state, from, next, limit+1) {
		page = append(page, f.viewAbsent(name, lists)...)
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
	if list = append(list, f.viewAbsent(name, lists)...); list == nil {
		return nil, f.Unknown(name)
	}
	return list, nil
}

// absentNames returns the first names in [from, to) of the workers in a state that the registry
// does not have: those that are away, and those that only a drain remembers. An empty to is the end.
func (f *Fleet) absentNames(state api.WorkerState, from, to string, limit int) []string {
	first := paging.NewShortlist(limit, strings.Compare)
	consider := func(name string) {
		if name >= from && (to == "" || name < to) {
			first.Add(name)
		}
	}
	if state == "" || state == api.WorkerAway {
		for _, name := range f.roster.away.Keys() {
			consider(name)
		}
	}
	if state == "" || state == api.WorkerDraining {
		for key, c := range f.cordons.byWorker {
			name := strings.TrimPrefix(key, nameKey)
			isAway := len(f.roster.awayNamed(name)) > 0
			if c.Drained && (len(f.known(name)) == 0 || isAway && state != "") {
				consider(name)
			}
		}
	}
	return first.Sorted()
}

// viewAbsent lists the workers with a name that are away. It also lists a drained one that is known
// only by name. Otherwise that would come back one day and take no jobs, for a reason that no one could see.
func (f *Fleet) viewAbsent(name string, lists JobLists) (list []api.Worker) {
	for _, w := range f.roster.awayNamed(name) {
		view := described(w)
		view.State, view.Reason = api.WorkerAway, "It has not reconnected since the broker's restart."
		list = append(list, view)
	}
	if f.cordons.drained(name) {
		if len(f.known(name)) == 0 {
			list = []api.Worker{{Name: name, Headers: []string{}, Running: []string{}}}
		}
		for i := range list {
			list[i].State, list[i].Drained, list[i].Reason = api.WorkerDraining, true, "An operator drained it. It is not connected."
		}
	}
	if len(list) > 0 { // namesakes cannot be told apart, so the first stands for all
		list[0].Running = append(list[0].Running, lists.Unclaimed(name)...)
	}
	return list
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

// described returns what a worker has said of itself.
func described(w *registry.Worker) api.Worker {
	view := api.Worker{
		Name: w.Name, Protocol: dialectOf(protocol.Init{Instance: w.Instance}).name(), HWGroup: w.Profile.HWGroup,
		Slots: w.Profile.Slots, Running: []string{}, Resources: capacity(w.Profile),
	}
	view.Headers, view.Features = records.SplitFeatures(w.Profile.Headers)
	return view
}

func (f *Fleet) view(w *registry.Worker, lists JobLists) api.Worker {
	view := described(w)
	view.State, view.JoinedAt, view.SeenAt, view.Drained = f.stateOf(w), w.Joined.UTC(), f.roster.seenAt(w), f.cordons.drained(w.Name)
	if w.Departure == nil {
		connected := f.workers[w.Peer]
		view.SoleOutputs, view.NoHandover = lists.SoleOutputs(connected)
		view.Overruns = lists.Overruns(connected)
		view.Running = append(view.Running, lists.On(connected)...)
		view.SafeToStop = view.Drained && !connected.condition.unconfirmed && len(view.Running)+view.SoleOutputs+len(lists.Unclaimed(w.Name)) == 0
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
	if w.conduct.failures >= failingAfter {
		view.Failures = w.conduct.failures
	}
	drained, quarantine := w.fleet.cordons.of(w)
	if quarantine != nil && !quarantine.Evidence.Since.IsZero() {
		e := quarantine.Evidence
		view.Quarantine = &api.Quarantine{Since: e.Since.UTC(), Failures: e.Failures, Error: e.Error, Jobs: append([]string{}, e.Jobs...)}
	}
	switch {
	case view.SafeToStop:
		view.Reason = "It is drained, and safe to stop."
	case drained:
		view.Reason = "An operator drained it."
	case w.condition.leaving && w.condition.trouble != "":
		view.Reason = "It takes no jobs for now: " + w.condition.trouble
	case w.condition.leaving:
		view.Reason = "It is shutting down."
	case quarantine != nil:
		view.Reason, view.Until = quarantine.Reason, quarantine.Until.UTC()
	case w.condition.unreachable:
		view.Reason = "A job could not be sent to it. It gets no other until it is heard from."
	case view.Failures > 0:
		view.Reason = fmt.Sprintf("Its last %d jobs ended in internal errors.", view.Failures)
	}
	if len(view.Overruns) > 0 {
		view.Reason = strings.TrimSpace(view.Reason + " " + w.whyOverrun(view.Overruns[0]))
	}
}

func (w *Worker) whyOverrun(o api.Overrun) string {
	what := fmt.Sprintf("the job %s, which has timed out.", clip.Quote(o.Job))
	if o.Status == records.EndCancelled.String() {
		what = fmt.Sprintf("the job %s, which was cancelled.", clip.Quote(o.Job))
	}
	if w.Can(Cancels) {
		return "It has yet to stop " + what
	}
	return "It is stuck on " + what + " It cannot be interrupted: wait, or restart it."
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
