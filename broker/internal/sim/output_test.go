package sim

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// A submission is an eval that the core has read.
type submission struct {
	eval protocol.Eval
	at   time.Time // when the run arrived that the ID then meant
	made bool      // that run, by this eval
	read time.Time
}

// mayBe says whether an eval that made no run at once can stand for this one. It may have
// waited for the archive, and made its run later.
func (s *submission) mayBe(r *run) bool {
	return !s.made && r.request.Repeats(s.eval) && !r.request.Time().Before(s.read)
}

func (s *submission) is(r *run) bool {
	return r.id == s.eval.ID && r.request.Time().Equal(s.at) && (s.eval.Payload == nil || r.request.Repeats(s.eval))
}

// submitted has the core read an eval, and notes which run that stands for.
func (l *ledger) submitted(eval protocol.Eval, read func()) *submission {
	s := &submission{eval: eval, read: l.wall()}
	before, _ := l.host.core.Job(eval.ID)
	read()
	after, _ := l.host.core.Job(eval.ID)
	s.at, s.made = after.SubmittedAt, !after.SubmittedAt.Equal(before.SubmittedAt)
	if !s.made && !before.FinishedAt.IsZero() {
		s.at = time.Time{} // only a new run can answer for a finished ID
	}
	return s
}

func (l *ledger) retried(id string) *submission {
	view, _ := l.host.core.Job(id)
	l.retriedAt[id] = append(l.retriedAt[id], view.SubmittedAt.Sub(epoch))
	return &submission{eval: protocol.Eval{ID: id}, at: view.SubmittedAt, made: true}
}

// judged takes a verdict, which is nil for an accept.
func (l *ledger) judged(s *submission, reason error) {
	if reason != nil {
		for _, kind := range [][2]string{
			{"limits.", "reject for a limit"}, {"store", "reject for the store"}, {"frozen", "reject when frozen"},
			{"No worker", "reject for want of a worker"}, {"Another job", "conflicting ID"}, {"malformed", "malformed job"},
			{"file store does not have", "reject for a missing file"},
		} {
			l.sawIf(strings.Contains(reason.Error(), kind[0]), kind[1])
		}
		if options := l.optionsOf(s.eval.Headers); options.WaitForWorker > 0 && options.Reservation == "" {
			l.require(!strings.Contains(reason.Error(), "No worker"), "%s would wait for a worker, and is rejected: %v", s.eval.ID, reason)
		}
		// Verdicts carry no ID, so this and the check of an accept are what shows a wrong order.
		if _, rest, names := strings.Cut(reason.Error(), "Another job with the ID "); names {
			l.require(strings.HasPrefix(rest, strconv.Quote(s.eval.ID)), "%s gets the verdict of another job: %v", s.eval.ID, reason)
		}
		if s.made {
			l.rejected = append(l.rejected, s)
		}
		return
	}
	l.saw("accept")
	if l.answeredByHistory(s) {
		l.sawPolicy("once, for a finished ID", l.byID[s.eval.ID][len(l.byID[s.eval.ID])-1].request.Time())
		return
	}

	runs := l.byID[s.eval.ID]
	i := slices.IndexFunc(runs, func(r *run) bool { return (s.is(r) || s.mayBe(r)) && (!r.deleted || r.archived) })
	l.require(i >= 0, "the accept of %s left before its commit", s.eval.ID)
	l.sawIf(!s.made && s.is(runs[i]), "repeated live ID")
	l.sawIf(runs[i].request.Time().After(s.read), "job that waited for the archive")
	runs[i].accepted = true
}

func (l *ledger) checkNotRejected(r *run, what string) {
	l.require(r.accepted || !slices.ContainsFunc(l.rejected, func(s *submission) bool { return s.is(r) }), "%s was rejected, and yet %s", r.id, what)
}

func (l *ledger) toClient(c *conn, frames []string) {
	switch message, _ := protocol.ParseToClient(frames); m := message.(type) {
	case protocol.Accept:
		l.judged(c.nextEval(), nil)
	case protocol.Reject:
		l.judged(c.nextEval(), errors.New(m.Reason))
	case protocol.Outcome:
		l.loans.end(c, l.wall())
		if m.State != protocol.Unknown {
			l.outcomeLeft("the answer to a wait", m.ID, m.State)
		}
	}
}

func (c *conn) nextEval() *submission {
	c.require(len(c.evals) > 0, "%s got a verdict that it did not ask for", c.peer)
	s := c.evals[0]
	c.sawIf(len(c.evals) > 1 && c.wall().Sub(s.read) > time.Second && c.archive.hangsUntil > s.read.Sub(epoch), "verdicts behind a look-up")
	c.evals = c.evals[1:]
	return s
}

func (l *ledger) outcomeLeft(where, id string, state protocol.State) {
	stored := slices.ContainsFunc(l.byID[id], func(r *run) bool { return r.status.State.Name() == state })
	l.require(stored, "%s says that %s has %s, before its commit", where, id, state)
}

func (l *ledger) published(e protocol.Event) {
	if e.Type == protocol.JobStarted {
		l.begin(e.Job)
	}
	if e.Type != protocol.JobFinished {
		return
	}
	runs := l.byID[e.Job]
	i := slices.IndexFunc(runs, func(r *run) bool {
		return !r.announced && r.status.State.Name() == e.State && r.status.Message == e.Message
	})
	l.require(i >= 0, "an event says that %s has %s, before its commit or for a second time", e.Job, e.State)
	runs[i].announced = true
}

