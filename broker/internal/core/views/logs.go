package views

import (
	"cmp"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
)

// An AttemptLog says where the log of one attempt is.
type AttemptLog struct {
	Number  int
	Token   protocol.Token // the log store has it under this, unless it is short enough to be in Log
	Running bool           // its worker may add to it
	Ended   bool           // with Running: it was cancelled or timed out, and its worker is stopping it
	Log     protocol.Log
	Unsent  bool // its worker sends no logs
}

// AttemptLog returns that for an attempt of the latest run of an ID. The number 0 means the latest attempt.
func (v *Views) AttemptLog(id string, number int) (AttemptLog, error) {
	r, err := v.of.History.Get(id)
	if err != nil {
		return AttemptLog{}, err
	}
	if len(r.Attempts()) == 0 {
		return AttemptLog{}, refusal.New(refusal.ErrNotFound, "The job %s has had no attempt.", clip.Quote(id))
	}
	s := r.Status()
	latest := s.Omitted + len(s.Attempts)
	number = cmp.Or(number, latest)
	if number <= s.Omitted || number > latest {
		return AttemptLog{}, refusal.New(refusal.ErrNotFound, "The job %s has the attempts %d to %d.", clip.Quote(id), s.Omitted+1, latest)
	}
	a := &s.Attempts[number-s.Omitted-1]
	// After a cancel or a timeout, the worker goes on until the job has stopped.
	ended := a.End != records.EndNone
	running := !ended || slices.ContainsFunc(v.of.Fleet.Named(a.Worker), func(w *fleet.Worker) bool {
		return w.Can(fleet.Tokens) && v.of.Attempts.Meant(w, protocol.Attempt{Token: a.Token, ID: id}) != nil
	})
	unsent := !a.Logged && a.Log() == protocol.Log{}
	return AttemptLog{Number: number, Token: a.Token, Running: running, Ended: ended, Log: a.Log(), Unsent: unsent}, nil
}
