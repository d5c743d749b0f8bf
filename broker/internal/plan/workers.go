package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/registry"
)

// A workerID has an address only for ReCodEx workers that share their name.
type workerID struct{ name, address string }

// A seenWorker is one that ran some job of the period.
type seenWorker struct {
	workerID
	units map[string]bool // the resources of which it gave out named units
	spans []span          // by their starts
}

// A span is an attempt on a worker.
type span struct {
	*attempt
	spec *spec
}

func (rec *recording) worker(a timeline.Attempt) *seenWorker {
	w := rec.workers[workerID{a.Worker, a.Address}]
	if w == nil {
		w = &seenWorker{workerID: workerID{strings.Clone(a.Worker), strings.Clone(a.Address)}, units: map[string]bool{}}
		rec.workers[w.workerID] = w
	}
	for name := range a.Units {
		if !w.units[name] {
			w.units[strings.Clone(name)] = true
		}
	}
	return w
}

// seenWorkers returns the workers by name, each with its attempts.
func (rec *recording) seenWorkers() []*seenWorker {
	for _, j := range rec.jobs {
		for i := range j.attempts {
			a := &j.attempts[i]
			a.worker.spans = append(a.worker.spans, span{a, j.spec})
		}
	}
	for _, w := range rec.workers {
		slices.SortStableFunc(w.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	}
	return slices.SortedFunc(maps.Values(rec.workers), func(a, b *seenWorker) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.address, b.address))
	})
}

// A stay is a worker's profile, and the time in which it served.
type stay struct {
	name     string
	profile  *registry.Profile
	inferred bool
	from, to time.Duration
}

// stay takes the profile from the workers of this name that the broker knows, if one of them
// could run the same jobs. Otherwise the worker is forgotten or has changed.
func (w *seenWorker) stay(namesakes []api.Worker) stay {
	s := stay{name: w.name, from: w.spans[0].start}
	ran := map[*spec]bool{}
	for _, a := range w.spans {
		s.to, ran[a.spec] = max(s.to, a.end, s.from+1), true
	}
	if i := slices.IndexFunc(namesakes, func(o api.Worker) bool { return w.address != "" && o.Address == w.address }); i >= 0 {
		namesakes = namesakes[i : i+1]
	}
	for _, known := range namesakes {
		if s.profile = w.profileOf(known); !runsAll(s.profile, ran) {
			continue
		}
		// It served on, even if it got no more jobs. Of several namesakes, it may be any.
		if len(namesakes) == 1 && w.address == "" || w.address == known.Address && w.address != "" {
			s.to = max(s.to, cmp.Or(since1970(known.DepartedAt), timeline.Never))
		}
		return s
	}
	s.profile, s.inferred = w.infer(ran), true
	return s
}

func (w *seenWorker) profileOf(known api.Worker) *registry.Profile {
	return &registry.Profile{HWGroup: known.HWGroup, Headers: slices.Sorted(slices.Values(known.Headers)), Slots: known.Slots, Resources: w.resources(known.Resources)}
}

func (w *seenWorker) resources(amounts map[string]protocol.Amount) (list []registry.Resource) {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		list = append(list, registry.Resource{Name: name, Amount: amounts[name], Units: w.units[name]})
	}
	return list
}

func runsAll(p *registry.Profile, specs map[*spec]bool) bool {
	for s := range specs {
		if !runs(p, s) {
			return false
		}
	}
	return p.Slots > 0 // a drained worker that is known only by name has none
}

func runs(p *registry.Profile, s *spec) bool {
	if p.Mismatch(s.ask.Headers, s.ask.Avoid) != "" {
		return false
	}
	_, short := p.Amounts(s.ask.Needs)
	return short == ""
}

// infer returns the least profile that could have run the worker's jobs as it did.
func (w *seenWorker) infer(ran map[*spec]bool) *registry.Profile {
	p := &registry.Profile{Slots: 1}
	for s := range ran {
		p.Headers = append(p.Headers, s.ask.Headers...)
	}
	slices.Sort(p.Headers)
	p.Headers = slices.Compact(p.Headers)

	var ends timeline.Agenda[*spec]
	running, used, most := 0, map[string]protocol.Amount{}, map[string]protocol.Amount{}
	count := func(s *spec, sign int) {
		running += sign
		p.Slots = max(p.Slots, running)
		for name, need := range s.ask.Needs {
			if w.units[name] {
				need = (need + protocol.One - 1) / protocol.One * protocol.One
			}
			used[name] += protocol.Amount(sign) * need
			most[name] = max(most[name], used[name])
		}
	}
	for _, a := range w.spans {
		for ends.Next() <= int64(a.start) {
			count(ends.Take(), -1)
		}
		count(a.spec, 1)
		_, end := a.work(0) // after a loan, a job may take back a slot that its worker does not have
		ends.Add(int64(end), a.spec)
	}
	p.Resources = w.resources(most)
	return p
}

// longestGap keeps a pause, or a job that waited for something else, from counting as a gap.
const longestGap = time.Second

// measureGap returns the usual time from the end of one attempt to the start of the next, which was
// waiting. The broker spends it on storing both. If no job ever waited for a slot, it returns the time
// that a job took to start on an idle worker.
func measureGap(workers []*seenWorker) time.Duration {
	var busy, idle []time.Duration
	for _, w := range workers {
		ends := make([]time.Duration, len(w.spans))
		for i, a := range w.spans {
			ends[i] = a.end
		}
		slices.Sort(ends)
		for _, a := range w.spans {
			for len(ends) > 0 && ends[0] < max(a.queued, a.start-longestGap) {
				ends = ends[1:]
			}
			if len(ends) > 0 && ends[0] <= a.start {
				busy, ends = append(busy, a.start-ends[0]), ends[1:]
			} else if wait := a.start - a.queued; wait <= longestGap {
				idle = append(idle, wait)
			}
		}
	}
	if len(busy) == 0 {
		return usualOf(idle)
	}
	return usualOf(busy)
}

// usualOf returns the mean, since gaps add up, of the samples that are within ten times the median.
func usualOf(samples []time.Duration) time.Duration {
	if len(samples) == 0 {
		return 0
	}
	slices.Sort(samples)
	usual, _ := slices.BinarySearch(samples, 10*samples[(len(samples)-1)/2]+1)
	var sum time.Duration
	for _, sample := range samples[:usual] {
		sum += sample
	}
	return sum / time.Duration(usual)
}
