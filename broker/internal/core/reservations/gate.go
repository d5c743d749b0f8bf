package reservations

import (
	"cmp"
	"fmt"
	"sort"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Stops implements [gates.Checkpoint]. It stops every run that names a reservation.
func (rs *Reservations) Stops(run *jobs.Run) bool {
	name := run.Spec().Reservation
	if name == "" {
		return false
	}
	if r := rs.of(run); r == nil {
		rs.line.Fail(run, fmt.Sprintf("The reservation %s has ended.", clip.Quote(name)))
	} else {
		run.WaitAt(rs)
		rs.markDue(r)
	}
	return true
}

// Drop implements [jobs.Gate]. The run keeps its place until it ends.
func (rs *Reservations) Drop(*jobs.Run) {}

// markDue has the next round of placement look at a reservation, which may be nil.
func (rs *Reservations) markDue(r *reservation) {
	if r != nil && !r.isDue {
		r.isDue, rs.due = true, append(rs.due, r)
	}
}

func (rs *Reservations) unblock(w *fleet.Worker) {
	if len(rs.blocked) == 0 {
		return
	}
	for _, r := range rs.blocked[w] {
		r.blockedOn = nil
		rs.markDue(r)
	}
	delete(rs.blocked, w)
}

// Due says whether [Reservations.Place] has anything to look at.
func (rs *Reservations) Due() bool { return len(rs.due) > 0 }

// Place hands each run that can start now to start.
func (rs *Reservations) Place(start func(*jobs.Run, *fleet.Worker, *sched.Use)) {
	due := rs.due
	rs.due = nil
	for _, r := range due {
		r.isDue = false
		run, _ := rs.turn(r)
		w := r.worker
		if run == nil || run.Gate() != rs || w == nil {
			continue
		}
		spec := run.Spec()
		switch why := r.whyUnfit(spec); {
		case w.TakesJobs() && why != "":
			rs.line.Fail(run, why)
		case w.TakesJobs() && w.HasRoomIn(&r.aside, spec.Needs):
			start(run, w, w.Allocate(spec.Needs, nil, &r.aside, spec.Queue().Tenant()))
		case r.blockedOn != w:
			r.blockedOn, rs.blocked[w] = w, append(rs.blocked[w], r)
		}
	}
}

// Why implements [jobs.Gate].
func (rs *Reservations) Why(run *jobs.Run) string {
	return cmp.Or(rs.Mode.WhyNotPlacing(), "It waits for its turn in the reservation "+clip.Quote(run.Spec().Reservation)+"."+rs.of(run).obstacle())
}

// obstacle says what, other than their order, holds up the jobs of a reservation, which may be nil.
func (r *reservation) obstacle() string {
	switch {
	case r == nil:
	case r.worker == nil:
		return " Its worker " + clip.Quote(r.Worker) + " is not connected."
	case !r.worker.TakesJobs():
		return " Its worker " + clip.Quote(r.Worker) + " is " + r.worker.Obstacle() + "."
	}
	return ""
}

// Explain implements [gates.Explainer].
func (rs *Reservations) Explain(run *jobs.Run, view *api.Waiting) {
	r := rs.of(run)
	if r == nil {
		return
	}
	view.Position = rs.position(r, run)
	switch typical := run.Spec().Typical(); {
	case !rs.Mode.Placing():
		view.NoEstimate = rs.Mode.WhyNotPlacing()
	case r.obstacle() != "":
		view.NoEstimate = "Its reservation's worker takes no jobs."
	case rs.attempts.Stuck(r.worker):
		view.NoEstimate = "Its reservation's worker is stuck on a job that has ended."
	case typical == 0:
		view.NoEstimate = "Its class has no recent running times."
	default:
		// The jobs run one at a time, and the running one is taken to be half done.
		view.EstimatedStart = new(rs.Clock.WallIn((float64(view.Position) - 0.5) * typical.Seconds()))
	}
}

// position returns a queued run's place in its reservation, where 1 is next.
func (rs *Reservations) position(r *reservation, run *jobs.Run) int {
	position := 1 + sort.Search(r.runs.Len(), func(i int) bool {
		seq, _, _ := r.runs.GetAt(i)
		return seq >= run.Seq()
	})
	first, waiting := rs.turn(r)
	for _, ahead := range append(waiting, first) {
		if ahead != nil && ahead.Phase() != jobs.Queued && ahead.Seq() < run.Seq() {
			position--
		}
	}
	return position
}
