package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
)

// Restore takes one stored record, in the order of [store.Store.Load].
func (c *Core) Restore(record store.Record) error {
	c.seq = max(c.seq, record.Key)
	in := codec.Read(record.Value)
	var err error
	switch record.Kind {
	case store.Control:
		c.restoreControl(&in)
	case store.Profile:
		c.restoreProfile(record, &in)
	case store.Mark:
		c.restoreMark(record.Key, &in)
	case store.Reservation:
		c.restoreReservation(record.Key, &in)
	case store.Request:
		err = c.restoreRequest(record)
	case store.Status:
		err = c.restoreStatus(record)
	case store.Report:
		c.restoreReport(record.Key, &in)
	default:
		err = errors.New("this version knows no such kind")
	}
	if err = cmp.Or(err, in.Err()); err != nil {
		return fmt.Errorf("record %d of kind %d: %w", record.Key, record.Kind, err)
	}
	return nil
}

func (c *Core) restoreRequest(record store.Record) error {
	request := job.Request(record.Value)
	c.loading = append(c.loading, &task{seq: record.Key, id: request.ID(), request: request, accepted: true})
	return request.Check()
}

func (c *Core) restoreStatus(record store.Record) (err error) {
	i, found := slices.BinarySearchFunc(c.loading, record.Key, func(t *task, seq uint64) int { return cmp.Compare(t.seq, seq) })
	if !found { // a salvage has kept it, but not its request
		c.log.Error().Uint64("key", record.Key).Msg("the store has the status of a job whose request is lost")
		c.put(store.Status, record.Key, "")
		return nil
	}
	t := c.loading[i]
	t.status, err = job.DecodeStatus(record.Value)
	for _, a := range t.attempts() {
		c.seq = max(c.seq, uint64(a.Token))
	}
	return err
}

// Recover sets the restored jobs going, and starts the grace for their workers.
func (c *Core) Recover(now time.Time) error {
	c.wall, c.startedAt, c.graceEnd = now, now, c.cfg.Workers.Grace
	c.after(c.beat, c.tick)
	c.afterGrace(new(*timer), c.graceEnd, func() { c.fleetChanged = true })
	if c.newStore = c.control.firstSeq == 0; c.newStore {
		c.control.firstSeq = c.next()
		c.saveControl()
	}
	tasks := c.loading
	c.loading, c.jobs = nil, make(map[string]*task, len(tasks))
	var finished []*task
	unreadable := map[*task]error{}
	for _, t := range tasks {
		if err := c.relink(t); err != nil && t.live() {
			unreadable[t] = err
		}
		if t.shown.Final() {
			finished = append(finished, t)
		}
	}
	slices.SortStableFunc(finished, func(a, b *task) int { return a.status.Finished.Compare(b.status.Finished) })
	for _, t := range finished {
		c.remember(t)
	}
	for _, t := range tasks {
		c.restart(t)
		if err := unreadable[t]; err != nil && t.live() {
			c.fail(t, fmt.Sprintf("This version of the broker cannot read the stored job: %v.", err))
		}
	}
	return nil
}

// relink gives a restored job its ties. Jobs come in the order of their arrival, so
// each ID means the run that it meant then. A job whose options cannot be read is kept
// without them, so that it never keeps the store from opening, and the error says why.
func (c *Core) relink(t *task) error {
	c.scratch = t.request.Meant(c.scratch[:0])
	named, err := tiesOf(c.scratch)
	if err == nil {
		t.kind, err = c.kindFor(c.scratch, nil, len(named.After) > 0)
	}
	if err != nil {
		named = protocol.Options{}
		t.kind, _ = c.kindFor(slices.DeleteFunc(c.scratch, func(h string) bool { return strings.HasPrefix(h, protocol.MetaPrefix) }), nil, false)
	}
	if t.shown = t.state(); t.live() {
		c.openKind(t.kind)
		c.rebind(t, named)
	} else if t.status.Output.Sum != "" {
		c.retain(t, c.cfg.Outputs.Retention-c.wall.Sub(t.status.Finished))
	}
	if previous := c.jobs[t.id]; previous != nil {
		previous.expired = true
	}
	c.jobs[t.id] = t
	c.list(t)
	return err
}

func (c *Core) rebind(t *task, named protocol.Options) {
	var after []*task
	slices.Sort(named.After)
	for _, id := range slices.Compact(named.After) {
		before := c.jobs[id]
		if before == nil { // a salvage has lost it
			before = &task{id: id, gone: true}
		}
		after = append(after, before)
	}
	c.bind(t, c.jobs[named.Parent], after)
}

func (c *Core) restart(t *task) {
	running := slices.IndexFunc(t.attempts(), func(a job.Attempt) bool { return a.End == job.EndNone })
	switch {
	case !t.live():
	case running >= 0:
		t.attempt = &attempt{Attempt: protocol.Attempt{Token: t.status.Attempts[running].Token, ID: t.id}, task: t, sent: true}
		c.orphan(t.attempt)
	default:
		c.ready(t)
	}
}

// WindDown hands out no more jobs, since the broker is about to stop. It returns the
// number of jobs that still run, and may be called again to learn it.
func (c *Core) WindDown() (running int) {
	c.stopping = true
	return c.running.Len()
}
