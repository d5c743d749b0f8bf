package archive

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// prune takes all the steps at the second 1000, and sums them up.
func prune(t testing.TB, a *Archive, change func(*config.History)) (sum Pruned) {
	t.Helper()
	limits := roomy
	change(&limits)
	for {
		step, err := a.Prune(t.Context(), limits, at(1000))
		must(t, err)
		if !step.More {
			return sum
		}
		sum.Reason, sum.Runs, sum.Results, sum.Logs = max(sum.Reason, step.Reason), sum.Runs+step.Runs, sum.Results+step.Results, append(sum.Logs, step.Logs...)
	}
}

func keep(jobs int) func(*config.History) { return func(h *config.History) { h.MaxJobs = jobs } }

func prunesByAge(t *testing.T, a *Archive) {
	put(t, a, job{seq: 1, ended: 950}, job{seq: 2, batch: "old", uploaded: true, headers: []string{"meta.after=x"}}, job{seq: 3, tenant: "a"})
	got := prune(t, a, func(h *config.History) { h.MaxAge = 100 * time.Second })
	expect(t, "what went", got, Pruned{Reason: MaxAge, Runs: 2, Logs: []protocol.Token{2}})
	found, forgotten, err := a.Find(t.Context(), []string{"j1", "j2", "j3", "never"})
	must(t, err)
	expect(t, "what stays", seqsOf(found), []uint64{1})
	expect(t, "the reasons", forgotten, map[string]string{"j2": "history.max_age", "j3": "history.max_age"})
	expect(t, "the old batch", batch(t, a, "old"), nil)

	prune(t, a, keep(0))
	expect(t, "the totals", totals(t, a), Totals{LastSeq: 3, forgotten: 3})
	var left int
	must(t, a.engine.read(t.Context(), func(s session) error {
		return s.each(`SELECT (SELECT count(*) FROM evalbroker_ties) + (SELECT count(*) FROM evalbroker_tenants)`, nil, []any{&left}, nil)
	}))
	expect(t, "the ties and tenants", left, 0)
}

func prunesByCount(t *testing.T, a *Archive) {
	put(t, a, slices.Concat(like(job{seq: 1, tenant: "small"}, 50), like(job{seq: 101}, 400), like(job{seq: 601, tenant: "large"}, 300))...)
	expect(t, "the runs that went", prune(t, a, keep(250)).Runs, 500)
	expect(t, "the small tenant's runs", count(t, a, api.Filter{Tenant: "small"}), 50)
	if n := count(t, a, api.Filter{Tenant: "large"}); n < 93 || n > 107 {
		t.Errorf("one of two large tenants has kept %d of their 200 runs", n)
	}
	for id, want := range map[string]string{"j101": "history.max_jobs", "j500": "", "j601": "history.max_jobs", "j900": ""} {
		_, why := find(t, a, id)
		expect(t, id, why, want)
	}
	put(t, a, job{seq: 1000, ended: 2}) // older than what has gone
	prune(t, a, keep(200))
	_, why := find(t, a, "j1000")
	expect(t, "a late arrival", why, "history.max_jobs")
}

func prunesByBytes(t *testing.T, a *Archive) {
	put(t, a, like(job{seq: 1, tenant: "sweep", result: strings.Repeat("s", 3000)}, 100)...)
	put(t, a, job{seq: 200, tenant: "flood", result: strings.Repeat("s", 3000)})
	put(t, a, like(job{seq: 201, tenant: "flood", result: strings.Repeat("f", 200_000), stderr: "oh", usage: protocol.Usage{Measured: true, ExitCode: 7}}, 20)...)
	got := prune(t, a, func(h *config.History) { h.MaxBytes = 1_500_000 })
	expect(t, "what went", got, Pruned{Reason: MaxBytes, Results: 15})
	for id, size := range map[string]int{"j1": 3000, "j200": 3000, "j215": 0, "j216": 200_000} {
		r, _ := find(t, a, id)
		expect(t, "the result of "+id, len(r.Outcome.Result), size)
	}
	r, _ := find(t, a, "j201")
	if s := r.Outcome; s.Dropped != "The history has dropped the result because of history.max_bytes." || s.Slim || s.Last().Log().Stderr != "" || s.Last().Usage().ExitCode != 7 {
		t.Errorf("a run that has lost its result is %+v", s)
	}

	put(t, a, like(job{seq: 301, tenant: "flood", payload: strings.Repeat("p", 100_000)}, 30)...)
	got = prune(t, a, func(h *config.History) { h.MaxBytes = 1_500_000 })
	if got.Results != 6 || got.Runs == 0 || totals(t, a).Bytes > 1_500_000 {
		t.Errorf("large payloads led to %+v", got)
	}
	r, _ = find(t, a, "j1")
	expect(t, "the other tenant's result", len(r.Outcome.Result), 3000)
	prune(t, a, func(h *config.History) { h.MaxBytes = 0 })
	expect(t, "the bytes of nothing", totals(t, a).Bytes, 0)
}

