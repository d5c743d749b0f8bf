package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A result is what one replay has shown.
type result struct {
	api.PlanFleet
	saturated bool  // see [fleet]
	slowest   *spec // of the jobs that passed the wait, those with this one are the most; nil if none did
}

// mostStranded bounds the reasons that a result lists.
const mostStranded = 10

func (p *planner) sumUp(rp *replay, size int) *result {
	res := &result{PlanFleet: p.fleetView(size, rp.worked, rp.ended), saturated: rp.fleet.saturated}
	var waits timeline.Waits
	late, stranded, reasons := map[*spec]int{}, map[string]*api.Stranded{}, map[*spec]string{}
	for i := range rp.runs {
		r := &rp.runs[i]
		switch {
		case !r.started():
		case r.state == done:
			waits.Add(r.wait)
			if r.wait > p.Wait {
				late[r.spec]++
			}
			if late[r.spec] > late[res.slowest] {
				res.slowest = r.spec
			}
		default:
			reason := "They wait for a job that cannot run, or for resources that a waiting parent keeps."
			if r.state == infeasible {
				reasons[r.spec] = cmp.Or(reasons[r.spec], whyInfeasible(r.spec))
				reason = reasons[r.spec]
			}
			stranded[reason] = cmp.Or(stranded[reason], &api.Stranded{Reason: reason, Example: r.id})
			stranded[reason].Jobs++
			res.Unrun++
		}
	}
	res.Waits = waits.Summary()
	commonest := slices.SortedFunc(maps.Values(stranded), func(a, b *api.Stranded) int {
		return cmp.Or(cmp.Compare(b.Jobs, a.Jobs), cmp.Compare(a.Reason, b.Reason))
	})
	for _, s := range commonest[:min(len(commonest), mostStranded)] {
		res.Stranded = append(res.Stranded, *s)
	}
	return res
}

func whyInfeasible(s *spec) string {
	asks := slices.Concat(s.ask.Headers, protocol.Options{Needs: s.ask.Needs, Avoid: s.ask.Avoid}.Headers())
	if len(asks) == 0 {
		return "No worker takes a job with no headers."
	}
	return "No worker meets " + clip.To(strings.Join(asks, " "), 1<<10) + "."
}

// whyNone explains a result that misses the wait, and that no larger fleet would better.
func (p *planner) whyNone(r *result) string {
	fleet := english.Plural(r.Workers, "worker", "")
	if r.Unrun > 0 {
		return fmt.Sprintf("Even on %s, %s cannot run. %s", fleet, english.Plural(r.Unrun, "job", ""), r.Stranded[0].Reason)
	}
	p95 := time.Duration(r.Waits.P95Seconds * float64(time.Second)).Round(time.Millisecond)
	if r.saturated {
		return fmt.Sprintf("Even on %s (limits.workers), the 95th percentile is %v.", fleet, p95)
	}
	return fmt.Sprintf("With workers to spare, the 95th percentile is still %v: %s.", p95, p.cause(r.slowest))
}

// cause says what held back the jobs of a spec, which may be nil, while workers were idle.
func (p *planner) cause(s *spec) string {
	switch {
	case s == nil || p.gap >= p.Wait:
		return fmt.Sprintf("the broker takes %v to start a job", p.gap.Round(time.Microsecond))
	case s.reserved:
		return "the jobs of the " + s.bound.Key + " run one at a time"
	case s.bound.Most > 0:
		return fmt.Sprintf("the concurrency %s lets %s run at once", s.bound.Key, english.Plural(s.bound.Most, "job", ""))
	}
	return fmt.Sprintf("the tenant %s is at its cap (max_running in scheduling.tenants)", clip.Quote(s.tenant))
}
