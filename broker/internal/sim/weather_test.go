package sim

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

// weather is which faults a seed has. Each seed leaves some out, since one kind of
// fault can hide what another would show.
type weather struct {
	lasts time.Duration
	focus focus

	crashes, stops, pauses, badDisk bool // the broker's own
	badNetwork, badFleet, outages   bool // everyone else's

	slowLinks bool // with large payloads and results
	unlike    bool // each worker has its own header and size, and jobs their own tenants and needs
	contest   bool // steady streams of work follow the faults
}

// A focus is a feature that most of a seed's work uses, so that its rare turns come up.
type focus string

const (
	onNothing      focus = "nothing"
	onPipelines    focus = "pipelines"
	onRebuilds     focus = "outputs that are lost and rebuilt"
	onResources    focus = "resources"
	onReservations focus = "reservations"
	onReuse        focus = "reused IDs"
	onRetries      focus = "retries"
	onKeys         focus = "concurrency keys"
	onScaling      focus = "a fleet that goes to zero"
	onFiles        focus = "files and limits"
	onBadWorkers   focus = "workers that fail at once"
	onShortJobs    focus = "short jobs, which workers hold ahead"
	onBadJobs      focus = "jobs that harm their workers"
)

var foci = []focus{
	onNothing, onNothing, onPipelines, onPipelines, onRebuilds, onResources, onReservations, onReuse,
	onRetries, onKeys, onScaling, onFiles, onBadWorkers, onBadWorkers, onBadJobs, onShortJobs, onShortJobs,
}

// leaning says yes with a chance, or mostly if the seed has that focus.
func (w *world) leaning(to focus, otherwise float64) bool {
	if w.weather.focus == to {
		return w.chance(0.6)
	}
	if w.weather.onAPolicy() { // its jobs must run, and most mixes of options keep them from it
		otherwise /= 4
	}
	return w.chance(otherwise)
}

func (w *world) drawWeather() weather {
	others := w.chance(0.8)
	s := weather{
		lasts:   w.between(20*time.Second, 70*time.Second),
		focus:   pick(w, foci...),
		crashes: w.chance(0.7), stops: w.chance(0.4), pauses: w.chance(0.5), badDisk: w.chance(0.6),
		badNetwork: others && w.chance(0.8), badFleet: others && w.chance(0.7), outages: others && w.chance(0.5),
		slowLinks: w.chance(0.35), unlike: w.chance(0.4), contest: w.chance(0.1),
	}
	// A fault from outside can explain a failed job, and so hide that the broker failed it.
	if quiet := w.chance(0.6); quiet && (s.slowLinks || s.focus == onBadWorkers || s.focus == onBadJobs || s.focus == onShortJobs) {
		s.crashes, s.stops, s.pauses, s.badNetwork, s.badFleet, s.outages = false, false, false, false, false, false
	}
	if s.focus == onShortJobs { // its jobs are many
		s.lasts /= 2
	}
	s.crashes = s.crashes || s.onAPolicy()
	s.unlike = s.unlike || s.contest && w.chance(0.7)
	return s
}

func (s weather) onlyTheBrokers() bool {
	harmsWorkers := slices.Contains([]focus{onBadWorkers, onBadJobs, onScaling, onPipelines, onRebuilds}, s.focus)
	return !s.badNetwork && !s.badFleet && !s.outages && !harmsWorkers
}

func (s weather) onAPolicy() bool {
	return s.focus == onRetries || s.focus == onKeys || s.focus == onRebuilds
}

func (w *world) drawConfig() config.Config {
	const s = time.Second
	cfg := config.Default()
	cfg.Workers.MaxRequestFailures = pick(w, 1, 2, 3, 3, 5)
	cfg.Workers.Grace = pick(w, 6*s, 20*s, 60*s)
	if w.weather.focus == onRebuilds { // nothing is rebuilt in the grace after a restart
		cfg.Workers.Grace = 6 * s
	}
	cfg.Notifier.Address = pick(w, "", "http://frontend", "http://frontend", "http://frontend")
	cfg.Notifier.OutageLimit = pick(w, 5*s, 900*s)
	cfg.History.MaxAge, cfg.History.MaxJobs = pick(w, 2*s, 30*s, 60*s), pick(w, 1, 5, 1000, 1000)
	cfg.Outputs.Retention = pick(w, 3*s, 40*s)
	cfg.Scheduling = config.Scheduling{
		BurstGap: pick(w, 0, 0, 200*ms), DefaultTimeout: pick(w, 0, 0, 0, 15*s), ReserveAfter: pick(w, 500*ms, 5*s),
		QuarantineAfter: pick(w, 0, 1, 2), QuarantineFor: pick(w, 2*s, 10*s),
		Tenants: []config.Tenant{{Name: "a", Weight: 2}, {Name: "heavy", Weight: 2}, {Name: "b", MaxRunning: 1, MaxQueued: 5}},
		Rules:   []config.Rule{{ID: "j*7", Options: []string{"priority=-1"}}},
	}
	if w.leaning(onScaling, 0.05) {
		cfg.Scheduling.WaitForWorker = pick(w, 5*s, 45*s)
	}
	cfg.Limits.ReportBytes = pick(w, cfg.Limits.ReportBytes, cfg.Limits.ReportBytes, 300)
	if l := &cfg.Limits; w.chance(0.25) && !w.weather.contest && w.weather.focus != onShortJobs {
		l.QueuedJobs, l.Classes, l.Tenants, l.Reports = pick(w, 8, 100), pick(w, 8, 100), pick(w, 2, 100), pick(w, 3, 100)
		l.Parked, l.Waiters, l.Reservations, l.NestingDepth = 1, pick(w, 1, 100), 1, 1
	}
	return cfg
}

func (w *world) scheduleFaults() {
	const s = time.Second
	for _, f := range []struct {
		on     bool
		gap    time.Duration
		strike func()
	}{
		{w.weather.crashes, 20 * s, w.host.doom},
		{w.weather.stops, 30 * s, w.host.terminate},
		{w.weather.pauses, 20 * s, w.host.pause},
		{w.weather.badDisk, 12 * s, w.disk.falter},
		{w.weather.badDisk, 30 * s, w.archive.falter},
		{w.weather.badNetwork, 4 * s, func() { pick(w, w.machines...).disturb() }},
		{w.weather.badFleet, 8 * s, func() { pick(w, w.machines...).mishap() }},
		{w.weather.focus == onBadWorkers, 40 * s, func() { pick(w, w.machines...).ail() }},
		{w.weather.focus == onScaling, 60 * s, w.scaleToZero},
		{w.weather.focus == onPipelines, 30 * s, func() { pick(w, w.machines...).shed() }},
		{w.weather.focus == onRebuilds, 8 * s, func() { pick(w, w.machines...).shed() }},
		{w.weather.slowLinks, 8 * s, func() { pick(w, w.machines...).reload() }},
		{w.weather.slowLinks && w.weather.badNetwork, 4 * s, func() { pick(w, w.machines...).stallUplink() }},
		{w.weather.outages, 25 * s, w.frontend.goDown},
	} {
		if f.on {
			w.during(w.between(f.gap/8, f.gap), f.strike)
		}
	}
}

// spell returns the end of a trouble that starts now. None outlasts the faults.
func (w *world) spell(least, most time.Duration) time.Duration {
	return min(w.now+w.between(least, most), w.weather.lasts)
}