func forgottenMembers(t *testing.T, a *Archive) {
	put(t, a, job{seq: 1, id: "a", batch: "b", state: records.Cancelled}, job{seq: 2, id: "a", batch: "b", state: records.Failed}, job{seq: 3, batch: "b"})
	check := func(when string, counts records.Counts, forgotten int) {
		t.Helper()
		b := batch(t, a, "b")
		expect(t, when, []any{b.Counts, b.Forgotten, b.Ran}, []any{counts, forgotten, 2 * time.Second})
	}
	prune(t, a, keep(2))
	check("without a replaced run", records.Counts{records.Succeeded: 1, records.Failed: 1}, 0)
	prune(t, a, keep(0))
	check("without any", records.Counts{records.Succeeded: 1, records.Failed: 1}, 2)
	put(t, a, job{seq: 4, id: "a", batch: "b"})
	check("with a new run of a forgotten ID", records.Counts{records.Succeeded: 2}, 1)
}

func forgetsEarlierRuns(t *testing.T, a *Archive) {
	put(t, a, job{seq: 1, id: "a", tenant: "small"}, job{seq: 2, id: "a"}, job{seq: 3}, job{seq: 4})
	prune(t, a, keep(3))
	r, why := find(t, a, "a")
	expect(t, "the ID", []any{r.Seq, why}, []any{uint64(0), "history.max_jobs"})
}

func boundsTombstones(t *testing.T, a *Archive) {
	put(t, a, job{seq: 1, batch: "b"})
	put(t, a, like(job{seq: 2}, 10_000)...)
	prune(t, a, func(h *config.History) { h.MaxJobs, h.MaxBytes = 0, 1<<20 })
	_, forgotten, err := a.Find(t.Context(), []string{"j1", "j2"})
	must(t, err)
	expect(t, "the reasons", forgotten, map[string]string{"j2": "history.max_jobs"})
	expect(t, "the emptied batch", batch(t, a, "b"), nil)
}

// A smallDisk is an engine on a disk of 100 MB, of which others take a part.
type smallDisk struct {
	engine
	dir    string
	others int64
}

func (d *smallDisk) space(ctx context.Context) (space, error) {
	sp, err := d.engine.space(ctx)
	sp.capacity, sp.available = 100e6, 100e6-d.others-fileSize(d.dir)
	return sp, err
}

func fileSize(dir string) int64 {
	info, _ := os.Stat(filepath.Join(dir, FileName))
	return info.Size()
}

func TestGivesWayToTheDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := onDisk(t, dir)
	disk := &smallDisk{a.engine, dir, 80e6}
	a.engine = disk
	put(t, a, like(job{seq: 1, result: strings.Repeat("r", 500_000)}, 40)...)
	minFree := func(h *config.History) { h.MinFree = 1 << 30 }
	got := prune(t, a, minFree)
	if size := fileSize(dir); got.Reason != MinFree || got.Runs > 0 || size > 10e6 || size < 9e6 {
		t.Errorf("the file has %d bytes after %+v, and a tenth of the disk should be free", size, got)
	}
	disk.others = 100e6
	prune(t, a, minFree)
	if left := totals(t, a); left.Runs != 40 || left.Bytes < 4e6 || left.Bytes > 5e6 {
		t.Errorf("a disk that others have filled has left %+v", left)
	}
}

// Rows of a little over half a page waste most.
func TestMaxBytesIsOfDisk(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	a := onDisk(t, dir)
	for round := range 12 {
		put(t, a, like(job{seq: 1 + 250*round, payload: strings.Repeat("p", 1990)}, 250)...)
		prune(t, a, func(h *config.History) { h.MaxBytes = 4 << 20 })
	}
	must(t, a.Close())
	if size := fileSize(dir); size > 6<<20 {
		t.Errorf("the file has %d bytes", size)
	}
}
