package trend

import (
	"maps"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// steps are a period's numbers, by the number of each step since 1970.
type steps struct {
	length time.Duration
	first  int64 // earlier ones are not kept
	byStep map[int64]step
}

// A step is what happened in some time, and the queue at its end.
type step struct {
	api.Flow
	queued, running int
	oldest          time.Duration // the longest wait in the step, also of a job that has started by its end
}

func (s *steps) numberAt(t time.Time) int64 { return t.UnixNano() / int64(s.length) }

func (s *steps) startOf(number int64) time.Time { return time.Unix(0, number*int64(s.length)).UTC() }

func (s *steps) dropBefore(first int64) {
	s.first = first
	maps.DeleteFunc(s.byStep, func(number int64, _ step) bool { return number < first })
}

func (s *steps) clone() *steps { return &steps{s.length, s.first, maps.Clone(s.byStep)} }

func (s *steps) edit(number int64, change func(*step)) {
	if number >= s.first {
		st := s.byStep[number]
		change(&st)
		s.byStep[number] = st
	}
}

// during changes each step that ends between two times.
func (s *steps) during(from, to time.Time, change func(st *step, end time.Time)) {
	for n := max(s.numberAt(from), s.first); n < s.numberAt(to); n++ {
		s.edit(n, func(st *step) { change(st, s.startOf(n+1)) })
	}
}

// A life is the times of one run, up to its outcome or up to now.
type life struct {
	arrived, ready, end time.Time
	attempts            []attempt
	outcome             protocol.State // empty while it is live
}

// An attempt could have started when it was queued.
type attempt struct{ queued, start, end time.Time }

func (s *steps) add(l life) {
	s.edit(s.numberAt(l.arrived), func(st *step) { st.Accepted++ })
	queued := func(st *step, end time.Time) { st.queued, st.oldest = st.queued+1, max(st.oldest, end.Sub(l.ready)) }
	from, waited := l.arrived, time.Duration(0)
	for _, a := range l.attempts {
		s.during(from, a.start, queued)
		s.edit(s.numberAt(a.start), func(st *step) { st.oldest = max(st.oldest, a.start.Sub(l.ready)) })
		s.during(a.start, a.end, func(st *step, _ time.Time) { st.running++ })
		from, waited = a.end, waited+max(a.start.Sub(a.queued), 0)
	}
	s.during(from, l.end, queued)
	if n := len(l.attempts); n > 0 {
		s.edit(s.numberAt(l.attempts[n-1].start), func(st *step) {
			st.Started, st.WaitedSeconds = st.Started+1, st.WaitedSeconds+waited.Seconds()
		})
	}
	s.edit(s.numberAt(l.end), func(st *step) {
		switch l.outcome {
		case protocol.Succeeded:
			st.Succeeded++
		case protocol.Failed:
			st.Failed++
		case protocol.Cancelled:
			st.Cancelled++
		default:
		}
	})
}

func sum(a, b api.Flow) api.Flow {
	return api.Flow{
		Accepted: a.Accepted + b.Accepted, Started: a.Started + b.Started, WaitedSeconds: a.WaitedSeconds + b.WaitedSeconds,
		Succeeded: a.Succeeded + b.Succeeded, Failed: a.Failed + b.Failed, Cancelled: a.Cancelled + b.Cancelled,
	}
}
