package timeline_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	tt "github.com/evalbroker/evalbroker/broker/internal/timeline/timelinetest"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func TestAWaitRunsFromWhenTheJobCouldHaveStarted(t *testing.T) {
	history := tt.Archive(t,
		tt.Job{ID: "a*", Attempts: tt.Ran("w", 1, 10)},
		tt.Job{ID: "ab", Attempts: tt.Ran("w", 2, 20)},
		tt.Job{ID: "delayed", Headers: "meta.delay=30s", Attempts: tt.Ran("w", 33, 34)},
		tt.Job{ID: "timed", Headers: "meta.eb.at=" + tt.At(40).Format(time.RFC3339), Attempts: tt.Ran("w", 44, 45)},
		tt.Job{ID: "second", Headers: "meta.after=a*", Attempts: tt.Ran("w", 15, 16)},
		tt.Job{ID: "merge", Headers: "meta.after=a* meta.eb.after_any=ab", Attempts: tt.Ran("w", 26, 27)},
		tt.Job{ID: "orphan", Headers: "meta.after=forgotten", Attempts: tt.Ran("w", 50, 51)},
		tt.Job{ID: "cancelled", State: records.Cancelled, Finished: 52},
		tt.Job{ID: "a*", Arrived: 60, Attempts: tt.Ran("w", 67, 70)},
		tt.Job{ID: "again", Headers: "meta.after=a*", Arrived: 61, Attempts: tt.Ran("w", 78, 79)},
		tt.Job{ID: "clock set back", Arrived: 90, Attempts: tt.Ran("w", 85, 80)},
	)
	want := []string{"a* 1s", "ab 2s", "delayed 3s", "timed 4s", "second 5s", "merge 6s", "a* 7s", "again 8s", "clock set back 0s"}
	var got []string
	note := func(r *timeline.Run) error {
		if wait, known := r.Wait(); known {
			got = append(got, fmt.Sprint(r.Request.ID(), " ", wait))
		}
		return nil
	}
	if err := timeline.Arrived(t.Context(), history, api.Period{}, note); err != nil || !slices.Equal(got, want) {
		t.Errorf("by arrival: got %q, %v; want %q", got, err, want)
	}
	got = nil
	err := timeline.Ended(t.Context(), history, api.Period{}, note)
	if slices.Sort(got); err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("by outcome: got %q, %v; want %q", got, err, want)
	}
}

func TestAPeriodBoundsArrivalsOrOutcomes(t *testing.T) {
	history := tt.Archive(t,
		tt.Job{ID: "early", Arrived: 0, Attempts: tt.Ran("w", 0, 10)},
		tt.Job{ID: "late", Arrived: 10, Attempts: tt.Ran("w", 10, 500)},
		tt.Job{ID: "within", Arrived: 11, Attempts: tt.Ran("w", 11, 12)},
		tt.Job{ID: "after", Arrived: 20, Attempts: tt.Ran("w", 20, 20)},
	)
	var got []string
	note := func(r *timeline.Run) error { got = append(got, r.Request.ID()); return nil }
	period := api.Period{Since: tt.At(10), Until: tt.At(20)}
	if err := timeline.Arrived(t.Context(), history, period, note); err != nil || !slices.Equal(got, []string{"late", "within"}) {
		t.Errorf("arrived: %q, %v", got, err)
	}
	got = nil
	if err := timeline.Ended(t.Context(), history, period, note); err != nil || !slices.Equal(got, []string{"within", "early"}) {
		t.Errorf("ended: %q, %v", got, err)
	}
}

func TestPercentilesAreWithinOnePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 19, 20, 21, 1000, 50_000} {
		var waits timeline.Waits
		all := make([]float64, n)
		for i := range all {
			all[i] = math.Round(math.Exp(16*random.Float64())) / 1000
			waits.Add(time.Duration(all[i] * float64(time.Second)))
		}
		slices.Sort(all)
		got := waits.Summary()
		for percent, value := range map[int]float64{50: got.MedianSeconds, 95: got.P95Seconds, 100: got.MaxSeconds} {
			if exact := all[(n*percent+99)/100-1]; value < exact || value > 1.01*exact {
				t.Errorf("percentile %d of %d waits is %v, not %v", percent, n, exact, value)
			}
		}
	}
}
