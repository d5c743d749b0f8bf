// Package plan answers how many workers a load needs. It replays a recorded period through the
// broker's own scheduler, on made-up fleets and in simulated time. It shares no state with the
// running broker.
//
// recording.go keeps the jobs, workers.go and mix.go work out what a worker is, and replay.go
// runs the jobs on one fleet.
package plan

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A Question is a request, with what the broker knows beside its archive.
type Question struct {
	api.PlanRequest
	Known      []api.Worker // the workers that are connected or have departed lately
	Unfinished int          // how many of the period's jobs are queued or running

	Scheduling  config.Scheduling
	MostWorkers int
	MostJobs    int // 0 for no bound
}

// A planner replays one recording on each size at most once.
type planner struct {
	Question
	rec     *recording
	mix     *mix
	gap     time.Duration
	results map[int]*result
}

// Make answers a question.
func Make(ctx context.Context, history *archive.Archive, q Question) (api.Plan, error) {
	rec := newRecording(q.MostJobs)
	if err := timeline.Arrived(ctx, history, q.Period, rec.add); err != nil {
		return api.Plan{}, err
	}
	answer := api.Plan{Profiles: []api.PlanProfile{}, Recorded: api.PlanFleet{Mix: []int{}}, Fleets: []api.PlanFleet{}, Notes: []string{}}
	if len(rec.workers) == 0 {
		return answer, nil
	}
	rec.link()
	seen := rec.seenWorkers()
	m, err := newMix(ctx, rec, seen, q.Known)
	if err != nil {
		return answer, err
	}
	p := &planner{Question: q, rec: rec, mix: m, gap: measureGap(seen), results: map[int]*result{}}
	p.describe(&answer)

	sizes := slices.Clone(q.Workers)
	if len(sizes) == 0 {
		sizes = p.usualSizes()
	}
	if q.Wait > 0 {
		if answer.Target, err = p.smallest(ctx); err != nil {
			return answer, err
		}
		if found := answer.Target.Workers; found > 0 {
			sizes = append(sizes, max(found-1, 1), found)
		}
	}
	slices.Sort(sizes)
	for _, size := range slices.Compact(sizes) {
		r, err := p.try(ctx, size)
		if err != nil {
			return answer, err
		}
		answer.Fleets = append(answer.Fleets, r.PlanFleet)
	}
	answer.Notes = p.notes()
	return answer, nil
}

// describe fills in what really happened.
func (p *planner) describe(answer *api.Plan) {
	first, last := p.rec.jobs[0].arrived, p.rec.jobs[len(p.rec.jobs)-1].arrived
	answer.Since, answer.Until = time.Unix(0, int64(first)).UTC(), time.Unix(0, int64(last)).UTC()
	answer.GapSeconds = p.gap.Round(time.Microsecond).Seconds()
	for _, part := range p.mix.parts {
		answer.Profiles = append(answer.Profiles, part.view())
	}
	var worked, ended time.Duration
	for _, j := range p.rec.jobs {
		for i := range j.attempts {
			worked, ended = worked+j.attempts[i].worked(), max(ended, j.attempts[i].end)
		}
		if j.started() {
			answer.Jobs++
		}
	}
	answer.Recorded = p.fleetView(p.mix.size(), worked, ended)
	answer.Recorded.Waits = p.rec.waits.Summary()
}

func (p *planner) fleetView(size int, worked, ended time.Duration) api.PlanFleet {
	counts := p.mix.scaled(size)
	view := api.PlanFleet{Workers: size, Mix: counts, Slots: p.mix.slots(counts)}
	if took := (ended - p.rec.jobs[0].arrived).Seconds(); took > 0 {
		view.Seconds, view.Busy = timeline.Rounded(took), timeline.Rounded(min(worked.Seconds()/took/float64(view.Slots), 1))
	}
	return view
}

// usualSizes go from a quarter of the recorded size to twice that size.
func (p *planner) usualSizes() (sizes []int) {
	recorded := p.mix.size()
	for _, quarters := range []int{1, 2, 3, 4, 6, 8} {
		sizes = append(sizes, min((recorded*quarters+3)/4, p.MostWorkers))
	}
	return append(sizes, min(max(2*recorded, 4), p.MostWorkers))
}

func (p *planner) try(ctx context.Context, size int) (*result, error) {
	if known := p.results[size]; known != nil {
		return known, nil
	}
	rp := &replay{fleet: newFleet(p.Scheduling, p.mix, p.mix.scaled(size), len(p.rec.specs)), gap: p.gap}
	if err := rp.play(ctx, p.rec.jobs); err != nil {
		return nil, err
	}
	p.results[size] = p.sumUp(rp, size)
	return p.results[size], nil
}

// smallest doubles the fleet until it meets the wait, and then halves the range that is left.
func (p *planner) smallest(ctx context.Context) (*api.PlanTarget, error) {
	target := &api.PlanTarget{WaitSeconds: p.Wait.Seconds()}
	tooFew, enough := 0, 0
	for size := min(p.mix.size(), p.MostWorkers); enough != tooFew+1; {
		r, err := p.try(ctx, size)
		switch {
		case err != nil:
			return nil, err
		case r.Unrun == 0 && r.Waits.P95Seconds <= target.WaitSeconds:
			enough = size
		case enough == 0 && (!r.saturated || size == p.MostWorkers):
			target.Reason = p.whyNone(r)
			return target, nil
		default:
			tooFew = size
		}
		size = (tooFew + enough) / 2
		if enough == 0 {
			size = min(2*tooFew, p.MostWorkers)
		}
	}
	target.Workers = enough
	return target, nil
}

func (p *planner) notes() []string {
	notes := []string{}
	never, reserved, inferred := 0, 0, 0
	for _, j := range p.rec.jobs {
		if !j.started() {
			never++
		} else if j.spec.reserved {
			reserved++
		}
	}
	for _, part := range p.mix.parts {
		for _, s := range part.stays {
			if s.inferred {
				inferred++
			}
		}
	}
	note := func(n int, noun, format string) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf(format, english.Plural(n, noun, "")))
		}
	}
	note(never, "job", "The replay leaves out %s that never started, such as cancelled ones.")
	note(reserved, "job", "The replay runs %s of reservations one at a time, but sets no worker aside for them.")
	note(inferred, "worker", "The profile of %s is inferred from the jobs that ran there, and may lack slots, headers or resources that those did not use.")
	note(p.Unfinished, "job", "The replay leaves out %s still queued or running. Plan again once they are done.")
	if p.Tenant+p.Batch+p.Class != "" {
		notes = append(notes, "In the replay, these jobs have the fleet to themselves. The recorded waits include those behind other jobs.")
	}
	if p.rec.unknownWaits > 0 {
		notes = append(notes, timeline.NoteUnknownWaits(p.rec.unknownWaits))
	}
	return notes
}
