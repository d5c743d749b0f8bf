package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/graph"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// Restore takes one stored record, in the order of [store.Store.Load].
func (c *Core) Restore(record store.Record) error {
	key, value := record.Key, record.Value
	c.env.Commit.SawKey(key)
	var err error
	switch record.Kind {
	case store.Control:
		err = c.env.Mode.Restore(value)
	case store.Profile:
		err = c.fleet.RestoreProfile(key, value)
	case store.Cordon:
		err = c.fleet.RestoreCordon(key, value)
	case store.Reservation:
		err = c.reservations.Restore(key, value)
	case store.Request:
		err = c.loader.AddRequest(key, value)
	case store.Status:
		err = c.restoreStatus(key, value)
	case store.Report:
		err = c.reports.Restore(key, value)
	case store.Worker:
		err = c.fleet.RestoreWorker(key, value)
	case store.Owner:
		err = c.owners.Restore(key, value)
	case store.SignOut:
		err = c.signOuts.Restore(key, value)
	default:
		err = errors.New("this version knows no such kind")
	}
	if err != nil {
		return fmt.Errorf("record %d of kind %d: %w", key, record.Kind, err)
	}
	return nil
}

func (c *Core) restoreStatus(key uint64, value string) error {
	r, err := c.loader.AddStatus(key, value)
	if r == nil { // a salvage has kept it, but not its request
		c.env.Log.Error().Uint64("key", key).Msg("the store has the status of a job whose request is lost")
		c.env.Commit.Delete(store.Status, key)
		return nil
	}
	for _, a := range r.Attempts() {
		c.env.Commit.SawKey(uint64(a.Token))
	}
	return err
}

// Recover sets the restored jobs going, and starts the grace for their workers.
func (c *Core) Recover(now time.Time) {
	c.env.Clock.Start(now)
	c.env.Tally.Since = now
	c.env.Clock.After(c.env.Clock.Beat(), c.tick)
	c.env.Mode.Start()
	runs := c.loader.Take(c.jobs)
	var finished []*jobs.Run
	unreadable := map[*jobs.Run]error{}
	for _, r := range runs {
		if err := c.relink(r); err != nil {
			unreadable[r] = err
		}
		if !r.Live() {
			finished = append(finished, r)
		}
	}
	slices.SortStableFunc(finished, func(a, b *jobs.Run) int { return a.Status().Finished.Compare(b.Status().Finished) })
	for _, r := range finished {
		c.jobs.Move(r, jobs.Finished)
		c.history.Add(r, 0)
	}
	for _, r := range runs { // first, so that they have their permits before any queued run asks for one
		if r.Phase() == jobs.Running {
			c.awaitClaim(r)
		}
	}
	for _, r := range runs {
		if r.Phase() == jobs.Queued {
			c.gates.Enter(r)
		}
		if err := unreadable[r]; err != nil && r.Live() {
			c.fail(r, fmt.Sprintf("This version of the broker cannot read the stored job: %v.", err))
		}
	}
}

// relink gives a restored run its spec and its ties. Runs come in the order of their arrival,
// so each ID means the run that it meant then. A run whose options cannot be read is kept
// without them, so that it never keeps the store from opening, and the error says why.
func (c *Core) relink(r *jobs.Run) error {
	spec, named, err := c.specs.ForStored(r.Request())
	var ties graph.Ties
	if !r.State().Final() {
		ties = graph.Recall(named, c.history)
	}
	if previous := c.history.Find(r.ID()); previous != nil {
		c.history.Replace(previous)
	}
	c.jobs.Restore(r, spec)
	c.permits.Restore(r)
	if r.Live() || spec.Rebuild {
		c.uploads.Restore(r, named)
	}
	if r.Live() {
		c.graph.Bind(r, ties)
		c.reservations.Add(r)
	} else if s := r.Status(); s.Output.Sum != "" {
		c.outputs.Retain(r, c.env.Config.Outputs.Retention-c.env.Clock.Wall().Sub(s.Finished))
	}
	return err
}

// awaitClaim leaves a run that was running for its worker to claim.
func (c *Core) awaitClaim(r *jobs.Run) {
	if i := slices.IndexFunc(r.Attempts(), func(a records.Attempt) bool { return a.End == records.EndNone }); i >= 0 {
		c.claims.Orphan(c.attempts.Presume(r, r.Attempts()[i].Token))
	} else {
		c.jobs.Move(r, jobs.Queued)
	}
}

// WindDown hands out no more jobs, since the broker is about to stop. It returns the
// number of jobs that still run, and may be called again to learn it.
func (c *Core) WindDown() (running int) {
	c.env.Mode.Stop()
	return c.jobs.Running().Len()
}

// Abandon ends the core, and returns the records that are not known to be stored. The
// jobs that it has not accepted are withdrawn, and those that it has not sent are queued.
func (c *Core) Abandon() []store.Record {
	c.env.Commit.Abandon()
	c.giveUpWaiting(c.env.Commit.Trouble())
	for _, a := range c.dispatches.TakeAll() {
		if a.Current() {
			c.retries.TakeBack(a, "")
		}
	}
	return c.env.Commit.Unstored()
}
