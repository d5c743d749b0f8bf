package admin

import (
	"crypto/rand"
	"net/http"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func (s *Server) listReservations(r *http.Request) (map[string][]api.Reservation, error) {
	return view(r.Context(), s, func(c *core.Core) (map[string][]api.Reservation, error) {
		return map[string][]api.Reservation{"reservations": orEmpty(c.Reservations())}, nil
	})
}

func (s *Server) reserve(r *http.Request) (api.Reservation, error) {
	var body api.ReservationRequest
	if err := decode(r, &body); err != nil {
		return api.Reservation{}, err
	}
	token := rand.Text()
	return change(r.Context(), s, func(c *core.Core) (api.Reservation, error) { return c.Reserve(body, token) })
}

func (s *Server) renew(r *http.Request) (api.Reservation, error) {
	var body struct {
		Token string `json:"token"`
		TTL   string `json:"ttl"`
	}
	if err := decode(r, &body); err != nil {
		return api.Reservation{}, err
	}
	name := named(r, "name")
	return change(r.Context(), s, func(c *core.Core) (api.Reservation, error) { return c.Renew(name, body.Token, body.TTL) })
}

func (s *Server) release(r *http.Request) (api.Tally, error) {
	var body struct {
		Token string `json:"token"`
	}
	if err := decode(r, &body); err != nil {
		return api.Tally{}, err
	}
	name := named(r, "name")
	return change(r.Context(), s, func(c *core.Core) (api.Tally, error) { return api.Tally{Count: 1}, c.Release(name, body.Token) })
}
