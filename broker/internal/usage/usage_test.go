package usage

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	tt "github.com/evalbroker/evalbroker/broker/internal/timeline/timelinetest"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func of(t testing.TB, history *archive.Archive, period api.Period, by By) api.Usage {
	t.Helper()
	u, err := Of(t.Context(), history, period, by)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestEveryRunAndAttemptCounts(t *testing.T) {
	history := tt.Archive(t,
		tt.Job{ID: "a", Headers: "env=c meta.tenant=x meta.eb.batch=b", State: records.Failed, Attempts: []tt.Attempt{{Worker: "w1", Start: 1, End: 5, CPU: 3 * time.Second}}},
		tt.Job{ID: "b", Headers: "env=c meta.tenant=y", Arrived: 2, Attempts: []tt.Attempt{{Worker: "w1", Start: 5, End: 6}, {Worker: "w2", Start: 8, End: 10}}},
		tt.Job{ID: "c", Headers: "meta.tenant=y", Arrived: 3, State: records.Cancelled, Finished: 4},
		tt.Job{ID: "a", Headers: "env=c meta.tenant=x meta.eb.batch=b", Arrived: 20, Attempts: tt.Ran("w2", 22, 30)},
	)
	want := api.UsageRow{
		Jobs: 4, Succeeded: 2, Failed: 1, Cancelled: 1, Attempts: 4, Waits: api.Waits{Jobs: 3, MedianSeconds: 2, P95Seconds: 3, MaxSeconds: 3},
		SlotSeconds: 15, CPUSeconds: 3, CPUAttempts: 1, PeakDemand: 3, PeakAt: tt.At(3),
	}
	for by, groups := range map[By][]string{ // name, jobs, attempts, slot time, peak
		"":       nil,
		ByTenant: {"x 2 2 12 1", "y 2 2 3 2"},
		ByBatch:  {"b 2 2 12 1", " 2 2 3 2"},
		ByClass:  {"env=c 3 4 15 2", " 1 0 0 1"},
		ByWorker: {"w2 2 2 10 1", "w1 1 2 5 1", " 1 0 0 0"},
	} {
		u := of(t, history, api.Period{}, by)
		var got []string
		for _, g := range u.Groups {
			got = append(got, fmt.Sprint(g.Name, " ", g.Jobs, g.Attempts, g.SlotSeconds, g.PeakDemand))
		}
		if !reflect.DeepEqual(u.Total, want) || !slices.Equal(got, groups) {
			t.Errorf("by %q: got %+v and %q", by, u.Total, got)
		}
	}
	for period, jobs := range map[api.Period]int{
		{Tenant: "y"}: 2, {Batch: "b"}: 2, {Class: "env=c"}: 3, {Until: tt.At(10)}: 2, {Since: tt.At(10)}: 2, {Since: tt.At(31)}: 0,
	} {
		if got := of(t, history, period, "").Total.Jobs; got != jobs {
			t.Errorf("%+v has %d jobs, not %d", period, jobs, got)
		}
	}
}

func TestPeakDemandAndItsChartAgreeWithACount(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		var jobs []tt.Job
		demand, running := make([]int, 3000), make([]int, 3000) // in each second
		for arrived := 0; len(jobs) < 200; arrived += random.IntN(2) * random.IntN(20) {
			ready := arrived + random.IntN(2)*30
			start := ready + random.IntN(40)
			end := start + random.IntN(60)
			jobs = append(jobs, tt.Job{Headers: fmt.Sprintf("meta.delay=%ds", ready-arrived), Arrived: float64(arrived), Attempts: tt.Ran("w", float64(start), float64(end))})
			for second := ready; second < end; second++ {
				demand[second]++
				if second >= start {
					running[second]++
				}
			}
		}
		u, peak := of(t, tt.Archive(t, jobs...), api.Period{}, ""), slices.Max(demand)
		if at := tt.At(float64(slices.Index(demand, peak))); u.Total.PeakDemand != peak || !u.Total.PeakAt.Equal(at) {
			t.Errorf("seed %d: the peak is %d at %v, not %d at %v", seed, peak, at, u.Total.PeakDemand, u.Total.PeakAt)
		}
		if len(u.Demand) < 40 || len(u.Demand) > mostPoints {
			t.Errorf("seed %d: the chart has %d points", seed, len(u.Demand))
		}
		for _, p := range u.Demand {
			from := int(p.Time.Sub(tt.At(0)).Seconds())
			to := from + int(u.StepSeconds)
			if p.Demand != slices.Max(demand[from:to]) || p.Running != slices.Max(running[from:to]) {
				t.Fatalf("seed %d: %+v does not fit %v and %v", seed, p, demand[from:to], running[from:to])
			}
		}
	}
}

func TestGroupsPastTheBoundShareARow(t *testing.T) {
	a := &account{by: ByBatch, groups: map[string]*row{}}
	for i := range mostGroups + 5 {
		a.add(&timeline.Run{Finished: records.Finished{Batch: fmt.Sprint(i)}, Status: &records.Status{Finished: tt.At(0)}, Ready: tt.At(0)})
	}
	if u := a.summary(); len(u.Groups) != mostGroups || u.Others == nil || u.Others.Jobs != 5 || len(u.Notes) != 1 {
		t.Errorf("got %d groups, the others %+v, and the notes %q", len(u.Groups), u.Others, u.Notes)
	}
}

// BenchmarkAccount gives the time for a run, and the memory that ten million leave behind, apart from reading the archive.
func BenchmarkAccount(b *testing.B) {
	const runs, tenants = 10_000_000, 1000
	names := make([]string, tenants)
	for i := range names {
		names[i] = fmt.Sprint(i)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		a := &account{by: ByTenant, groups: map[string]*row{}}
		r := &timeline.Run{Status: &records.Status{Attempts: make([]records.Attempt, 1)}, Attempts: make([]timeline.Attempt, 1)}
		for i := range runs {
			end := tt.At(float64(runs-i) / 4)
			start := end.Add(-time.Duration(random.ExpFloat64() * float64(10*time.Second)))
			queued := start.Add(-time.Duration(random.ExpFloat64() * float64(time.Minute)))
			r.Tenant, r.Status.Finished = names[i%tenants], end
			r.Attempts[0] = timeline.Attempt{Attempt: &r.Status.Attempts[0], Queued: queued, Start: start, End: end}
			a.add(r)
		}
		runtime.GC()
		runtime.ReadMemStats(&after)
		b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/1e6, "MB-held")
		runtime.KeepAlive(a)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*runs), "ns/op")
}
