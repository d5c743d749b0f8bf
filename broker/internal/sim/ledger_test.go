package sim

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// The ledger knows all that has ever landed in the store. This file follows the
// commits, output_test.go judges what leaves, and custody_test.go why a job runs again.
type ledger struct {
	*world
	runs       map[uint64]*run
	byID       map[string][]*run // oldest first
	live       []*run            // stored, with no outcome
	reports    map[uint64]*report
	executions map[protocol.Token]*execution
	ahead      []*execution  // those that the broker may take to be in line
	rejected   []*submission // after they had made a run, in this life of the broker
	loans      loans
	succeeded  map[string]int             // by ID, the dones with OK that the broker has read
	reported   map[string]uint64          // by ID, the latest report that the frontend has got
	retriedAt  map[string][]time.Duration // by ID, when an operator retried it
	batches    map[string][]string        // the IDs that each has ever had
	dropped    map[string]bool            // the outputs that the broker has told a worker to delete
	nextAudit  time.Duration
	settled    *settings // as the store has them, or nil if that is not known
}

// A run is a stored request, with what has become of it.
type run struct {
	key     uint64
	id      string
	request records.Request
	options protocol.Options
	status  records.Status
	report  *report

	original *run              // whose output it rebuilds
	outputs  []protocol.Output // its own, and then those of its rebuilds
	unserved bool              // it has waited with no capable worker

	accepted, deleted bool // a finished run can come back to the store
	announced         bool
	recovered         bool // by a restart
	archived          bool
	custody           []*execution
	dispatches        int
	returns           int           // from a line, in this life of the broker
	finishedAt        time.Duration // when its outcome landed
	charges           int           // failures that must have cost an attempt
	concludedIn       int           // the life of the broker that read its OK or FAILED

	last                                 *execution
	reruns                               int // in this life of the broker, apart from those that the broker or the frontend caused
	metBrokenWorker, metKiller, metCrash bool
}

type report struct {
	core.Report
	run                    *run // nil for an error report
	taken, parked, deleted bool
}

func newLedger(w *world) *ledger {
	return &ledger{
		world: w, runs: map[uint64]*run{}, byID: map[string][]*run{}, reports: map[uint64]*report{},
		executions: map[protocol.Token]*execution{}, succeeded: map[string]int{}, reported: map[string]uint64{},
		retriedAt: map[string][]time.Duration{}, batches: map[string][]string{}, dropped: map[string]bool{},
	}
}

func (r *run) finished() bool { return r.status.State.Final() }

// sure says whether the broker can no longer withdraw the run.
func (r *run) sure() bool { return r.accepted || r.recovered || r.announced || r.archived }

// latest returns the last stored or archived run of an ID below a key, or nil.
func (l *ledger) latest(id string, below uint64) *run {
	for _, r := range slices.Backward(l.byID[id]) {
		if (!r.deleted || r.archived) && r.key < below {
			return r
		}
	}
	return nil
}

func (l *ledger) landed(batch []store.Record) {
	l.settled = nil
	var finished []*run
	var reports []*report
	for _, kind := range []store.Kind{store.Request, store.Status, store.Report} {
		for i, record := range batch {
			if record.Kind != kind {
				continue
			}
			l.require(!slices.ContainsFunc(batch[:i], func(o store.Record) bool { return o.Kind == kind && o.Key == record.Key }), "a batch names a record twice")
			switch kind {
			case store.Request:
				l.requestLanded(record)
			case store.Status:
				finished = append(finished, l.statusLanded(record)...)
			default:
				reports = append(reports, l.reportLanded(record)...)
			}
		}
	}
	l.live = slices.DeleteFunc(l.live, func(r *run) bool { return r.deleted || r.finished() })
	l.pair(finished, reports)
	for _, r := range l.live {
		l.require(r.original == nil || r.original.rebuildable(), "%s is stored before the success of the job that it rebuilds", r.id)
		for _, id := range r.predecessors() {
			before := l.latest(id, r.key)
			l.require(before != nil && !before.deleted || !r.accepted, "%s is gone from the store, while %s comes after it", id, r.id)
		}
	}
}

