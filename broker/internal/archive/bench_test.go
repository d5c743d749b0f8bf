package archive

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkPut gives the CPU time that a run costs, in chunks of 4,000.
func BenchmarkPut(b *testing.B) {
	for name, shape := range map[string]func(seq int) job{
		"plain":      func(seq int) job { return job{seq: seq} },
		"random IDs": func(seq int) job { return job{seq: seq, id: fmt.Sprintf("%x%x", rand.Uint64(), rand.Uint64())} },
		"batch":      func(seq int) job { return job{seq: seq, tenant: "course", batch: fmt.Sprint("sweep", seq/500)} },
	} {
		b.Run(name, func(b *testing.B) {
			a, chunk := onDisk(b, b.TempDir()), make([]records.Finished, 4000)
			var seq int
			var used time.Duration
			for b.Loop() {
				for i := range chunk {
					seq++
					j := shape(seq)
					j.class, j.headers, j.worker, j.payload = "env=c", []string{"env=c"}, "worker-17", "https://files.example/submissions/1234567.zip"
					chunk[i] = j.finished()
				}
				before := cpuTime()
				must(b, a.Put(b.Context(), chunk))
				used += cpuTime() - before
			}
			b.ReportMetric(float64(used.Nanoseconds())/1e3/float64(seq), "cpu-µs/run")
			sp, err := a.engine.space(b.Context())
			must(b, err)
			b.ReportMetric(float64(sp.used)/float64(seq), "disk-B/run")
			b.ReportMetric(float64(totals(b, a).Bytes)/float64(seq), "counted-B/run")
		})
	}
}
