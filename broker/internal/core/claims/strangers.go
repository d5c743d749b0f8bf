package claims

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/protocol"
)

// isStranger says whether a job that the broker does not know could be one that it never
// knew, such as a job of the broker that it replaced. A token from this store means that the
// job finished long ago. Past a limit no job is taken for a stranger, and it only keeps its worker busy.
func (cs *Claims) isStranger(which protocol.Attempt) bool {
	return !cs.Mode.Issued(which.Token) && cs.Table.Running().Len() < cs.Config.Limits.QueuedJobs &&
		cs.Reports.CheckRoom() == nil && !cs.RegistrationsBacklogged()
}

// found makes a run for a stranger, so that its result is reported.
func (cs *Claims) found(id string) *jobs.Run {
	spec, _ := cs.Specs.For(nil, nil)
	cs.Specs.Open(spec)
	r := cs.Table.Add(cs.Commit.Encoder.Request(records.Found, cs.Clock.Wall(), protocol.Eval{ID: id}, nil, false), spec)
	cs.Table.Promise(r)
	cs.Commit.CountRegistration()
	return r
}

// Inherit takes the ID in a done from a connection that has not registered. If that must be a
// job of the broker that this one has just replaced, it makes a run for the done to finish.
// The job ended while no broker was there, so its worker will not name it again.
func (cs *Claims) Inherit(id string) {
	forgottenNone := uint64(cs.History.Len()) == cs.Tally.Outcomes()
	if !cs.Mode.NewStore() || !cs.Clock.InFirstGrace() || !forgottenNone || cs.History.Find(id) != nil {
		return
	}
	if !cs.isStranger(protocol.Attempt{ID: id}) || refusal.CheckLengths(&cs.Config.Limits, id) != nil {
		return
	}
	r, token := cs.found(id), protocol.Token(cs.Commit.NewKey())
	r.Status().Begin(records.Attempt{Token: token, Started: cs.Clock.Wall()})
	cs.Orphan(cs.Attempts.Presume(r, token))
}
