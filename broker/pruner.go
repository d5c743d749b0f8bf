package broker

import (
	"context"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
)

// pruneTurn is how long pruning goes on before the next chunk has its turn.
const pruneTurn = 100 * time.Millisecond

// A pruner keeps the archive within its limits, and says what that has cost. It belongs to the archiver's goroutine.
type pruner struct {
	loop    *loop
	failing bool
	losses  [archive.MinFree + 1]losses // by reason
}

// losses are what one limit has taken since the log last told of it.
type losses struct {
	jobs, results int
	tenant        string // the last to lose
	loggedAt      time.Time
}

// prune takes one turn, and says whether there is more to do.
func (p *pruner) prune(ctx context.Context, from *archive.Archive) (more bool) {
	defer p.log(time.Minute)
	for began := time.Now(); time.Since(began) < pruneTurn; {
		step, err := from.Prune(ctx, p.loop.cfg.History, time.Now())
		if err != nil && !p.failing && ctx.Err() == nil && p.loop.leads() {
			p.loop.log.Warn().Err(err).Msg("the history cannot be kept within its limits; trying again")
		}
		if p.failing = err != nil; !step.More {
			return false
		}
		if step.Reason != 0 {
			lost := &p.losses[step.Reason]
			lost.jobs, lost.results, lost.tenant = lost.jobs+step.Runs, lost.results+step.Results, step.Tenant
			p.loop.admin.ObservePruning(step)
			p.loop.files.DropLogs(step.Logs...)
		}
	}
	return true
}

// log writes a line for each limit that has taken something, and has had no line for that long.
func (p *pruner) log(quiet time.Duration) {
	for _, reason := range archive.Reasons {
		lost := &p.losses[reason]
		if lost.jobs+lost.results == 0 || time.Since(lost.loggedAt) < quiet {
			continue
		}
		const message = "the history has reached a limit, and has forgotten finished jobs or their results"
		if reason == archive.MaxAge {
			p.loop.log.Info().Stringer("limit", reason).Int("jobs", lost.jobs).Msg(message)
		} else {
			p.loop.log.Warn().Str("tenant", clip.To(lost.tenant, 200)).Int("results", lost.results).
				Stringer("limit", reason).Int("jobs", lost.jobs).Msg(message)
		}
		*lost = losses{loggedAt: time.Now()}
	}
}
