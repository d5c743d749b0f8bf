package views

import (
	"math"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// listedMessage bounds each message in a list of jobs.
const listedMessage = 1024

// Jobs lists the live jobs that meet a filter: those in one state oldest first, and all of them
// newest first. Finished ones are listed from the archive. Next is the cursor to go on from,
// or 0 at the end. One call looks at a bounded number of jobs, so a page may be short and not the last.
func (v *Views) Jobs(f api.Filter, cursor uint64, limit int) (page []api.Job, next uint64) {
	listed, next := v.LiveJobs(f, cursor, limit, f.State == "")
	page = make([]api.Job, len(listed))
	for i, l := range listed {
		page[i] = l.Job
	}
	return page, next
}

// A Listed is a job in a list, with its place in the order of arrival.
type Listed struct {
	Seq     uint64
	Request records.Request
	api.Job
}

// LiveJobs is [Views.Jobs] in either order, for merging with a list from the archive.
func (v *Views) LiveJobs(f api.Filter, cursor uint64, limit int, newestFirst bool) (page []Listed, next uint64) {
	var lists []*jobs.Index
	if f.State == "" || f.State == protocol.Queued {
		lists = append(lists, v.of.Table.Queued())
	}
	if f.State == "" || f.State == protocol.Running {
		lists = append(lists, v.of.Table.Running())
	}
	budget := 2 * clock.RoundBudget
	for seq, r := range paging.Merged(lists, cursor, newestFirst) {
		if budget == 0 || len(page) == limit {
			return page, seq
		}
		budget--
		if meets(r, f) {
			page = append(page, Listed{seq, r.Request(), summary(r, listedMessage)})
		}
	}
	return page, 0
}

// Archived returns a run from the archive as a list shows it. With whole, it also has its
// headers, its payload and its result. It needs no core, so any goroutine may call it.
func Archived(f records.Finished, whole bool) (api.Job, error) {
	status, err := records.DecodeStatus(f.Status)
	if err != nil {
		return api.Job{}, err
	}
	spec := &specs.Spec{ClassName: f.Class, Options: protocol.Options{Tenant: f.Tenant, Batch: f.Batch, Priority: f.Priority}}
	r := jobs.FromArchive(f.Seq, f.Request, status, spec)
	if whole {
		return details(r), nil
	}
	return summary(r, listedMessage), nil
}

func meets(r *jobs.Run, f api.Filter) bool {
	switch {
	case f.State != "" && f.State != r.Shown().Name(),
		f.Tenant != "" && f.Tenant != r.Spec().Tenant,
		f.Batch != "" && f.Batch != r.Spec().Batch,
		!f.Since.IsZero() && r.Request().Time().Before(f.Since),
		!f.Until.IsZero() && !r.Request().Time().Before(f.Until),
		f.After != "" && !(r.Spec().Dependant && slices.Contains(graph.Predecessors(r.Named()), f.After)),
		f.Class != "" && f.Class != r.Spec().ClassName,
		f.Worker != "" && !slices.ContainsFunc(r.Begun(), func(a records.Attempt) bool { return a.Worker == f.Worker }),
		!sched.MatchPattern(f.ID, r.ID()),
		!endedAs(r.Attempts(), f):
		return false
	}
	return len(f.Headers) == 0 || specs.ContainsAll(r.Request().Headers(nil), f.Headers)
}

// endedAs says whether the latest attempt has ended in the way that a filter asks for, if it asks.
func endedAs(attempts []records.Attempt, f api.Filter) bool {
	var last records.Attempt
	if len(attempts) > 0 {
		last = attempts[len(attempts)-1]
	}
	u := last.Usage()
	return (f.ExitCode == nil || u.Measured && u.Signal == 0 && u.ExitCode == *f.ExitCode) &&
		(f.Signal == 0 || u.Signal == f.Signal) && (f.EndedBy == "" || last.EndedBy() == f.EndedBy)
}

func attemptView(a *records.Attempt, number int, messageBytes int64) api.Attempt {
	u := a.Usage()
	view := api.Attempt{
		Number: number, Worker: a.Worker, Address: a.Address, StartedAt: a.Started.UTC(), EndedAt: a.Ended.UTC(), Status: a.End.String(),
		Counted: a.Counted, Message: clip.Noted(a.Message, messageBytes, "in this list"), Units: a.Units,
		Signal: u.Signal, CPUSeconds: u.CPU.Seconds(), PeakMemory: u.PeakMemory, Limit: a.EndedBy(),
	}
	if u.Measured && u.Signal == 0 {
		view.ExitCode = &u.ExitCode
	}
	return view
}

func summary(r *jobs.Run, messageBytes int64) api.Job {
	view := api.Job{
		ID: r.ID(), State: r.Shown().Name(), Class: r.Spec().ClassName, Tenant: r.Spec().Tenant, Priority: r.Priority(), Batch: r.Spec().Batch,
		SubmittedAt: r.Request().Time(), Attempts: []api.Attempt{},
	}
	for i := range r.Begun() {
		view.Attempts = append(view.Attempts, attemptView(&r.Attempts()[i], r.Status().Omitted+i+1, messageBytes))
	}
	if len(view.Attempts) > 0 {
		view.Worker = r.Status().Decisive().Worker
	}
	switch {
	case r.Shown().Final():
		view.Message, view.FinishedAt = clip.Noted(r.Status().Message, messageBytes, "in this list"), r.Status().Finished.UTC()
	case r.Shown() != records.Queued:
	case r.Phase() == jobs.Finishing:
		view.Waiting = &api.Waiting{Reason: "Its outcome is being stored."}
	default:
		view.Waiting = &api.Waiting{Reason: r.Gate().Why(r)}
	}
	return view
}

// Job returns all that is known of the latest run of an ID.
func (v *Views) Job(id string) (api.Job, error) {
	r, err := v.of.History.Get(id)
	if err != nil {
		return api.Job{}, err
	}
	view := details(r)
	view.Progress, view.Holders = v.of.Progress.Steps(r), v.of.Outputs.Holders(r)
	if gate, explains := r.Gate().(gates.Explainer); explains {
		gate.Explain(r, view.Waiting)
	}
	if halt := v.env.Mode.WhyNotPlacing(); halt != "" && view.Waiting != nil && view.Waiting.Position == 0 {
		view.Waiting.Reason += " " + halt
		view.Waiting.EstimatedStart = nil
	}
	view.Unclaimed = r.Phase() == jobs.Unclaimed
	v.addRelatives(r, &view)
	return view, nil
}

// details returns all that a run's own records say.
func details(r *jobs.Run) api.Job {
	view, named := summary(r, math.MaxInt32), r.Named()
	view.Headers, view.Payload, view.Parent, view.Files = r.Request().Headers(nil), r.Request().Payload(nil), named.Parent, named.Files
	view.Changes, view.ChangesCut = Changes(r.Status()), r.Status().ChangesCut
	if !r.Shown().Final() {
		return view
	}
	s := r.Status()
	view.Result, view.ResultCut, view.ResultGone = s.Result, s.ResultCut, s.Dropped
	if s.Output.Sum != "" {
		view.Output = new(s.Output)
	}
	return view
}

// Changes returns who has changed a run.
func Changes(s *records.Status) (list []api.Change) {
	for _, c := range s.Changes {
		change := api.Change{Time: c.Time.UTC(), By: c.By, Action: c.Action.String()}
		if c.Action == records.ActionPriority {
			change.Priority = &c.Priority
		}
		list = append(list, change)
	}
	return list
}

// JobState returns the state of the latest accepted run of an ID.
func (v *Views) JobState(id string) protocol.State {
	if r := v.of.History.Find(id); r != nil && r.Accepted() {
		return r.Shown().Name()
	}
	return protocol.Unknown
}

func (v *Views) addRelatives(r *jobs.Run, view *api.Job) {
	view.Dependants, view.Awaits = links(v.of.Graph.Dependants(r)), links(slices.Collect(v.of.Attempts.Awaited(r, 0)))
	if r.Live() {
		view.After = links(v.of.Graph.After(r))
		return
	}
	for _, id := range graph.Predecessors(r.Named()) { // its ties are gone, so each ID stands for its latest run
		link := api.Link{ID: id, State: protocol.Unknown}
		if before := v.of.History.Find(id); before != nil {
			link.State = before.Shown().Name()
		}
		view.After = append(view.After, link)
	}
}

func links(runs []*jobs.Run) []api.Link {
	var list []api.Link
	for _, r := range runs {
		if r.Phase() != jobs.Gone {
			list = append(list, api.Link{ID: r.ID(), State: r.Shown().Name()})
		}
	}
	return list
}
