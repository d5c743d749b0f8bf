package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// failedExit is the exit code of every job that fails on a native worker.
const failedExit = 3

func (cl *clients) drawPolicies(o *protocol.Options, plan string) {
	const s = time.Second
	if cl.leaning(onRetries, 0.08) {
		o.Retries, o.Zero, o.Backoff = cl.rand.IntN(4), []string{"retries"}, pick(cl.world, 0, 500*ms, 3*s, 10*s)
		o.RetryOn = pick(cl.world, nil, nil, []string{protocol.RetryOnFailed}, []string{protocol.RetryOnTimeout}, []string{"3"}, []string{"4"})
		o.Timeout = pick(cl.world, o.Timeout, o.Timeout, 700*ms)
	}
	for cl.chance(0.4) && cl.leaning(onPipelines, 0.2) {
		o.AfterAny = append(o.AfterAny, cl.recentID())
	}
	if o.Reservation == "" && cl.leaning(onKeys, 0.05) {
		o.Concurrency = pick(cl.world, protocol.Concurrency{Key: "one", Most: 1}, protocol.Concurrency{Key: "two", Most: 2})
		o.Timeout = pick(cl.world, o.Timeout, o.Timeout, 700*ms)
	}
	if cl.chance(0.05) {
		o.At = cl.wall().Add(cl.between(-2*s, 15*s))
	}
	if cl.leaning(onScaling, 0.05) {
		o.WaitForWorker = pick(cl.world, 3*s, 30*s, 90*s)
	}
	if cl.leaning(onReuse, 0.15) {
		o.Batch = pick(cl.world, batchNames...)
	}
	o.Once = cl.chance(0.5) && cl.leaning(onReuse, 0.15)
	o.Rebuild = plan == planOutput && (cl.chance(0.6) || cl.weather.focus == onRebuilds)
}

// optionsOf returns a job's options, with the wait for a worker that the config gives to all.
func (w *world) optionsOf(headers []string) protocol.Options {
	o, _ := protocol.ParseOptions(headers)
	o.WaitForWorker = cmp.Or(o.WaitForWorker, w.cfg.Scheduling.WaitForWorker)
	return o
}

// rebuildableID is that of a recent job whose output can be rebuilt, if there is one.
func (cl *clients) rebuildableID() string {
	for _, eval := range slices.Backward(cl.sent) {
		if cl.ledger.current(eval.ID).rebuildable() && cl.chance(0.5) {
			return eval.ID
		}
	}
	return cl.knownID()
}

// sawPolicy counts a policy at work, and whether the broker has restarted since the policy took hold.
func (l *ledger) sawPolicy(policy string, since time.Time) {
	l.saw(policy)
	l.sawIf(l.host.startedAt > since.Sub(epoch), policy+", across a restart")
}

// repeatLate sends again a job with once, however long ago it was first sent.
func (cl *clients) repeatLate() {
	if len(cl.once) > 0 && cl.chance(0.1) {
		cl.submit(pick(cl.world, cl.once...))
	}
}

func (r *run) setsRetries() bool {
	return r.options.Retries > 0 || slices.Contains(r.options.Zero, "retries")
}

// mostFailures returns how many counted attempts end a run.
func (l *ledger) mostFailures(r *run) int {
	if r.setsRetries() {
		return r.options.Retries + 1
	}
	return l.cfg.Workers.MaxRequestFailures
}

func (r *run) retriesOn(cause string) bool {
	return r.options.Retries > 0 && (len(r.options.RetryOn) == 0 || slices.Contains(r.options.RetryOn, cause))
}

// retriesAfter says whether a job's options let it go on after an attempt that ended so.
func (r *run) retriesAfter(end records.End, usage protocol.Usage) bool {
	if end == records.EndTimedOut {
		return r.retriesOn(protocol.RetryOnTimeout)
	}
	return end == records.EndFailed && (r.retriesOn(protocol.RetryOnFailed) || r.retriesOn(strconv.Itoa(usage.ExitCode)))
}

func (l *ledger) timeout(r *run) time.Duration {
	return cmp.Or(r.options.Timeout, l.cfg.Scheduling.DefaultTimeout)
}

// mayBeTimedOut says whether a run may have gone on without an execution, since that took too long.
func (l *ledger) mayBeTimedOut(e *execution) bool {
	return e.run.retriesOn(protocol.RetryOnTimeout) && l.timeout(e.run) > 0 && l.now-e.placed >= l.timeout(e.run)
}