func (l *ledger) reportLeft(r core.Report) {
	l.logf("report %v", r)
	stored := l.reports[r.Seq]
	l.require(stored != nil && stored.Report == r, "the report of %q left before its commit", r.JobID)
	if stored.run != nil {
		l.checkNotRejected(stored.run, "is reported")
	}
}

func (l *ledger) reportArrived(r core.Report, parked bool) {
	stored := l.reports[r.Seq]
	l.require(r.JobID == "" || r.Seq >= l.reported[r.JobID], "an older report of %s follows a newer one", r.JobID)
	l.reported[r.JobID] = r.Seq
	l.sawIf(stored.taken, "repeated report")
	l.sawIf(parked, "parked report")
	stored.taken, stored.parked = stored.taken || !parked, stored.parked || parked
}

// toWorker judges a message, and returns the execution if it hands out a job.
func (l *ledger) toWorker(c *conn, m core.Message) *execution {
	message, _ := protocol.ParseToWorker(m.Frames)
	switch message := message.(type) {
	case protocol.Run:
		return l.dispatched(c, message, m.Token)
	case protocol.Recall:
		l.recall(c)
	case protocol.Recorded:
		l.checkRecorded(l.executions[message.Token])
	case protocol.Cancel:
		e := l.executions[message.Token]
		l.require(e.run.finished() || e.run.deleted || e.timedOut, "an attempt at %s is cancelled before an outcome or a timeout is stored", e.ID)
	case protocol.Intro:
		if message.Ask == 0 {
			c.holds = nil
		}
	case protocol.Handover:
		if len(message.Sums) == 0 {
			l.checkHandedOver(c)
		}
	case protocol.Drop:
		c.forget(message.Sums)
		for _, sum := range message.Sums {
			l.dropped[sum] = true
		}
		for _, r := range l.live {
			for _, in := range l.inputs(r) {
				l.require(!r.accepted || !slices.Contains(message.Sums, in.Output.Sum), "the output of %s is dropped while %s needs it", in.ID, r.id)
			}
		}
	}
	return nil
}

func (l *ledger) checkRecorded(e *execution) {
	if r := e.run; e.done != nil && !r.finished() && !r.deleted {
		a := r.status.Find(e.Token)
		l.require(a == nil || a.Retried || e.done.Status == protocol.StatusInternalError && a.End != records.EndNone, "the done of %s is called recorded before its commit", r.id)
	}
}

// inputs returns the stored outputs of the jobs that a run comes after.
func (l *ledger) inputs(r *run) (inputs []protocol.Input) {
	for _, id := range r.predecessors() {
		if before := l.latest(id, r.key); before != nil && before.status.Output.Sum != "" {
			inputs = append(inputs, protocol.Input{ID: id, Output: before.status.Output})
		}
	}
	return inputs
}

func (l *ledger) dispatched(c *conn, m protocol.Run, token protocol.Token) *execution {
	runs := l.byID[m.ID]
	i := slices.IndexFunc(runs, func(r *run) bool { return !r.deleted && r.status.Find(token) != nil })
	l.require(i >= 0, "the dispatch of %s left before its commit", m.ID)
	r := runs[i]
	l.require(!r.finished(), "%s is dispatched after its outcome", r.id)
	l.require(l.executions[token] == nil, "one attempt at %s is dispatched twice", r.id)
	l.require(slices.Equal(m.Payload, r.request.Payload(nil)), "%s is dispatched with the payload %.20q", r.id, m.Payload)
	l.checkNotRejected(r, "is dispatched")
	started := r.status.Find(token).Started
	l.checkReady(r, m, started)
	e := &execution{Run: m, run: r, attempt: token, machine: c.machine, conn: c, room: c.capacityAt(started), placed: started.Sub(epoch)}
	if !suits(r, e.room) {
		l.require(false, "%s has %v, and is sent to %s", r.id, r.request.Headers(nil), c.machine.name)
	}
	l.checkEndings(e)
	l.checkSetting(e)
	e.onNewcomer = !c.machine.best.finished
	l.executions[token] = e
	l.checkCause(r)
	l.checkNoTrace(r, e)
	l.checkRerun(r, e)
	if m.Ahead {
		l.sentAhead(e)
	}
	l.entrust(r, e)
	return e
}

func (l *ledger) checkReady(r *run, m protocol.Run, started time.Time) {
	for _, id := range r.options.After {
		before := l.latest(id, r.key)
		l.require(before != nil && before.status.State == records.Succeeded, "%s starts before %s has succeeded", r.id, id)
		l.saw("dispatch after dependencies")
	}
	if m.Token != 0 {
		l.checkInputs(r, m.Inputs)
	}
	l.checkTimes(r, started)
	l.require(started.Sub(r.request.Time()) >= r.options.Delay, "%s starts before its delay is over", r.id)
	l.sawIf(r.options.Reservation != "", "dispatch in a reservation")
}

// current returns the stored run that a message with only an ID would mean, or nil.
func (l *ledger) current(id string) *run { return l.latest(id, math.MaxUint64) }
