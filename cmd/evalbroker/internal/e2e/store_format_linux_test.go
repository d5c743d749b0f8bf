package e2e

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

var newSample = flag.String("write-store-sample", "", "a new `directory`, as an absolute path, for TestWriteStoreSample")

// sampleSettings let nothing in a sample grow too old for ten years, the longest that a setting takes.
const sampleSettings = `
history: {max_age: 3650d}
outputs: {retention: 3650d}
files: {retention: 3650d}
logs: {max_age: 3650d}
scheduling: {quarantine_after: 1, quarantine_for: 3650d}
workers: {grace: 1h}
store: {max_lag: 1m}
`

func TestEveryStoreFormatOpens(t *testing.T) {
	t.Parallel()
	samples, err := filepath.Glob("../../../../testdata/store/format-*")
	if len(samples) == 0 {
		t.Fatalf("found no sample: %v", err)
	}
	for _, sample := range samples {
		t.Run(filepath.Base(sample)+"/disk", func(t *testing.T) {
			b := expectSample(t, func(b *Broker) {
				files, err := zip.OpenReader(filepath.Join(sample, "disk.zip"))
				must(t, err)
				must(t, errors.Join(os.CopyFS(b.StorePath, files), files.Close()))
				interruptStarts(t, b, func() {})
			})
			expectSinceFormat2(t, b, sample, true)
		})
		t.Run(filepath.Base(sample)+"/postgres", func(t *testing.T) {
			database := pgtest.Start(t).NewDatabase(t)
			b := expectSample(t, func(b *Broker) {
				sql, err := os.ReadFile(filepath.Join(sample, "postgres.sql"))
				must(t, err)
				pgtest.Exec(t, database, string(sql))
				onPostgres(b, database, longLease)
				interruptStarts(t, b, func() { pgtest.Exec(t, database, "UPDATE evalbroker_lease SET expires = '-infinity'") })
			})
			pgtest.Exec(t, database, "DO $$ BEGIN ASSERT (SELECT format FROM evalbroker_store) = 2; END $$")
			expectSinceFormat2(t, b, sample, false)
		})
	}
}

// interruptStarts kills the broker at each stage of moving finished jobs to the archive: once
// it has loaded the store, once it leads, and once the archive has them.
func interruptStarts(t *testing.T, b *Broker, afterKill func()) {
	for _, await := range []func(){
		func() { awaitLogged(t, b, "store loaded") },
		func() { awaitLead(t, b) },
		func() { awaitMetric(t, b, "history_jobs [1-9]") },
	} {
		b.Launch()
		await()
		b.Kill()
		afterKill()
	}
}

// expectSinceFormat2 checks what only the later samples hold. Files and logs are in the disk's alone.
func expectSinceFormat2(t *testing.T, b *Broker, sample string, withFiles bool) {
	if filepath.Base(sample) == "format-1" {
		return
	}
	for id, want := range map[string]string{
		"member0": `succeeded [{gpu ok false map[]}] result "0\n"`,
		"member1": `failed [{gpu failed true map[]} {gpu failed false map[]}]`,
		"later":   `queued []`,
	} {
		job, err := b.API().Job(Context(t), id)
		must(t, err)
		if got := outline(job); got != want || !slices.Contains(job.Headers, "meta.eb.batch=sweep") {
			t.Errorf("job %s is %s, want %s: %+v", id, got, want, job)
		}
	}
	ctx, calls := Context(t), b.API()
	if got, err := calls.Batch(ctx, "sweep"); err != nil || [4]int{got.Total, got.Succeeded, got.Failed, got.Queued} != [4]int{3, 1, 1, 1} {
		t.Errorf("the batch is %+v, %v", got, err)
	}
	if job, err := calls.Job(ctx, "member0"); err != nil || len(job.Earlier) != 1 || job.Earlier[0].State != protocol.Failed {
		t.Errorf("the earlier runs of member0 are %+v, %v", job.Earlier, err)
	}
	if _, err := calls.Job(ctx, "forgotten"); err == nil || !strings.Contains(err.Error(), "history.max_age") {
		t.Errorf("the answer for a forgotten job is %v", err)
	}
	if withFiles {
		expectExit(t, b.Run("logs", "--stderr", "member1"), 0, strings.Repeat("y\n", 50_000), "")
		expectExit(t, b.Run("submit", "--header", "env=sh", "--file", "data="+sumOf(sampleFile), "--wait", "cat data"), 0, sampleFile, "")
	}
}

