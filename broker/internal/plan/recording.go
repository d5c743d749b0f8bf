package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/protocol"
)

// ErrTooManyJobs refuses a period that would take too much memory to replay.
var ErrTooManyJobs = errors.New("limits.plan_jobs")

// A recording is what a replay needs of a period's runs. Its times count from 1970.
type recording struct {
	most    int
	jobs    []*job // in order of arrival
	specs   map[string]*spec
	workers map[workerID]*seenWorker

	waits        timeline.Waits
	unknownWaits int
}

// A spec is what jobs ask of the scheduler. Jobs that ask the same share one.
type spec struct {
	index    int
	ask      sched.Ask
	tenant   string
	priority int
	// bound keeps jobs from running at once. It stands for a reservation too, whose jobs run one at a time.
	bound    protocol.Concurrency
	reserved bool
}

// A job is one recorded run.
type job struct {
	index    int
	id       string
	seq      uint64
	spec     *spec
	attempts []attempt

	arrived, ready, finished time.Duration
	delay                    time.Duration
	notBefore                time.Duration // its at, and the outcomes of dependencies outside the period

	parent string
	nested bool // an attempt of its parent submits it, so it has no fixed arrival

	after      []timeline.Dependency // until the jobs are linked
	comesAfter int                   // jobs of the period
	dependants []*job
}

// An attempt is a recorded one.
type attempt struct {
	worker             *seenWorker
	queued, start, end time.Duration
	nest               *nest // nil unless it submitted jobs
}

func newRecording(most int) *recording {
	return &recording{most: most, specs: map[string]*spec{}, workers: map[workerID]*seenWorker{}}
}

func since1970(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return time.Duration(t.UnixNano())
}

// add records a run. They come in order of arrival.
func (rec *recording) add(r *timeline.Run) error {
	if rec.most > 0 && len(rec.jobs) == rec.most {
		return fmt.Errorf("the period has more than %d jobs (%w); narrow it to the busy hours, or add a filter", rec.most, ErrTooManyJobs)
	}
	j := &job{
		id: strings.Clone(r.Request.ID()), seq: r.Seq, spec: rec.specOf(r), attempts: make([]attempt, len(r.Attempts)),
		arrived: since1970(r.Arrived), ready: since1970(r.Ready), finished: since1970(r.Status.Finished),
		delay: r.Options.Delay, notBefore: since1970(r.Options.At), parent: strings.Clone(r.Options.Parent), after: r.After,
	}
	for i, a := range r.Attempts {
		j.attempts[i] = attempt{worker: rec.worker(a), queued: since1970(a.Queued), start: since1970(a.Start), end: since1970(a.End)}
	}
	if wait, known := r.Wait(); known {
		rec.waits.Add(wait)
	} else if len(r.Attempts) > 0 {
		rec.unknownWaits++
		j.notBefore = j.ready
	}
	rec.jobs = append(rec.jobs, j)
	return nil
}

func (rec *recording) specOf(r *timeline.Run) *spec {
	o := &r.Options
	bound := protocol.Concurrency{Key: "key " + o.Concurrency.Key, Most: o.Concurrency.Most}
	reserved := o.Reservation != "" && o.Parent == "" // a nested job runs while its parent waits
	if reserved {
		bound = protocol.Concurrency{Key: "reservation " + o.Reservation, Most: 1}
	}
	dependant := len(o.After) > 0
	key := fmt.Sprintf("%q %q %q %t %q %d %d %q", r.Headers, o.Avoid, o.Prefer, dependant, r.Tenant, r.Priority, bound.Most, bound.Key)
	needs := map[string]protocol.Amount{}
	for _, name := range slices.Sorted(maps.Keys(o.Needs)) {
		needs[strings.Clone(name)] = o.Needs[name]
		key += fmt.Sprintf(" %q %d", name, o.Needs[name])
	}
	if rec.specs[key] == nil {
		rec.specs[key] = &spec{
			index: len(rec.specs), tenant: strings.Clone(r.Tenant), priority: r.Priority, bound: bound, reserved: reserved,
			ask: sched.Ask{Headers: clip.Copies(r.Headers), Needs: needs, Avoid: clip.Copies(o.Avoid), Prefer: clip.Copies(o.Prefer), Inputs: dependant},
		}
	}
	return rec.specs[key]
}

// link ties each job to its dependencies and its parent.
func (rec *recording) link() {
	parents := map[string]*job{} // the latest run so far of each ID that some job names
	for _, j := range rec.jobs {
		if j.parent != "" {
			parents[j.parent] = nil
		}
	}
	children := map[*attempt][]*job{}
	for i, j := range rec.jobs {
		j.index = i
		rec.linkDependencies(j)
		if a := parents[j.parent].attemptAt(j.arrived); a != nil {
			j.nested, children[a] = true, append(children[a], j)
		}
		if _, named := parents[j.id]; named {
			parents[j.id] = j
		}
	}
	for a, jobs := range children {
		a.nest = newNest(a, jobs)
	}
}

func (rec *recording) linkDependencies(j *job) {
	for _, before := range j.after {
		i, recorded := slices.BinarySearchFunc(rec.jobs, before.Seq, func(o *job, seq uint64) int { return cmp.Compare(o.seq, seq) })
		if recorded {
			rec.jobs[i].dependants = append(rec.jobs[i].dependants, j)
			j.comesAfter++
		} else {
			j.notBefore = max(j.notBefore, since1970(before.Finished))
		}
	}
	j.after = nil
}

// attemptAt returns the attempt that ran at a time, or nil. The job may be nil.
func (j *job) attemptAt(t time.Duration) *attempt {
	if j == nil {
		return nil
	}
	for i := range j.attempts {
		if a := &j.attempts[i]; a.start <= t && t <= a.end {
			return a
		}
	}
	return nil
}

// started says whether the job ever ran. One that did not has no running time to replay.
func (j *job) started() bool { return len(j.attempts) > 0 }
