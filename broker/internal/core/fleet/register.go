package fleet

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// A Registration is an init that has passed the limits.
type Registration struct {
	Init    protocol.Init
	peer    string
	profile *profile
	conduct standing // from its last connection
}

// Check returns the registration that an init asks for, and makes its profile known. A
// native worker is told if it is refused.
func (f *Fleet) Check(peer string, m protocol.Init) (*Registration, error) {
	if err := f.checkLimits(peer, m); err != nil {
		if m.Instance != "" {
			f.Out.ToWorker(peer, protocol.Reject{Reason: err.Error()}.Frames())
		}
		return nil, err
	}
	// An init lists each running job, and as many again may wait for their recorded.
	if most := max(f.Config.Limits.Frames/2, 1); m.Slots > most {
		m.Slots = most
		if f.On(peer) == nil {
			f.Log.Warn().Str("worker", m.Name).Int("slots", most).Msg("a worker's slots are cut to half of limits.frames")
		}
	}
	described := m
	described.Headers = records.WithFeatures(m.Headers, dialectOf(m).features(m))
	return &Registration{Init: m, peer: peer, profile: f.profiles.intern(registry.NewProfile(described))}, nil
}

func (f *Fleet) checkLimits(peer string, m protocol.Init) error {
	limits := &f.Config.Limits
	if f.On(peer) == nil && f.Len() >= limits.Workers && f.namesake(m) == nil {
		return refusal.New(refusal.ErrLimit, "%d workers are connected already (limits.workers).", limits.Workers)
	}
	if f.RegistrationsBacklogged() {
		return refusal.New(refusal.ErrLimit, "%d registrations wait for the store already (twice limits.workers).", f.Commit.Registrations())
	}
	texts := []string{m.HWGroup, m.Description, m.CurrentJob, m.Instance, m.Transfer.Address, m.Transfer.Pin, m.Transfer.Secret}
	for _, a := range m.Running {
		texts = append(texts, a.ID)
	}
	return cmp.Or(refusal.CheckNames(limits, m.Name, m.Headers), refusal.CheckLengths(limits, texts...))
}

// namesake returns the connected native worker whose name a native init takes over, or nil.
func (f *Fleet) namesake(m protocol.Init) *Worker {
	if m.Instance == "" {
		return nil
	}
	for _, w := range f.Named(m.Name) {
		if w.key == nameKey+m.Name {
			return w
		}
	}
	return nil
}

// Update takes a registration from a worker that is registered already, and returns that
// worker. It returns nil if the registration is a new worker's.
func (f *Fleet) Update(r *Registration) *Worker {
	w := f.On(r.peer)
	if w == nil || !w.dialect.continues(w, r.Init, r.profile) {
		return nil
	}
	profile, leaving := w.profile, w.condition.leaving
	w.dialect.read(w, r.Init, r.profile)
	if w.profile != profile || w.condition.leaving != leaving {
		w.emit(protocol.WorkerChanged, w.condition.trouble)
	}
	return w
}

// A Predecessor is a worker that a new registration has replaced.
type Predecessor struct {
	*Worker
	SameProcess bool // it has only reconnected
}

// Replace removes the workers that had a new registration's connection or its name, and
// yields each once it is removed.
func (f *Fleet) Replace(r *Registration) iter.Seq[Predecessor] {
	return func(yield func(Predecessor) bool) {
		if old := f.On(r.peer); old != nil {
			if old.dialect == (recodex{}) && old.profile != r.profile {
				f.Log.Warn().Str("worker", old.Name()).Msg("a worker registered again with other headers")
				f.reports.Fault(fmt.Sprintf("The worker %s registered again with other headers, and was replaced.", clip.Quote(old.Name())))
			}
			f.remove(old, nil)
			if !yield(Predecessor{old, false}) {
				return
			}
		}
		old := f.namesake(r.Init)
		if old == nil {
			return
		}
		same := old.registered.Instance == r.Init.Instance
		if same || old.Jobs() > 0 { // one that keeps crashing under its jobs must not look new each time
			r.conduct = old.conduct.standing
		}
		if !same {
			old.Send(protocol.Reject{Reason: "Another process has registered as " + clip.Quote(old.Name()) + "."})
		}
		f.remove(old, nil)
		yield(Predecessor{old, same})
	}
}

// Join adds a new worker. Call [Fleet.Replace] first.
func (f *Fleet) Join(r *Registration) *Worker {
	m, peer, now := r.Init, strings.Clone(r.peer), f.Clock.Now()
	w := &Worker{fleet: f, dialect: dialectOf(m), joinedAt: now, address: f.addressOf(peer), conduct: conduct{standing: r.conduct}}
	w.asks = asks{at: now, numbered: w.Can(Tokens) && slices.Contains(m.Features, protocol.FeatureAnswers)}
	w.condition.unconfirmed = w.asks.numbered || f.gaveUpOn(peer, m)
	w.registered = f.registry.Join(peer, m, r.profile.pool.Profile, now)
	w.registered.Joined, w.key = f.Clock.Wall(), w.dialect.key(w.registered)
	f.roster.join(w.registered)
	w.member = sched.NewMember(w.registered, w.key)
	f.workers[peer] = w
	f.setState(w, api.WorkerIdle)
	w.change(func(*condition) { w.setProfile(r.profile) })
	f.Log.Info().Str("worker", w.Name()).Str("address", w.address).Str("hwgroup", m.HWGroup).Msg("worker joined")
	w.dialect.read(w, m, r.profile)
	for _, watcher := range f.watchers {
		if watcher.Joined != nil {
			watcher.Joined(w)
		}
	}
	w.emit(protocol.WorkerJoined, "")
	return w
}

func (f *Fleet) addressOf(peer string) (address string) {
	if f.Network.AddressOf != nil {
		address = f.Network.AddressOf(peer)
	}
	return cmp.Or(address, "connection "+hex.EncodeToString([]byte(peer)))
}

// Welcome answers the worker's init, if its dialect has an answer.
func (w *Worker) Welcome() { w.dialect.answer(w) }

// Namesake returns the latest connected worker that had this one's name before it joined, or nil.
func (w *Worker) Namesake() *Worker {
	for _, o := range slices.Backward(w.fleet.registry.Named(w.Name())) {
		if o != w.registered && o.Departure == nil {
			return w.fleet.workers[o.Peer]
		}
	}
	return nil
}
