package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol"
)

// shownDependants bounds the dependants that a job's page lists.
const shownDependants = 1000

// resolve finds the jobs that a new one names. They all exist before it does, so no
// cycle can form. A parent that is not live is ignored.
func (c *Core) resolve(named protocol.Options, peer string) (parent *task, after []*task, err error) {
	if parent = c.jobs[named.Parent]; parent != nil && !parent.live() {
		parent = nil
	}
	if parent != nil && parent.tied().depth >= c.cfg.Limits.NestingDepth {
		return nil, nil, refuse(ErrLimit, "Jobs are nested %d deep already (limits.nesting_depth).", parent.tied().depth)
	}
	slices.Sort(named.After)
	for _, id := range slices.Compact(named.After) {
		t := c.jobs[id]
		if t == nil {
			return nil, nil, refuse(ErrConflict, "The job comes after %s, which the broker does not know (meta.after).", quote(id))
		}
		if peer != "" && t.tied().refusedTo == peer {
			return nil, nil, refuse(ErrConflict, "The job comes after %s, which was rejected (meta.after).", quote(id))
		}
		if t.status != nil && t.status.Output.Sum != "" && t.tied().output == nil {
			return nil, nil, refuse(ErrConflict, "The job comes after %s, whose output has expired (outputs.retention).", quote(id))
		}
		after = append(after, t)
	}
	return parent, after, nil
}

// noteVerdict keeps a client whose job was rejected from depending on the earlier run
// of that ID. It sends a pipeline without waiting for verdicts, and means the new run.
func (c *Core) noteVerdict(id, peer string, rejected bool) {
	switch t := c.jobs[id]; {
	case t == nil || peer == "":
	case rejected:
		t.tie().refusedTo = strings.Clone(peer)
	case t.tied().refusedTo == peer:
		t.refusedTo = ""
	}
}

// checkRetry refuses a new run that would fail at once.
func (c *Core) checkRetry(previous *task) error {
	named, _ := tiesOf(previous.request.Meant(nil))
	for _, id := range named.After {
		if t := c.jobs[id]; t != nil && !t.live() && t.state() != job.Succeeded {
			return refuse(ErrConflict, "The job %s comes after %s, which did not succeed: retry that one first.", quote(previous.id), quote(id))
		}
	}
	return nil
}

// bind ties a live job to its parent, its reservation and the jobs that it comes
// after. Those are kept, with their outputs, for as long as it is live.
func (c *Core) bind(t, parent *task, after []*task) {
	if parent != nil {
		t.tie().depth = parent.tied().depth + 1
		parent.addChild(t)
	}
	if r := c.reservationOf(t); r != nil {
		r.add(t)
	}
	for _, before := range after {
		t.tie().after = append(t.tie().after, before)
		before.addDependant(t)
		if before.state() == job.Succeeded {
			continue
		}
		if t.unmet++; !before.live() {
			c.forEach([]*task{t}, func(t *task) { c.meet(t, before) })
		}
	}
}

func (t *task) addDependant(d *task) {
	if ties := t.tie(); len(ties.dependants) > 2*ties.pins+shownDependants {
		// A chore may be reading the old slice.
		ties.dependants = slices.DeleteFunc(slices.Clone(ties.dependants), func(d *task) bool { return !d.live() })
	}
	t.dependants = append(t.dependants, d)
	t.pins++
}

func (t *task) addChild(child *task) {
	if !t.live() {
		return
	}
	if ties := t.tie(); len(ties.children) == cap(ties.children) {
		live := slices.DeleteFunc(ties.children, func(c *task) bool { return !c.live() })
		ties.children = slices.Grow(live, len(live))
	}
	t.children = append(t.children, child)
}

func (c *Core) unbind(t *task) {
	if r := c.reservationOf(t); r != nil {
		r.remove(t)
		c.nudge(r)
	}
	if t.ties == nil {
		return
	}
	for _, before := range t.after {
		if before.pins--; before.pins == 0 {
			c.unpinned(before)
		}
	}
	t.after, t.children = nil, nil
}

func (c *Core) unpinned(t *task) {
	if t.expired {
		c.expire(t)
	}
	if t.output != nil && t.retention.index < 0 { // it has fired
		c.releaseOutput(t)
	}
}

// wakeDependants runs once, when a job stops being live. It works through a chore, so
// that a long chain fails in a loop and not in a recursion.
func (c *Core) wakeDependants(before *task) {
	c.forEach(before.tied().dependants, func(t *task) { c.meet(t, before) })
}

// meet tells a job that one which it comes after is no longer live.
func (c *Core) meet(t, before *task) {
	if !t.live() {
		return
	}
	if before.state() == job.Succeeded {
		if t.unmet--; t.unmet == 0 {
			c.resume(t, forDependencies)
		}
		return
	}
	what := "failed"
	if !before.accepted {
		what = "was not accepted"
	} else if before.state() == job.Cancelled {
		what = "was cancelled"
	}
	c.fail(t, fmt.Sprintf("The job %s, which this one comes after, %s.", quote(before.id), what))
}
