// Package trend gives the totals and the charts of a recent period. It works them out from the
// archive's finished runs and the core's live ones, so a restart loses nothing. It only reads.
package trend

import (
	"context"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/views"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// stepsInPeriod is how finely a period is divided.
const stepsInPeriod = 120

// A Period keeps what it has read of the archive, so each finished run is read once however
// often it is asked. It is for one goroutine at a time.
type Period struct {
	name     string
	length   time.Duration // of a step
	finished *steps
	readTo   time.Time // finished has the runs that ended before this
}

// New returns a period of some length, under a name such as 1h.
func New(name string, length time.Duration) *Period {
	return &Period{name: name, length: length / stepsInPeriod}
}

// Live is the core's part of a trend, all of one moment.
type Live struct {
	overview api.Overview
	running  []views.Course
	queued   []int // those that had arrived by the start of each step, and by now
}

// ReadLive runs on the core's loop. It uses nothing of the period that changes.
func (p *Period) ReadLive(v *views.Views) Live {
	live := Live{overview: v.Overview(), running: v.Courses()}
	s := steps{length: p.length}
	last := s.numberAt(live.overview.Time)
	for n := last - stepsInPeriod; n <= last; n++ {
		live.queued = append(live.queued, v.QueuedBefore(s.startOf(n)))
	}
	live.queued = append(live.queued, live.overview.Queued)
	return live
}

// Trend joins the live runs with the finished ones. The archive must have been flushed since the
// live ones were read. Settled says that every outcome up to that moment was stored before the flush.
// If not, more may yet come with an earlier time, so what is new is read again the next time.
func (p *Period) Trend(ctx context.Context, history *archive.Archive, live Live, settled bool) (api.Trend, error) {
	now := live.overview.Time
	if p.finished == nil || now.Before(p.readTo) { // the clock was set back
		p.finished, p.readTo = &steps{length: p.length, byStep: map[int64]step{}}, time.Time{}
	}
	last := p.finished.numberAt(now)
	p.finished.dropBefore(last - stepsInPeriod)
	if settled {
		if err := p.catchUp(ctx, history, now); err != nil {
			return api.Trend{}, err
		}
	}
	all := p.finished.clone()
	if err := addFinished(ctx, all, history, p.readTo, now); err != nil {
		return api.Trend{}, err
	}
	live.addTo(all)
	t := api.Trend{Period: p.name, Since: all.startOf(all.first), Until: now}
	for n := all.first; n <= last; n++ {
		st := all.byStep[n]
		t.Total = sum(t.Total, st.Flow)
		t.Points = append(t.Points, api.TrendPoint{Time: all.startOf(n + 1), Flow: st.Flow, Queued: st.queued, Running: st.running, OldestSeconds: st.oldest.Seconds()})
	}
	open, o := &t.Points[stepsInPeriod], live.overview
	open.Time, open.Queued, open.Running = now, o.Queued, o.Running
	gap, err := history.Gap(ctx, t.Since)
	t.Forgotten = gap.String()
	return t, err
}

// catchUp reads a step at a time, so that a request which is given up has still made progress.
func (p *Period) catchUp(ctx context.Context, history *archive.Archive, now time.Time) error {
	for p.readTo.Before(now) {
		next := p.finished.clone()
		until := next.startOf(next.numberAt(later(p.readTo, next.startOf(next.first))) + 1)
		if until.After(now) {
			until = now
		}
		if err := addFinished(ctx, next, history, p.readTo, until); err != nil {
			return err
		}
		p.finished, p.readTo = next, until
	}
	return nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func addFinished(ctx context.Context, to *steps, history *archive.Archive, since, until time.Time) error {
	if since = later(since, to.startOf(to.first)); !since.Before(until) {
		return nil
	}
	return timeline.Ended(ctx, history, api.Period{Since: since, Until: until}, func(r *timeline.Run) error {
		l := life{arrived: r.Arrived, ready: r.Ready, end: r.Status.Finished, outcome: r.Status.State.Name()}
		for _, a := range r.Attempts {
			l.attempts = append(l.attempts, attempt{a.Queued, a.Start, a.End})
		}
		to.add(l)
		return nil
	})
}

func (live Live) addTo(s *steps) {
	now := live.overview.Time
	for _, c := range live.running {
		l := life{arrived: c.Arrived, ready: c.Ready, end: now}
		queued := c.Ready
		for _, a := range c.Attempts {
			if a.Ended.IsZero() {
				a.Ended = now
			}
			l.attempts, queued = append(l.attempts, attempt{queued, a.Started, a.Ended}), a.Ended
		}
		s.add(l)
	}
	// There may be millions of queued runs, so each is taken to have been queued ever since it arrived.
	oldest := now.Add(-time.Duration(live.overview.OldestSeconds * float64(time.Second)))
	for i, queued := range live.queued[1:] {
		n := s.first + int64(i)
		waited := min(s.startOf(n+1).Sub(oldest), now.Sub(oldest)) // the last step ends now
		s.edit(n, func(st *step) {
			st.Accepted += queued - live.queued[i]
			st.queued, st.oldest = st.queued+queued, max(st.oldest, waited)
		})
	}
}
