package admission

import (
	"fmt"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
)

// leastBurst is how many jobs in a row make a burst. Fewer may well be people who happen
// to submit together.
const leastBurst = 10

// A burst is the latest jobs with no tenant that arrived close together.
type burst struct {
	last    time.Duration
	first   []string // the IDs of its jobs, while they are too few
	headers []string // the one that names its tenant, once they are enough
}

// joinBurst notes the arrival of a job with no tenant. It returns the header that gives
// the job its burst's tenant, or nothing for a single job.
func (a *Admission) joinBurst(id string) []string {
	b := &a.burst
	if a.Clock.Now()-b.last >= a.Config.Scheduling.BurstGap {
		*b = burst{}
	}
	b.last = a.Clock.Now()
	if b.headers != nil {
		return b.headers
	}
	b.first = append(b.first, strings.Clone(id))
	if len(b.first) == leastBurst {
		b.headers = []string{fmt.Sprint("meta.tenant=burst-", a.Commit.NewKey())}
		for _, earlier := range b.first {
			a.moveToBurst(a.table.Latest(earlier))
		}
	}
	return b.headers
}

// moveToBurst gives the burst's tenant to one of its first jobs, so that single jobs
// neither wait behind it nor pay for its time. Its stored request stays as it is.
func (a *Admission) moveToBurst(r *jobs.Run) {
	if r == nil || !r.Live() || r.Spec().Tenant != "" {
		return
	}
	if spec, err := a.specs.For(r.Request().Meant(nil), a.burst.headers); err == nil {
		a.specs.Open(spec)
		a.queue.Respec(r, spec)
	}
}
