package usage

import (
	"maps"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A level is a count of jobs that rises and falls with time.
type level struct {
	now, peak int
	peakAt    int64 // when the first peak began
}

// demand follows levels backwards through time. Runs come newest outcome first, so all that
// lies after the latest run's outcome is settled. Only the earlier times are kept, and their
// number follows the jobs that were live at once, and not the length of the period.
type demand struct {
	all, running level
	starts, ends timeline.Agenda[*level] // by their negated times
	at           int64                   // the time that the sweep has reached, in nanoseconds since 1970
	chart        chart
}

// add counts a job in a level for a span of time.
func (d *demand) add(from, to time.Time, l *level) {
	if to.After(from) {
		d.starts.Add(-from.UnixNano(), l)
		d.ends.Add(-to.UnixNano(), l)
	}
}

// sweepTo passes the starts and ends that are later than t. Where one span starts as
// another ends, it leaves the first before it enters the second.
func (d *demand) sweepTo(t time.Time) {
	for min(d.starts.Next(), d.ends.Next()) < -t.UnixNano() {
		if d.ends.Next() < d.starts.Next() {
			d.pass(&d.ends).now++
			continue
		}
		l := d.pass(&d.starts)
		if l.now >= l.peak {
			l.peak, l.peakAt = l.now, d.at
		}
		l.now--
	}
}

// pass moves the sweep to the next start or end, and returns its level.
func (d *demand) pass(of *timeline.Agenda[*level]) *level {
	at := -of.Next()
	if d.all.now > 0 && at < d.at {
		d.chart.mark(at, d.at, d.all.now, d.running.now)
	}
	d.at = at
	return of.Take()
}

// A chart is the highest levels in each step of time. Its steps grow so that they stay few.
type chart struct {
	step        time.Duration
	first, last int64
	points      map[int64]api.DemandPoint // by the step's number since 1970
}

const mostPoints = 240

// Each step is a multiple of the one before, so that points can be merged. Past the last, they double.
var steps = []time.Duration{
	100 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second, 10 * time.Second, 30 * time.Second,
	time.Minute, 2 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour, 3 * time.Hour, 6 * time.Hour,
}

// mark notes the levels that held from one time up to another.
func (c *chart) mark(from, to int64, demand, running int) {
	to--
	if c.points == nil {
		*c = chart{steps[0], from, to, map[int64]api.DemandPoint{}}
	}
	c.first, c.last = min(c.first, from), max(c.last, to)
	for c.number(c.last)-c.number(c.first) >= mostPoints {
		c.widen()
	}
	for n := c.number(from); n <= c.number(to); n++ {
		c.raise(n, demand, running)
	}
}

func (c *chart) number(t int64) int64 { return t / int64(c.step) }

func (c *chart) raise(n int64, demand, running int) {
	p := c.points[n]
	if demand > p.Demand || running > p.Running {
		c.points[n] = api.DemandPoint{Demand: max(p.Demand, demand), Running: max(p.Running, running)}
	}
}

func (c *chart) widen() {
	narrow, points := c.step, maps.Clone(c.points)
	c.step *= 2
	if next := slices.Index(steps, narrow) + 1; next > 0 && next < len(steps) {
		c.step = steps[next]
	}
	clear(c.points)
	for n, p := range points {
		c.raise(c.number(n*int64(narrow)), p.Demand, p.Running)
	}
}

func (c *chart) summary() (points []api.DemandPoint, stepSeconds float64) {
	points = []api.DemandPoint{}
	if c.points == nil {
		return points, 0
	}
	for n := c.number(c.first); n <= c.number(c.last); n++ {
		p := c.points[n]
		p.Time = time.Unix(0, n*int64(c.step)).UTC()
		points = append(points, p)
	}
	return points, c.step.Seconds()
}
