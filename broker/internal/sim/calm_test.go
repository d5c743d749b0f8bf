package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	// patience is how long the broker may take over each stage of coming right.
	patience = 20 * time.Minute
	// Waiting for unwanted outputs to expire takes an hour, so few seeds do.
	outputsEvery = 200
)

// calmDown starts once the faults stop. All work must finish, each worker must still be
// able to run a job that takes all of it, and then nothing may be left.
func (w *world) calmDown() {
	w.logf("the faults stop")
	w.sawIf(w.weather.onlyTheBrokers(), "only the broker's faults")
	w.await(patience, w.whatIsUnfinished, func() {
		switch {
		case w.weather.contest:
			w.holdContest(func() { w.await(patience, w.whatIsUnfinished, w.windUp) })
		case w.weather.focus == onShortJobs && w.chance(0.4):
			w.shareOut(w.windUp)
		default:
			w.windUp()
		}
	})
}

func (w *world) windUp() {
	for _, m := range w.machines {
		w.fill(m)
	}
	w.await(patience, w.whatIsLeft, func() {
		if w.seed%outputsEvery != 0 {
			w.ended = true
			return
		}
		w.await(time.Hour+patience, w.whatOutputIsLeft, func() {
			w.saw("outputs expired")
			w.ended = true
		})
	})
}

// await goes on once there is no complaint.
func (w *world) await(limit time.Duration, complaint func(*core.Core) string, then func()) {
	deadline := w.now + limit
	var poll func()
	poll = func() {
		w.host.post(w.host.life, func() {
			if complaint := complaint(w.host.core); complaint != "" {
				w.require(w.now < deadline, "%v after the faults stopped, %s", (w.now - w.weather.lasts).Round(time.Second), complaint)
			} else if then != nil {
				w.after(0, then)
				then = nil
			}
		})
		if then != nil {
			w.after(3*time.Second, func() {
				if then != nil {
					poll()
				}
			})
		}
	}
	w.after(time.Second, poll)
}

// undoChanges takes back whatever an operator has done that would last.
func (w *world) undoChanges(c *core.Core) {
	c.SetPaused(false)
	c.SetFrozen(false)
	for _, m := range w.machines {
		for _, name := range []string{m.name, "twin"} {
			if named, err := c.WorkersNamed(name); err == nil && !slices.ContainsFunc(named, func(o api.Worker) bool { return o.State == api.WorkerQuarantined }) {
				_ = c.Resume(name)
			}
		}
	}
	for c.Replay(firstParked(c)) == nil {
		w.logf("a parked report is replayed")
	}
}

func (w *world) whatIsUnfinished(c *core.Core) string {
	w.undoChanges(c)
	if live := w.ledger.live; len(live) > 0 {
		var text strings.Builder
		for _, r := range live {
			view, _ := c.Job(r.id)
			fmt.Fprintf(&text, "\n\t%s is %s on %q with %v", r.id, view.State, view.Worker, view.Headers)
			if view.Waiting != nil {
				text.WriteString(": " + view.Waiting.Reason)
			}
		}
		return "jobs are still live:" + text.String()
	}
	for _, m := range w.machines {
		if m.process == nil || !m.conn.alive() || m.conn.lossy || m.conn.backlog() > time.Second || len(m.conn.capacities) == 0 || len(m.process.holds()) > 0 {
			return m.name + " is not connected and idle"
		}
	}
	workers, _ := c.Workers("", "", 1000)
	for _, worker := range workers {
		inUse := len(worker.Running)+len(worker.Reservations) > 0
		for _, amount := range worker.Used {
			inUse = inUse || amount != 0
		}
		if inUse || !slices.Contains([]api.WorkerState{api.WorkerIdle, api.WorkerDead, api.WorkerLeft}, worker.State) {
			return fmt.Sprintf("the worker %s is %s, with %v, %v and %v", worker.Name, worker.State, worker.Running, worker.Used, worker.Reservations)
		}
	}
	o := c.Overview()
	if o.Workers[api.WorkerIdle] != len(w.machines) || o.Queued+o.Running+o.Reports+o.Parked+o.Reservations != 0 || o.QueuedBytes != 0 || o.FrontendDown || o.StoreError != "" {
		return fmt.Sprintf("with %d workers, the overview is %+v", len(w.machines), o)
	}
	return ""
}

// fill submits a job that needs all that a machine has.
func (w *world) fill(m *machine) {
	id := "fill-" + m.name
	headers := append(protocol.Options{Needs: m.everything(), Tenant: "a"}.Headers(), m.identity.Headers...)
	w.clients.submit(protocol.Eval{ID: id, Headers: headers, Payload: []string{planOK, "10ms", id}})
}

func (w *world) whatIsLeft(c *core.Core) (complaint string) {
	if complaint = w.whatIsUnfinished(c); complaint != "" {
		return complaint
	}
	for _, m := range w.machines {
		if runs := w.ledger.byID["fill-"+m.name]; len(runs) != 1 || runs[0].status.State.Name() != protocol.Succeeded {
			return "a job that needs all of " + m.name + " has not succeeded"
		}
	}
	profiles, roster := 0, 0
	_ = w.disk.Load(context.Background(), func(r store.Record) error {
		switch r.Kind {
		case store.Profile:
			profiles++
		case store.Worker:
			roster++
		case store.Control:
		default:
			complaint = fmt.Sprintf("the store still has the record %d of kind %d", r.Key, r.Kind)
		}
		return nil
	})
	if listed, _ := c.Workers("", "", 1000); complaint == "" && roster > len(listed) {
		complaint = fmt.Sprintf("the store has %d workers, and %d are listed", roster, len(listed))
	}
	jobs, _ := c.Jobs(api.Filter{}, 0, 1)
	if left := len(jobs) + len(c.Classes(1)) + len(c.Tenants(1)); complaint == "" && (left > 0 || profiles > len(w.machines)) {
		complaint = fmt.Sprintf("there are still %d profiles, and %v %v %v", profiles, jobs, c.Classes(1), c.Tenants(1))
	}
	if complaint == "" && len(w.files.references) > 0 {
		complaint = fmt.Sprintf("files still have references: %v", w.files.references)
	}
	if groups, _ := c.Demand(1); complaint == "" && len(groups)+len(c.LiveBatches("", 1)) > 0 {
		complaint = fmt.Sprintf("there is still a demand or a live batch: %v %v", groups, c.LiveBatches("", 1))
	}
	for _, conn := range w.host.conns {
		w.require(len(conn.evals) == 0, "an eval never got its verdict")
	}
	return complaint
}

func (w *world) whatOutputIsLeft(*core.Core) string {
	for _, m := range w.machines {
		if len(m.outputs) > 0 {
			return m.name + " still holds an output"
		}
	}
	return ""
}
