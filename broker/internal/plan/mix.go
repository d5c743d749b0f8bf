package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// A mix is the profiles that served a period, and in what numbers.
type mix struct {
	parts []*part // commonest first
	first []int   // the parts of which a small fleet has one each, so that it can run all jobs
}

// A part is the workers that were alike in all that the jobs asked for.
type part struct {
	profile  *registry.Profile
	example  string
	inferred bool
	stays    []stay
	workers  int // the most that served at once
}

func newMix(ctx context.Context, rec *recording, seen []*seenWorker, known []api.Worker) (*mix, error) {
	named := map[string][]api.Worker{}
	for _, w := range known {
		named[w.Name] = append(named[w.Name], w)
	}
	m, asked, byProfile := new(mix), askedBy(rec), map[string]*part{}
	for _, w := range seen {
		s := w.stay(named[w.name])
		profile := asked.reduce(s.profile)
		key := fmt.Sprintf("%q %d %#v", profile.Headers, profile.Slots, profile.Resources)
		if byProfile[key] == nil {
			byProfile[key] = &part{profile: profile, example: s.name}
			m.parts = append(m.parts, byProfile[key])
		}
		p := byProfile[key]
		p.stays, p.inferred = append(p.stays, s), p.inferred || s.inferred
	}
	for _, p := range m.parts {
		p.workers = mostAtOnce(p.stays)
	}
	slices.SortStableFunc(m.parts, func(a, b *part) int { return cmp.Compare(b.workers, a.workers) })
	return m, m.pickFirst(ctx, rec)
}

// mostAtOnce counts a worker and its replacement as one.
func mostAtOnce(stays []stay) (most int) {
	slices.SortFunc(stays, func(a, b stay) int { return cmp.Compare(a.from, b.from) })
	var ends timeline.Agenda[struct{}]
	serving := 0
	for _, s := range stays {
		for ; ends.Next() <= int64(s.from); serving-- {
			ends.Take()
		}
		ends.Add(int64(s.to), struct{}{})
		serving++
		most = max(most, serving)
	}
	return most
}

// asked is the headers and the resources that some job names.
type asked struct {
	headers, resources map[string]bool
	loose              []string // the headers that a worker can meet without having the same text
}

func askedBy(rec *recording) asked {
	a := asked{headers: map[string]bool{}, resources: map[string]bool{}}
	for _, s := range rec.specs {
		for _, header := range slices.Concat(s.ask.Headers, s.ask.Avoid, s.ask.Prefer) {
			if !a.headers[header] && (strings.HasPrefix(header, "hwgroup=") || strings.HasPrefix(header, "threads=")) {
				a.loose = append(a.loose, header)
			}
			a.headers[header] = true
		}
		for name := range s.ask.Needs {
			a.resources[name] = true
		}
	}
	return a
}

// reduce leaves out what no job asked for. Workers that differ only in a header such as host=NAME then share a part.
func (a asked) reduce(p *registry.Profile) *registry.Profile {
	headers := slices.DeleteFunc(slices.Concat(p.Headers, a.loose), func(h string) bool { return !a.headers[h] || !p.Meets(h) })
	slices.Sort(headers)
	resources := slices.DeleteFunc(slices.Clone(p.Resources), func(r registry.Resource) bool { return !a.resources[r.Name] })
	return &registry.Profile{Headers: slices.Compact(headers), Slots: p.Slots, Resources: resources}
}

// pickFirst takes, again and again, the part that can run most of the jobs that no earlier one can.
func (m *mix) pickFirst(ctx context.Context, rec *recording) error {
	left := map[*spec]int{}
	for _, j := range rec.jobs {
		if j.started() {
			left[j.spec]++
		}
	}
	// A part's gain only falls, so one that still leads after a new count is the best.
	gainOf := func(i int) (jobs int64) {
		for s, n := range left {
			if runs(m.parts[i].profile, s) {
				jobs += int64(n)
			}
		}
		return jobs
	}
	rank := func(i int, gain int64) int64 { return int64(i) - gain*int64(len(m.parts)) }
	var best timeline.Agenda[int]
	for i := range m.parts {
		best.Add(rank(i, int64(len(rec.jobs))), i)
	}
	for len(left) > 0 && best.Next() != timeline.Never && ctx.Err() == nil {
		i := best.Take()
		switch gain := gainOf(i); {
		case gain == 0:
		case rank(i, gain) > best.Next():
			best.Add(rank(i, gain), i)
		default:
			m.first = append(m.first, i)
			for s := range left {
				if runs(m.parts[i].profile, s) {
					delete(left, s)
				}
			}
		}
	}
	return ctx.Err()
}

// size returns the number of workers that served.
func (m *mix) size() (workers int) {
	for _, p := range m.parts {
		workers += p.workers
	}
	return workers
}

// scaled returns how many workers of each part a fleet has. Past the first ones, workers are
// dealt as seats are by the Sainte-Laguë method. So a fleet holds every smaller one, and the
// recorded size and its multiples have exactly the recorded shares.
func (m *mix) scaled(workers int) []int {
	counts := make([]int, len(m.parts))
	first := m.first[:min(workers, len(m.first))]
	for _, i := range first {
		counts[i] = 1
	}
	var next timeline.Agenda[int]
	offer := func(i int) { next.Add(int64(2*counts[i]+1)<<40/int64(m.parts[i].workers)+int64(i), i) }
	for i := range m.parts {
		offer(i)
	}
	for range workers - len(first) {
		i := next.Take()
		counts[i]++
		offer(i)
	}
	return counts
}

func (m *mix) slots(counts []int) (slots int) {
	for i, p := range m.parts {
		slots += counts[i] * p.profile.Slots
	}
	return slots
}

func (p *part) view() api.PlanProfile {
	view := api.PlanProfile{Example: p.example, Slots: p.profile.Slots, Headers: append([]string{}, p.profile.Headers...), Inferred: p.inferred}
	if len(p.profile.Resources) > 0 {
		view.Resources = map[string]protocol.Amount{}
	}
	for _, r := range p.profile.Resources {
		view.Resources[r.Name] = r.Amount
	}
	return view
}
