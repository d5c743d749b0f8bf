package fleet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/registry"
)

// profiles is the kinds of worker that are known. Only a job that one of them could run is
// accepted and kept. A profile is known while it has workers, and for the grace after that or
// after a restart. A drained worker's is known for as long as the drain lasts.
type profiles struct {
	*env.Env
	sched   *sched.Scheduler
	cordons *cordons
	known   map[string]*profile // by their stored form
}

type profile struct {
	key     uint64
	encoded string
	pool    *sched.Pool
	expiry  *clock.Timer
}

// intern returns the known profile that equals p, and makes it known if need be.
func (ps *profiles) intern(p *registry.Profile) *profile {
	kind, encoded := ps.Commit.Encoder.Encode((*records.Profile)(p))
	if known := ps.known[encoded]; known != nil {
		return known
	}
	known := ps.add(ps.Commit.NewKey(), encoded, p)
	ps.Commit.SaveEncoded(kind, known.key, encoded)
	ps.Commit.CountRegistration()
	return known
}

func (ps *profiles) restore(key uint64, value string) error {
	p, err := records.DecodeProfile(value)
	ps.linger(ps.add(key, value, p))
	return err
}

func (ps *profiles) add(key uint64, encoded string, p *registry.Profile) *profile {
	known := &profile{key: key, encoded: encoded, pool: ps.sched.AddPool(p)}
	ps.known[encoded] = known
	return known
}

// linger keeps a profile with no workers for the grace. When there are very many, it gets no
// grace, so that workers which keep changing cannot fill the broker with profiles.
func (ps *profiles) linger(p *profile) {
	grace := ps.Config.Workers.Grace
	if len(ps.known) > 2*ps.Config.Limits.Workers {
		grace = 0
	}
	ps.Clock.AfterGrace(&p.expiry, grace, func() {
		if !ps.cordons.await(p) {
			delete(ps.known, p.encoded)
			ps.Commit.Delete(store.Profile, p.key)
			ps.sched.RemovePool(p.pool)
		}
	})
}

func (ps *profiles) oldestFirst() []*profile {
	return slices.SortedFunc(maps.Values(ps.known), func(a, b *profile) int { return cmp.Compare(a.key, b.key) })
}

// setProfile moves the worker to a profile or, with nil, out of its last.
func (w *Worker) setProfile(p *profile) {
	f, old := w.fleet, w.profile
	w.profile = p
	if p == nil {
		f.sched.Move(w.member, nil)
	} else {
		f.Clock.Stop(p.expiry)
		w.registered.Profile = p.pool.Profile
		f.sched.Move(w.member, p.pool)
		if f.cordons.drained(w.Name()) {
			f.cordons.drain(w.Name()) // jobs now wait for the new profile
		}
	}
	if old != nil && old.pool.Members() == 0 {
		f.profiles.linger(old)
	}
}
