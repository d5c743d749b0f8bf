// Package reservations owns the workers that are set aside, and the jobs that name them. A
// reservation's jobs run one at a time, and wait at its own gate and not in the scheduler.
package reservations

import (
	"crypto/subtle"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

const (
	defaultTTL = time.Minute
	longestTTL = 365 * 24 * time.Hour
)

// Reservations is all of them.
type Reservations struct {
	*env.Env
	line     *gates.Line
	graph    *graph.Graph
	fleet    *fleet.Fleet
	attempts *attempts.Book

	byName   btree.Map[string, *reservation]
	byWorker map[string][]*reservation // by the worker's name
	due      []*reservation            // their next job may be able to start
	blocked  map[*fleet.Worker][]*reservation
}

// A reservation follows the newest connection with its worker's name.
type reservation struct {
	records.Reservation
	key   uint64
	aside registry.Reservation

	worker          *fleet.Worker // nil while it is away
	expiry, absence *clock.Timer
	runs            jobs.Index   // the live runs that name it
	nested          []jobs.Index // those of them that have a parent, by their depth less one
	isDue           bool
	blockedOn       *fleet.Worker // its next job waits for a change in this worker
}

// New returns Reservations with none made. They follow the fleet and the loans by themselves.
func New(e *env.Env, line *gates.Line, g *graph.Graph, f *fleet.Fleet, book *attempts.Book) *Reservations {
	rs := &Reservations{
		Env: e, line: line, graph: g, fleet: f, attempts: book,
		byWorker: map[string][]*reservation{}, blocked: map[*fleet.Worker][]*reservation{},
	}
	f.Watch(fleet.Watcher{Joined: rs.follow, Changed: rs.unblock, Removed: rs.lose})
	book.OnLoan(func(run *jobs.Run) { rs.markDue(rs.of(run)) })
	return rs
}

// Restore takes a stored reservation. It gets a whole ttl, since its holder could not renew it meanwhile.
func (rs *Reservations) Restore(key uint64, value string) error {
	stored, err := records.DecodeReservation(value)
	rs.seat(rs.keep(key, stored), nil)
	return err
}

// Reserve picks a worker and sets it aside, in one step.
func (rs *Reservations) Reserve(request api.ReservationRequest, token string) (api.Reservation, error) {
	ttl, err := parseTTL(request.TTL, defaultTTL)
	if err != nil {
		return api.Reservation{}, err
	}
	if err := rs.checkRequest(request); err != nil {
		return api.Reservation{}, err
	}
	w, err := rs.pickWorker(request)
	if err != nil {
		return api.Reservation{}, err
	}
	r := rs.keep(rs.Commit.NewKey(), records.Reservation{Name: request.Name, Worker: w.Name(), Token: token, TTL: ttl, Needs: request.Needs})
	rs.Commit.Save(r.key, &r.Reservation)
	rs.seat(r, w)
	return rs.viewForHolder(r), nil
}

// Renew starts a reservation's time again. An empty ttl keeps the one that it has.
func (rs *Reservations) Renew(name, token, ttl string) (api.Reservation, error) {
	r, err := rs.unlock(name, token)
	if err != nil {
		return api.Reservation{}, err
	}
	long, err := parseTTL(ttl, r.TTL)
	if err != nil {
		return api.Reservation{}, err
	}
	if long != r.TTL {
		r.TTL = long
		rs.Commit.Save(r.key, &r.Reservation)
	}
	rs.armExpiry(r)
	return rs.viewForHolder(r), nil
}

// Release ends a reservation. Its running job goes on, and its queued jobs fail.
func (rs *Reservations) Release(name, token string) error {
	r, err := rs.unlock(name, token)
	if err == nil {
		rs.end(r, "was released")
	}
	return err
}

// FailWithRelease returns the Seqs of the runs that [Reservations.Release] would fail.
func (rs *Reservations) FailWithRelease(name, token string) (seqs []uint64, err error) {
	r, err := rs.unlock(name, token)
	if err != nil {
		return nil, err
	}
	for _, run := range r.runs.Values() {
		if failsWithReservation(run) {
			seqs = append(seqs, run.Seq())
		}
	}
	return seqs, nil
}

func failsWithReservation(run *jobs.Run) bool {
	return run.Phase() == jobs.Queued || run.Phase() == jobs.Unclaimed
}

// Token returns the token of a reservation, or "" if there is none with the name.
func (rs *Reservations) Token(name string) string {
	if r, exists := rs.byName.Get(name); exists {
		return r.Token
	}
	return ""
}

func (rs *Reservations) unlock(name, token string) (*reservation, error) {
	r, exists := rs.byName.Get(name)
	if !exists {
		return nil, unknown(refusal.ErrNotFound, name)
	}
	if subtle.ConstantTimeCompare([]byte(token), []byte(r.Token)) != 1 {
		return nil, refusal.New(refusal.ErrConflict, "The token is not that of the reservation %s. It may be of an earlier one.", clip.Quote(name))
	}
	return r, nil
}

func unknown(kind error, name string) error {
	return refusal.New(kind, "No reservation is named %s. It may have expired.", clip.Quote(name))
}

func (rs *Reservations) keep(key uint64, stored records.Reservation) *reservation {
	r := &reservation{Reservation: stored, key: key, aside: registry.Reservation{Name: stored.Name, Needs: stored.Needs}}
	rs.byName.Set(r.Name, r)
	rs.byWorker[r.Worker] = append(rs.byWorker[r.Worker], r)
	rs.armExpiry(r)
	return r
}

func (rs *Reservations) armExpiry(r *reservation) {
	rs.Clock.Rearm(&r.expiry, r.TTL, func() { rs.end(r, "expired") })
}

func (rs *Reservations) end(r *reservation, how string) {
	rs.seat(r, nil)
	rs.Clock.Stop(r.expiry)
	rs.Clock.Stop(r.absence)
	rs.byName.Delete(r.Name)
	rs.byWorker[r.Worker] = slices.DeleteFunc(rs.byWorker[r.Worker], func(o *reservation) bool { return o == r })
	if len(rs.byWorker[r.Worker]) == 0 {
		delete(rs.byWorker, r.Worker)
	}
	rs.Commit.Delete(store.Reservation, r.key)
	for _, w := range rs.fleet.Named(r.Worker) {
		rs.list(w)
	}
	rs.Log.Info().Str("reservation", r.Name).Str("worker", r.Worker).Msg("reservation " + how)
	clock.Each(rs.Clock, r.runs.Values(), func(run *jobs.Run) {
		if failsWithReservation(run) {
			rs.line.Fail(run, fmt.Sprintf("The reservation %s %s.", clip.Quote(r.Name), how))
		}
	})
}

// seat moves a reservation to a connection or, with nil, starts the grace for one.
func (rs *Reservations) seat(r *reservation, w *fleet.Worker) {
	if r.worker != nil {
		r.worker.Unreserve(&r.aside)
	}
	r.worker = w
	if w == nil {
		grace := rs.Config.Workers.Grace
		rs.Clock.AfterGrace(&r.absence, grace, func() {
			rs.end(r, fmt.Sprintf("lost its worker, which did not come back within %v (workers.grace)", grace))
		})
		return
	}
	rs.Clock.Stop(r.absence)
	w.Reserve(&r.aside)
	rs.markDue(r)
}

// follow moves the reservations of a name to its new connection. Some may have ended while it had none.
func (rs *Reservations) follow(w *fleet.Worker) {
	for _, r := range rs.byWorker[w.Name()] {
		rs.seat(r, w)
	}
	rs.list(w)
}

// lose moves the reservations of a removed worker to its latest namesake, if it has one.
func (rs *Reservations) lose(w *fleet.Worker) {
	delete(rs.blocked, w)
	for _, r := range rs.byWorker[w.Name()] {
		if r.worker == w {
			rs.seat(r, w.Namesake())
		}
	}
}

// Len counts the reservations.
func (rs *Reservations) Len() int { return rs.byName.Len() }

// List returns the reservations by name, without their tokens.
func (rs *Reservations) List() []api.Reservation {
	list := make([]api.Reservation, 0, rs.Len())
	for _, r := range rs.byName.Values() {
		list = append(list, rs.view(r))
	}
	return list
}

func (rs *Reservations) view(r *reservation) api.Reservation {
	return api.Reservation{
		Name: r.Name, Worker: r.Worker, Needs: r.Needs, TTL: r.TTL.String(), ExpiresAt: rs.Clock.WallAt(r.expiry.At()), Jobs: r.runs.Len(),
	}
}

func (rs *Reservations) viewForHolder(r *reservation) api.Reservation {
	view := rs.view(r)
	view.Token = r.Token
	return view
}
