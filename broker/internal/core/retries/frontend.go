package retries

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

// probeLife is how long the answer to a probe is believed, and the pace of retries during an outage.
const probeLife = time.Second

// frontend is what the broker knows of the frontend's health. ReCodEx workers download and
// upload through it, so while it is down, every job ends in an internal error.
type frontend struct {
	*Retries
	down      bool
	downSince time.Duration
	outages   int
	checkedAt time.Duration
	probing   bool
	trickleAt time.Duration

	unchecked *probeGate
	excused   *outageGate
}

// A probeGate has the runs whose internal errors wait for a probe.
type probeGate struct {
	failures    map[*jobs.Run]failure
	asked, next gates.List // for the probe in flight, and for one that starts later
}

func (g *probeGate) Drop(r *jobs.Run) {
	delete(g.failures, r)
	g.asked.Drop(r)
	g.next.Drop(r)
}

func (*probeGate) Why(*jobs.Run) string { return "It failed, and waits for a check of the frontend." }

// An outageGate has the runs that wait for the frontend to come back.
type outageGate struct{ gates.List }

func (*outageGate) Why(*jobs.Run) string {
	return "It failed while the frontend was down, and waits for that to come back."
}

func newFrontend(rs *Retries) *frontend {
	return &frontend{Retries: rs, checkedAt: clock.Never, unchecked: &probeGate{failures: map[*jobs.Run]failure{}}, excused: new(outageGate)}
}

// FrontendDown says whether the last probe found the frontend down.
func (rs *Retries) FrontendDown() bool { return rs.frontend.down }

// Probed takes the answer to the probe that the outbox asked for.
func (rs *Retries) Probed(up bool) { rs.frontend.probed(up) }

// Tick is the work of each beat.
func (rs *Retries) Tick() { rs.frontend.watch() }

// check charges a failure, unless the frontend is down. A run's last try is never charged
// on the word of a probe that began before it failed.
func (fe *frontend) check(f failure) {
	switch fresh := fe.Clock.Now()-fe.checkedAt < probeLife; {
	case fe.Config.Notifier.Address == "" || f.run.Spec().SetsRetries():
		fe.charge(f)
	case fresh && (fe.down || !fe.queue.OnLastTry(f.run)):
		fe.chargeOrExcuse(f)
	default:
		f.run.WaitAt(fe.unchecked)
		fe.unchecked.failures[f.run] = f
		fe.unchecked.next.Add(f.run)
		fe.probe()
	}
}

func (fe *frontend) probe() {
	if fe.probing {
		return
	}
	fe.probing, fe.Out.Probe = true, true
	for _, r := range fe.unchecked.next.TakeAll() {
		fe.unchecked.asked.Add(r)
	}
}

func (fe *frontend) probed(up bool) {
	now := fe.Clock.Now()
	switch {
	case up && fe.down:
		fe.Log.Info().Msg("the frontend is up again")
	case !up && !fe.down:
		fe.downSince, fe.trickleAt, fe.outages = now, now+probeLife, fe.outages+1
		fe.Log.Warn().Msg("the frontend is down; internal errors cost no attempts for now")
	}
	fe.down, fe.checkedAt, fe.probing = !up, now, false
	for asked := &fe.unchecked.asked; asked.Len() > 0; {
		f := fe.unchecked.failures[asked.First()]
		f.run.StopWaiting()
		fe.chargeOrExcuse(f)
	}
	if fe.unchecked.next.Len() > 0 {
		fe.probe()
	}
	fe.watch()
}

func (fe *frontend) excusing() bool {
	return fe.down && fe.Clock.Now()-fe.downSince < fe.Config.Notifier.OutageLimit
}

func (fe *frontend) chargeOrExcuse(f failure) {
	if !fe.excusing() {
		fe.charge(f)
		return
	}
	free := &fe.past(f.run).free
	if free.outage != fe.outages && !fe.takeFree(f.run) {
		fe.charge(f)
		return
	}
	free.outage = fe.outages
	f.run.WaitAt(fe.excused)
	fe.excused.Add(f.run)
}

// watch probes until the frontend is back. Meanwhile it retries one job at a time, since the
// workers may reach a frontend that the broker cannot.
func (fe *frontend) watch() {
	now := fe.Clock.Now()
	if fe.down && now-fe.checkedAt >= probeLife {
		fe.probe()
	}
	if !fe.excusing() {
		clock.Each(fe.Clock, fe.excused.TakeAll(), func(r *jobs.Run) { fe.line.Resume(r, fe.excused) })
	}
	if fe.excused.Len() > 0 && now >= fe.trickleAt {
		fe.trickleAt = now + probeLife
		fe.line.Enter(fe.excused.First())
	}
}
