package queue

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Demand returns the jobs that are ready to run and that no connected worker would take, by
// what they ask for. The largest groups come first. Total counts the jobs of all the groups.
func (q *Queue) Demand(limit int) (groups []api.Demand, total int) {
	byAsk := map[string]*api.Demand{}
	add := func(ask sched.Ask, count int, oldest *jobs.Run) {
		key := fmt.Sprintf("%q %q %v", ask.Headers, ask.Avoid, ask.Needs)
		if byAsk[key] == nil {
			headers, features := records.SplitFeatures(ask.Headers)
			byAsk[key] = &api.Demand{Class: strings.Join(headers, " "), Needs: ask.Needs, Avoid: ask.Avoid, Features: features}
		}
		d := byAsk[key]
		d.Jobs, d.OldestSeconds = d.Jobs+count, max(d.OldestSeconds, oldest.Age(q.Clock.Wall()).Seconds())
		total += count
	}
	for spec, waiting := range q.patience.bySpec {
		add(spec.Ask(), waiting.Len(), waiting.First())
	}
	for queue := range q.sched.Unserved() {
		oldest, _ := q.table.Queued().Get(queue.Head())
		add(queue.Ask(), queue.Len(), oldest)
	}
	largest := paging.NewShortlist(limit, func(a, b string) int { return cmp.Or(byAsk[b].Jobs-byAsk[a].Jobs, strings.Compare(a, b)) })
	for key := range byAsk {
		largest.Add(key)
	}
	groups = []api.Demand{}
	for _, key := range largest.Sorted() {
		groups = append(groups, *byAsk[key])
	}
	return groups, total
}