const sampleFile = "a stored file\n"

func expectSample(t *testing.T, install func(*Broker)) *Broker {
	frontend := StartFrontend(t)
	b := NewBroker(t, sampleSettings+frontend.YAML())
	install(b)
	b.Launch()
	awaitLead(t, b)
	expectSampleJobs(t, b)
	expectSampleFleet(t, b)

	if got := frontend.Await("cancelled"); got.Status != "FAILED" || !strings.Contains(got.Message, "by mistake") {
		t.Errorf("the pending report is %+v", got)
	}
	var parked []string
	for report, err := range b.API().Reports(Context(t), true) {
		must(t, err)
		parked = append(parked, fmt.Sprint(report.Job, " ", report.Status, " ", strings.Contains(report.Reason, "404")))
	}
	if !slices.Equal(parked, []string{"parked OK true"}) {
		t.Errorf("the parked reports are %q", parked)
	}

	b.StartWorker("heir", "--header", "env=sh")
	_, err := b.API().Resume(Context(t))
	must(t, err)
	if job := awaitJobState(t, b, "dependant", protocol.Succeeded); job.Result != "second\n" {
		t.Errorf("the queued jobs ended in %+v", job)
	}
	return b
}

func expectSampleJobs(t *testing.T, b *Broker) {
	for id, want := range map[string]string{
		"succeeded": `succeeded [{gpu ok false map[gpu:[0]]}] result "done\n" output`,
		"failed":    `failed [{gpu failed false map[]}]`,
		"retried":   `succeeded [{broken internal_error true map[]} {sound ok false map[]}]`,
		"parked":    `succeeded [{gpu ok false map[]}]`,
		"cancelled": `cancelled []`,
		"running":   `running [{gpu running false map[gpu:[0 1]]}]`,
		"queued":    `queued [] priority 5 of exam`,
		"dependant": `queued [] after [{queued queued}]`,
	} {
		job, err := b.API().Job(Context(t), id)
		must(t, err)
		if got := outline(job); got != want || job.SubmittedAt.Year() < 2025 || job.FinishedAt.IsZero() != (job.State == protocol.Queued || job.State == protocol.Running) {
			t.Errorf("job %s is %s, want %s: %+v", id, got, want, job)
		}
	}
}

func outline(job api.Job) string {
	var attempts []string
	for _, a := range job.Attempts {
		attempts = append(attempts, fmt.Sprintf("{%s %s %t %v}", a.Worker, a.Status, a.Counted, a.Units))
	}
	text := fmt.Sprintf("%s %s", job.State, attempts)
	if job.Result != "" {
		text += fmt.Sprintf(" result %q", job.Result)
	}
	if job.Output != nil && job.Output.Sum != "" && job.Output.Size > 0 {
		text += " output"
	}
	if job.Priority != 0 {
		text += fmt.Sprintf(" priority %d of %s", job.Priority, job.Tenant)
	}
	if len(job.After) > 0 {
		text += fmt.Sprint(" after ", job.After)
	}
	return text
}