func (l *ledger) requestLanded(record store.Record) {
	r, request := l.runs[record.Key], records.Request(record.Value)
	switch {
	case r == nil && request != "":
		r = &run{key: record.Key, id: request.ID(), request: request}
		r.options = l.optionsOf(request.Headers(nil))
		l.logf("stored: %s is %d, of origin %d", r.id, r.key, request.Origin())
		l.sawIf(request.Origin() == records.Found, "unknown current_job")
		l.sawIf(request.Origin() == records.Resubmitted, "resubmitted ID")
		l.checkOnce(r)
		if request.Origin() == records.Rebuild {
			l.noteRebuild(r)
		}
		if name := r.options.Batch; name != "" && !slices.Contains(l.batches[name], r.id) {
			l.batches[name] = append(l.batches[name], r.id)
		}
		l.runs[r.key], l.byID[r.id], l.live = r, append(l.byID[r.id], r), append(l.live, r)
	case r == nil:
	case request == "":
		l.logf("stored: %s (%d) is deleted", r.id, r.key)
		l.require(!r.accepted || r.finished(), "%s was accepted, and is deleted with no outcome", r.id)
		l.require(!r.sure() || r.archived, "%s leaves the store before the archive has it", r.id)
		r.deleted = true
	case r.archived:
		slim := request != r.request
		l.require(!slim || request == new(records.Encoder).Slimmed(r.request), "the request of %s has changed", r.id)
		l.sawIf(slim, "slim run in the store")
		l.sawIf(r.deleted, "run that comes back to the store")
		r.deleted = false
	default:
		l.require(request == r.request && !r.deleted, "the request of %s has changed", r.id)
	}
}

// statusLanded returns the run if this is its outcome.
func (l *ledger) statusLanded(record store.Record) []*run {
	r := l.runs[record.Key]
	if record.Value == "" {
		l.require(r == nil || r.deleted, "a status is deleted without its request")
		return nil
	}
	l.require(r != nil && !r.deleted, "the status %d is stored without its request", record.Key)
	s, err := records.DecodeStatus(record.Value)
	l.require(err == nil, "the status of %s cannot be read: %v", r.id, err)
	if l.trace != nil {
		l.logf("stored: %s (%d) is %s %q", r.id, r.key, s.State.Name(), s.Message)
		for _, a := range s.Attempts {
			l.logf("\t%s on %s from %v: %v, counted %t, shuns %q", r.id, a.Worker, a.Started.Sub(epoch), a.End, a.Counted, a.Shun)
		}
	}
	l.require(!s.Slim || r.archived, "%s loses its long texts before the archive has them", r.id)
	if r.finished() {
		l.require(sameOutcome(s, &r.status), "%s has a second outcome: %s after %s", r.id, s.State.Name(), r.status.State.Name())
		l.require(r.hasLeft(s.Output) || r.options.KeepOutput && r.status.Output.Sum == "", "the output of %s has changed", r.id)
		r.status.Output = s.Output
		return nil
	}
	r.status = *s
	l.checkAttempts(r)
	if !r.finished() {
		return nil
	}
	r.finishedAt = l.now
	l.checkOutcome(r)
	return []*run{r}
}

func (l *ledger) checkAttempts(r *run) {
	s, limit := &r.status, l.mostFailures(r)
	l.checkRetried(r)
	l.require(s.Failures >= 0 && (s.Failures < limit || s.Failures == limit && r.finished()), "%s is %s after %d failures of %d", r.id, s.State.Name(), s.Failures, limit)
	open := 0
	for _, a := range s.Attempts {
		if a.End == records.EndNone {
			open++
		}
		l.require(!a.Counted || a.End != records.EndInternalError || !l.frontend.excuses(a.Ended) || r.setsRetries() || r.dispatches > mostFree, "an outage of the frontend cost %s an attempt", r.id)
		if e := l.executions[a.Token]; a.Counted && a.End == records.EndInternalError && e != nil && e.done != nil && len(l.byID[r.id]) == 1 {
			l.require(!e.done.Returned || !e.failed || r.dispatches > mostFree, "a fault in a worker's surroundings cost %s an attempt", r.id)
		}
		if e := l.executions[a.Token]; e != nil && e.Ahead {
			l.sawIf(e.inLine && !e.returned && a.End == records.EndReturned, "job that is lost in line")
			l.require(!a.Counted || !e.returned && (e.begun || e.claimed || !e.inLine), "%s only waited on its worker, and that cost it an attempt", r.id)
		}
		l.require(!a.Counted || a.End != records.EndLost || !l.weather.onlyTheBrokers(), "the broker's own trouble cost %s an attempt: %s", r.id, a.Message)
	}
	l.require(open == 1 && s.State == records.Running || open == 0 && s.State != records.Running, "%s is %s with %d open attempts", r.id, s.State.Name(), open)
}

