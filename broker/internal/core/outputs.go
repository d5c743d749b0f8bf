package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/job"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// unwantedLife is how long a worker may keep an output that no job has claimed.
	// A copy arrives before the done of its job does.
	unwantedLife = time.Hour
	// unwantedOutputs bounds the directory, beyond one entry for each finished job.
	unwantedOutputs = 1_000_000
	// grantedWorkers bounds the holders or targets in one answer.
	grantedWorkers = 16
)

// An output is an entry in the directory of which worker has what. The directory is
// not stored: workers announce their outputs whenever they register.
type output struct {
	sum     string
	holders []*worker
	jobs    int           // that keep it
	lostAt  time.Duration // when its last holder went
	parked  []*task       // they wait for a holder
	timer   *timer        // for those or, with no jobs, for its end
}

func (c *Core) output(sum string) *output {
	o := c.outputs[sum]
	if o == nil {
		o = &output{sum: strings.Clone(sum), lostAt: c.graceNow()}
		o.timer = c.after(unwantedLife, func() { c.dropOutput(o) })
		c.outputs[o.sum] = o
	}
	return o
}

// retain keeps a job's output for that long, and then for as long as a dependant is live.
func (c *Core) retain(t *task, long time.Duration) {
	o := c.output(t.status.Output.Sum)
	if o.jobs++; o.jobs == 1 {
		c.stop(o.timer)
	}
	t.tie().output = o
	c.rearm(&t.retention, long, func() {
		if t.pins == 0 {
			c.releaseOutput(t)
		}
	})
}

func (c *Core) releaseOutput(t *task) {
	o := t.tied().output
	if o == nil {
		return
	}
	c.stop(t.retention)
	t.output = nil
	if o.jobs--; o.jobs == 0 {
		// Until its dependants' outcomes are stored, a crash could make them run again.
		c.onceStored(func() { c.dropOutput(o) })
	}
}

func (c *Core) dropOutput(o *output) {
	if o.jobs > 0 || c.outputs[o.sum] != o {
		return
	}
	c.stop(o.timer)
	delete(c.outputs, o.sum)
	for _, w := range o.holders {
		delete(w.outputs, o)
		c.toWorker(w.Peer, protocol.Drop{Sums: []string{o.sum}}.Frames())
	}
}

// holds notes that a worker has an output.
func (c *Core) holds(w *worker, sum string) {
	if w.transfer.Address == "" || c.outputs[sum] == nil && len(c.outputs) >= c.finished.Len()+unwantedOutputs {
		return
	}
	o := c.output(sum)
	if _, known := w.outputs[o]; known {
		return
	}
	if w.outputs == nil {
		w.outputs = map[*output]time.Duration{}
	}
	w.outputs[o], o.holders = c.now, append(o.holders, w)
	if len(o.parked) > 0 && o.jobs > 0 {
		c.stop(o.timer)
		c.resumeParked(o)
	}
}

func (c *Core) resumeParked(o *output) {
	c.forEach(o.parked, func(t *task) { c.resume(t, forInputs) })
	o.parked = nil
}

func (c *Core) lacks(w *worker, o *output) {
	if _, known := w.outputs[o]; known {
		delete(w.outputs, o)
		o.holders, o.lostAt = slices.DeleteFunc(o.holders, func(h *worker) bool { return h == w }), c.graceNow()
	}
}

func (c *Core) loseOutputs(w *worker) {
	for o := range w.outputs {
		c.lacks(w, o)
	}
}

// locate grants a fetch from the holders of an output, other than the worker that asks.
func (c *Core) locate(m protocol.Locate, asker *worker) protocol.Located {
	answer, o := protocol.Located{Locate: m}, c.outputs[m.Sum]
	if m.Sum == "" {
		t, err := c.find(m.ID)
		switch {
		case err != nil:
			answer.Reason = err.Error()
		case t.shown != job.Succeeded:
			answer.Reason = fmt.Sprintf("The job is %s, and only one that has succeeded has an output.", t.shown.Name())
		case t.status.Output.Sum == "":
			answer.Reason = "The job left no files."
		case t.tied().output == nil:
			answer.Reason = "The job's output has expired (outputs.retention)."
		default:
			answer.Output, o = t.status.Output, t.output
		}
	}
	if o != nil {
		holders := slices.DeleteFunc(slices.Clone(o.holders), func(w *worker) bool { return w == asker })
		slices.SortStableFunc(holders, func(a, b *worker) int { return cmp.Compare(b.Heard, a.Heard) })
		for _, w := range holders[:min(len(holders), grantedWorkers)] {
			answer.Holders = append(answer.Holders, w.grant("GET", o.sum))
		}
	}
	if len(answer.Holders) == 0 && answer.Reason == "" {
		answer.Reason = "No connected worker holds the output."
	}
	return answer
}

// targets grants a push to other workers, those heard from last coming first.
func (c *Core) targets(sum string, asker *worker) protocol.Targets {
	answer := protocol.Targets{Sum: sum}
	for heard := range c.registry.HeardSince(never) {
		if w := c.workers[heard.Peer]; w != asker && w.transfer.Address != "" && w.takesJobs() {
			answer.Workers = append(answer.Workers, w.grant("PUT", sum))
		}
		if len(answer.Workers) == grantedWorkers {
			break
		}
	}
	return answer
}

func (w *worker) grant(method, sum string) protocol.Grant {
	return protocol.Grant{Address: w.transfer.Address, Pin: w.transfer.Pin, Ticket: w.transfer.Ticket(method, sum)}
}
