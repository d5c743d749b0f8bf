package timeline

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Ended visits every run whose outcome fell in a period, newest outcome first.
func Ended(ctx context.Context, history *archive.Archive, period api.Period, visit func(*Run) error) error {
	q := queryFor(period)
	q.Until, q.ByOutcome, q.Descending = period.Until, true, true
	rd := newReader(history)
	return history.Scan(ctx, q, func(stored *archive.Run) error { return rd.read(ctx, stored, visit) })
}

var errPastPeriod = errors.New("the run arrived after the period")

// Arrived visits every finished run that arrived in a period, however late it ended, in order of arrival.
func Arrived(ctx context.Context, history *archive.Archive, period api.Period, visit func(*Run) error) error {
	rd := newReader(history)
	err := history.Scan(ctx, queryFor(period), func(stored *archive.Run) error {
		switch arrived := stored.Request.Time(); {
		case arrived.Before(period.Since):
			return nil
		case !period.Until.IsZero() && !arrived.Before(period.Until):
			return errPastPeriod
		}
		return rd.read(ctx, stored, visit)
	})
	if errors.Is(err, errPastPeriod) {
		return nil
	}
	return err
}

// queryFor picks the runs that ended since the start of a period.
func queryFor(p api.Period) archive.Query {
	return archive.Query{AllRuns: true, Filter: api.Filter{Since: p.Since, Tenant: p.Tenant, Batch: p.Batch, Class: p.Class}}
}

// A reader finds the dependencies of runs, and remembers some, since many runs may share one.
type reader struct {
	history *archive.Archive
	found   map[string]lookup
}

// A lookup holds for every run from the dependency up to the one that asked.
type lookup struct {
	Dependency // zero if none was found
	asked      uint64
}

// keptLookups bounds a reader's memory.
const keptLookups = 20_000

func newReader(history *archive.Archive) *reader {
	return &reader{history: history, found: map[string]lookup{}}
}

// A Dependency is a run that another came after.
type Dependency struct {
	Seq      uint64
	Finished time.Time
}

// dependency returns the latest finished run of an ID that arrived before a run, or the zero value.
func (rd *reader) dependency(ctx context.Context, id string, seq uint64) (Dependency, error) {
	if known, ok := rd.found[id]; ok && known.Seq < seq && seq <= known.asked {
		return known.Dependency, nil
	}
	answer := lookup{asked: seq}
	q := archive.Query{Filter: api.Filter{ID: id}, AllRuns: true, Descending: true}
	for from := (archive.Cursor{Seq: seq}); answer.Seq == 0 && from != (archive.Cursor{}); {
		runs, next, err := rd.history.List(ctx, q, from, 1)
		if err != nil {
			return Dependency{}, err
		}
		if len(runs) > 0 && runs[0].Request.ID() == id { // a * in the ID matches others too
			answer.Dependency = Dependency{runs[0].Seq, runs[0].Outcome.Finished}
		}
		from = next
	}
	if len(rd.found) >= keptLookups {
		clear(rd.found)
	}
	rd.found[strings.Clone(id)] = answer
	return answer.Dependency, nil
}
