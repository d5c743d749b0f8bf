package archive

import (
	"context"
	"math"
	"time"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// One step of pruning takes no more than this, so that a Put never waits long.
const (
	stepRuns  = 1000
	stepBytes = 16 << 20
)

// emptyBytes is more than the file takes when it holds nothing, and is not counted.
const emptyBytes = 256 << 10

// Pruned is what one step of pruning did.
type Pruned struct {
	Reason  Reason           // 0 if nothing was forgotten
	Tenant  string           // that held most; the reason MaxAge has none
	Runs    int              // that are forgotten
	Results int              // that are dropped from runs that stay
	Logs    []protocol.Token // of the forgotten attempts that have one in the log store
	More    bool             // another step may have work to do
}

// An excess is how far the archive is past a limit.
type excess struct {
	reason Reason
	amount int64 // runs for MaxJobs, and bytes for MaxBytes and MinFree
}

// Prune takes one small step towards the limits.
func (a *Archive) Prune(ctx context.Context, limits config.History, now time.Time) (Pruned, error) {
	var totals Totals
	oldest, expiry := int64(math.MaxInt64), now.Add(-limits.MaxAge).UnixMicro()
	err := a.engine.read(ctx, func(s session) error {
		if err := totals.read(s); err != nil {
			return err
		}
		return s.each(`SELECT finished FROM evalbroker_runs ORDER BY finished LIMIT 1`, nil, []any{&oldest}, nil)
	})
	if err != nil {
		return Pruned{}, err
	}
	sp, err := a.engine.space(ctx)
	if err != nil {
		return Pruned{}, err
	}
	if sp.wasteful(limits) {
		err := a.engine.shrink(ctx)
		return Pruned{More: err == nil}, err
	}
	over := excessOf(totals, sp, limits)
	if oldest <= expiry {
		over = excess{reason: MaxAge}
	}
	if over.reason == 0 {
		return Pruned{}, nil
	}
	step := &step{Pruned: Pruned{Reason: over.reason}, untenantedFrom: a.untenantedFrom}
	err = a.write(ctx, func(l *ledger) error {
		step.ledger = l
		var err error
		if over.reason == MaxAge {
			err = step.forgetOldest(`INDEXED BY evalbroker_runs_finished WHERE finished <= ?`, []any{expiry}, stepRuns, stepBytes)
		} else {
			err = step.takeFromLargest(over)
		}
		if err != nil {
			return err
		}
		return l.trimTombstones(keptTombstones(limits))
	})
	if err != nil {
		return Pruned{}, err
	}
	a.untenantedFrom, step.More = step.untenantedFrom, step.Runs+step.Results > 0
	return step.Pruned, nil
}

func excessOf(t Totals, sp space, limits config.History) excess {
	// The tombstones have a bound of their own, which is a small part of history.max_bytes.
	tombstones := min(t.forgotten, keptTombstones(limits)) * tombstoneBytes
	bytes := max(t.Bytes, sp.used-emptyBytes-tombstones)
	switch {
	case t.Runs == 0:
		return excess{}
	case t.Runs > int64(limits.MaxJobs):
		return excess{MaxJobs, t.Runs - int64(limits.MaxJobs)}
	case bytes > limits.MaxBytes:
		return excess{MaxBytes, bytes - limits.MaxBytes}
	}
	// A history that is small already would free too little to be worth losing.
	small := min(64<<20, sp.capacity/20)
	if lacking := min(sp.lacking(limits), t.Bytes-small); lacking > 0 {
		return excess{MinFree, lacking}
	}
	return excess{}
}

// lacking returns the bytes by which the disk is too full. A small disk keeps a tenth free at most.
func (sp space) lacking(limits config.History) int64 {
	return min(limits.MinFree, sp.capacity/10) - sp.available
}

// wasteful says whether the file should give its unused pages back to the disk.
func (sp space) wasteful(limits config.History) bool {
	return sp.unused > max(2*stepBytes, sp.used/8) || sp.unused > 0 && sp.lacking(limits) > 0
}

// A step is one transaction of pruning.
type step struct {
	*ledger
	Pruned
	untenantedFrom int64
}

// takeFromLargest takes from the tenant that holds most, until it holds a little less than the next.
func (s *step) takeFromLargest(over excess) error {
	column := "bytes"
	if over.reason == MaxJobs {
		column = "runs"
	}
	var name []byte
	var amount int64
	var held []int64
	err := s.each(`SELECT name, `+column+` FROM evalbroker_tenants ORDER BY 2 DESC, name LIMIT 2`, nil, []any{&name, &amount}, func() error {
		if held = append(held, amount); len(held) == 1 {
			s.Tenant = string(name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	held = append(held, 0, 0)
	amount = min(over.amount, max(held[0]-held[1], held[0]/16+1))
	runs, bytes := min(amount, stepRuns), int64(stepBytes)
	if over.reason != MaxJobs {
		runs, bytes = stepRuns, min(amount, stepBytes)
		if err := s.dropResults(bytes); err != nil || s.Results > 0 {
			return err
		}
	}
	if s.Tenant != "" {
		return s.forgetOldest(`INDEXED BY evalbroker_runs_tenant_finished WHERE tenant = ?`, []any{[]byte(s.Tenant)}, runs, bytes)
	}
	return s.forgetOldest(`INDEXED BY evalbroker_runs_finished WHERE finished >= ? AND tenant IS NULL`, []any{s.untenantedFrom}, runs, bytes)
}
