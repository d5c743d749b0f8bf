package reservations

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func parseTTL(text string, otherwise time.Duration) (time.Duration, error) {
	if text == "" {
		return otherwise, nil
	}
	ttl, err := protocol.ParseDuration(text)
	if err != nil || ttl <= 0 || ttl > longestTTL {
		return 0, refusal.New(refusal.ErrInvalid, "The ttl %s is not a duration above 0 and up to 365d, such as 30s, 2h or 1d.", clip.Quote(text))
	}
	return ttl, nil
}

func (rs *Reservations) checkRequest(request api.ReservationRequest) error {
	if request.Name == "" {
		return refusal.New(refusal.ErrInvalid, "A reservation needs a name.")
	}
	if err := refusal.CheckNames(&rs.Config.Limits, request.Name, request.Headers); err != nil {
		return err
	}
	if err := (protocol.Eval{ID: request.Name, Headers: request.Headers}).Validate(); err != nil {
		return refusal.New(refusal.ErrInvalid, "The reservation is malformed: %v.", err)
	}
	if _, err := protocol.ParseOptions(protocol.Options{Needs: request.Needs}.Headers()); err != nil {
		return refusal.New(refusal.ErrInvalid, "The reservation's needs are malformed: %v.", err)
	}
	if _, taken := rs.byName.Get(request.Name); taken {
		return refusal.New(refusal.ErrConflict, "A reservation named %s exists already.", clip.Quote(request.Name))
	}
	if rs.Len() >= rs.Config.Limits.Reservations {
		return refusal.New(refusal.ErrLimit, "There are %d reservations already (limits.reservations).", rs.Len())
	}
	return nil
}

// pickWorker returns the worker on which the reservation can be used soonest.
func (rs *Reservations) pickWorker(request api.ReservationRequest) (*fleet.Worker, error) {
	var best *fleet.Worker
	why := "No worker is connected"
	if request.Worker != "" {
		why = "No worker named " + clip.Quote(request.Worker) + " is connected"
	}
	whyHasHeaders := false // The obstacle of a worker that has the headers says more than that of one which lacks them.
	for w := range rs.fleet.From(request.Worker) {
		if request.Worker != "" && w.Name() != request.Worker {
			break
		}
		if obstacle := whyUnreservable(w, request); obstacle != "" {
			if hasHeaders := w.Profile().Mismatch(request.Headers, nil) == ""; hasHeaders || !whyHasHeaders {
				why, whyHasHeaders = "The worker "+clip.Quote(w.Name())+" "+obstacle, hasHeaders
			}
		} else if best == nil || w.Jobs() < best.Jobs() {
			best = w
		}
		if best != nil && best.Jobs() == 0 {
			break
		}
	}
	if best == nil {
		return nil, refusal.New(refusal.ErrConflict, "No worker can be reserved. %s.", why)
	}
	return best, nil
}

func whyUnreservable(w *fleet.Worker, request api.ReservationRequest) string {
	if mismatch := w.Profile().Mismatch(request.Headers, nil); mismatch != "" && (request.Worker == "" || len(request.Headers) > 0) {
		return mismatch
	}
	amounts, short := w.Profile().Amounts(request.Needs)
	switch {
	case short != "":
		return "has too little " + short
	case !w.TakesJobs():
		return "takes no jobs now"
	case len(request.Needs) == 0 && w.Reserved() || !w.Unreserved().Fits(amounts):
		return "is reserved already"
	case w.SharesName():
		return "shares its name with another"
	}
	return ""
}
