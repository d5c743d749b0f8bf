package report

import (
	"strconv"
	"strings"
	"testing"
	"time"
)

// A replay runs a schedule on a fake clock, against a frontend that answers at once.
type replay struct {
	*schedule
	now       time.Time
	requests  int
	delivered []string
	parked    []string
}

func newReplay(prefix string, reports int) *replay {
	r := &replay{schedule: newSchedule(standardPolicy, 16), now: time.Unix(0, 0)}
	for i := range reports {
		r.add(Report{JobID: prefix + strconv.Itoa(i)})
	}
	return r
}

func (r *replay) run(length time.Duration, frontend func(id string) verdict) {
	end := r.now.Add(length)
	for {
		d, wait := r.next(r.now)
		if d == nil {
			if r.now = r.now.Add(wait); wait == 0 || r.now.After(end) {
				r.now = end
				return
			}
			continue
		}
		r.requests++
		v := frontend(d.JobID)
		if !r.settle(d, v, r.now) {
			continue
		}
		r.release()
		if v == taken {
			r.delivered = append(r.delivered, d.JobID)
		} else {
			r.parked = append(r.parked, d.JobID)
		}
	}
}

func always(v verdict) func(string) verdict { return func(string) verdict { return v } }

func bad(v verdict) func(string) verdict {
	return func(id string) verdict {
		if strings.HasPrefix(id, "bad") {
			return v
		}
		return taken
	}
}

func TestAnOutageParksNothingAndRaisesNoStorm(t *testing.T) {
	for _, v := range []verdict{unavailable, unanswered, refused} {
		for _, reports := range []int{1, 20, 100_000} {
			r := newReplay("j", reports)
			r.run(time.Hour, always(v))
			if len(r.parked) > 0 || r.requests > 3600+20 {
				t.Errorf("%d reports: %d parked and %d requests in an hour", reports, len(r.parked), r.requests)
			}
			r.run(10*time.Second, always(taken))
			if len(r.delivered) != reports {
				t.Errorf("%d of %d delivered 10 s after the outage", len(r.delivered), reports)
			}
		}
	}
}

func TestOnlyAReportThatIsRefusedWhileOthersAreTakenIsParked(t *testing.T) {
	for v, want := range map[verdict]int{refused: 1, unavailable: 0} {
		r := newReplay("bad", 1)
		for i := range 30 {
			r.add(Report{JobID: strconv.Itoa(i)})
			r.run(time.Second, bad(v))
		}
		if len(r.parked) != want || len(r.delivered) != 30 {
			t.Errorf("verdict %d: parked %v, and delivered %d", v, r.parked, len(r.delivered))
		}
	}
}

func TestSuccessesBeforeAnOutageAreNoEvidence(t *testing.T) {
	r := newReplay("bad", 1)
	for i := range 100 {
		r.add(Report{JobID: strconv.Itoa(i)})
	}
	r.run(time.Millisecond, bad(refused))
	r.run(time.Hour, always(refused))
	if len(r.parked) > 0 {
		t.Fatalf("parked %v", r.parked)
	}
}

func TestARunOfBadReportsDoesNotHoldUpAGoodOne(t *testing.T) {
	r := newReplay("bad", 10_000)
	r.run(time.Minute, bad(refused))
	r.add(Report{JobID: "good"})
	r.run(2*time.Second, bad(refused))
	if len(r.delivered) != 1 {
		t.Fatal("the good report waits behind the bad ones")
	}
}
