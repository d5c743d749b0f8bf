package sim

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
)

// frontend is the frontend, together with the broker's sender of reports.
type frontend struct {
	*world
	downSince, downUntil time.Duration
	seenDown             bool // by some probe
}

func (f *frontend) up() bool { return f.now >= f.downUntil }

func (f *frontend) goDown() {
	f.saw("frontend outage")
	if f.up() {
		f.downSince = f.now
	}
	f.downUntil = f.spell(500*ms, 20*time.Second)
}

// excuses says whether an internal error at that time must cost nothing: the frontend
// has been down since before any probe that the broker could still believe.
func (f *frontend) excuses(at time.Time) bool {
	since := epoch.Add(f.downSince)
	return f.cfg.Notifier.Address != "" && f.cfg.Notifier.OutageLimit > f.weather.lasts && !f.weather.pauses &&
		!f.up() && at.Sub(since) > time.Second+10*ms
}

func (f *frontend) probe() {
	life := f.host.life
	f.after(f.between(ms, pick(f.world, 20*ms, 20*ms, 2*time.Second)), func() {
		up := f.up()
		f.sawIf(!up, "probe that failed")
		f.seenDown = f.seenDown || !up
		f.host.post(life, func() { f.host.core.Probed(up) })
	})
}

// deliver tries a report until it is taken or parked, or its broker has crashed.
func (f *frontend) deliver(life int, r core.Report) {
	f.after(f.between(ms, 100*ms), func() {
		switch {
		case life != f.host.life:
		case !f.up():
			f.after(2*time.Second, func() { f.deliver(life, r) })
		default:
			parked := f.stormy() && f.chance(0.1)
			f.ledger.reportArrived(r, parked)
			f.after(f.between(ms, 100*ms), func() {
				f.host.post(life, func() { f.host.core.Reported(r.Seq, parked, "404 Not Found") })
			})
		}
	})
}
