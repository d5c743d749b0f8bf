package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// heapSlack is the garbage that may gather between collections in a mid-sized heap.
// A small one has leastSlack.
const heapSlack, leastSlack = 96 << 20, 16 << 20

// gcPercent lets a small heap triple or more, which saves time, and a large one grow by a
// seventh. Go's default would double the memory of a long queue.
func gcPercent(live uint64) int {
	live = max(live, leastSlack/5)
	return int(max(min(100*heapSlack/live, 200), 100*leastSlack/live, 15))
}

// paceCollector follows the size of the heap until ctx ends, unless GOGC is set.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	ticks := time.Tick(time.Second)
	for percent := 0; ; {
		metrics.Read(live)
		if wanted := gcPercent(live[0].Value.Uint64()); wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}
