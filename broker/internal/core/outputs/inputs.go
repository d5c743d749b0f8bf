package outputs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// Inputs are the outputs of the jobs that a job comes after. It is the gate at which a run
// waits while no connected worker holds one of them.
type Inputs struct {
	outputs *Outputs
	line    *gates.Line
	awaited map[*jobs.Run]*output
}

// Check refuses a new job that comes after a run whose output has expired, unless that can be rebuilt.
func (in *Inputs) Check(after []*jobs.Run) error {
	for _, before := range after {
		revived := in.outputs.rebuilds.revive(before)
		if !revived && before.State().Final() && before.Status().Output.Sum != "" && in.outputs.of(before) == nil {
			return refusal.New(refusal.ErrConflict, "The job comes after %s, whose output has expired (outputs.retention).", clip.Quote(before.ID()))
		}
	}
	return nil
}

// An input is a run that another comes after, and its output.
type input struct {
	*output
	from *jobs.Run
}

func (i input) size() int64 { return i.from.Status().Output.Size }

func (in *Inputs) of(r *jobs.Run) (inputs []input) {
	if !r.Spec().Dependant {
		return nil
	}
	for _, before := range in.outputs.graph.After(r) {
		if o := in.outputs.of(before); o != nil {
			inputs = append(inputs, input{o, before})
		}
	}
	return inputs
}

// List returns a run's inputs for its worker.
func (in *Inputs) List(r *jobs.Run) (list []protocol.Input) {
	for _, i := range in.of(r) {
		list = append(list, protocol.Input{ID: i.from.ID(), Output: i.from.Status().Output})
	}
	return list
}

// Stops implements [gates.Checkpoint]. A run fails once an input has had no holder for the
// grace, unless that is being rebuilt.
func (in *Inputs) Stops(r *jobs.Run) bool {
	clk, grace := in.outputs.Clock, in.outputs.Config.Workers.Grace
	for _, i := range in.of(r) {
		if i.available() {
			continue
		}
		left := i.lostAt + grace - clk.GraceNow()
		rebuilt := in.outputs.rebuilds.ask(i.from)
		if left <= 0 && !rebuilt {
			in.line.Fail(r, fmt.Sprintf("No worker with the output of %s came back within %v (workers.grace).%s",
				clip.Quote(i.from.ID()), grace, in.outputs.retained[i.from].failure))
			return true
		}
		r.WaitAt(in)
		in.awaited[r] = i.output
		i.waiting.Add(r)
		if !rebuilt {
			clk.AfterGrace(&i.timer, left, func() { in.resume(i.output) })
		}
		return true
	}
	return false
}

func (in *Inputs) resume(o *output) {
	clock.Each(in.outputs.Clock, o.waiting.TakeAll(), func(r *jobs.Run) { in.line.Resume(r, in) })
}

// Drop implements [jobs.Gate].
func (in *Inputs) Drop(r *jobs.Run) {
	in.awaited[r].waiting.Drop(r)
	delete(in.awaited, r)
}

// Why implements [jobs.Gate].
func (in *Inputs) Why(r *jobs.Run) string {
	for _, i := range in.of(r) {
		if id := rebuildID(i.from); i.output == in.awaited[r] && in.outputs.rebuilds.lost[id] != nil {
			return fmt.Sprintf("The output of %s is lost, and the job %s rebuilds it.", clip.Quote(i.from.ID()), clip.Quote(id))
		}
	}
	return "No connected worker holds one of its inputs."
}

// Near returns the workers that hold a run's largest input. Those that hold the most bytes
// of all its inputs come first.
func (in *Inputs) Near(r *jobs.Run) []*sched.Member {
	inputs := in.of(r)
	if len(inputs) == 0 {
		return nil
	}
	holders := slices.MaxFunc(inputs, func(a, b input) int { return cmp.Compare(a.size(), b.size()) }).holders
	holders = slices.Clone(holders[:min(len(holders), 4*mostGrants)])
	bytes := map[*fleet.Worker]int64{}
	for _, w := range holders {
		for _, i := range inputs {
			if in.outputs.holds(w, i.output) {
				bytes[w] += i.size()
			}
		}
	}
	slices.SortStableFunc(holders, func(a, b *fleet.Worker) int { return cmp.Compare(bytes[b], bytes[a]) })
	members := make([]*sched.Member, len(holders))
	for i, w := range holders {
		members[i] = w.Member()
	}
	return members
}

// MissingOn says whether a worker had an input of the run to fetch, and has not got it.
func (in *Inputs) MissingOn(w *fleet.Worker, r *jobs.Run) bool {
	return w.Can(fleet.FetchInputs) && slices.ContainsFunc(in.of(r), func(i input) bool { return !in.outputs.holds(w, i.output) })
}

// ServedSince says whether each input of the run has had one and the same holder since then.
func (in *Inputs) ServedSince(r *jobs.Run, then time.Duration) bool {
	for _, i := range in.of(r) {
		if !i.inStore && !slices.ContainsFunc(i.holders, func(w *fleet.Worker) bool { return in.outputs.holdings[w][i.output] <= then }) {
			return false
		}
	}
	return true
}
