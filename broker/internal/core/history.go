package core

import (
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// history is the finished jobs, in the order of their outcomes.
type history struct {
	entries []remembered
	bytes   int64
}

type remembered struct {
	task *task
	size int64
}

// remember adds a job whose outcome is stored.
func (c *Core) remember(t *task) {
	if t.expired { // a newer run of its ID was accepted first
		c.expire(t)
		return
	}
	size := int64(len(t.request) + t.status.Size() + len(t.tied().progress))
	c.history.entries = append(c.history.entries, remembered{t, size})
	c.history.bytes += size
}

func (c *Core) pruneHistory() {
	h, limits := &c.history, c.cfg.History
	for budget := 10 * roundBudget; budget > 0 && len(h.entries) > 0; budget-- {
		oldest := h.entries[0]
		if len(h.entries) <= limits.MaxJobs && h.bytes <= limits.MaxBytes && c.wall.Sub(oldest.task.status.Finished) < limits.MaxAge {
			return
		}
		h.entries[0], h.entries, h.bytes = remembered{}, h.entries[1:], h.bytes-oldest.size
		c.expire(oldest.task)
	}
}

// expire lets a finished job go, as soon as its outcome is stored and no live job
// comes after it.
func (c *Core) expire(t *task) {
	t.expired = true
	if t.shown.Final() && t.tied().pins == 0 && !t.gone {
		c.unlist(t)
		c.forget(t)
	} else if t.shown.Final() && c.jobs[t.id] != t {
		c.unlist(t)
	}
}

// forget deletes a job's records.
func (c *Core) forget(t *task) {
	t.gone = true
	if c.jobs[t.id] == t {
		delete(c.jobs, t.id)
	}
	c.releaseOutput(t)
	c.put(store.Request, t.seq, "")
	if t.status != nil {
		c.put(store.Status, t.seq, "")
	}
	if t.ties != nil && t.pins == 0 {
		t.dependants = nil
	}
}