// checkRetried requires that a job goes on after a failure or a timeout if, and only if, it has asked to.
func (l *ledger) checkRetried(r *run) {
	s, counted := &r.status, 0
	for i := range s.Attempts {
		a := &s.Attempts[i]
		if a.Counted {
			counted++
		}
		allowed := r.retriesAfter(a.End, a.Usage())
		l.require(!a.Retried || allowed, "%s is retried after an attempt that %v, with retry_on %q", r.id, a.End, r.options.RetryOn)
		if allowed && !a.Retried {
			l.require(s.Failures == r.options.Retries, "%s is not retried after %d failures, with %d retries", r.id, s.Failures, r.options.Retries)
			l.sawPolicy("job that uses up its retries", s.Attempts[0].Ended)
		}
		if r.options.Retries > 0 && !allowed && a.End == records.EndFailed {
			l.sawPolicy("failure that retry_on leaves out", r.request.Time())
		}
		if e := l.executions[a.Token]; e != nil && a.End == records.EndTimedOut && !e.timedOut {
			l.require(a.Ended.Sub(epoch)-e.placed >= l.timeout(r)-ms, "%s times out early", r.id)
			e.timedOut = true
			l.sawIf(a.Retried, "retried timeout")
		}
		l.sawIf(s.State == records.Succeeded && a.Retried && a.End == records.EndFailed, "success after a retried failure")
	}
	l.require(counted <= l.mostFailures(r), "%s has %d counted attempts of %d", r.id, counted, l.mostFailures(r))
}

// checkTimes requires that an attempt starts after the job's time and after its back-off.
func (l *ledger) checkTimes(r *run, started time.Time) {
	l.require(!started.Before(r.options.At), "%s starts before its time", r.id)
	if r.options.At.After(r.request.Time()) && r.options.At.Sub(epoch) > l.host.startedAt {
		l.sawPolicy("job that waited for its time", r.request.Time())
	}
	if least, since := r.backoff(); least > 0 && !since.After(started) {
		l.require(started.Sub(since) >= least-ms, "%s runs again after %v of its back-off of %v", r.id, started.Sub(since), least)
		l.sawIf(r.status.Failures > 1, "doubled back-off")
		if since.Add(least).Sub(epoch) > l.host.startedAt {
			l.sawPolicy("back-off", since)
		}
	}
}

// backoff returns the wait that follows a run's last counted failure, without its jitter, and when that began.
func (r *run) backoff() (least time.Duration, since time.Time) {
	for _, a := range slices.Backward(r.status.Attempts) {
		if a.Counted {
			return r.options.Backoff << (r.status.Failures - 1), a.Ended
		}
	}
	return 0, time.Time{}
}

// predecessors returns the IDs of the jobs that a run comes after, in order and each once.
func (r *run) predecessors() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.options.After, r.options.AfterAny))))
}

// checkEndings requires that after_any waits for every outcome, and tells the job each one.
func (l *ledger) checkEndings(e *execution) {
	r := e.run
	var endings []protocol.Ending
	lenient := false
	for _, id := range r.predecessors() {
		before := l.latest(id, r.key)
		l.require(before != nil && before.finished(), "%s starts before %s has an outcome", r.id, id)
		if before.status.State != records.Succeeded {
			l.sawPolicy("dispatch after a job that did not succeed", r.request.Time())
		}
		endings = append(endings, protocol.Ending{ID: id, State: before.status.State.Name()})
		lenient = lenient || !slices.Contains(r.options.After, id)
	}
	if lenient && slices.Contains(e.room.Features, protocol.FeatureFiles) {
		l.require(slices.Equal(e.Setting.Endings, endings), "%s is told the endings %v, not %v", r.id, e.Setting.Endings, endings)
	}
}

// checkFailure holds the reason for which the broker has failed a job against its policies.
func (l *ledger) checkFailure(r *run) {
	s := &r.status
	for _, id := range r.predecessors() {
		before, quoted := l.latest(id, r.key), strconv.Quote(id)
		if strings.HasPrefix(s.Message, "The job "+quoted+", which this one comes after") && !strings.Contains(s.Message, "not accepted") {
			l.require(slices.Contains(r.options.After, id), "%s fails, though any outcome of %s would do", r.id, id)
		}
		if strings.HasPrefix(s.Message, "No worker with the output of "+quoted) && before.rebuildable() {
			l.require(strings.Contains(s.Message, "Its rebuild"), "%s fails, and the output of %s was not rebuilt", r.id, id)
			l.saw("failed rebuild")
		}
	}
	if long := r.options.WaitForWorker; long > 0 && r.options.Reservation == "" && strings.HasPrefix(s.Message, "No capable worker") {
		waited := s.Finished.Sub(r.lastTurn())
		l.require(waited >= long-ms && strings.Contains(s.Message, "wait_for_worker"), "%s fails after %v of its %v: %s", r.id, waited, long, s.Message)
		l.sawPolicy("job that waited for a worker in vain", r.request.Time())
		l.sawIf(long == l.cfg.Scheduling.WaitForWorker, "wait for a worker that the config asks for")
	}
}

