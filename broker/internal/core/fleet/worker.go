package fleet

import (
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// A Worker is one registered connection. Others may keep one after it is removed, and it then ignores changes.
type Worker struct {
	fleet      *Fleet
	registered *registry.Worker
	dialect    dialect
	member     *sched.Member
	profile    *profile

	key      string // what outlasts a reconnect, if anything does
	address  string // where it connects from, or else its connection's ID
	joinedAt time.Duration
	load     float64
	transfer protocol.Transfer

	state     api.WorkerState // it follows from the condition; empty once the worker is removed
	condition condition       // changed only through change
	asks      asks
	conduct   conduct
}

// A condition is all that decides whether a worker takes jobs, beside its cordons and reservations.
type condition struct {
	jobs        int
	leaving     bool
	trouble     string // why it is leaving, if it says
	unreachable bool   // a job could not be sent to it
	resting     bool   // after a failure
	unconfirmed bool   // a job from before it registered may still be on its way to it
}

// change makes a change to a worker, and then brings its state, the scheduler and the
// watchers up to date. Whatever can affect its taking jobs goes through here.
func (w *Worker) change(apply func(*condition)) {
	apply(&w.condition)
	if w.state == "" {
		return
	}
	f, c := w.fleet, &w.condition
	state := api.WorkerIdle
	switch drained, quarantine := f.cordons.of(w); {
	case drained || c.leaving:
		state = api.WorkerDraining
	case quarantine != nil:
		state = api.WorkerQuarantined
	case c.jobs > 0:
		state = api.WorkerBusy
	}
	f.setState(w, state)
	f.sched.Bar(w.member, !w.TakesJobs() || w.allReserved())
	f.sched.Rest(w.member, c.resting || c.unconfirmed)
	f.sched.SetTrust(w.member, w.Trust())
	for _, watcher := range f.watchers {
		if watcher.Changed != nil {
			watcher.Changed(w)
		}
	}
}

// Name returns the worker's name. A ReCodEx worker's need not be unique.
func (w *Worker) Name() string { return w.registered.Name }

// Peer returns its connection.
func (w *Worker) Peer() string { return w.registered.Peer }

// Key tells it from other workers, also across its reconnects if its name is unique.
func (w *Worker) Key() string { return w.key }

// Anonymous says whether it gave no name, so that it has a new one on each connection.
func (w *Worker) Anonymous() bool { return w.registered.Anonymous() }

// Profile returns what it can run.
func (w *Worker) Profile() *registry.Profile { return w.registered.Profile }

// Member returns it as the scheduler knows it.
func (w *Worker) Member() *sched.Member { return w.member }

// Heard returns when its last message came.
func (w *Worker) Heard() time.Duration { return w.registered.Heard }

// Transfer returns where it serves outputs, or the zero value.
func (w *Worker) Transfer() protocol.Transfer { return w.transfer }

// Jobs counts the attempts that keep it busy.
func (w *Worker) Jobs() int { return w.condition.jobs }

// TakesJobs says whether it would take a job that fits.
func (w *Worker) TakesJobs() bool {
	return !w.condition.unreachable && (w.state == api.WorkerIdle || w.state == api.WorkerBusy)
}

// Draining says whether it is drained or leaving.
func (w *Worker) Draining() bool { return w.state == api.WorkerDraining }

// Host returns its IP address, or "" if that is not known.
func (w *Worker) Host() string { return env.Host(w.address) }

// Send gives it a message.
func (w *Worker) Send(m protocol.Message) { w.fleet.Out.ToWorker(w.Peer(), m.Frames()) }

// SharesName says whether another connected worker has its name.
func (w *Worker) SharesName() bool {
	return slices.ContainsFunc(w.fleet.registry.Named(w.Name()), func(o *registry.Worker) bool {
		return o != w.registered && o.Departure == nil
	})
}

// Mention names it in a message, with its address if the name alone is ambiguous.
func (w *Worker) Mention() string {
	if w.SharesName() {
		return clip.Quote(w.Name()) + " at " + w.address
	}
	return clip.Quote(w.Name())
}

// Sign notes in an attempt that this worker has it.
func (w *Worker) Sign(a *records.Attempt) {
	a.Worker, a.Logged = w.Name(), w.Can(Files)
	w.dialect.identify(w, a)
}

// sameHost says whether two workers' addresses differ at most in their ports.
func sameHost(a, b *Worker) bool {
	host := func(address string) string { return address[:max(strings.LastIndexByte(address, ':'), 0)] }
	return host(a.address) == host(b.address)
}

func (w *Worker) emit(what protocol.EventType, message string) {
	if out := w.fleet.Out; out.Watched {
		out.Emit(protocol.Event{Type: what, Worker: w.Name(), Message: message, Resources: w.Capacity()})
	}
}
