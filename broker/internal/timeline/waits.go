package timeline

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// Waits gathers any number of waits in a few kilobytes. Each percentile is a wait that was added,
// to the millisecond, and is less than 1% above the exact one. The zero value is empty.
type Waits struct {
	count   int
	buckets []bucket // shortest first
}

// A bucket is the waits that agree in their eight highest bits.
type bucket struct {
	longest float32 // milliseconds
	count   uint32
}

func bucketOf(milliseconds float32) uint32 { return math.Float32bits(milliseconds) >> 16 }

// Add counts one wait.
func (w *Waits) Add(wait time.Duration) {
	milliseconds := float32(max(wait, 0).Round(time.Millisecond).Milliseconds())
	i, found := slices.BinarySearchFunc(w.buckets, bucketOf(milliseconds), func(b bucket, key uint32) int {
		return cmp.Compare(bucketOf(b.longest), key)
	})
	if !found {
		w.buckets = slices.Insert(w.buckets, i, bucket{})
	}
	w.buckets[i] = bucket{max(w.buckets[i].longest, milliseconds), w.buckets[i].count + 1}
	w.count++
}

// Summary returns the figures.
func (w *Waits) Summary() api.Waits {
	return api.Waits{Jobs: w.count, MedianSeconds: w.percentile(50), P95Seconds: w.percentile(95), MaxSeconds: w.percentile(100)}
}

// percentile returns the seconds that so many of a hundred waits did not pass.
func (w *Waits) percentile(percent int) float64 {
	seen := 0
	for _, b := range w.buckets {
		seen += int(b.count)
		if seen*100 >= w.count*percent {
			return float64(b.longest) / 1000
		}
	}
	return 0
}

// NoteUnknownWaits tells the reader of some figures how many runs their waits leave out.
func NoteUnknownWaits(runs int) string {
	return fmt.Sprintf("The recorded waits leave out %s, since the history no longer tells when each could have started.", english.Plural(runs, "job", ""))
}

// Rounded returns seconds to the millisecond, or a fraction to three decimals.
func Rounded(x float64) float64 { return math.Round(x*1000) / 1000 }
