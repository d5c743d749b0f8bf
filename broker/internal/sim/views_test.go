package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// look calls every view, and holds them against each other and against the store.
func (o *operator) look() {
	o.recall(o.clients.recentID(), func() {})
	o.host.post(o.host.life, func() {
		o.saw("views")
		c := o.host.core
		overview, listed := c.Overview(), map[protocol.State]int{}
		barred := overview.Workers[api.WorkerDraining] + overview.Workers[api.WorkerQuarantined] + overview.Reservations // at most
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var page []api.Job
			page, cursor = c.Jobs(api.Filter{}, cursor, 16)
			for _, j := range page {
				listed[j.State]++
				o.lookAt(c, j, barred)
			}
		}
		var classes api.Class
		for _, class := range c.Classes(1000) {
			classes.Queued, classes.Running = classes.Queued+class.Queued, classes.Running+class.Running
		}
		ofTenants := 0
		for _, tenant := range c.Tenants(1000) {
			ofTenants += tenant.Queued
		}
		o.require(listed[protocol.Queued] == overview.Queued && classes.Queued == overview.Queued && ofTenants == overview.Queued,
			"%d jobs are queued, but the list has %d, the classes %d and the tenants %d", overview.Queued, listed[protocol.Queued], classes.Queued, ofTenants)
		o.require(listed[protocol.Running] == overview.Running && classes.Running == overview.Running,
			"%d jobs run, but the list has %d and the classes %d", overview.Running, listed[protocol.Running], classes.Running)
		o.lookAtFleet(c, overview)
		c.Jobs(api.Filter{State: protocol.Queued, ID: "j*", Worker: "w0", Headers: []string{"env=c"}}, 0, 5)
		c.Timings()
		reports, _ := c.Reports(false, 0, 1000)
		o.require(len(reports) == overview.Reports+overview.Parked, "%d reports are listed, of %d and %d parked", len(reports), overview.Reports, overview.Parked)
		o.require(len(c.Reservations()) == overview.Reservations, "the list of reservations and their count differ")
	})
}

func (o *operator) lookAt(c *core.Core, j api.Job, barred int) {
	if !j.FinishedAt.IsZero() {
		o.ledger.outcomeLeft("a view", j.ID, j.State)
	}
	if j.FinishedAt.IsZero() || o.chance(0.2) {
		view, err := c.Job(j.ID)
		o.require(err == nil, "%s is listed, but: %v", j.ID, err)
		o.checkNotStranded(view, barred)
	}
}

type stranding struct {
	wait  string
	since time.Duration
}

// checkNotStranded fails if a job keeps waiting beside an idle worker that could run it,
// or only for workers that take no jobs while one that has failed it would try again.
func (o *operator) checkNotStranded(j api.Job, barred int) {
	var why map[string]int
	if w := j.Waiting; w != nil && (strings.HasPrefix(w.Reason, "It waits for a free worker") || strings.HasPrefix(w.Reason, "No capable worker takes")) {
		why = j.Waiting.Workers
	}
	hopeful := why["busy"] + why["reserved"] + why["kept for a large job"] + why["unreachable"] + why["still registering"] + why["resting after failures"]
	if why["idle"] == 0 && (why["has failed it"] <= barred || hopeful > 0) {
		delete(o.stranded, j.ID)
		return
	}
	// A job that starts anywhere, or a restart, begins another wait.
	wait := fmt.Sprint(j.SubmittedAt, len(o.ledger.executions), o.host.life, why)
	if o.stranded[j.ID].wait != wait {
		o.stranded[j.ID] = stranding{wait, o.host.awake}
	}
	o.require(o.host.awake-o.stranded[j.ID].since < 5*time.Second, "%s is stranded: %s", j.ID, j.Waiting.Reason)
}

func (o *operator) lookAtFleet(c *core.Core, overview api.Overview) {
	workers, _ := c.Workers("", "", 1000)
	for _, w := range workers {
		if !w.JoinedAt.IsZero() {
			overview.Workers[w.State]--
		} else if w.Protocol != "" { // a drained name alone is not counted
			overview.Workers[api.WorkerAway]--
		}
		_, err := c.WorkersNamed(w.Name)
		o.require(err == nil, "%s is listed, but: %v", w.Name, err)
	}
	for state, difference := range overview.Workers {
		o.require(difference == 0, "the count of %s workers is %d off their list", state, difference)
	}
}