func expectSampleFleet(t *testing.T, b *Broker) {
	ctx := Context(t)
	if o, err := b.API().Overview(ctx); err != nil || !o.Frozen || !o.Paused {
		t.Errorf("the overview is %+v, %v", o, err)
	}
	reservations, err := b.API().Reservations(ctx)
	must(t, err)
	if len(reservations) != 1 || fmt.Sprint(reservations[0].Name, " ", reservations[0].Worker, " ", reservations[0].Needs) != "lab gpu map[cpu:1]" {
		t.Errorf("the reservations are %+v", reservations)
	}
	// No worker is there, so only the stored profile says what can run.
	_, err = b.API().Unfreeze(ctx)
	must(t, err)
	for amount, fits := range map[string]bool{"4": true, "5": false} {
		_, err := b.API().Submit(ctx, api.Submission{ID: "cpu" + amount, Headers: []string{"env=sh", "meta.needs.cpu=" + amount}})
		if (err == nil) != fits {
			t.Errorf("a job that needs %s CPUs: %v", amount, err)
		}
	}
	for _, w := range []api.Worker{{Name: "sound", State: api.WorkerIdle}, {Name: "spare", State: api.WorkerDraining}, {Name: "broken", State: api.WorkerQuarantined}} {
		(&ReCodExWorker{Name: w.Name, Headers: []string{"env=c"}}).Start(t, b.Workers)
		awaitSampleWorker(t, b, w.Name, w.State)
	}
}

func awaitSampleWorker(t *testing.T, b *Broker, name string, state api.WorkerState) {
	t.Helper()
	Eventually(t, name+" to be "+string(state), func() bool {
		found, _ := b.API().WorkersNamed(t.Context(), name)
		return slices.ContainsFunc(found, func(w api.Worker) bool { return w.State == state && !w.JoinedAt.IsZero() })
	})
}

// TestWriteStoreSample is run once for each new format. A released sample never changes.
func TestWriteStoreSample(t *testing.T) {
	if *newSample == "" {
		t.Skip("it runs with -write-store-sample")
	}
	frontend := StartFrontend(t)
	b := NewBroker(t, sampleSettings+frontend.YAML())
	writeSampleTombstone(t, b)
	b.Start()
	b.StartWorker("gpu", "--header", "env=sh", "--slots", "4", "--resource", "cpu=4", "--units", "gpu=0,1")
	writeSampleHistory(t, b)
	writeSampleBatch(t, b)
	b.Stop() // so that store.db has these records, and the journal the rest
	b.Start()
	b.AwaitStat("worker-count", 4)
	writeSampleWork(t, b, frontend)
	b.Kill()

	var disk bytes.Buffer
	files := zip.NewWriter(&disk)
	must(t, errors.Join(files.AddFS(os.DirFS(b.StorePath)), files.Close()))
	server := pgtest.Start(t)
	database := server.NewDatabase(t)
	must(t, os.RemoveAll(filepath.Join(b.StorePath, "files"))) // the postgres engine would need a bucket
	if r := Run(t, "store", "copy", b.StorePath, database); r.Code != 0 {
		t.Fatalf("store copy: %+v", r)
	}
	pgtest.Exec(t, database, "UPDATE evalbroker_lease SET holder = 'sample', expires = '-infinity'")
	must(t, os.Mkdir(*newSample, 0o755))
	must(t, os.WriteFile(filepath.Join(*newSample, "disk.zip"), disk.Bytes(), 0o644))
	must(t, os.WriteFile(filepath.Join(*newSample, "postgres.sql"), server.Dump(t, database), 0o644))
}

// writeSampleTombstone runs the broker with a history that forgets at once.
func writeSampleTombstone(t *testing.T, b *Broker) {
	usual := b.Env
	b.Env = append(slices.Clone(usual), "EVALBROKER_HISTORY_MAX_AGE=1s")
	b.Start()
	submitOverHTTP(t, b, "forgotten", "true", "env=none", "meta.eb.wait_for_worker=1h")
	_, err := b.API().Cancel(Context(t), "forgotten", "")
	must(t, err)
	awaitMetric(t, b, `history_forgotten_jobs_total{reason="history.max_age"} 1`)
	Eventually(t, "the core to let the job go", func() bool {
		_, err := b.API().Job(Context(t), "forgotten")
		return err != nil
	})
	awaitNoPendingReports(t, b)
	b.Stop()
	b.Env = usual
}

