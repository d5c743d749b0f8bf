package core

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// history is the finished jobs, in the order of their outcomes. A run that a later run
// of its ID has replaced stops counting at once, and leaves the list at the next compaction.
type history struct {
	entries    []*task
	jobs       int
	bytes      int64
	staleBytes int64 // of the entries that no longer count
}

// remember adds a job whose outcome is stored.
func (c *Core) remember(t *task) {
	if t.expired { // a newer run of its ID was accepted first
		c.expire(t)
		return
	}
	h := &c.history
	t.keptBytes = uint32(len(t.request) + t.status.Size() + len(t.tied().progress))
	h.entries = append(h.entries, t)
	h.jobs++
	h.bytes += int64(t.keptBytes)
}

func (c *Core) pruneHistory() {
	h, limits := &c.history, c.cfg.History
	for budget := 10 * roundBudget; budget > 0 && len(h.entries) > 0; budget-- {
		oldest := h.entries[0]
		if !oldest.expired {
			if h.jobs <= limits.MaxJobs && h.bytes <= limits.MaxBytes && c.wall.Sub(oldest.status.Finished) < limits.MaxAge {
				break
			}
			c.expire(oldest)
		}
		h.entries[0], h.entries = nil, h.entries[1:]
		h.staleBytes -= int64(oldest.keptBytes)
	}
	if h.staleBytes > h.bytes/4 {
		h.entries, h.staleBytes = slices.DeleteFunc(h.entries, func(t *task) bool { return t.expired }), 0
	}
}

// expire lets a finished job go, as soon as its outcome is stored and no live job
// comes after it.
func (c *Core) expire(t *task) {
	if h := &c.history; !t.expired && t.keptBytes > 0 {
		h.jobs--
		h.bytes -= int64(t.keptBytes)
		h.staleBytes += int64(t.keptBytes)
	}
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