func (l *ledger) checkOutcome(r *run) {
	s := &r.status
	l.saw(string(s.State.Name()))
	for _, kind := range [][2]string{
		{"gave up", "gave up"}, {"timeout", "timed out"}, {"comes after", "failed dependency"}, {"workers.grace", "failed after the grace"},
	} {
		l.sawIf(strings.Contains(s.Message, kind[0]), kind[1])
	}
	// A minute is longer than any back-off. A job of an earlier broker was never accepted,
	// and nothing can be done if its worker drops the done.
	awaited := l.weather.onlyTheBrokers() && l.cfg.Workers.Grace >= time.Minute && r.request.Origin() != records.Found
	if strings.Contains(s.Message, "Its rebuild") { // the output had expired before the job asked for it
		awaited = awaited && !slices.ContainsFunc(l.inputs(r), func(in protocol.Input) bool { return l.dropped[in.Output.Sum] })
	}
	l.require(!awaited || !strings.Contains(s.Message, "workers.grace"), "the broker's own trouble failed %s: %s", r.id, s.Message)
	l.checkGoodJob(r)
	if s.State != records.Succeeded {
		l.checkFailure(r)
		return
	}
	l.sawIf(r.unserved && r.options.WaitForWorker > 0, "job that waited for its worker")
	r.outputs = append(r.outputs, s.Output)
	if r.original != nil {
		r.original.outputs = append(r.original.outputs, s.Output)
	}
	l.require(l.succeeded[r.id] > 0, "%s has succeeded, though no worker said so", r.id)
	if payload := r.request.Payload(nil); s.Result != "" && len(payload) > 0 {
		l.require(s.Result == resultOf(payload), "%s has the result of another run: %.20s, not %s", r.id, s.Result, payload[2])
	}
}

// reportLanded returns the report if it is new, and about a job.
func (l *ledger) reportLanded(record store.Record) []*report {
	known := l.reports[record.Key]
	if record.Value == "" {
		if known != nil {
			known.deleted = true
			l.require(known.taken || known.parked || known.run != nil && !known.run.accepted, "the report of %q is deleted undelivered", known.JobID)
		}
		return nil
	}
	in := codec.Read(record.Value)
	stored := core.Report{Seq: record.Key, JobID: in.Text(), OK: in.Bool(), Message: in.Text()}
	if known != nil {
		l.require(known.Report == stored, "a stored report has changed from %v to %v", known.Report, stored)
		return nil
	}
	l.reports[record.Key] = &report{Report: stored}
	if stored.JobID == "" {
		l.sawIf(strings.Contains(stored.Message, "quarantined"), "quarantine")
		return nil
	}
	return []*report{l.reports[record.Key]}
}

// pair requires that a batch has one report for each of its outcomes, and no other.
func (l *ledger) pair(finished []*run, reports []*report) {
	for _, rep := range reports {
		i := slices.IndexFunc(finished, func(r *run) bool {
			return r.report == nil && r.id == rep.JobID && rep.OK == (r.status.State == records.Succeeded)
		})
		l.require(i >= 0, "%s has a report that is not committed with its one outcome", rep.JobID)
		rep.run, finished[i].report = finished[i], rep
	}
	for _, r := range finished {
		l.require(r.original == nil || r.report == nil, "the rebuild %s is reported", r.id)
		l.require(r.report != nil || r.original != nil || l.cfg.Notifier.Address == "", "the outcome of %s is committed without its report", r.id)
	}
}

// checkCounts holds the jobs that the core calls live against those in the store.
func (l *ledger) checkCounts(o api.Overview, allStored bool) {
	accepted := 0
	for _, r := range l.live {
		if r.accepted {
			accepted++
		}
	}
	shown := o.Queued + o.Running
	l.require(shown >= accepted, "%d accepted jobs have no stored outcome, but only %d are live", accepted, shown)
	l.require(!allStored || shown == len(l.live), "%d jobs are live, and %d in the store", shown, len(l.live))
	if allStored {
		l.settled = &settings{o.Paused, o.Frozen, o.Reservations, o.Parked, o.Reports}
		l.audit()
	}
}

// settings are what a restart must bring back, besides the jobs.
type settings struct {
	paused, frozen                bool
	reservations, parked, reports int
}

func (l *ledger) restarted() {
	o := l.host.core.Overview()
	restored := settings{o.Paused, o.Frozen, o.Reservations, o.Parked, o.Reports}
	l.rejected = nil
	for _, r := range l.runs {
		r.recovered = r.recovered || !r.deleted
	}
	for _, id := range slices.Sorted(maps.Keys(l.byID)) {
		if len(l.byID[id]) > 1 {
			l.checkLatest(id, false)
		}
	}
	for _, r := range l.live {
		view, err := l.host.core.Job(r.id)
		l.require(err == nil, "%s is stored as live, and is unknown after a restart", r.id)
		l.require(view.FinishedAt.IsZero(), "%s is stored as live, and has finished after a restart", r.id)
		l.awaitClaims(r)
		r.reruns, r.returns = 0, 0
	}
	if l.settled != nil {
		restored.reports = min(restored.reports, l.settled.reports) // recovery may add some
		l.require(restored == *l.settled, "a restart has turned %+v into %+v", *l.settled, restored)
	}
}
