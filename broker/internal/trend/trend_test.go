package trend

import (
	"reflect"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	tt "github.com/evalbroker/evalbroker/broker/internal/timeline/timelinetest"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// tenMinutes has steps of five seconds.
func tenMinutes() *Period { return New("10m", 10*time.Minute) }

func idleAt(seconds float64) Live {
	return Live{overview: api.Overview{Time: tt.At(seconds)}, queued: make([]int, stepsInPeriod+2)}
}

func trendOf(t *testing.T, p *Period, history *archive.Archive, live Live, settled bool) api.Trend {
	t.Helper()
	trend, err := p.Trend(t.Context(), history, live, settled)
	if err != nil {
		t.Fatal(err)
	}
	return trend
}

func TestAWaitLastsUntilTheLatestAttempt(t *testing.T) {
	history := tt.Archive(t,
		tt.Job{ID: "too old", Arrived: -90, Finished: -70, Attempts: tt.Ran("w", -80, -70)},
		tt.Job{ID: "retried", Arrived: 1, Attempts: []tt.Attempt{{Start: 2, End: 3}, {Start: 21, End: 27}}},
		tt.Job{ID: "delayed", Headers: "meta.delay=30s", Arrived: 1, State: records.Failed, Attempts: tt.Ran("w", 32, 33)},
	)
	live := idleAt(601)
	live.running = []views.Course{{Arrived: tt.At(590), Ready: tt.At(590), Attempts: []records.Attempt{{Started: tt.At(597)}}}}
	trend := trendOf(t, tenMinutes(), history, live, true)
	if want := (api.Flow{Accepted: 3, Started: 3, Succeeded: 1, Failed: 1, WaitedSeconds: 19 + 1 + 7}); trend.Total != want {
		t.Errorf("the totals are %+v, want %+v", trend.Total, want)
	}
	for i, want := range map[int]api.TrendPoint{
		0:   {Time: tt.At(5), Flow: api.Flow{Accepted: 2}, Queued: 2, OldestSeconds: 4},
		4:   {Time: tt.At(25), Flow: api.Flow{Started: 1, WaitedSeconds: 19}, Queued: 1, Running: 1, OldestSeconds: 20},
		119: {Time: tt.At(600), Flow: api.Flow{Started: 1, WaitedSeconds: 7}, Running: 1, OldestSeconds: 7},
		120: {Time: tt.At(601)},
	} {
		if got := trend.Points[i]; got != want {
			t.Errorf("point %d is %+v, want %+v", i, got, want)
		}
	}
}

func TestAskingOftenGivesWhatAskingOnceDoes(t *testing.T) {
	history, often := tt.Archive(t), tenMinutes()
	for i := range 30 {
		at := float64(i) * 37.5
		// While the store fails, an outcome reaches the archive after the request that was later than it.
		late := i%4 == 0
		if late {
			trendOf(t, often, history, idleAt(at+10), false)
		}
		tt.Add(t, history, uint64(i+1), []tt.Job{{Arrived: at, Attempts: tt.Ran("w", at+3, at+9)}})
		if !late {
			trendOf(t, often, history, idleAt(at+9), true)
		}
	}
	got, want := trendOf(t, often, history, idleAt(1200), true), trendOf(t, tenMinutes(), history, idleAt(1200), true)
	if !reflect.DeepEqual(got, want) || want.Total.Succeeded != 14 {
		t.Errorf("got %+v, want %+v with 14 that succeeded", got.Total, want.Total)
	}
}

func TestAPeriodSaysIfTheHistoryHasForgottenPartOfIt(t *testing.T) {
	history := tt.Archive(t,
		tt.Job{Attempts: tt.Ran("w", 1, 2)}, tt.Job{Attempts: tt.Ran("w", 3, 4)}, tt.Job{Attempts: tt.Ran("w", 5, 6)},
	)
	forgotten := func(at float64) string { return trendOf(t, tenMinutes(), history, idleAt(at), true).Forgotten }
	before := forgotten(600)
	if _, err := history.Prune(t.Context(), config.History{MaxJobs: 2, MaxBytes: 1 << 30, MaxAge: time.Hour}, tt.At(10)); err != nil {
		t.Fatal(err)
	}
	if during, after := forgotten(600), forgotten(605); before != "" || during != "history.max_jobs" || after != "" {
		t.Errorf("got %q, %q and %q; want the setting only while the period reaches before the oldest run", before, during, after)
	}
}
