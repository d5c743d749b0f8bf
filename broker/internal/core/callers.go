package core

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/core/uploads"
	"github.com/evalbroker/evalbroker/broker/internal/core/verdicts"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// An Agent acts for one caller. It knows only the jobs that the caller may see, and it notes
// the caller's name on those that it changes. Its methods are otherwise those of [Core].
type Agent struct {
	core *Core
	by   Caller
}

// For returns a caller's agent.
func (c *Core) For(by Caller) Agent { return Agent{c, by} }

// Find returns the latest run of an ID, or nil.
func (a Agent) Find(id string) *jobs.Run {
	if r := a.core.history.Find(id); r != nil && a.by.Sees(r.Spec().Tenant) {
		return r
	}
	return nil
}

// WhyUnknown returns what can be added to a message about an ID with no run.
func (a Agent) WhyUnknown(id string) string { return a.core.history.WhyUnknown(id) }

func (a Agent) get(id string) (*jobs.Run, error) {
	if r := a.Find(id); r != nil {
		return r, nil
	}
	return nil, a.core.history.Unknown(id)
}

// JobState returns the state of a job.
func (a Agent) JobState(id string) protocol.State {
	if a.Find(id) == nil {
		return protocol.Unknown
	}
	return a.core.JobState(id)
}

// Job leaves out the ties that someone else has made to other tenants' jobs.
func (a Agent) Job(id string) (api.Job, error) {
	if _, err := a.get(id); err != nil {
		return api.Job{}, err
	}
	job, err := a.core.Job(id)
	if a.by.Tenant != "" {
		hidden := func(l api.Link) bool { return a.hides(l.ID) }
		job.After, job.Dependants, job.Awaits = slices.DeleteFunc(job.After, hidden), slices.DeleteFunc(job.Dependants, hidden), slices.DeleteFunc(job.Awaits, hidden)
	}
	return job, err
}

// hides says whether an ID belongs to a job that the caller may not see.
func (a Agent) hides(id string) bool { return a.Find(id) != a.core.history.Find(id) }

// AttemptLog says where the log of an attempt is.
func (a Agent) AttemptLog(id string, number int) (AttemptLog, error) {
	if _, err := a.get(id); err != nil {
		return AttemptLog{}, err
	}
	return a.core.AttemptLog(id, number)
}

// Submit takes a job that did not come over ZeroMQ. The answer is nil for an accept.
func (a Agent) Submit(eval protocol.Eval, answer func(error)) {
	if err := eval.Validate(); err != nil {
		answer(refusal.Malformed(err))
		return
	}
	a.core.submit(eval, verdicts.Verdict{Answer: answer, By: a.by})
}

// Cancel ends a live job.
func (a Agent) Cancel(id, reason string) error {
	return a.change(id, records.Change{Action: records.ActionCancel}, func() error { return a.core.Cancel(id, reason) })
}

// Retry starts a new run of a finished job.
func (a Agent) Retry(id string) error {
	return a.change(id, records.Change{Action: records.ActionRetry}, func() error { return a.core.retry(id, a.by) })
}

// SetPriority changes the priority of a job that waits.
func (a Agent) SetPriority(id string, priority int) error {
	return a.change(id, records.Change{Action: records.ActionPriority, Priority: priority}, func() error { return a.core.SetPriority(id, priority) })
}

func (a Agent) change(id string, change records.Change, apply func() error) error {
	if _, err := a.get(id); err != nil {
		return err
	}
	if err := apply(); err != nil {
		return err
	}
	a.sign(a.core.history.Find(id), change)
	return nil
}

// sign notes who has changed a run, in the same commit as the change.
func (a Agent) sign(r *jobs.Run, change records.Change) {
	if a.by.Name == "" {
		return
	}
	change.By, change.Time = a.by.Name, a.core.env.Clock.Wall()
	r.Status().AddChange(change)
	a.core.jobs.Save(r)
	a.core.env.Log.Debug().Str("job", clip.To(r.ID(), 200)).Str("by", change.By).Stringer("action", change.Action).Msg("job changed")
}

// inTenant gives a job the caller's tenant, unless it names a tenant itself.
func (a Agent) inTenant(eval protocol.Eval) protocol.Eval {
	if a.by.Tenant != "" && len(valuesOf(eval.Headers, "tenant")) == 0 {
		eval.Headers = slices.Concat(eval.Headers, protocol.Options{Tenant: a.by.Tenant}.Headers())
	}
	return eval
}

func valuesOf(headers []string, name string) (values []string) {
	for _, header := range headers {
		if option, value := protocol.FindOption(header); option != nil && option.Name == name {
			values = append(values, value)
		}
	}
	return values
}

// checkReach refuses a job that would reach beyond the caller's tenant.
func (a Agent) checkReach(eval protocol.Eval) error {
	if a.by.Tenant == "" {
		return nil
	}
	other := func(tenant string) bool { return tenant != a.by.Tenant }
	switch {
	case slices.ContainsFunc(valuesOf(eval.Headers, "tenant"), other):
		return refusal.New(refusal.ErrForbidden, "%s may submit only to the tenant %s.", clip.Quote(a.by.Name), clip.Quote(a.by.Tenant))
	case len(valuesOf(eval.Headers, "reservation")) > 0:
		return refusal.New(refusal.ErrForbidden, "%s is bound to a tenant, and so may not use a reservation.", clip.Quote(a.by.Name))
	case a.hides(eval.ID):
		return refusal.New(refusal.ErrConflict, "The ID %s belongs to a job of another tenant. Choose another.", clip.Quote(eval.ID))
	case slices.ContainsFunc(valuesOf(eval.Headers, "parent"), a.hides):
		return refusal.New(refusal.ErrForbidden, "The job's parent belongs to another tenant.")
	}
	return nil
}

// checkFiles refuses a job with a file that its tenant has not uploaded, as if that were not stored.
func (a Agent) checkFiles(eval protocol.Eval) error {
	if a.by.Tenant == "" {
		return nil
	}
	return a.core.uploads.Check(eval.Headers, func(sum string) bool { return a.core.owners.Has(a.by, sum) })
}

// Uploaded notes that the caller has uploaded a file.
func (a Agent) Uploaded(sum string) { a.core.owners.Add(a.by, sum) }

// MayRead says whether the caller's tenant has uploaded a file, or has a job with this ID that
// brings the file or has left it. The ID may be empty.
func (a Agent) MayRead(sum, id string) bool {
	if a.core.owners.Has(a.by, sum) {
		return true
	}
	r := a.Find(id)
	return r != nil && (r.Status().Output.Sum == sum || slices.Contains(uploads.SumsOf(r.Named()), sum))
}

// SignOut stores that a session has ended, until its cookie expires.
func (c *Core) SignOut(session string, until time.Time) { c.signOuts.Add(session, until) }

// SignOuts returns all that [Core.SignOut] has stored.
func (c *Core) SignOuts() map[string]time.Time { return c.signOuts.All() }
