// Package ahead decides how many jobs each worker holds beyond its slots, and when it must give
// them back. Without that, a slot would idle through each done, a commit and the next dispatch.
//
// A worker starts those jobs in order, each when one of its jobs ends. The broker follows the same
// rule on each done, so both know which jobs run, with no further message.
package ahead

import (
	"math"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/queue"
	"github.com/evalbroker/evalbroker/broker/internal/core/retries"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// A worker holds jobs ahead while its recent ones have taken no longer than shortJob.
	shortJob = 25 * time.Millisecond
	// work is how long a slot's line should last, at the pace of its worker's recent jobs.
	work        = 50 * time.Millisecond
	mostPerSlot = 128
	// These keep a line from filling a slow link.
	largestJob   = 16 << 10
	bytesPerSlot = 512 << 10
	// A job that has come back so often waits for a free slot, so that it cannot go round for ever.
	mostReturns = 2
)

// Lines is the workers that can hold jobs ahead.
type Lines struct {
	*env.Env
	gates    *gates.Line
	attempts *attempts.Book
	queue    *queue.Queue
	retries  *retries.Retries

	byWorker map[*fleet.Worker]*line
	due      []*line // their workers have changed in this round
	holding  []*line // those that have jobs, and some that had
	lowest   int     // no job in any line has a lower priority
	halted   bool    // no jobs were being placed in the last round
	returns  map[*jobs.Run]int
}

type line struct {
	worker   *fleet.Worker
	typical  time.Duration // the recent running time of its jobs
	lowest   int           // the priority of its last job; none before that has a lower one
	freed    []time.Time   // when the jobs ended whose slots no other has got, in this round
	due      bool
	holding  bool
	recalled bool // it has been asked to give its jobs back, and still has some
}

// New returns Lines that know of no worker.
func New(e *env.Env, table *jobs.Table, g *gates.Line, f *fleet.Fleet, book *attempts.Book, q *queue.Queue, rs *retries.Retries) *Lines {
	ls := &Lines{Env: e, gates: g, attempts: book, queue: q, retries: rs, byWorker: map[*fleet.Worker]*line{}, returns: map[*jobs.Run]int{}}
	f.Watch(fleet.Watcher{Changed: ls.review, Removed: ls.remove})
	table.OnGone(func(r *jobs.Run) { delete(ls.returns, r) })
	return ls
}

// Registered takes a worker's init. Its jobs count as long until some have been short.
func (ls *Lines) Registered(w *fleet.Worker, m protocol.Init) {
	if ls.byWorker[w] == nil && w.Can(fleet.Tokens) && slices.Contains(m.Features, protocol.FeatureAhead) {
		ls.byWorker[w] = &line{worker: w, typical: protocol.AheadLimit}
	}
}

func (ls *Lines) remove(w *fleet.Worker) {
	if l := ls.byWorker[w]; l != nil && l.holding {
		ls.holding = slices.DeleteFunc(ls.holding, func(o *line) bool { return o == l })
	}
	delete(ls.byWorker, w)
}

func (ls *Lines) review(w *fleet.Worker) {
	if l := ls.byWorker[w]; l != nil && !l.due {
		l.due, ls.due = true, append(ls.due, l)
	}
}

// reviewBelow looks again at the lines that have a job of less than a priority. Each worker with
// a line sends many dones a second, so there are never many more of them than a round has messages.
func (ls *Lines) reviewBelow(priority int) {
	if priority <= ls.lowest {
		return
	}
	ls.lowest = math.MaxInt
	ls.holding = slices.DeleteFunc(ls.holding, func(l *line) bool {
		l.holding = l.worker.Member().Ahead() > 0
		return !l.holding
	})
	for _, l := range ls.holding {
		ls.lowest = min(ls.lowest, l.lowest)
		if l.lowest < priority {
			ls.review(l.worker)
		}
	}
}

// Reorder recalls the line that a run is in, if it is in one, since its priority has changed.
func (ls *Lines) Reorder(r *jobs.Run) {
	if a := ls.attempts.Current(r); a != nil && a.Ahead() && a.Worker() != nil {
		ls.recall(ls.byWorker[a.Worker()])
	}
}

// Done takes the done of an attempt that is still on its worker.
func (ls *Lines) Done(a *attempts.Attempt, m protocol.Done) {
	l := ls.byWorker[a.Worker()]
	if l == nil {
		return
	}
	ls.begin(l, a)
	ls.end(l, a, m.Took)
	if m.Status == protocol.StatusInternalError {
		l.typical = protocol.AheadLimit
		return
	}
	l.typical += (min(m.Took, time.Second) - l.typical) / 8
}

