package catalog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Summary groups a batch's failures, and describes its running times.
func (c Catalog) Summary(ctx context.Context, name string) (none api.BatchSummary, err error) {
	if _, err := c.Batch(ctx, name); err != nil {
		return none, err
	}
	var seconds []float32
	failed := failures{groups: map[cause]*api.FailureGroup{}}
	err = c.EachFinished(ctx, api.Filter{Batch: name}, func(f *Finished) error {
		s := f.Outcome
		if f.Replaced() {
			return nil
		}
		if s.State != records.Succeeded {
			failed.add(f.Request.ID(), s)
		}
		if s.State != records.Cancelled && len(s.Attempts) > 0 {
			seconds = append(seconds, float32(max(0, s.Decisive().Ended.Sub(s.Decisive().Started).Seconds())))
		}
		return nil
	})
	summary := api.BatchSummary{RunningTimes: spreadOf(seconds)}
	summary.Failures, summary.OtherFailures = failed.largest()
	return summary, err
}

type cause struct {
	state   protocol.State
	message string
}

type failures struct {
	groups map[cause]*api.FailureGroup
	total  int
}

// gist leaves out what a job printed before its last line, which seldom is the cause and often
// differs from job to job. So "exit status 1: sample 7\nno such key" becomes "exit status 1: no such key".
func gist(message string) string {
	const mostBytes = 500
	message = strings.TrimSpace(message)
	if first, _, several := strings.Cut(message, "\n"); several {
		ending, _, _ := strings.Cut(first, ": ")
		message = strings.TrimSpace(ending) + ": " + strings.TrimSpace(message[strings.LastIndex(message, "\n"):])
	}
	if len(message) > mostBytes {
		return clip.To(message, mostBytes) + "…"
	}
	return strings.Clone(message)
}

// inheritedFailure matches the message of a job that failed because one before it did not succeed. Such
// jobs are one group, or each branch of a wide pipeline would have its own, and bury the real causes.
var inheritedFailure = regexp.MustCompile(`^The job ".*", which this one comes after, `)

func (f *failures) add(id string, s *records.Status) {
	const mostGroups, examples = 5000, 5
	message := gist(s.Message)
	key := cause{s.State.Name(), message}
	if inheritedFailure.MatchString(message) {
		key.message = "A job that this one comes after did not succeed."
	}
	f.total++
	if f.groups[key] == nil && len(f.groups) < mostGroups {
		f.groups[key] = &api.FailureGroup{State: key.state, Message: message}
	}
	if g := f.groups[key]; g != nil {
		if g.Message != message {
			g.Message = key.message
		}
		if g.Jobs++; g.Jobs <= examples {
			g.Examples = append(g.Examples, id)
		}
	}
}

func (f *failures) largest() (shown []api.FailureGroup, others int) {
	const most = 50
	groups := slices.SortedFunc(maps.Values(f.groups), func(a, b *api.FailureGroup) int {
		return cmp.Or(b.Jobs-a.Jobs, cmp.Compare(a.Message, b.Message), cmp.Compare(a.State, b.State))
	})
	shown, others = []api.FailureGroup{}, f.total
	for _, g := range groups[:min(len(groups), most)] {
		shown, others = append(shown, *g), others-g.Jobs
	}
	return shown, others
}

func spreadOf(seconds []float32) api.Spread {
	if len(seconds) == 0 {
		return api.Spread{Bins: []int{}}
	}
	slices.Sort(seconds)
	at := func(share float64) float64 {
		return math.Round(float64(seconds[max(0, int(math.Ceil(share*float64(len(seconds))))-1)])*1e6) / 1e6
	}
	s := api.Spread{Jobs: len(seconds), Min: at(0), Median: at(0.5), P95: at(0.95), Max: at(1), Bins: []int{len(seconds)}}
	if s.Max > s.Min {
		const bins = 20
		s.Bins = make([]int, bins)
		for _, t := range seconds {
			s.Bins[max(0, min(bins-1, int((float64(t)-s.Min)/(s.Max-s.Min)*bins)))]++
		}
	}
	return s
}

// Graph returns a batch's first jobs with their ties.
func (c Catalog) Graph(ctx context.Context, name string, limit int) (none api.BatchGraph, err error) {
	b, err := c.Batch(ctx, name)
	if err != nil {
		return none, err
	}
	f, byID := api.Filter{Batch: name}, map[string]views.Listed{}
	for from := uint64(0); len(byID) < limit; {
		p, err := c.livePage(ctx, f, from, chunk, false)
		if err != nil {
			return none, err
		}
		for _, l := range p.jobs {
			byID[l.ID] = l
		}
		if from = p.next; from == 0 {
			break
		}
	}
	enough, taken := errors.New("enough"), 0
	err = c.EachFinished(ctx, f, func(r *Finished) error {
		if taken == limit {
			return enough
		}
		if !r.Replaced() {
			job := api.Job{ID: r.Request.ID(), State: r.Outcome.State.Name()}
			byID[job.ID] = views.Listed{Seq: r.Seq, Request: r.Request, Job: job}
			taken++
		}
		return nil
	})
	if err != nil && !errors.Is(err, enough) {
		return none, err
	}
	jobs := slices.SortedFunc(maps.Values(byID), func(a, b views.Listed) int { return cmp.Compare(a.Seq, b.Seq) })
	graph, bytes := api.BatchGraph{Jobs: []api.GraphJob{}}, 0
	for _, l := range jobs[:min(len(jobs), limit)] {
		ties := optionValues(l.Request, "after", "after_any")
		for _, id := range slices.Concat(ties[0], ties[1], []string{l.ID}) {
			bytes += len(id)
		}
		if bytes > pageBytes {
			break
		}
		graph.Jobs = append(graph.Jobs, api.GraphJob{ID: l.ID, State: l.State, After: ties[0], AfterAny: ties[1]})
	}
	graph.Cut = len(graph.Jobs) < b.Total
	return graph, nil
}
