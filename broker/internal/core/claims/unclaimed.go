package claims

import (
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

// unclaimed is the gate of the runs that were running when the broker lost touch with their
// workers through no fault of those: at a restart, a stall or a reconnect.
type unclaimed struct {
	clock    *clock.Clock
	byWorker map[string]*gates.List // by the name of the worker that should have them
	byRun    map[*jobs.Run]*orphan
}

type orphan struct {
	worker string
	timer  *clock.Timer
}

func newUnclaimed(c *clock.Clock) *unclaimed {
	return &unclaimed{clock: c, byWorker: map[string]*gates.List{}, byRun: map[*jobs.Run]*orphan{}}
}

func (u *unclaimed) add(r *jobs.Run, worker string) *orphan {
	r.WaitAt(u)
	if u.byWorker[worker] == nil {
		u.byWorker[worker] = new(gates.List)
	}
	u.byWorker[worker].Add(r)
	u.byRun[r] = &orphan{worker: worker}
	return u.byRun[r]
}

func (u *unclaimed) Drop(r *jobs.Run) {
	o := u.byRun[r]
	u.clock.Stop(o.timer)
	delete(u.byRun, r)
	u.byWorker[o.worker].Drop(r)
	if u.byWorker[o.worker].Len() == 0 {
		delete(u.byWorker, o.worker)
	}
}

func (*unclaimed) Why(*jobs.Run) string { return "Its worker has the grace to come back and claim it." }

// Unclaimed returns the runs that a worker with this name is expected to bring back.
func (cs *Claims) Unclaimed(name string) []*jobs.Run {
	if runs := cs.unclaimed.byWorker[name]; runs != nil {
		return runs.All()
	}
	return nil
}

// Orphan leaves a running job for its worker to claim, for as long as the grace. An attempt
// that was not sent, or is not current, is just taken back.
func (cs *Claims) Orphan(a *attempts.Attempt) {
	if !a.Current() || !a.Sent() {
		cs.Retries.TakeBack(a, "")
		return
	}
	cs.Attempts.Orphan(a)
	o, grace := cs.unclaimed.add(a.Run(), a.Entry().Worker), cs.Config.Workers.Grace
	cs.Clock.AfterGrace(&o.timer, grace, func() {
		cs.Retries.TakeBack(a, fmt.Sprintf("No worker claimed the job within %v (workers.grace).", grace))
	})
}

// hurry ends the grace for the jobs of a ReCodEx worker that is back without them. That is only
// known if its name was its own. A done may still be on its way, so they wait one more window.
func (cs *Claims) hurry(name string) {
	for _, r := range cs.Unclaimed(name) {
		a, o, window := cs.Attempts.Current(r), cs.unclaimed.byRun[r], cs.Clock.Window()
		if a.Entry().SoleName && o.timer.At() > cs.Clock.Now()+window {
			cs.Clock.Rearm(&o.timer, window, func() { cs.Retries.TakeBack(a, "The worker "+clip.Quote(name)+" came back without the job.") })
		}
	}
}
