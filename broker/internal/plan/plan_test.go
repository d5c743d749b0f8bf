package plan

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	tt "github.com/evalbroker/evalbroker/broker/internal/timeline/timelinetest"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func question(sizes ...int) Question {
	return Question{PlanRequest: api.PlanRequest{Workers: sizes}, Scheduling: config.Default().Scheduling, MostWorkers: 1000}
}

func answer(t testing.TB, q Question, jobs ...tt.Job) api.Plan {
	t.Helper()
	p, err := Make(t.Context(), tt.Archive(t, jobs...), q)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// bulk is jobs of ten seconds that arrive at once, and that workers with one slot take in turn.
func bulk(jobs, workers int, gap float64, headers string) (list []tt.Job) {
	for i := range jobs {
		start := gap + float64(i/workers)*(10+gap)
		list = append(list, tt.Job{Headers: headers, Attempts: tt.Ran(fmt.Sprint("w", i%workers), start, start+10)})
	}
	return list
}

// outline gives each fleet as WORKERS:LONGEST WAIT/SECONDS.
func outline(p api.Plan) string {
	var parts []string
	for _, f := range p.Fleets {
		parts = append(parts, fmt.Sprintf("%d:%v/%v", f.Workers, f.Waits.MaxSeconds, f.Seconds))
	}
	return strings.Join(parts, " ")
}

func TestReplay(t *testing.T) {
	for _, c := range []struct {
		name, want string // on 1, 2 and 8 workers
		jobs       []tt.Job
	}{
		{"a bulk", "1:70/80 2:30/40 8:0/10", bulk(8, 4, 0, "")},
		{"a gap", "1:74/84 2:32/42 8:0.5/10.5", bulk(8, 4, 0.5, "")},
		{"a concurrency key", "1:70/80 2:30/40 8:30/40", bulk(8, 2, 0, "meta.eb.concurrency=db=2")},
		{"a reservation", "1:20/30 2:20/30 8:20/30", bulk(3, 1, 0, "meta.reservation=r")},
		{"a tenant's cap", "1:50/60 2:20/30 8:10/20", bulk(6, 3, 0, "meta.tenant=capped")},
		{"a priority", "1:11/12 2:1/10 8:0/10", []tt.Job{
			{Attempts: tt.Ran("w0", 0, 1)}, {Attempts: tt.Ran("w1", 0, 1)}, {Headers: "meta.priority=1", Attempts: tt.Ran("w2", 0, 10)},
		}},
		{"a delay", "1:5/20 2:0/15 8:0/15", []tt.Job{
			{Attempts: tt.Ran("w0", 0, 10)}, {Headers: "meta.delay=5s", Attempts: tt.Ran("w1", 5, 15)},
		}},
		{"dependencies", "1:10/30 2:0/20 8:0/20", []tt.Job{
			{ID: "a", Attempts: tt.Ran("w0", 0, 10)}, {ID: "b", Attempts: tt.Ran("w0", 10, 20)},
			{Headers: "meta.after=a meta.after=b", Attempts: tt.Ran("w0", 20, 30)},
		}},
		{"a clean-up after a job that never started", "1:0/11 2:0/11 8:0/11", []tt.Job{
			{ID: "a", State: records.Failed, Attempts: tt.Ran("w0", 50, 60)},
			{ID: "b", Headers: "meta.after=a", State: records.Failed, Finished: 60},
			{Headers: "meta.eb.after_any=b", Attempts: tt.Ran("w0", 60, 61)},
		}},
		{"a retry, which keeps its place", "1:5/15 2:0/10 8:0/10", []tt.Job{
			{Attempts: []tt.Attempt{{Worker: "w0", End: 2}, {Worker: "w0", Start: 2, End: 5}}}, {Attempts: tt.Ran("w1", 0, 10)},
		}},
		{"a retry after a back-off", "1:2/25 2:0/25 8:0/25", []tt.Job{
			{Headers: "meta.eb.retries=1 meta.eb.backoff=20s", Attempts: []tt.Attempt{{Worker: "w0", End: 2}, {Worker: "w0", Start: 22, End: 25}}},
			{Attempts: tt.Ran("w1", 0, 10)},
		}},
		{"nested jobs: two at once, then one", "1:10/33 2:0/23 8:0/23", []tt.Job{
			{ID: "p", Attempts: tt.Ran("w0", 0, 33)},
			{Headers: "meta.parent=p", Arrived: 1, Attempts: tt.Ran("w0", 1, 11)},
			{Headers: "meta.parent=p", Arrived: 1, Attempts: tt.Ran("w0", 11, 21)},
			{Headers: "meta.parent=p", Arrived: 22, Attempts: tt.Ran("w0", 22, 32)},
		}},
		{"a child that outlives its parent", "1:4/15 2:0/11 8:0/11", []tt.Job{
			{ID: "p", Attempts: tt.Ran("w0", 50, 55)}, {Headers: "meta.parent=p", Arrived: 51, Attempts: tt.Ran("w0", 55, 65)},
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			q := question(8, 1, 2)
			q.Scheduling.Tenants = []config.Tenant{{Name: "capped", MaxRunning: 3}}
			if got := outline(answer(t, q, c.jobs...)); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestTheRecordedFleetReplaysAsItRan(t *testing.T) {
	p := answer(t, question(), bulk(40, 4, 0.25, "")...)
	var sizes []int
	for _, f := range p.Fleets {
		sizes = append(sizes, f.Workers)
	}
	if !slices.Equal(sizes, []int{1, 2, 3, 4, 6, 8}) || fmt.Sprint(p.Fleets[3]) != fmt.Sprint(p.Recorded) || p.GapSeconds != 0.25 || p.Jobs != 40 {
		t.Errorf("got %+v", p)
	}
}

func TestAPauseIsNoGap(t *testing.T) {
	jobs := bulk(10, 1, 0.01, "")
	jobs[8].Attempts, jobs[9].Attempts = tt.Ran("w0", 80.9, 90.9), tt.Ran("w0", 500, 510)
	if got := answer(t, question(1), jobs...).GapSeconds; got != 0.01 {
		t.Errorf("the gap is %v", got)
	}
}

func TestTheSmallestFleet(t *testing.T) {
	for _, c := range []struct {
		wait    time.Duration
		jobs    []tt.Job
		workers int
		reason  string
	}{
		{time.Hour, bulk(100, 4, 0, ""), 1, ""},
		{310 * time.Second, bulk(100, 4, 0, ""), 3, ""},
		{30 * time.Second, bulk(100, 4, 0, ""), 24, ""},
		{time.Second, bulk(100, 4, 0, ""), 0, "Even on 50 workers (limits.workers), the 95th percentile is 10s."},
		{100 * time.Millisecond, bulk(8, 4, 0.5, ""), 0, "the broker takes 500ms to start a job"},
		{time.Second, bulk(8, 2, 0, "meta.eb.concurrency=db=2"), 0, "still 30s: the concurrency key db lets 2 jobs run at once"},
		{time.Second, bulk(6, 3, 0, "meta.tenant=capped"), 0, `the tenant "capped" is at its cap`},
	} {
		q := question(2)
		q.Wait, q.MostWorkers, q.Scheduling.Tenants = c.wait, 50, []config.Tenant{{Name: "capped", MaxRunning: 3}}
		p := answer(t, q, c.jobs...)
		listed := slices.ContainsFunc(p.Fleets, func(f api.PlanFleet) bool { return f.Workers == c.workers })
		if p.Target.Workers != c.workers || !strings.Contains(p.Target.Reason, c.reason) || listed != (c.workers > 0) {
			t.Errorf("for %v, want %d workers or %q; got %+v with %s", c.wait, c.workers, c.reason, p.Target, outline(p))
		}
	}
}

func TestUnlikeWorkersKeepTheirShares(t *testing.T) {
	jobs := bulk(6, 3, 0, "env=c")
	gpu := map[string][]string{"gpu": {"0"}}
	for range 2 {
		jobs = append(jobs, tt.Job{ID: fmt.Sprint("train", len(jobs)), Headers: "meta.needs.gpu=0.5", Attempts: []tt.Attempt{{Worker: "big", End: 10, Units: gpu}}})
	}
	jobs = append(jobs, tt.Job{Headers: "meta.after=train6", Attempts: tt.Ran("big", 10, 11)})
	q := question(1, 2, 4, 8)
	q.Wait = time.Hour
	for i := range 3 {
		q.Known = append(q.Known, api.Worker{Name: fmt.Sprint("w", i), Slots: 1, Headers: []string{"env=c", fmt.Sprint("host=", i)}})
	}
	p := answer(t, q, jobs...)
	want := []api.PlanProfile{
		{Example: "w0", Slots: 1, Headers: []string{"env=c"}},
		{Example: "big", Slots: 2, Headers: []string{}, Resources: map[string]protocol.Amount{"gpu": 2 * protocol.One}, Inferred: true},
	}
	var mixes [][]int
	for _, f := range p.Fleets {
		mixes = append(mixes, f.Mix)
	}
	if fmt.Sprint(p.Profiles) != fmt.Sprint(want) || fmt.Sprint(mixes) != "[[1 0] [1 1] [3 1] [6 2]]" || p.Target.Workers != 2 {
		t.Errorf("got the profiles %+v, the mixes %v and the target %+v", p.Profiles, mixes, p.Target)
	}
	one := p.Fleets[0]
	if one.Unrun != 3 || len(one.Stranded) != 2 || one.Stranded[0] != (api.Stranded{Reason: "No worker meets meta.needs.gpu=0.5.", Jobs: 2, Example: "train6"}) {
		t.Errorf("one worker leaves %+v", one)
	}
}

func TestWhatAWorkerIs(t *testing.T) {
	replaced := []tt.Job{{Attempts: tt.Ran("old", 0, 10)}, {Attempts: tt.Ran("new", 20, 30)}}
	for _, c := range []struct {
		name           string
		jobs           []tt.Job
		known          []api.Worker
		workers, slots int
		inferred       bool
	}{
		{"a replacement is no second worker", replaced, nil, 1, 1, true},
		{"a known worker serves on with all its slots", replaced, []api.Worker{{Name: "old", Slots: 4}, {Name: "new", Slots: 4}}, 2, 8, false},
		{"until it departs", replaced, []api.Worker{{Name: "old", Slots: 4, DepartedAt: tt.At(15)}, {Name: "new", Slots: 4}}, 1, 4, false},
		{"one that has changed is inferred", bulk(2, 1, 0, "env=c"), []api.Worker{{Name: "w0", Slots: 4}}, 1, 1, true},
		{"a group is met in any spelling", bulk(2, 1, 0, "hwgroup=a|b"), []api.Worker{{Name: "w0", HWGroup: "b", Slots: 4}}, 1, 4, false},
	} {
		q := question(c.workers)
		q.Known = c.known
		p := answer(t, q, c.jobs...)
		if p.Recorded.Workers != c.workers || p.Recorded.Slots != c.slots || p.Profiles[0].Inferred != c.inferred || p.Fleets[0].Unrun > 0 {
			t.Errorf("%s: got %+v", c.name, p)
		}
	}
}

func TestAPlanIsBounded(t *testing.T) {
	history, q := tt.Archive(t, bulk(5, 1, 0, "")...), question()
	q.MostJobs = 4
	if _, err := Make(t.Context(), history, q); !errors.Is(err, ErrTooManyJobs) || !strings.Contains(err.Error(), "4 jobs (limits.plan_jobs)") {
		t.Errorf("got %v", err)
	}
	q.Since = tt.At(1)
	if p, err := Make(t.Context(), history, q); err != nil || p.Jobs != 0 || len(p.Fleets) != 0 {
		t.Errorf("an empty period gave %+v, %v", p, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := new(replay).play(ctx, []*job{{}}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled replay gave %v", err)
	}
}

// BenchmarkPlan finds the smallest fleet for as many jobs as the default limit allows.
func BenchmarkPlan(b *testing.B) {
	const workers = 100
	random, history := rand.New(rand.NewPCG(1, 2)), tt.Archive(b)
	q := question()
	q.Wait = 5 * time.Second
	free, arrived := make([]float64, workers), 0.0
	for first := 0; first < config.Default().Limits.PlanJobs; first += 10_000 {
		jobs := make([]tt.Job, 10_000)
		for i := range jobs {
			arrived += random.ExpFloat64() / 10
			w := slices.Index(free, slices.Min(free))
			start := max(arrived, free[w]) + 0.005
			free[w] = start + 9.8*random.ExpFloat64()
			jobs[i] = tt.Job{Headers: fmt.Sprint("env=c meta.tenant=", random.IntN(500)), Arrived: arrived, Attempts: tt.Ran(fmt.Sprint("w", w), start, free[w])}
		}
		tt.Add(b, history, uint64(first+1), jobs)
	}
	for b.Loop() {
		if p, err := Make(b.Context(), history, q); err != nil || p.Target.Workers == 0 {
			b.Fatal(p.Target, err)
		}
	}
}
