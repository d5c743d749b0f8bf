package archive

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

var suite = map[string]func(*testing.T, *Archive){
	"repeats": repeats, "large texts": largeTexts, "recall": recalls, "long names": longNames, "model": agreesWithModel, "windows": windows,
	"age": prunesByAge, "count": prunesByCount, "bytes": prunesByBytes, "forgotten members": forgottenMembers,
	"earlier runs": forgetsEarlierRuns, "tombstones": boundsTombstones, "dump": dumpsWhole,
}

func TestSQLite(t *testing.T) {
	t.Parallel()
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, onDisk(t, t.TempDir())) })
	}
}

// The suite runs behind a pooler in transaction mode, which allows less than a direct connection.
func TestPostgres(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	for name, test := range suite {
		t.Run(name, func(t *testing.T) {
			a, _ := lead(t, server.NewPooler(t, server.NewDatabase(t), 2))
			test(t, a)
		})
	}
	t.Run("deposed", func(t *testing.T) { deposedLeader(t, server.NewDatabase(t)) })
	t.Run("frozen", func(t *testing.T) { frozenLeader(t, server.NewDatabase(t)) })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func onDisk(t testing.TB, dir string) *Archive {
	a, err := Open(dir)
	must(t, err)
	t.Cleanup(func() { must(t, a.Close()) })
	return a
}

func lead(t testing.TB, url string) (*Archive, *postgres.Term) {
	db, err := postgres.Open(t.Context(), url, 10*time.Minute, zerolog.Nop())
	must(t, err)
	term, err := db.Lead(t.Context())
	must(t, err)
	a := OpenPostgres(term)
	t.Cleanup(func() { must(t, cmp.Or(a.Close(), term.Close())) })
	return a, term
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return epoch.Add(time.Duration(seconds) * time.Second) }

// A job describes a run. By default it has the ID jSEQ, and succeeds at the second SEQ after one second.
type job struct {
	seq, ended                        int
	id, tenant, batch, class, worker  string
	state                             records.State
	headers                           []string
	payload, result, stderr, progress string
	usage                             protocol.Usage
	uploaded, slim                    bool
}

func (j job) name() string { return cmp.Or(j.id, fmt.Sprint("j", j.seq)) }

func (j job) finished() records.Finished {
	ended := cmp.Or(j.ended, j.seq)
	status := records.Status{State: cmp.Or(j.state, records.Succeeded), Finished: at(ended), Result: j.result, Slim: j.slim}
	status.Begin(records.Attempt{Token: protocol.Token(j.seq), Worker: j.worker, Started: at(ended - 1), Ended: at(ended), End: records.EndOK})
	status.Last().Note(protocol.Done{Usage: j.usage, Log: protocol.Log{Stderr: j.stderr, Uploaded: j.uploaded}})
	eval := protocol.Eval{ID: j.name(), Headers: j.headers, Payload: []string{j.payload}}
	return records.Finished{
		Seq: uint64(j.seq), Request: new(records.Encoder).Request(records.Submitted, at(j.seq-5), eval, nil, false),
		Status: status.Encoded(), Progress: j.progress, Class: j.class, Tenant: j.tenant, Batch: j.batch, Priority: j.seq % 3,
	}
}

func put(t testing.TB, a *Archive, jobs ...job) {
	t.Helper()
	var runs []records.Finished
	for _, j := range jobs {
		runs = append(runs, j.finished())
	}
	must(t, a.Put(t.Context(), runs))
}

// like returns n copies of a job, numbered from its seq.
func like(j job, n int) (jobs []job) {
	for range n {
		jobs = append(jobs, j)
		j.seq++
	}
	return jobs
}

func find(t testing.TB, a *Archive, id string) (run Run, forgotten string) {
	t.Helper()
	found, reasons, err := a.Find(t.Context(), []string{id})
	must(t, err)
	if len(found) > 0 {
		run = found[0]
	}
	return run, reasons[id]
}

func count(t testing.TB, a *Archive, f api.Filter) int {
	t.Helper()
	n, err := a.Count(t.Context(), Query{Filter: f, AllRuns: true})
	must(t, err)
	return n
}

func batch(t testing.TB, a *Archive, name string) *Batch {
	t.Helper()
	b, err := a.Batch(t.Context(), name)
	must(t, err)
	return b
}

func totals(t testing.TB, a *Archive) Totals {
	t.Helper()
	totals, err := a.Totals(t.Context())
	must(t, err)
	return totals
}

var roomy = config.History{MaxAge: time.Hour * 1e4, MaxJobs: 1e9, MaxBytes: 1e12}

func repeats(t *testing.T, a *Archive) {
	first := job{seq: 1, batch: "b", progress: "steps", payload: "in", result: strings.Repeat("r", 5000), stderr: "oh"}
	put(t, a, first, first)
	before := totals(t, a)
	put(t, a, first)
	expect(t, "the totals after a repeat", totals(t, a), before)

	late := first
	late.usage = protocol.Usage{Measured: true, ExitCode: 3}
	put(t, a, job{seq: 1, batch: "b", usage: late.usage, slim: true})
	got, _ := find(t, a, "j1")
	expect(t, "the run after a slim repeat", got.Finished, late.finished())
	expect(t, "its batch", batch(t, a, "b").Counts, records.Counts{records.Succeeded: 1})

	if err := a.Put(t.Context(), []records.Finished{job{seq: 2}.finished(), job{seq: 3, state: records.Running}.finished()}); err == nil {
		t.Error("a running job was archived")
	}
	expect(t, "the runs", totals(t, a).Runs, 1)
}

func largeTexts(t *testing.T, a *Archive) {
	jobs := like(job{seq: 1, headers: []string{"meta.eb.batch=b"}, payload: strings.Repeat("p", 500_000), result: strings.Repeat("r", 500_000)}, 12)
	put(t, a, jobs...)
	page, _, err := a.List(t.Context(), Query{}, Cursor{}, 100)
	must(t, err)
	expect(t, "the short page", len(page), 12)
	if r := page[0]; !r.PayloadOmitted || !r.Outcome.Slim || len(r.Request)+len(r.Status) > 200 || r.Request.AllLabels() {
		t.Errorf("a listed run is %.500v", r)
	}
	page, next, err := a.List(t.Context(), Query{Whole: true}, Cursor{}, 100)
	must(t, err)
	expect(t, "the whole page", len(page), 5)
	expect(t, "a whole run", page[4].Finished, jobs[4].finished())
	expect(t, "the cursor", next, page[4].Cursor())
}

func recalls(t *testing.T, a *Archive) {
	long := strings.Repeat("x", 100_000)
	jobs := like(job{seq: 1, payload: long, result: long, stderr: long, progress: long}, 4)
	jobs[2].headers = []string{"meta.eb.rebuild=true"}
	put(t, a, jobs...)
	prune(t, a, keep(3))
	found, forgotten, err := a.Recall(t.Context(), []string{"j1", "j2", "j3", "j4", "unknown"}, []string{"j4"})
	must(t, err)
	expect(t, "the forgotten", forgotten, map[string]string{"j1": Forgotten("history.max_jobs")})
	slices.SortFunc(found, func(a, b records.Finished) int { return cmp.Compare(a.Seq, b.Seq) })
	expect(t, "the runs", len(found), 3)
	for _, f := range found[:2] {
		status, err := records.DecodeStatus(f.Status)
		must(t, err)
		if !status.Slim || status.State != records.Succeeded || status.Dropped == "" || len(f.Status)+len(f.Progress) > 200 {
			t.Errorf("the slim form of run %d is %.500v", f.Seq, status)
		}
	}
	expect(t, "the slim payload", len(found[0].Request.Eval().Payload), 0)
	expect(t, "the request of a job that may run again", found[1].Request, jobs[2].finished().Request)
	expect(t, "the whole run", found[2], jobs[3].finished())
}

func longNames(t *testing.T, a *Archive) {
	var noise strings.Builder // that PostgreSQL cannot compress
	for i := range 1000 {
		fmt.Fprintf(&noise, "%x\x00\xff'?", hashOf([]byte(fmt.Sprint(i))))
	}
	one, other := noise.String()+"1", noise.String()+"2"
	put(t, a, job{seq: 1, id: one, tenant: one, batch: one}, job{seq: 2, id: other, tenant: other, batch: other, headers: []string{"meta.after=" + one}})
	got, _ := find(t, a, one)
	expect(t, "the run", got.Seq, 1)
	expect(t, "the batch", batch(t, a, other).FirstSeq, 2)
	for _, f := range []api.Filter{{ID: one}, {ID: one + "*"}, {Tenant: one}, {Batch: one}, {After: one}} {
		expect(t, "a count", count(t, a, f), 1)
	}
}

// windows reads more rows than one statement looks at.
func windows(t *testing.T, a *Archive) {
	jobs := like(job{seq: 1}, 2*windowRows+500)
	jobs[7].ended, jobs[7].worker, jobs[20_400].worker = 15_000, "rare", "rare"
	put(t, a, jobs...)
	expect(t, "all", count(t, a, api.Filter{}), len(jobs))
	for _, q := range []Query{{}, {Descending: true}, {ByOutcome: true}, {ByOutcome: true, Descending: true}} {
		if q.Filter = (api.Filter{Worker: "rare"}); q.ByOutcome == q.Descending {
			expectList(t, a, jobs, q, 5)
		}
		for _, since := range []int{9_999, 14_998, 30_000} {
			q.Filter = api.Filter{Since: at(since), Until: at(since + 4)}
			expectList(t, a, jobs, q, 3)
		}
	}
}

func TestFilesArePrivateAndLast(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd ?name#%41")
	must(t, os.Mkdir(dir, 0o755))
	put(t, onDisk(t, dir), job{seq: 1})
	paths, _ := os.ReadDir(dir)
	expect(t, "the files", len(paths), 3)
	for _, path := range paths {
		info, err := path.Info()
		must(t, err)
		expect(t, path.Name(), info.Mode(), 0o600)
	}
	again := onDisk(t, dir)
	expect(t, "the runs", totals(t, again).Runs, 1)
	var settings string
	must(t, again.engine.write(t.Context(), func(s session) error {
		return s.each(`SELECT journal_mode || synchronous || auto_vacuum FROM pragma_journal_mode, pragma_synchronous, pragma_auto_vacuum`, nil, []any{&settings}, nil)
	}))
	expect(t, "WAL, FULL and INCREMENTAL", settings, "wal22")
}

func TestAReaderHoldsUpNoPut(t *testing.T) {
	a := onDisk(t, t.TempDir())
	put(t, a, job{seq: 1})
	must(t, a.Dump(t.Context(), nil)(func([]byte) error {
		put(t, a, job{seq: 2})
		return nil
	}))
	expect(t, "the runs", totals(t, a).Runs, 2)
}
