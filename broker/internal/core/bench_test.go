package core_test

import (
	"fmt"
	"math"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/config"
)

// A bench drives a core whose store takes no time, and keeps nothing.
type bench struct {
	*core.Core
	now     time.Time
	jobs    int
	started []core.Message
	stored  func([]store.Record) // if set, sees each batch
}

// newBench starts from the records of a store, if any are given.
func newBench(b testing.TB, records ...store.Record) *bench {
	cfg := config.Default()
	cfg.Workers.MaxLiveness, cfg.History.MaxJobs = 1_000_000, 1000
	n := &bench{now: time.Now()}
	n.Core = core.New(cfg, zerolog.Nop(), n.now)
	for _, record := range records {
		if err := n.Restore(record); err != nil {
			b.Fatal(err)
		}
	}
	n.Recover(n.now)
	return n
}

func (n *bench) submit(headers ...string) (id string) {
	n.jobs++
	id = "job" + strconv.Itoa(n.jobs)
	n.FromClient("client", append(append([]string{"eval", id}, headers...), "", "in", "out"), "")
	return id
}

// round runs the core until it waits, and notes the jobs that it has handed out.
func (n *bench) round() {
	n.now = n.now.Add(10 * time.Microsecond)
	n.Advance(n.now)
	for more := true; more; more = n.Idle() == 0 {
		n.Settle()
		if batch := n.Batch(); batch != nil {
			if n.stored != nil {
				n.stored(batch)
			}
			n.Committed(nil)
		}
		for _, m := range n.Output().ToWorkers {
			switch m.Frames[0] {
			case "eval":
				n.started = append(n.started, core.Message{Peer: m.Peer, Frames: []string{"done", m.Frames[1], "OK", ""}})
			case "run":
				done := []string{"done", m.Frames[1], "OK", "", "token=" + m.Frames[2]}
				n.started = append(n.started, core.Message{Peer: m.Peer, Frames: done})
			}
		}
		if n.Output().Lookup != nil {
			n.Recalled(nil, nil, nil)
		}
		if n.Output().Archive && n.TakeFinished(math.MaxInt) != nil {
			n.Archived(nil)
		}
		n.Output().Reset()
	}
}

// finish ends the job that started first.
func (n *bench) finish(status string) {
	m := n.started[0]
	n.started, m.Frames[2] = n.started[1:], status
	n.FromWorker(m.Peer, m.Frames, "")
}

// A load is a fleet and a backlog, of which one measure is scaled.
type load struct {
	workers, queued int
	worker, job     func(i int) []string // their headers
}

func (l load) prepare(b *testing.B) *bench {
	n := newBench(b)
	for i := range l.workers {
		n.FromWorker("worker"+strconv.Itoa(i), append([]string{"init", "g1"}, l.worker(i)...), "")
	}
	for n.jobs < l.queued {
		if n.submit(l.job(n.jobs)...); n.jobs%1000 == 0 {
			n.round()
		}
	}
	n.round()
	return n
}

// cycle takes that many jobs from eval to done, and returns how long that took.
func (l load) cycle(n *bench, jobs int) time.Duration {
	start := time.Now()
	for range jobs {
		n.submit(l.job(n.jobs)...)
		n.finish("OK")
		n.round()
	}
	return time.Since(start)
}

// BenchmarkDispatch compares the cost of a job, from its eval to its done, at a large
// scale with that at ten. The two take turns, so that noise falls on both.
func BenchmarkDispatch(b *testing.B) {
	plain := func(int) []string { return []string{"env=c"} }
	oneOf := func(format string, n int) func(int) []string {
		return func(i int) []string { return []string{"env=c", fmt.Sprintf(format, i%n)} }
	}
	for _, c := range []struct {
		name  string
		large int
		load  func(n int) load
	}{
		{"queued", 1_000_000, func(n int) load { return load{4, n + 4, plain, plain} }},
		{"classes", 10_000, func(n int) load { return load{4, 3 * n, plain, oneOf("hwgroup=g1|x%d", n)} }},
		{"tenants", 10_000, func(n int) load { return load{4, 3 * n, plain, oneOf("meta.tenant=t%d", n)} }},
		{"idle-workers", 10_000, func(n int) load { return load{n, 4, plain, plain} }},
		{"busy-workers", 10_000, func(n int) load { return load{n, n + 10, plain, plain} }},
		{"distinct-workers", 10_000, func(n int) load { return load{n, 4, oneOf("host=h%d", n), plain} }},
	} {
		b.Run(c.name, func(b *testing.B) {
			const jobs = 20_000
			small, large := c.load(10), c.load(c.large)
			onSmall, onLarge := small.prepare(b), large.prepare(b)
			runtime.GC()
			var atTen, atScale time.Duration
			for b.Loop() {
				atTen += small.cycle(onSmall, jobs)
				atScale += large.cycle(onLarge, jobs)
			}
			b.ReportMetric(float64(atScale.Nanoseconds())/float64(b.N*jobs), "ns/op")
			b.ReportMetric(float64(atScale)/float64(atTen), "x-ten")
		})
	}
}

// BenchmarkPipeline compares the time for each job of a pipeline with that in one of
// a tenth of its size. Time that is linear in the size gives 1.
func BenchmarkPipeline(b *testing.B) {
	chain := func(n *bench, size int) {
		for last := n.submit(); n.jobs < size; {
			last = n.submit("meta.after=" + last)
		}
	}
	fanIn := func(n *bench, size int) {
		var after []string
		for range size {
			after = append(after, "meta.after="+n.submit())
		}
		n.submit(after...)
	}
	for _, c := range []struct {
		name  string
		size  int
		build func(*bench, int)
	}{{"chain", 100_000, chain}, {"fan-in", 10_000, fanIn}} {
		for _, first := range []string{"OK", "FAILED"} {
			b.Run(c.name+"/first-"+first, func(b *testing.B) {
				var small, large time.Duration
				for b.Loop() {
					for range 10 {
						small += runPipeline(b, c.build, c.size/10, first)
					}
					large += runPipeline(b, c.build, c.size, first)
				}
				b.ReportMetric(float64(large.Nanoseconds())/float64(b.N*c.size), "ns/op")
				b.ReportMetric(float64(large)/float64(small), "x-tenth")
			})
		}
	}
}

func runPipeline(b *testing.B, build func(*bench, int), size int, first string) time.Duration {
	start := time.Now()
	n := newBench(b)
	n.FromWorker("worker", []string{"init", "g1"}, "")
	build(n, size)
	n.round()
	for status := first; len(n.started) > 0; status = "OK" {
		n.finish(status)
		n.round()
	}
	if totals := n.Overview().Totals; int(totals.Succeeded+totals.Failed) != n.jobs {
		b.Fatalf("of %d jobs: %+v", n.jobs, totals)
	}
	return time.Since(start)
}
