package archive

import (
	"context"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// Find returns the latest run of each ID, whole, in no order. Forgotten gives the setting,
// such as history.max_age, that took an ID away. An ID that is in neither is unknown.
func (a *Archive) Find(ctx context.Context, ids []string) (found []Run, forgotten map[string]string, err error) {
	return a.find(ctx, wholeSQL, ids)
}

// Recall answers the core's look-up of some IDs. It gives the runs in their slim forms, but for
// those in whole. So a job that comes after thousands of others brings none of their results into
// memory. Forgotten has a sentence for each ID that a limit has taken away.
func (a *Archive) Recall(ctx context.Context, ids, whole []string) (found []records.Finished, forgotten map[string]string, err error) {
	forgotten = map[string]string{}
	read := func(columnsSQL string, ids []string) []Run {
		if len(ids) == 0 || err != nil {
			return nil
		}
		var runs []Run
		var settings map[string]string
		runs, settings, err = a.find(ctx, columnsSQL, ids)
		for id, setting := range settings {
			forgotten[id] = Forgotten(setting)
		}
		return runs
	}
	for _, r := range read(wholeSQL, whole) {
		found = append(found, r.Finished)
	}
	others := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(whole, id) })
	for _, r := range read(shortSQL, others) {
		runs := []Run{r}
		if r.PayloadOmitted && r.Request.Rebuildable() {
			runs = read(wholeSQL, []string{r.Request.ID()})
		}
		for _, r := range runs {
			found = append(found, r.Slimmed(r.Outcome))
		}
	}
	return found, forgotten, err
}

func (a *Archive) find(ctx context.Context, columnsSQL string, ids []string) (found []Run, forgotten map[string]string, err error) {
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	err = a.engine.read(ctx, func(s session) error {
		for part := range slices.Chunk(ids, listLength) {
			var keys []any
			for _, id := range part {
				keys = append(keys, idKey(id))
			}
			runs, err := readRuns(s, columnsSQL+` FROM evalbroker_runs WHERE seq IN (
				SELECT (SELECT seq FROM evalbroker_runs WHERE id = wanted.column1 ORDER BY id DESC, seq DESC LIMIT 1)
				FROM (VALUES `+repeated("(CAST(? AS BLOB))", len(keys))+`) AS wanted)`, keys...)
			if err != nil {
				return err
			}
			found = append(found, runs...)
		}
		known := map[string]bool{}
		for i := range found {
			known[found[i].Request.ID()] = true
		}
		forgotten, err = whyForgotten(s, slices.DeleteFunc(ids, func(id string) bool { return known[id] }))
		return err
	})
	return found, forgotten, err
}

// Runs returns up to limit of the newest runs of one ID, newest first, without their progress,
// large payloads and large results.
func (a *Archive) Runs(ctx context.Context, id string, limit int) (runs []Run, err error) {
	err = a.engine.read(ctx, func(s session) (err error) {
		runs, err = readRuns(s, shortSQL+` FROM evalbroker_runs WHERE id = ? ORDER BY id DESC, seq DESC LIMIT ?`, idKey(id), limit)
		return err
	})
	return runs, err
}