// Unstarted takes a job that a worker has given back. It keeps its place in the queue.
func (ls *Lines) Unstarted(w *fleet.Worker, which protocol.Attempt) {
	a, l := ls.attempts.Meant(w, which), ls.byWorker[w]
	switch {
	case a == nil:
	case l == nil || !a.SentAhead(): // the worker has registered again since, and claimed it
		ls.retries.GiveBack(a, "Its worker gave the job back before it started.")
	default:
		if !l.recalled && a.Current() {
			l.typical = protocol.AheadLimit
		}
		if r := a.Run(); ls.attempts.Withdraw(a) {
			ls.returns[r]++
			ls.gates.Enter(r)
		}
	}
}

// Advance gives the slots that have come free to the jobs that wait there, and recalls the lines
// that may not go on. Call it before any other job is placed.
func (ls *Lines) Advance() {
	halted := !ls.Mode.Placing()
	if halted && !ls.halted {
		ls.reviewBelow(math.MaxInt)
	}
	ls.halted = halted
	for _, l := range ls.due {
		w := l.worker
		if ls.byWorker[w] == nil {
			continue
		}
		mustStop := halted || !w.MayHoldAhead()
		if mustStop {
			ls.takeBackUnsent(l)
		}
		for w.Member().Ahead() > 0 && w.Started() < w.Profile().Slots {
			ls.begin(l, ls.attempts.Line(w)[0])
		}
		l.freed = l.freed[:0]
		l.recalled = l.recalled && w.Member().Ahead() > 0
		if mustStop {
			ls.recall(l)
		}
	}
	if halted {
		ls.Fill(nil)
	}
}

// Fill hands start the runs that are to wait on busy workers. Call it when no free slot can take a job.
func (ls *Lines) Fill(start func(*jobs.Run, *fleet.Worker, *sched.Use)) {
	ls.reviewBelow(ls.queue.TakeHighest())
	for i := 0; i < len(ls.due); i++ {
		l := ls.due[i]
		w := l.worker
		if !ls.halted && !l.recalled && ls.byWorker[w] != nil && w.MayHoldAhead() && w.Started() >= w.Profile().Slots {
			ls.fill(l, start)
		}
		l.due = false
	}
	ls.due = slices.Delete(ls.due, 0, len(ls.due))
}

func (ls *Lines) fill(l *line, start func(*jobs.Run, *fleet.Worker, *sched.Use)) {
	w, length, overtaken := l.worker, ls.length(l), false
	if length == 0 && w.Member().Ahead() == 0 {
		return
	}
	add := func(r *jobs.Run, w *fleet.Worker, use *sched.Use) {
		l.lowest, ls.lowest = r.Priority(), min(ls.lowest, r.Priority())
		if !l.holding {
			l.holding, ls.holding = true, append(ls.holding, l)
		}
		start(r, w, use)
	}
	ls.queue.PlaceAhead(w, add, func(next *jobs.Run) bool {
		waiting := w.Member().Ahead()
		overtaken = waiting > 0 && next.Priority() > l.lowest
		return !overtaken && waiting < length && fits(len(next.Request()), waiting, w.Profile().Slots) && ls.mayWait(next)
	})
	if overtaken {
		ls.recall(l)
	}
}

// length returns how many jobs a worker should hold ahead. Its init must be able to list them all.
func (ls *Lines) length(l *line) int {
	if l.typical > shortJob {
		return 0
	}
	slots := l.worker.Profile().Slots
	perSlot := int(min(work/max(l.typical, 1), mostPerSlot))
	return max(min(perSlot*slots, ls.Config.Limits.Frames/4-slots), 0)
}

// mayWait says whether a run can wait on a worker. If that worker dies, the broker cannot be sure
// that the run had not started, and so the attempt is free. A job gets that doubt only once, and
// not at all if it bounds its own attempts.
func (ls *Lines) mayWait(r *jobs.Run) bool {
	spec := r.Spec()
	return len(r.Attempts()) == 0 && !spec.SetsRetries() && spec.Concurrency == (protocol.Concurrency{}) && ls.returns[r] < mostReturns
}

// fits says whether a job of a size may stand behind so many others, which count as of that size too.
func fits(bytes, waiting, slots int) bool {
	return bytes <= largestJob && (waiting+1)*bytes <= slots*bytesPerSlot
}

func (ls *Lines) takeBackUnsent(l *line) {
	for _, a := range slices.Clone(ls.attempts.Line(l.worker)) {
		if !a.Sent() {
			ls.retries.TakeBack(a, "")
		}
	}
}

func (ls *Lines) recall(l *line) {
	ls.takeBackUnsent(l)
	if w := l.worker; !l.recalled && w.Member().Ahead() > 0 {
		l.recalled = true
		w.Send(protocol.Recall{})
	}
}
