package core

import (
	"iter"
	"math"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/tidwall/btree"
)

// listedMessage bounds each message in a list of jobs.
const listedMessage = 1024

// Jobs lists the jobs that meet a filter: queued or running ones oldest first, and
// otherwise newest first. Next is the cursor to go on from, or 0 at the end. One call
// looks at a bounded number of jobs, so a page may be short and not the last.
func (c *Core) Jobs(f api.Filter, cursor uint64, limit int) (page []api.Job, next uint64) {
	lists, newestFirst := []*btree.Map[uint64, *task]{&c.finished}, true
	switch f.State {
	case "":
		lists = append(lists, &c.queued, &c.running)
	case protocol.Queued:
		lists[0], newestFirst = &c.queued, false
	case protocol.Running:
		lists[0], newestFirst = &c.running, false
	default:
	}
	page, budget := []api.Job{}, 2*roundBudget
	for seq, t := range merged(lists, cursor, newestFirst) {
		if budget--; budget < 0 || len(page) == limit {
			return page, seq
		}
		if c.meets(t, f) {
			page = append(page, c.summary(t, listedMessage))
		}
	}
	return page, 0
}

// merged yields the entries of several lists in the order of their keys, from a key
// on. The key 0 stands for the start.
func merged[T any](lists []*btree.Map[uint64, T], from uint64, backwards bool) iter.Seq2[uint64, T] {
	if backwards && from == 0 {
		from = math.MaxUint64
	}
	return func(yield func(uint64, T) bool) {
		for {
			var key uint64
			var value T
			take := func(k uint64, v T) bool {
				if key == 0 || backwards == (k > key) {
					key, value = k, v
				}
				return false
			}
			for _, list := range lists {
				if backwards {
					list.Descend(from, take)
				} else {
					list.Ascend(from, take)
				}
			}
			if key == 0 || !yield(key, value) {
				return
			}
			if from = key + 1; backwards {
				from = key - 1
			}
		}
	}
}

func (c *Core) meets(t *task, f api.Filter) bool {
	switch {
	case f.State != "" && f.State != t.shown.Name(),
		f.Tenant != "" && f.Tenant != t.kind.Tenant,
		f.Class != "" && f.Class != t.kind.className,
		f.Worker != "" && !slices.ContainsFunc(t.attempts(), func(a job.Attempt) bool { return a.Worker == f.Worker }),
		!matches(f.ID, t.id):
		return false
	case len(f.Headers) > 0:
		c.scratch = t.request.Headers(c.scratch[:0])
		return containsAll(c.scratch, f.Headers)
	}
	return true
}

func (c *Core) summary(t *task, messageBytes int64) api.Job {
	view := api.Job{
		ID: t.id, State: t.shown.Name(), Class: t.kind.className, Tenant: t.kind.Tenant, Priority: t.priority(),
		SubmittedAt: t.request.Time(), Attempts: []api.Attempt{},
	}
	for _, a := range t.attempts() {
		view.Worker = t.status.Decisive().Worker
		view.Attempts = append(view.Attempts, api.Attempt{
			Worker: a.Worker, StartedAt: a.Started.UTC(), EndedAt: a.Ended.UTC(), Status: a.End.String(),
			Counted: a.Counted, Message: cut(a.Message, messageBytes), Units: a.Units,
		})
	}
	if t.shown.Final() {
		view.Message, view.FinishedAt = cut(t.status.Message, messageBytes), t.status.Finished.UTC()
	}
	if t.shown == job.Queued {
		view.Waiting = &api.Waiting{Reason: c.whyWaiting(t)}
	}
	return view
}

// Job returns all that is known of the latest run of an ID.
func (c *Core) Job(id string) (api.Job, error) {
	t, err := c.find(id)
	if err != nil {
		return api.Job{}, err
	}
	view := c.summary(t, math.MaxInt32)
	view.Headers, view.Payload, view.Progress = t.request.Headers(nil), t.request.Payload(nil), t.steps()
	if t.shown == job.Queued {
		c.explainWait(t, view.Waiting)
	}
	if t.shown.Final() {
		view.Result = t.status.Result
	}
	if t.shown == job.Succeeded && t.status.Output.Sum != "" {
		view.Output = new(t.status.Output)
	}
	if o := t.tied().output; o != nil {
		for _, w := range o.holders {
			view.Holders = append(view.Holders, w.Name)
		}
	}
	c.addRelatives(t, &view)
	return view, nil
}

func (c *Core) addRelatives(t *task, view *api.Job) {
	named, _ := tiesOf(t.request.Meant(nil))
	view.Parent = named.Parent
	dependants := t.tied().dependants
	view.Dependants, view.Awaits = links(dependants[:min(len(dependants), shownDependants)]), links(t.awaited())
	if view.After = links(t.tied().after); t.live() {
		return
	}
	for _, id := range named.After {
		link := api.Link{ID: id, State: protocol.Unknown}
		if before := c.jobs[id]; before != nil {
			link.State = before.shown.Name()
		}
		view.After = append(view.After, link)
	}
}

func links(tasks []*task) []api.Link {
	var list []api.Link
	for _, t := range tasks {
		if !t.gone {
			list = append(list, api.Link{ID: t.id, State: t.shown.Name()})
		}
	}
	return list
}
