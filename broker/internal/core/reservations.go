package core

import (
	"crypto/subtle"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
	"github.com/tidwall/btree"
)

const (
	defaultTTL = time.Minute
	longestTTL = 365 * 24 * time.Hour
)

// A reservation follows the newest connection with its worker's name.
type reservation struct {
	registry.Reservation
	seq        uint64
	workerName string
	token      string
	ttl        time.Duration

	worker          *worker // nil while it is away
	expiry, absence *timer
	jobs            btree.Map[uint64, *task]   // the live jobs that name it
	nested          []btree.Map[uint64, *task] // those of them that have a parent, by their depth less one
	nudged          bool
	blockedOn       *worker // whose list of the blocked has it
}

// Reserve picks a worker and sets it aside, in one step.
func (c *Core) Reserve(request api.ReservationRequest, token string) (api.Reservation, error) {
	ttl, err := parseTTL(request.TTL, defaultTTL)
	if err != nil {
		return api.Reservation{}, err
	}
	if err := c.checkReservation(request); err != nil {
		return api.Reservation{}, err
	}
	w, err := c.pickReservable(request)
	if err != nil {
		return api.Reservation{}, err
	}
	r := &reservation{
		Reservation: registry.Reservation{Name: request.Name, Needs: request.Needs},
		seq:         c.next(), workerName: w.Name, token: token, ttl: ttl,
	}
	c.keepReservation(r)
	c.saveReservation(r)
	c.seat(r, w)
	return c.viewForHolder(r), nil
}

func parseTTL(text string, otherwise time.Duration) (time.Duration, error) {
	if text == "" {
		return otherwise, nil
	}
	ttl, err := time.ParseDuration(text)
	if err != nil || ttl <= 0 || ttl > longestTTL {
		return 0, refuse(ErrInvalid, "The ttl %s is not a duration above 0 and up to 8760h, such as 30s.", quote(text))
	}
	return ttl, nil
}

func (c *Core) checkReservation(request api.ReservationRequest) error {
	if request.Name == "" {
		return refuse(ErrInvalid, "A reservation needs a name.")
	}
	if err := c.checkTexts(request.Name, request.Headers); err != nil {
		return err
	}
	if err := (protocol.Eval{ID: request.Name, Headers: request.Headers}).Validate(); err != nil {
		return refuse(ErrInvalid, "The reservation is malformed: %v.", err)
	}
	if _, err := protocol.ParseOptions(protocol.Options{Needs: request.Needs}.Headers()); err != nil {
		return refuse(ErrInvalid, "The reservation's needs are malformed: %v.", err)
	}
	if _, taken := c.reservations.Get(request.Name); taken {
		return refuse(ErrConflict, "A reservation named %s exists already.", quote(request.Name))
	}
	if c.reservations.Len() >= c.cfg.Limits.Reservations {
		return refuse(ErrLimit, "There are %d reservations already (limits.reservations).", c.reservations.Len())
	}
	return nil
}

// pickReservable returns the worker on which the reservation can be used soonest.
func (c *Core) pickReservable(request api.ReservationRequest) (*worker, error) {
	var best *worker
	why := "No worker is connected"
	if request.Worker != "" {
		why = "No worker named " + quote(request.Worker) + " is connected"
	}
	for candidate := range c.registry.From(request.Worker) {
		if request.Worker != "" && candidate.Name != request.Worker {
			break
		}
		if candidate.Departure != nil {
			continue
		}
		w := c.workers[candidate.Peer]
		if obstacle := c.whyUnreservable(w, request); obstacle != "" {
			why = "The worker " + quote(w.Name) + " " + obstacle
		} else if best == nil || len(w.held) < len(best.held) {
			best = w
		}
		if best != nil && len(best.held) == 0 {
			break
		}
	}
	if best == nil {
		return nil, refuse(ErrConflict, "No worker can be reserved. %s.", why)
	}
	return best, nil
}

func (c *Core) whyUnreservable(w *worker, request api.ReservationRequest) string {
	if mismatch := w.Profile.Mismatch(request.Headers, nil); mismatch != "" && (request.Worker == "" || len(request.Headers) > 0) {
		return mismatch
	}
	amounts, short := w.Profile.Amounts(request.Needs)
	switch {
	case short != "":
		return "has too little " + short
	case !w.takesJobs():
		return "takes no jobs now"
	case len(request.Needs) == 0 && len(w.Reservations()) > 0 || !w.Unreserved().Fits(amounts):
		return "is reserved already"
	case len(c.registry.Named(w.Name)) > 1 && len(c.connected(w.Name)) > 1:
		return "shares its name with another"
	}
	return ""
}

func (c *Core) heldReservation(name, token string) (*reservation, error) {
	r, exists := c.reservations.Get(name)
	if !exists {
		return nil, refuse(ErrNotFound, "No reservation is named %s. It may have expired.", quote(name))
	}
	if subtle.ConstantTimeCompare([]byte(token), []byte(r.token)) != 1 {
		return nil, refuse(ErrConflict, "The token is not that of the reservation %s. It may be of an earlier one.", quote(name))
	}
	return r, nil
}

