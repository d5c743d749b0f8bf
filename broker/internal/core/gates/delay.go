package gates

import (
	"fmt"
	"time"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A Delay is the checkpoint for the options delay and at. Its runs wait for a time of day. A timer
// would not count a stall, nor follow a clock that is set, so it looks at the time once a beat.
type Delay struct {
	clock   *clock.Clock
	line    *Line
	waiting *btree.BTreeG[delayed]
	timer   *clock.Timer
}

type delayed struct {
	until time.Time
	run   *jobs.Run
}

// NewDelay returns that checkpoint.
func NewDelay(c *clock.Clock, line *Line) *Delay {
	sooner := func(a, b delayed) bool {
		return a.until.Before(b.until) || a.until.Equal(b.until) && a.run.Seq() < b.run.Seq()
	}
	return &Delay{clock: c, line: line, waiting: btree.NewBTreeGOptions(sooner, btree.Options{NoLocks: true})}
}

// NotBefore returns the earliest time at which a run may start.
func NotBefore(r *jobs.Run) time.Time {
	start := r.Request().Time().Add(r.Spec().Delay)
	if r.Spec().Scheduled {
		if at := r.Named().At; at.After(start) {
			start = at
		}
	}
	return start.UTC()
}

// Stops implements [Checkpoint].
func (d *Delay) Stops(r *jobs.Run) bool {
	if spec := r.Spec(); spec.Delay == 0 && !spec.Scheduled {
		return false
	}
	until := NotBefore(r)
	if !until.After(d.clock.Wall()) {
		return false
	}
	r.WaitAt(d)
	d.waiting.Set(delayed{until, r})
	d.arm()
	return true
}

func (d *Delay) arm() {
	first, some := d.waiting.Min()
	if !some {
		return
	}
	wait := min(first.until.Sub(d.clock.Wall()), d.clock.Beat())
	if !d.timer.Armed() || d.timer.At() > d.clock.Now()+wait {
		d.clock.Rearm(&d.timer, wait, d.releaseFirst)
	}
}

// releaseFirst lets one run go, so that the round's budget of timers bounds the work.
func (d *Delay) releaseFirst() {
	if first, some := d.waiting.Min(); some && !first.until.After(d.clock.Wall()) {
		d.waiting.Delete(first)
		first.run.Released()
		d.line.Enter(first.run)
	}
	d.arm()
}

// Drop implements [jobs.Gate].
func (d *Delay) Drop(r *jobs.Run) { d.waiting.Delete(delayed{NotBefore(r), r}) }

// Why implements [jobs.Gate].
func (*Delay) Why(r *jobs.Run) string {
	if r.Spec().Scheduled {
		return "It starts no sooner than " + NotBefore(r).Format(time.RFC3339) + "."
	}
	return fmt.Sprintf("It is delayed by %v.", r.Spec().Delay)
}

// Explain implements [Explainer].
func (*Delay) Explain(r *jobs.Run, view *api.Waiting) { view.EstimatedStart = new(NotBefore(r)) }
