package core

import (
	"fmt"
	"strings"
	"time"
)

// leastBurst is how many jobs in a row make a burst. Fewer may well be people who happen
// to submit together.
const leastBurst = 10

// A burst is the latest run of jobs with no tenant that arrived close together.
type burst struct {
	last    time.Duration
	first   []string // the IDs of its jobs, while they are too few
	headers []string // the one that names its tenant, once they are enough
}

// joinBurst notes the arrival of a job with no tenant. It returns the header that gives
// the job its burst's tenant, or nothing for a single job.
func (c *Core) joinBurst(id string) []string {
	b := &c.burst
	if c.now-b.last >= c.cfg.Scheduling.BurstGap {
		*b = burst{}
	}
	b.last = c.now
	if b.headers != nil {
		return b.headers
	}
	b.first = append(b.first, strings.Clone(id))
	if len(b.first) == leastBurst {
		b.headers = []string{fmt.Sprint("meta.tenant=burst-", c.next())}
		for _, earlier := range b.first {
			c.moveToBurst(c.jobs[earlier])
		}
	}
	return b.headers
}

// moveToBurst gives the burst's tenant to one of its first jobs, so that single jobs
// neither wait behind it nor pay for its time. Its stored request stays as it is.
func (c *Core) moveToBurst(t *task) {
	if t == nil || !t.live() || t.kind.Tenant != "" {
		return
	}
	k, err := c.kindFor(t.request.Meant(nil), c.burst.headers, t.kind.dependant)
	if err != nil {
		return
	}
	c.openKind(k)
	queued := t.waits == forWorker
	if queued {
		c.stopWaiting(t)
	}
	c.unlist(t)
	t.kind = k
	c.list(t)
	if queued {
		c.enqueue(t)
	}
	if t.attempt != nil && t.attempt.use != nil {
		c.sched.Transfer(t.attempt.use, k.queue.Tenant())
	}
}
