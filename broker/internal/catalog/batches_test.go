package catalog

import (
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/batches"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

func TestTheTimeLeft(t *testing.T) {
	stored := &archive.Batch{Ran: 40 * time.Second, Finished: time.Now()}
	stored.Counts[records.Succeeded], stored.Counts[records.Failed], stored.Counts[records.Cancelled] = 3, 1, 50
	for _, c := range []struct {
		running int
		quiet   time.Duration
		want    float64
	}{{4, 0, 55}, {2, 29 * time.Second, 105}, {4, 31 * time.Second, 0}, {0, 0, 0}} {
		live := batches.Live{Queued: 20, Running: c.running}
		if got := joined(live, stored, stored.Finished.Add(c.quiet)).SecondsLeft; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
