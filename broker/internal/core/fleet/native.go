package fleet

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// auditWindows is how many liveness windows a native worker has a job before it is asked
// to list its jobs. That finds a run or a cancel that was lost on the way.
const auditWindows = 8

// native is evalbroker's own protocol. Such a worker has a unique name, slots and resources.
type native struct{}

func (native) name() string { return "evalbroker" }

func (native) can(w *Worker, a Ability) bool {
	return a != Files || w.Profile().Meets(records.FilesFeature)
}

func (native) features(m protocol.Init) []string { return m.Features }

func (native) key(w *registry.Worker) string { return nameKey + w.Name }

func (native) identify(*Worker, *records.Attempt) {}

func (native) continues(w *Worker, m protocol.Init, _ *profile) bool {
	return w.registered.Instance == m.Instance && w.Name() == m.Name
}

func (native) read(w *Worker, m protocol.Init, p *profile) {
	trouble := clip.To(m.Trouble, 1<<10)
	switch log := &w.fleet.Log; {
	case trouble == w.condition.trouble:
	case trouble != "":
		log.Warn().Str("worker", w.Name()).Str("reason", trouble).Msg("worker takes no jobs")
	case !m.Leaving:
		log.Info().Str("worker", w.Name()).Msg("worker takes jobs again")
	}
	w.change(func(c *condition) {
		c.leaving, c.trouble, w.transfer = m.Leaving, trouble, m.Transfer
		w.registered.SetUnits(m.Units)
		if p != w.profile {
			w.setProfile(p)
		}
	})
}

func (native) answer(w *Worker) {
	cfg := w.fleet.Config
	welcome := protocol.Welcome{
		PingInterval: cfg.Workers.PingInterval, MaxLiveness: cfg.Workers.MaxLiveness, Grace: cfg.Workers.Grace,
		ResultBytes: cfg.Limits.ResultBytes, OutputBytes: cfg.Outputs.MaxBytes, ClientsPort: w.fleet.Network.ClientsPort,
	}
	if w.Can(Files) {
		welcome.Files = w.fleet.Files.ForWorker(w.Host())
	}
	w.Send(welcome)
	if w.condition.unconfirmed && w.asks.first == 0 {
		w.Ask()
	}
}

func (native) listed(m protocol.Init) []protocol.Attempt { return m.Running }

// A worker that repeats no ask's number may only seem to answer one, so its recent jobs stay in doubt.
func (native) judge(w *Worker, o Omission) Finding {
	mayHave := !o.Asked || o.Recent && !w.asks.numbered
	if mayHave && w.Jobs() < w.fleet.Config.Limits.Frames {
		return InDoubt
	}
	return NeverReached
}

func (native) auditAfter(window time.Duration) time.Duration { return auditWindows * window }

func (native) runFrames(w *Worker, run protocol.Run) []string {
	if !w.Can(Files) && !w.Profile().Meets(records.LimitsFeature) {
		run.Setting = protocol.Setting{}
	}
	return run.Frames()
}