// Renew starts a reservation's time again. An empty ttl keeps the one that it has.
func (c *Core) Renew(name, token, ttl string) (api.Reservation, error) {
	r, err := c.heldReservation(name, token)
	if err != nil {
		return api.Reservation{}, err
	}
	long, err := parseTTL(ttl, r.ttl)
	if err != nil {
		return api.Reservation{}, err
	}
	if long != r.ttl {
		r.ttl = long
		c.saveReservation(r)
	}
	c.armExpiry(r)
	return c.viewForHolder(r), nil
}

// Release ends a reservation. Its running job goes on, and its queued jobs fail.
func (c *Core) Release(name, token string) error {
	r, err := c.heldReservation(name, token)
	if err == nil {
		c.endReservation(r, "was released")
	}
	return err
}

func (c *Core) keepReservation(r *reservation) {
	c.reservations.Set(r.Name, r)
	c.reserved[r.workerName] = append(c.reserved[r.workerName], r)
	c.armExpiry(r)
}

func (c *Core) armExpiry(r *reservation) {
	c.rearm(&r.expiry, r.ttl, func() { c.endReservation(r, "expired") })
}

func (c *Core) endReservation(r *reservation, how string) {
	c.seat(r, nil)
	c.stop(r.expiry)
	c.stop(r.absence)
	c.reservations.Delete(r.Name)
	if c.reserved[r.workerName] = slices.DeleteFunc(c.reserved[r.workerName], func(o *reservation) bool { return o == r }); len(c.reserved[r.workerName]) == 0 {
		delete(c.reserved, r.workerName)
	}
	c.put(store.Reservation, r.seq, "")
	c.log.Info().Str("reservation", r.Name).Str("worker", r.workerName).Msg("reservation " + how)
	c.forEach(r.jobs.Values(), func(t *task) {
		if t.live() && (t.attempt == nil || t.attempt.worker == nil) {
			c.fail(t, fmt.Sprintf("The reservation %s %s.", quote(r.Name), how))
		}
	})
}

// seat moves a reservation to a connection or, with nil, starts the grace for one.
func (c *Core) seat(r *reservation, w *worker) {
	if old := r.worker; old != nil {
		old.Unreserve(&r.Reservation)
		c.restate(old)
		c.sched.Update(old.member)
	}
	if r.worker = w; w == nil {
		grace := c.cfg.Workers.Grace
		c.afterGrace(&r.absence, grace, func() {
			c.endReservation(r, fmt.Sprintf("lost its worker, which did not come back within %v (workers.grace)", grace))
		})
		return
	}
	c.stop(r.absence)
	w.Reserve(&r.Reservation)
	c.restate(w)
	c.sched.Update(w.member)
	c.nudge(r)
}

// allReserved says whether reservations have every slot. They may last for good, so
// no retry waits for such a worker, and it stands in for no quarantined one.
func (w *worker) allReserved() bool { return len(w.Reservations()) > 0 && w.Unreserved().Slots <= 0 }

// followWorker moves the reservations of a name to its new connection.
func (c *Core) followWorker(w *worker) {
	for _, r := range c.reserved[w.Name] {
		c.seat(r, w)
	}
}

func (c *Core) loseReservations(w *worker) {
	for _, r := range c.reserved[w.Name] {
		if r.worker == w {
			var heir *worker
			if others := c.connected(w.Name); len(others) > 0 {
				heir = others[len(others)-1]
			}
			c.seat(r, heir)
		}
	}
}

// Reservations lists the reservations by name, without their tokens.
func (c *Core) Reservations() []api.Reservation {
	list := make([]api.Reservation, 0, c.reservations.Len())
	for _, r := range c.reservations.Values() {
		list = append(list, c.viewReservation(r))
	}
	return list
}

func (c *Core) viewReservation(r *reservation) api.Reservation {
	return api.Reservation{
		Name: r.Name, Worker: r.workerName, Needs: r.Needs, TTL: r.ttl.String(), ExpiresAt: c.wallAt(r.expiry.at), Jobs: r.jobs.Len(),
	}
}

func (c *Core) viewForHolder(r *reservation) api.Reservation {
	view := c.viewReservation(r)
	view.Token = r.token
	return view
}

func (c *Core) saveReservation(r *reservation) {
	w := &c.encoder
	w.Text(r.Name)
	w.Text(r.workerName)
	w.Text(r.token)
	w.Int(int64(r.ttl))
	w.Uint(uint64(len(r.Needs)))
	for _, name := range slices.Sorted(maps.Keys(r.Needs)) {
		w.Text(name)
		w.Int(int64(r.Needs[name]))
	}
	c.put(store.Reservation, r.seq, w.Finish())
}

// restoreReservation gives the holder a whole ttl, since it could not renew meanwhile.
func (c *Core) restoreReservation(seq uint64, in *codec.Reader) {
	r := &reservation{
		Reservation: registry.Reservation{Name: in.Text(), Needs: map[string]protocol.Amount{}},
		seq:         seq, workerName: in.Text(), token: in.Text(), ttl: time.Duration(in.Int()),
	}
	for range in.Count() {
		name := in.Text()
		r.Needs[name] = protocol.Amount(in.Int())
	}
	c.keepReservation(r)
	c.seat(r, nil)
}
