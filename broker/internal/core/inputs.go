package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// producers returns the jobs whose outputs are this job's inputs.
func (t *task) producers() []*task {
	var producers []*task
	for _, before := range t.tied().after {
		if before.output != nil {
			producers = append(producers, before)
		}
	}
	return producers
}

func (t *task) inputs() []protocol.Input {
	var inputs []protocol.Input
	for _, p := range t.producers() {
		inputs = append(inputs, protocol.Input{ID: p.id, Output: p.status.Output})
	}
	return inputs
}

// inputsAtHand says whether each input has a holder. If not, the job now waits for
// one, or has failed because the grace for that is over.
func (c *Core) inputsAtHand(t *task) bool {
	for _, p := range t.producers() {
		o, grace := p.output, c.cfg.Workers.Grace
		switch left := o.lostAt + grace - c.graceNow(); {
		case len(o.holders) > 0:
			continue
		case left <= 0:
			c.fail(t, fmt.Sprintf("No worker with the output of %s came back within %v (workers.grace).", quote(p.id), grace))
		default:
			t.waits, o.parked = forInputs, append(o.parked, t)
			c.afterGrace(&o.timer, left, func() { c.resumeParked(o) })
		}
		return false
	}
	return true
}

// nearInputs returns the workers that hold a queued job's largest input, those
// that hold the most bytes of all its inputs coming first.
func (c *Core) nearInputs(seq uint64) []*sched.Member {
	t, _ := c.queued.Get(seq)
	producers := t.producers()
	if len(producers) == 0 {
		return nil
	}
	largest := slices.MaxFunc(producers, func(a, b *task) int { return int(a.status.Output.Size - b.status.Output.Size) })
	holders := largest.output.holders
	holders = slices.Clone(holders[:min(len(holders), 4*grantedWorkers)])
	bytes := map[*worker]int64{}
	for _, w := range holders {
		for _, p := range producers {
			if _, held := w.outputs[p.output]; held {
				bytes[w] += p.status.Output.Size
			}
		}
	}
	slices.SortStableFunc(holders, func(a, b *worker) int { return int(bytes[b] - bytes[a]) })
	members := make([]*sched.Member, len(holders))
	for i, w := range holders {
		members[i] = w.member
	}
	return members
}

// lacksInputsOn says whether a worker had an input to fetch, and has not got it.
func (t *task) lacksInputsOn(w *worker) bool {
	return w != nil && w.newer() && slices.ContainsFunc(t.producers(), func(p *task) bool {
		_, held := w.outputs[p.output]
		return !held
	})
}

// inputsServedSince says whether each input has had the same holder since then.
func (t *task) inputsServedSince(then time.Duration) bool {
	return !slices.ContainsFunc(t.producers(), func(p *task) bool {
		return !slices.ContainsFunc(p.output.holders, func(w *worker) bool { return w.outputs[p.output] <= then })
	})
}