func writeSampleHistory(t *testing.T, b *Broker) {
	submitOverHTTP(t, b, "succeeded", `echo data >"$EVALBROKER_OUTPUT/file"; echo done`, "env=sh", "meta.needs.gpu=1")
	submitOverHTTP(t, b, "failed", "exit 3", "env=sh")
	awaitJobState(t, b, "succeeded", protocol.Succeeded)
	awaitJobState(t, b, "failed", protocol.Failed)

	broken := &ReCodExWorker{Name: "broken", Do: func(context.Context, protocol.Run) (protocol.Status, string) {
		return protocol.StatusInternalError, "no sandbox"
	}}
	for _, w := range []*ReCodExWorker{broken, {Name: "sound"}, {Name: "spare"}} {
		w.Headers = []string{"env=c"}
		w.Start(t, b.Workers)
		awaitSampleWorker(t, b, w.Name, api.WorkerIdle)
	}
	_, err := b.API().DrainWorkers(Context(t), "spare")
	must(t, err)
	submitOverHTTP(t, b, "retried", "in", "env=c") // the longest idle goes first
	awaitSampleWorker(t, b, "broken", api.WorkerQuarantined)
	awaitNoPendingReports(t, b)
}

// writeSampleBatch returns once the finished jobs are in the archive alone, which takes a minute.
func writeSampleBatch(t *testing.T, b *Broker) {
	_, err := b.API().PutFile(Context(t), strings.NewReader(sampleFile))
	must(t, err)
	member := func(id, script string, options ...string) {
		submitOverHTTP(t, b, id, script, append(options, "env=sh", "meta.eb.batch=sweep")...)
	}
	member("member0", "exit 1")
	awaitJobState(t, b, "member0", protocol.Failed)
	member("member0", "echo 0")
	member("member1", "yes | head -c 100000 >&2; exit 2", "meta.eb.retries=1", "meta.eb.backoff=10ms", "meta.eb.retry_on=2")
	member("later", "true", "meta.eb.at="+time.Now().AddDate(10, 0, -7).UTC().Format(time.RFC3339), "meta.eb.concurrency=licence=1", "meta.eb.once=true")
	awaitJobState(t, b, "member0", protocol.Succeeded)
	awaitJobState(t, b, "member1", protocol.Failed)
	awaitNoPendingReports(t, b)
	time.Sleep(65 * time.Second) // nothing shows when the core lets them go
}

func writeSampleWork(t *testing.T, b *Broker, frontend *Frontend) {
	ctx, calls := Context(t), b.API()
	frontend.Refuse(http.StatusNotFound)
	submitOverHTTP(t, b, "parked", "true", "env=sh")
	b.AwaitStat("parked-reports", 1)
	frontend.Refuse(http.StatusServiceUnavailable)
	submitOverHTTP(t, b, "running", "sleep 600", "env=sh", "meta.needs.gpu=2")
	awaitJobState(t, b, "running", protocol.Running)
	_, err := calls.Reserve(ctx, api.ReservationRequest{Name: "lab", Worker: "gpu", Needs: map[string]protocol.Amount{"cpu": protocol.One}, TTL: "8760h"})
	must(t, err)
	_, err = calls.Pause(ctx)
	must(t, err)
	submitOverHTTP(t, b, "queued", "echo first", "env=sh", "meta.priority=5", "meta.tenant=exam")
	submitOverHTTP(t, b, "dependant", "echo second", "env=sh", "meta.after=queued")
	submitOverHTTP(t, b, "cancelled", "true", "env=sh")
	_, err = calls.Cancel(ctx, "cancelled", "sent by mistake")
	must(t, err)
	_, err = calls.Freeze(ctx)
	must(t, err)
}
