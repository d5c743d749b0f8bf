package core

import "time"

// probeLife is how long the answer to a probe is believed, and the pace of retries
// during an outage.
const probeLife = time.Second

// frontend is what the broker knows of the frontend's health. Workers download and
// upload through it, so while it is down, every job ends in an internal error.
type frontend struct {
	down      bool
	downSince time.Duration
	checkedAt time.Duration
	probing   bool
	outages   uint32

	asked     []failure // for the probe in flight
	next      []failure // for a probe that starts later
	excused   []*task   // they wait for the outage to end
	trickleAt time.Duration
}

// checkFrontend charges a failure, unless the frontend is down. A job's last try is
// never charged on the word of a probe that began before it failed.
func (c *Core) checkFrontend(f failure) {
	fe := &c.frontend
	switch fresh := c.now-fe.checkedAt < probeLife; {
	case c.cfg.Notifier.Address == "":
		c.charge(f)
	case fresh && (fe.down || !c.onLastTry(f.task)):
		c.chargeOrExcuse(f)
	default:
		f.task.waits, fe.next = forProbe, append(fe.next, f)
		c.probe()
	}
}

func (c *Core) probe() {
	if fe := &c.frontend; !fe.probing {
		fe.probing, fe.asked, fe.next = true, fe.next, nil
		c.out.Probe = true
	}
}

// Probed tells the answer to the probe that [Output] asked for.
func (c *Core) Probed(up bool) {
	fe := &c.frontend
	switch {
	case up && fe.down:
		c.log.Info().Msg("the frontend is up again")
	case !up && !fe.down:
		fe.downSince, fe.trickleAt, fe.outages = c.now, c.now+probeLife, fe.outages+1
		c.log.Warn().Msg("the frontend is down; internal errors cost no attempts for now")
	}
	fe.down, fe.checkedAt, fe.probing = !up, c.now, false
	for _, f := range fe.asked {
		if t := f.task; t.waits == forProbe && t.status.Last().Token == f.token && !t.status.Last().Counted {
			t.waits = forNothing
			c.chargeOrExcuse(f)
		}
	}
	if fe.asked = nil; len(fe.next) > 0 {
		c.probe()
	}
	c.watchOutage()
}

func (c *Core) excusing() bool {
	return c.frontend.down && c.now-c.frontend.downSince < c.cfg.Notifier.OutageLimit
}

func (c *Core) chargeOrExcuse(f failure) {
	if free := &f.task.tie().free; c.excusing() && (free.outage == c.frontend.outages || free.take()) {
		free.outage = c.frontend.outages
		f.task.waits, c.frontend.excused = forFrontend, append(c.frontend.excused, f.task)
	} else {
		c.charge(f)
	}
}

// watchOutage probes until the frontend is back. Meanwhile it retries one job at a
// time, since the workers may reach a frontend that the broker cannot.
func (c *Core) watchOutage() {
	fe := &c.frontend
	if fe.down && c.now-fe.checkedAt >= probeLife {
		c.probe()
	}
	if !c.excusing() {
		c.forEach(fe.excused, func(t *task) { c.resume(t, forFrontend) })
		fe.excused = nil
	}
	for len(fe.excused) > 0 && c.now >= fe.trickleAt {
		t := fe.excused[0]
		if fe.excused = fe.excused[1:]; t.waits == forFrontend {
			fe.trickleAt = c.now + probeLife
			c.resume(t, forFrontend)
		}
	}
}
