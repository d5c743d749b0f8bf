package core_test

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A fleetCase is a backlog whose jobs all differ, on workers that are alike or not.
type fleetCase struct {
	name                  string
	tenants, needs, sizes bool // jobs have their own tenant or memory; unlike workers have their own memory
	pinned                bool // among unlike workers, some jobs name each host
}

var fleetCases = []fleetCase{
	{name: "tenants", tenants: true},
	{name: "needs", needs: true},
	{name: "needs-sizes", needs: true, sizes: true},
	{name: "both-sizes-pinned", tenants: true, needs: true, sizes: true, pinned: true},
}

// A fleetRun is a case at one scale.
type fleetRun struct {
	fleetCase
	workers, jobs int
	unlike        bool
}

func (r fleetRun) hire(n *bench) {
	for i := range r.workers {
		frames, mebibytes := []string{"init", "g1", "env=c"}, 65536
		if r.unlike {
			frames = append(frames, fmt.Sprint("host=h", i))
		}
		if r.unlike && r.sizes {
			mebibytes = 8192 + 57344*(i+1)/r.workers
		}
		name := fmt.Sprint("w", i)
		n.FromWorker(name, append(frames, "", "instance=i", "name="+name, "slots=4", fmt.Sprint("resource.memory=", mebibytes, "MiB")), "")
	}
	n.round()
}

func (r fleetRun) submit(n *bench) {
	i, headers, kibibytes := n.jobs, []string{"env=c"}, 32<<20
	if r.pinned && r.unlike && i%50 == 0 {
		headers, kibibytes = append(headers, fmt.Sprint("host=h", i/50%r.workers)), 8<<20
	}
	if r.tenants {
		headers = append(headers, fmt.Sprint("meta.tenant=t", i))
	}
	if r.needs { // a prime step spreads them over the range, with no repeat
		headers = append(headers, fmt.Sprint("meta.needs.memory=", 1+i*7_368_787%kibibytes, "KiB"))
	}
	n.submit(headers...)
}

// A fleetCost is what one job costs: while it waits, from its eval to its done, and in a restart.
type fleetCost struct {
	bytes, restartBytes float64
	cpu, restart        time.Duration
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func (r fleetRun) fill(tb testing.TB, n *bench) {
	r.hire(n)
	for n.jobs < r.jobs {
		r.submit(n)
		if n.jobs%1000 == 0 {
			n.round()
		}
	}
	if accepted := int(n.Overview().Totals.Accepted); accepted != r.jobs {
		tb.Fatalf("%d of %d jobs were accepted", accepted, r.jobs)
	}
}

func (r fleetRun) measure(tb testing.TB) (cost fleetCost) {
	n, before := newBench(tb), heapBytes()
	start := time.Now()
	r.fill(tb, n)
	filling := time.Since(start)
	cost.bytes = (heapBytes() - before) / float64(r.jobs)
	start = time.Now()
	for len(n.started) > 0 {
		n.finish("OK")
		n.round()
	}
	cost.cpu = (filling + time.Since(start)) / time.Duration(r.jobs)
	if succeeded := int(n.Overview().Totals.Succeeded); succeeded != r.jobs {
		tb.Fatalf("%d of %d jobs succeeded", succeeded, r.jobs)
	}

	records := r.storeOf(tb)
	before, start = heapBytes(), time.Now()
	n = newBench(tb, records...)
	r.hire(n)
	cost.restart = time.Since(start) / time.Duration(r.jobs)
	cost.restartBytes = (heapBytes() - before) / float64(r.jobs)
	runtime.KeepAlive(n)
	runtime.KeepAlive(records)
	return cost
}

// storeOf returns the records that a broker with the whole backlog leaves behind.
func (r fleetRun) storeOf(tb testing.TB) []store.Record {
	n, kept := newBench(tb), map[store.Record]store.Record{}
	n.stored = func(batch []store.Record) {
		for _, record := range batch {
			key := store.Record{Kind: record.Kind, Key: record.Key}
			kept[key] = record
			if record.Value == "" {
				delete(kept, key)
			}
		}
	}
	r.fill(tb, n)
	return slices.SortedFunc(maps.Values(kept), func(a, b store.Record) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Key, b.Key))
	})
}

// BenchmarkUnlikeWorkers shows what a job costs among 1,000 workers that each have a header
// of their own, when 100,000 jobs each have their own tenant or needs. Times are against
// those of the same jobs among like workers.
func BenchmarkUnlikeWorkers(b *testing.B) {
	for _, c := range fleetCases {
		b.Run(c.name, func(b *testing.B) {
			var like, unlike fleetCost
			for b.Loop() {
				like = fleetRun{c, 1000, 100_000, false}.measure(b)
				unlike = fleetRun{c, 1000, 100_000, true}.measure(b)
			}
			b.ReportMetric(float64(unlike.cpu), "ns/op")
			b.ReportMetric(unlike.bytes, "B/job")
			b.ReportMetric(float64(unlike.cpu)/float64(like.cpu), "x-like")
			b.ReportMetric(unlike.restartBytes, "restart-B/job")
			b.ReportMetric(float64(unlike.restart)/float64(like.restart), "restart-x-like")
		})
	}
}

func TestAJobCostsLittleMemoryAmongUnlikeWorkers(t *testing.T) {
	run := fleetRun{fleetCases[len(fleetCases)-1], 100, 5000, true}
	if cost := run.measure(t); max(cost.bytes, cost.restartBytes) > 5000 {
		t.Errorf("a job takes %.0f bytes, and %.0f after a restart, want at most 5000", cost.bytes, cost.restartBytes)
	}
}
