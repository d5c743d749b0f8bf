package core

import (
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// mostDoubted is how many jobs a ReCodEx worker can be thought to have. Without a bound,
// one that names another job in each init would make every init cost more than the last.
const mostDoubted = 8

// reconcile makes the broker's view of a worker's jobs agree with its init.
func (c *Core) reconcile(w *worker, m protocol.Init) {
	listed := m.Running
	if !w.newer() {
		if listed = nil; m.CurrentJob != "" {
			listed = []protocol.Attempt{{ID: m.CurrentJob}}
		}
	}
	answered := w.asks.answered(m)
	w.asks.doubted, w.asks.unconfirmed = false, w.asks.unconfirmed && answered == 0
	named := make(map[protocol.Attempt]bool, len(listed))
	for _, which := range listed {
		named[which] = true
	}
	for _, a := range w.held.inOrder() {
		if a.sent && !named[a.Attempt] && !named[protocol.Attempt{ID: a.ID}] {
			c.missing(w, a, len(listed) > 0, answered > a.sentSeq)
		}
	}
	for _, which := range listed {
		if a := w.holding(which); a == nil {
			c.claim(w, which)
		} else {
			c.reclaim(a)
		}
	}
	c.restate(w)
}

// missing deals with an attempt that its worker's init left out. The two may have
// crossed on the wire, and a ReCodEx worker names only the first job of those it has.
// With asked, the init answers an ask that was sent after the job.
func (c *Core) missing(w *worker, a *attempt, busy, asked bool) {
	most := mostDoubted
	if w.newer() {
		most = c.cfg.Limits.Frames
	}
	recent := c.now-a.sentAt <= c.window()
	mayHave := recent || busy
	if w.newer() {
		mayHave = !asked || recent && !w.asks.numbered
	}
	switch {
	case mayHave && len(w.held) < most:
		w.asks.doubted = true
	case w.newer():
		c.neverReached(a)
	default:
		c.lose(a, "The worker "+c.mention(w)+" no longer has the job.", false)
	}
}

// reclaim deals with an attempt that its worker lists again.
func (c *Core) reclaim(a *attempt) {
	switch w, t := a.worker, a.task; {
	case a.current():
	case t == nil || !t.live():
		c.cancelOnceStored(a)
	case t.attempt == nil:
		c.free(a)
		c.claim(w, a.Attempt)
	}
}

// claim deals with a job that a worker says it has, and that the broker did not think
// it had. A ReCodEx worker gives no token.
func (c *Core) claim(w *worker, which protocol.Attempt) {
	t := c.jobs[which.ID]
	if t == nil && c.isStranger(which) {
		t = c.found(which.ID)
	}
	var record *job.Attempt
	if t != nil {
		record = t.recordOf(w, which.Token)
	}
	switch {
	// A finished job's record is no proof: a done with no token may have been credited to it.
	case record != nil && w.newer() && t.live() && t.hasDoneOf(record): // its worker is through with it
	case t == nil || !t.live() || !t.accepted || record == nil && !t.adoptableBy(w):
		c.cancelOnceStored(c.occupy(w, which, t, record, nil))
	case w.newer() && t.attempt != nil && t.attempt.sent && t.attempt.Token != which.Token && t.attempt.worker != nil:
		a := c.occupy(w, which, t, record, nil) // both go on, and the first to finish wins
		a.task = t
		t.keepTrackOf(a)
	default:
		c.adopt(w, t, which, record)
	}
}

func (t *task) hasDoneOf(record *job.Attempt) bool {
	return record.End.Reported() || slices.Contains(t.tied().spent, record.Token)
}

// isStranger says whether a job that the broker does not know could be one that it
// never knew. A token of this store's own means that the job finished long ago.
// Past a limit no job is taken for one, so it only keeps its worker busy.
func (c *Core) isStranger(which protocol.Attempt) bool {
	return uint64(which.Token) < c.control.firstSeq && c.running.Len() < c.cfg.Limits.QueuedJobs &&
		c.checkReportRoom() == nil && !c.glutted()
}

// found makes a job of an ID that a worker brought along, so that its result is reported.
func (c *Core) found(id string) *task {
	k, _ := c.kindFor(nil, nil, false)
	c.openKind(k)
	t := c.create(job.NewRequest(&c.encoder, job.Found, c.wall, protocol.Eval{ID: id}, nil, false), k)
	t.accepted = true
	c.novel++
	return t
}

// isPredecessors says whether an ID must be that of a job from the broker that this one
// has just replaced: the store is new, and has forgotten no job of its own yet.
func (c *Core) isPredecessors(id string) bool {
	outcomes := c.totals.Succeeded + c.totals.Failed + c.totals.Cancelled
	return c.newStore && c.inFirstGrace() && uint64(c.finished.Len()) == outcomes &&
		c.jobs[id] == nil && c.isStranger(protocol.Attempt{ID: id}) && c.checkLengths(id) == nil
}

// inherit makes a running job of an ID whose done came before any init. The job ended
// while no broker was there, so its worker will not name it again.
func (c *Core) inherit(id string) {
	t, token := c.found(id), protocol.Token(c.next())
	t.touch().Begin(job.Attempt{Token: token, Started: c.wall})
	t.attempt = &attempt{Attempt: protocol.Attempt{Token: token, ID: t.id}, task: t, sent: true}
	c.setState(t, job.Running)
	c.orphan(t.attempt)
}

// recordOf returns the attempt that a worker continues, or nil.
func (t *task) recordOf(w *worker, token protocol.Token) *job.Attempt {
	for i := range slices.Backward(t.attempts()) {
		r := &t.status.Attempts[i]
		unsent := t.attempt != nil && !t.attempt.sent && t.attempt.Token == r.Token
		if !unsent && (r.Token == token || token == 0 && r.Worker == w.Name && !r.End.Reported()) {
			return r
		}
	}
	return nil
}

// adoptableBy says whether a worker with no attempt of its own may be running this
// run of the ID, and not an earlier one.
func (t *task) adoptableBy(w *worker) bool {
	switch t.request.Origin() {
	case job.Found:
		return true
	case job.Resubmitted:
		return !w.newer() && t.dispatched() && w.Anonymous()
	default:
		return !w.newer()
	}
}

// occupy notes that a worker is busy with a job. The attempt counts for no job yet.
func (c *Core) occupy(w *worker, which protocol.Attempt, t *task, record *job.Attempt, tenant *sched.Tenant) *attempt {
	var needs map[string]protocol.Amount
	var units map[string][]string
	var within *reservation
	if record != nil && t.request.Origin() != job.Found {
		needs, units, within = t.kind.Needs, record.Units, c.reservationOf(t)
	} else {
		needs = capacity(w.Profile) // it may be using any of it
	}
	a := c.give(w, which, nil, c.sched.Start(w.member, tenant, w.Allocate(needs, units, within.on(w))))
	a.sent, a.sentAt, a.sentSeq = true, c.now, c.seq
	return a
}

func (c *Core) cancelOnceStored(a *attempt) {
	if a.worker.newer() && c.storeTrouble() == nil {
		c.onceStored(func() { c.cancelAttempt(a) })
	}
}

// adopt makes a worker's job the job's current attempt, and sends nothing.
func (c *Core) adopt(w *worker, t *task, which protocol.Attempt, record *job.Attempt) {
	continued := job.Attempt{Token: which.Token, Worker: w.Name, Started: c.wall}
	if record != nil {
		continued.Token, continued.Started, continued.Units = record.Token, record.Started, record.Units
		if record.Counted { // the worker had not died after all
			t.status.Failures--
		}
	} else if which.Token == 0 {
		continued.Token = protocol.Token(c.next())
	}
	c.stopWaiting(t)
	if t.attempt != nil {
		c.detach(t, job.EndReturned, "The job turned up on the worker "+quote(w.Name)+".")
	}
	s := t.touch()
	s.Attempts = slices.DeleteFunc(s.Attempts, func(r job.Attempt) bool { return r.Token == continued.Token })
	c.sign(&continued, w)
	s.Begin(continued)
	a := c.occupy(w, protocol.Attempt{Token: continued.Token, ID: t.id}, t, s.Last(), t.kind.queue.Tenant())
	a.task, t.attempt = t, a
	c.sched.Isolate(a.use, c.isolation(t))
	c.setState(t, job.Running)
	c.armTimeout(a, c.window()) // its done may have waited for the broker
	c.log.Info().Str("job", t.id).Str("worker", w.Name).Msg("job claimed by its worker")
}

// orphan leaves a running job for its worker to claim, for as long as the grace.
func (c *Core) orphan(a *attempt) {
	if !a.current() || !a.sent {
		c.takeBack(a, "")
		return
	}
	c.stopLending(a)
	c.free(a)
	name := a.record().Worker
	c.dropUnclaimed(a, name)
	unclaimed := c.unclaimed[name]
	c.push(&unclaimed, a)
	c.unclaimed[name] = unclaimed
	c.afterGrace(&a.timer, c.cfg.Workers.Grace, func() {
		c.takeBack(a, fmt.Sprintf("No worker claimed the job within %v (workers.grace).", c.cfg.Workers.Grace))
	})
}

// hurryUnclaimed ends the grace for the jobs of a ReCodEx worker that is back without them.
// That is only known if its name was its own. A done may still be on its way for a moment.
func (c *Core) hurryUnclaimed(name string) {
	for _, a := range c.unclaimed[name].inOrder() {
		if a.record().SoleName && a.timer.at > c.now+c.window() {
			c.rearm(&a.timer, c.window(), func() { c.takeBack(a, "The worker "+quote(name)+" came back without the job.") })
		}
	}
}

// noteNamesake marks the attempts of a worker whose name a newcomer has too.
func (c *Core) noteNamesake(newcomer *worker) {
	namesakes := c.registry.Named(newcomer.Name)
	if len(namesakes) < 2 || newcomer.newer() {
		return
	}
	// Any earlier namesake has been marked already.
	for _, other := range slices.Backward(namesakes[:len(namesakes)-1]) {
		if other.Departure != nil {
			continue
		}
		w := c.workers[other.Peer]
		for _, a := range w.held {
			// One that has been silent since a pause may be the newcomer's old connection.
			if a.current() && a.record().SoleName && w.Heard > c.pausedAt {
				c.sign(a.record(), w)
				c.save(a.task)
			}
		}
		return
	}
}

func (c *Core) dropUnclaimed(a *attempt, name string) {
	if a.worker != nil || len(c.unclaimed) == 0 {
		return
	}
	rest := c.unclaimed[name]
	if rest.remove(a); len(rest) > 0 {
		c.unclaimed[name] = rest
	} else {
		delete(c.unclaimed, name)
	}
}
