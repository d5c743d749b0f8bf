package report

import (
	"container/heap"
	"math/rand/v2"
	"time"
)

// A policy says how soon reports are tried again.
type policy struct {
	firstDelay, longestDelay time.Duration // between the tries of one report
	firstGap, longestGap     time.Duration // between any two requests in an outage
}

var standardPolicy = policy{
	firstDelay: 250 * time.Millisecond, longestDelay: 10 * time.Second,
	firstGap: 50 * time.Millisecond, longestGap: time.Second,
}

const (
	outageAfter = 8 // failures in a row, of any reports
	parkAfter   = 5 // refusals of one report, each after the destination took another
	// unansweredErrors is how often an error report is sent with no answer before it is
	// parked. Each try may add a row in ReCodEx, whose mail server may be what hangs.
	unansweredErrors = 3
)

// A delivery is a report on its way.
type delivery struct {
	Report
	due      time.Time
	failures int
	strikes  int
	silences int    // tries that were unanswered
	taken    uint64 // the schedule's count at the last failure
}

// A schedule decides which report goes when. It has no clock, lock or I/O.
type schedule struct {
	policy
	room    int         // further requests that may be in flight
	fresh   []*delivery // never tried, oldest first
	retries byDue       // failed before

	taken      uint64    // reports that the destination has taken
	streak     int       // failures since it last took one
	trials     int       // requests started in this outage
	nextTrial  time.Time // when the outage allows another
	retryFirst bool      // fresh reports and retries take turns
}

func newSchedule(p policy, concurrency int) *schedule {
	return &schedule{policy: p, room: concurrency}
}

// down reports an outage. A wrong password is one too.
func (s *schedule) down() bool { return s.streak >= outageAfter }

func (s *schedule) add(r Report) { s.fresh = append(s.fresh, &delivery{Report: r}) }

// next returns a delivery to start now, or else how long until there is one,
// which is 0 if time alone will bring none.
func (s *schedule) next(now time.Time) (d *delivery, wait time.Duration) {
	if s.room == 0 || len(s.fresh)+len(s.retries) == 0 {
		return nil, 0
	}
	if s.down() && now.Before(s.nextTrial) {
		return nil, s.nextTrial.Sub(now)
	}
	retryDue := len(s.retries) > 0 && !s.retries[0].due.After(now)
	switch {
	case retryDue && (s.retryFirst || len(s.fresh) == 0):
		d = heap.Pop(&s.retries).(*delivery)
	case len(s.fresh) > 0:
		d = s.takeFresh()
	default:
		return nil, s.retries[0].due.Sub(now)
	}
	s.room--
	s.retryFirst = d.failures == 0
	if s.down() {
		s.nextTrial = now.Add(doubled(s.firstGap, s.trials, s.longestGap))
		s.trials++
	}
	return d, 0
}

// takeFresh takes the oldest, but in an outage the newest: a run of bad reports
// looks like an outage, and must not hold up the good ones behind it.
func (s *schedule) takeFresh() *delivery {
	slot, rest := &s.fresh[0], s.fresh[1:]
	if s.down() {
		slot, rest = &s.fresh[len(rest)], s.fresh[:len(rest)]
	}
	d := *slot
	*slot, s.fresh = nil, rest
	if len(rest) == 0 {
		s.fresh = nil
	}
	return d
}

// settle takes the verdict on a started delivery. If that ends it, delivered or
// parked, the caller must release it. Otherwise it will be tried again.
func (s *schedule) settle(d *delivery, v verdict, now time.Time) (ended bool) {
	switch v {
	case taken:
		s.taken++
		s.streak, s.trials = 0, 0
		return true
	case gone, halfDone:
		return true
	case refused:
		// Only a success between two of its failures shows that the fault is the report's.
		if d.failures > 0 && s.taken > d.taken {
			d.strikes++
		}
	case unanswered:
		d.silences++
	case unavailable:
	}
	if d.strikes >= parkAfter || d.JobID == "" && d.silences >= unansweredErrors {
		return true
	}
	delay := doubled(s.firstDelay, d.failures, s.longestDelay)
	d.due, d.taken = now.Add(delay-rand.N(delay/4+1)), s.taken
	d.failures++
	heap.Push(&s.retries, d)
	s.streak++
	s.room++
	return false
}

// release frees the place of a delivery that has ended.
func (s *schedule) release() { s.room++ }

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 16), limit)
}

// byDue is a [heap.Interface] with the earliest retry on top.
type byDue []*delivery

func (h byDue) Len() int           { return len(h) }
func (h byDue) Less(i, j int) bool { return h[i].due.Before(h[j].due) }
func (h byDue) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byDue) Push(d any)        { *h = append(*h, d.(*delivery)) }

func (h *byDue) Pop() any {
	last := len(*h) - 1
	d := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return d
}