// checkOnce takes a new run. Only an operator may run a finished ID again, if the job says once.
func (l *ledger) checkOnce(r *run) {
	before := l.latest(r.id, r.key)
	if !r.options.Once || before == nil || !before.sure() || slices.Contains(l.retriedAt[r.id], r.request.Time().Sub(epoch)) {
		return
	}
	l.require(l.archive.forgotten[r.id] >= before.key, "%s runs again despite once, while the history has it", r.id)
	l.saw("once, after the history has forgotten")
}

// answeredByHistory says whether the accept of a job with once can stand for a finished run.
func (l *ledger) answeredByHistory(s *submission) bool {
	options, _ := protocol.ParseOptions(s.eval.Headers)
	return options.Once && !s.made && slices.ContainsFunc(l.byID[s.eval.ID], func(r *run) bool {
		return r.finished() && (r.request.Repeats(s.eval) || l.archive.forgotten[r.id] >= r.key)
	})
}

// checkConcurrency holds a job that arrives against those with its key that really run.
func (w *world) checkConcurrency(e *execution) {
	limit := e.run.options.Concurrency
	if limit.Most == 0 || !e.accountedFor() {
		return
	}
	running := []string{e.ID}
	for _, m := range w.machines {
		if m.process == nil {
			continue
		}
		for _, other := range m.process.holds() {
			if other.done == nil && other.run != nil && other.run.options.Concurrency == limit && other.accountedFor() {
				running = append(running, other.ID)
			}
		}
	}
	w.sawIf(len(running) == 2, "two jobs with a concurrency key")
	w.require(len(running) <= limit.Most, "%q run at once with the key %q", running, limit.Key)
}

// accountedFor says whether the broker has had no cause to give an execution's worker up for dead.
func (e *execution) accountedFor() bool {
	m := e.machine
	// A minute is longer than any back-off of a ReCodEx worker.
	backInTime := m.native() && m.downRate == 0 || m.cfg.Workers.Grace >= time.Minute
	return m.over(m.upsetUntil, e.placed) && (m.over(m.host.upsetUntil, e.placed) || backInTime)
}

func (r *run) rebuildable() bool {
	return r != nil && r.options.Rebuild && r.status.State == records.Succeeded
}

// noteRebuild takes a run that the broker has made to replace a lost output.
func (l *ledger) noteRebuild(r *run) {
	key, _ := strconv.ParseUint(strings.TrimPrefix(r.id, "rebuild-"), 10, 64)
	r.original, r.accepted = l.runs[key], true
	l.require(r.original != nil && r.original.options.Rebuild, "%s rebuilds a job that does not allow that", r.id)
	l.require(slices.Equal(r.request.Payload(nil), r.original.request.Payload(nil)), "%s has another payload than %s", r.id, r.original.id)
	l.saw("rebuild")
}

// hasLeft says whether a run, or a rebuild of it, has left an output.
func (r *run) hasLeft(output protocol.Output) bool {
	return r.status.Output == output || slices.Contains(r.outputs, output)
}

// checkInputs requires that a job gets the output of each job that it comes after. One that
// has not succeeded may send its output late, or have it expire.
func (l *ledger) checkInputs(r *run, inputs []protocol.Input) {
	for _, id := range r.predecessors() {
		before := l.latest(id, r.key)
		if len(inputs) > 0 && inputs[0].ID == id {
			l.require(before.hasLeft(inputs[0].Output) || before.options.KeepOutput, "%s gets an input that %s has not left", r.id, id)
			if len(before.outputs) > 1 {
				l.sawPolicy("dispatch with a rebuilt input", r.request.Time())
			}
			inputs = inputs[1:]
		} else {
			l.require(before.status.Output.Sum == "" || before.status.State != records.Succeeded, "%s does not get the output of %s", r.id, id)
		}
	}
	l.require(len(inputs) == 0, "%s gets the inputs %v, which it has not asked for", r.id, inputs)
}
