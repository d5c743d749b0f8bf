package fleet

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// mostInDoubt is how many jobs a ReCodEx worker can be thought to have. Without a bound,
// one that names another job in each init would make every init cost more than the last.
const mostInDoubt = 8

// recodex is the original protocol: one job at a time, named only by its ID. Such a worker
// has a new identity on each connection, and many may share one name.
type recodex struct{}

func (recodex) name() string { return "recodex" }

func (recodex) can(*Worker, Ability) bool { return false }

func (recodex) features(protocol.Init) []string { return nil }

func (recodex) key(w *registry.Worker) string { return peerKey + w.Peer }

func (recodex) identify(w *Worker, a *records.Attempt) {
	if w.SharesName() {
		a.SoleName, a.Address = false, w.address
		return
	}
	// Just after a restart, a worker with the same name may have yet to reconnect.
	allBack := !w.fleet.Clock.InFirstGrace() || w.fleet.Mode.NewStore()
	a.SoleName = allBack && !w.Anonymous()
}

// A ReCodEx worker never changes its profile, so one that seems to has been replaced.
func (recodex) continues(w *Worker, m protocol.Init, p *profile) bool {
	return m.Instance == "" && w.profile == p && (m.Description == "" || m.Description == w.Name())
}

func (recodex) read(*Worker, protocol.Init, *profile) {}

func (recodex) answer(*Worker) {}

func (recodex) listed(m protocol.Init) []protocol.Attempt {
	if m.CurrentJob == "" {
		return nil
	}
	return []protocol.Attempt{{ID: m.CurrentJob}}
}

// The job and the init may have crossed on the wire. And the worker names only the first of
// the jobs that it has been sent, so a second one may be waiting behind that.
func (recodex) judge(w *Worker, o Omission) Finding {
	if (o.Recent || o.NamesOther) && w.Jobs() < mostInDoubt {
		return InDoubt
	}
	return Dropped
}

func (recodex) auditAfter(time.Duration) time.Duration { return clock.Forever }

func (recodex) runFrames(_ *Worker, run protocol.Run) []string {
	return protocol.Run{ID: run.ID, Payload: run.Payload}.Frames()
}
