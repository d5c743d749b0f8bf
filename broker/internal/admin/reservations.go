package admin

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func (s *Server) listReservations(r *http.Request) (map[string][]api.Reservation, error) {
	return view(r.Context(), s, func(c *core.Core) (map[string][]api.Reservation, error) {
		return map[string][]api.Reservation{"reservations": orEmpty(c.Reservations())}, nil
	})
}

func (s *Server) reserve(r *http.Request) (api.Reservation, error) {
	var body struct {
		api.ReservationRequest
		Needs map[string]json.RawMessage `json:"needs"` // The decoder would not say which amount is wrong.
	}
	if err := decode(r, &body); err != nil {
		return api.Reservation{}, err
	}
	request := body.ReservationRequest
	request.Needs = map[string]protocol.Amount{}
	for _, name := range slices.Sorted(maps.Keys(body.Needs)) {
		text := strings.Trim(string(body.Needs[name]), `"`)
		amount, err := protocol.ParseAmount(text)
		if err != nil {
			return api.Reservation{}, invalid("the resource %.80s=%.80s: %v", name, text, err)
		}
		request.Needs[name] = amount
	}
	token := rand.Text()
	return change(r.Context(), s, func(c *core.Core) (api.Reservation, error) { return c.Reserve(request, token) })
}

// A reservationKey shows the right to change a reservation: its token, or an admin's word.
type reservationKey struct {
	Token string `json:"token"`
	Force bool   `json:"force"`
}

func (k reservationKey) token(c *core.Core, name string) string {
	if k.Force {
		return c.ReservationToken(name)
	}
	return k.Token
}

func (s *Server) renew(r *http.Request) (api.Reservation, error) {
	var body struct {
		reservationKey
		TTL string `json:"ttl"`
	}
	if err := decode(r, &body); err != nil {
		return api.Reservation{}, err
	}
	name := named(r, "name")
	renewed, err := change(r.Context(), s, func(c *core.Core) (api.Reservation, error) {
		return c.Renew(name, body.token(c, name), body.TTL)
	})
	if body.Force {
		renewed.Token = ""
	}
	return renewed, err
}

func (s *Server) release(r *http.Request) (none api.Tally, err error) {
	var body struct {
		reservationKey
		DryRun bool `json:"dry_run"`
	}
	if err := decode(r, &body); err != nil {
		return none, err
	}
	ctx, name := r.Context(), named(r, "name")
	queued, err := view(ctx, s, func(c *core.Core) ([]uint64, error) { return c.FailWithRelease(name, body.token(c, name)) })
	if err != nil {
		return none, err
	}
	jobs, err := s.catalog(r.Context())
	if err != nil {
		return none, err
	}
	fallout, err := jobs.Fallout(ctx, queued)
	tally := api.Tally{Count: 1, AlsoFailed: len(queued) + fallout.Failing(queued), DryRun: body.DryRun}
	if err != nil || body.DryRun {
		return tally, err
	}
	return change(ctx, s, func(c *core.Core) (api.Tally, error) { return tally, c.Release(name, body.token(c, name)) })
}
