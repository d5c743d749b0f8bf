// Package tally owns the counts of what has happened since the broker started to lead.
package tally

import (
	"sort"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Buckets are the upper bounds of a [Histogram], in seconds.
var Buckets = [...]float64{0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600}

// A Histogram counts durations. Each is in the first bucket that holds it, if any.
type Histogram struct {
	Counts [len(Buckets)]uint64
	Count  uint64
	Sum    float64
}

// Observe counts one duration.
func (h *Histogram) Observe(d time.Duration) {
	h.Count++
	h.Sum += d.Seconds()
	if i := sort.SearchFloat64s(Buckets[:], d.Seconds()); i < len(Buckets) {
		h.Counts[i]++
	}
}

// A Tally is those counts.
type Tally struct {
	api.Totals
	Since  time.Time
	Waited Histogram // for the first attempt
	Ran    Histogram // of the attempts that gave an outcome

	complaints clock.Allowance
}

// CountMalformed counts a message that cannot be read, and says whether the log has room for it.
func (t *Tally) CountMalformed(now time.Duration) (log bool) {
	t.Malformed++
	return t.complaints.Take(now, time.Second, 5)
}

// FirstAttempt counts the start of a job that has waited that long.
func (t *Tally) FirstAttempt(waited time.Duration) {
	t.Waited.Observe(waited)
	t.Started, t.WaitedSeconds = t.Waited.Count, t.WaitedSeconds+waited.Seconds()
}

// Outcome counts a job's end.
func (t *Tally) Outcome(state records.State) {
	switch state {
	case records.Succeeded:
		t.Succeeded++
	case records.Cancelled:
		t.Cancelled++
	default:
		t.Failed++
	}
}

// Outcomes returns how many jobs have ended.
func (t *Tally) Outcomes() uint64 { return t.Succeeded + t.Failed + t.Cancelled }
