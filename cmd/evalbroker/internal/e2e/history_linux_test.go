package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// awaitMetric waits for a line of /metrics that begins with a regular expression, after evalbroker_.
func awaitMetric(t *testing.T, b *Broker, text string) {
	t.Helper()
	Eventually(t, "the metric "+text, func() bool {
		resp, err := http.Get(b.URL + "/metrics")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return regexp.MustCompile("\nevalbroker_" + text).Match(body)
	})
}

// With payloads of this size, most of the jobs soon are in the archive alone.
const heavyJobs, heavyPayload = 30, 900_000

func finishHeavyJob(t *testing.T, b *Broker, n int) {
	t.Helper()
	id := fmt.Sprint("heavy", n)
	submitOverHTTP(t, b, id, strings.Repeat("p", heavyPayload), "env=none", "meta.eb.wait_for_worker=1h", "meta.eb.batch=heavy")
	_, err := b.API().Cancel(Context(t), id, "reason "+id)
	must(t, err)
}

func expectHeavyJobs(t *testing.T, b *Broker) {
	t.Helper()
	awaitMetric(t, b, fmt.Sprintln("history_jobs", heavyJobs))
	for n := range heavyJobs {
		job, err := b.API().Job(Context(t), fmt.Sprint("heavy", n))
		must(t, err)
		if job.State != protocol.Cancelled || !strings.Contains(job.Message, "reason "+job.ID) || len(job.Payload[0]) != heavyPayload {
			t.Fatalf("job %s is %s: %s", job.ID, job.State, job.Message)
		}
	}
}

func TestHistoryOutlastsKillsBackupsAndCopies(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "store: {max_lag: 1m}")
	relaunch := func() {
		b.Launch()
		awaitLead(t, b)
	}
	finish := func(from, to int) {
		for n := from; n < to; n++ {
			if finishHeavyJob(t, b, n); n%5 == 4 { // a chunk has just filled
				b.Kill()
				relaunch()
			}
		}
	}
	finish(0, 20)
	b.Stop()
	database := pgtest.Start(t).NewDatabase(t)
	expectSummary(t, Run(t, "store", "copy", b.StorePath, database), 0, "(20 jobs")
	onPostgres(b, database, "EVALBROKER_STORE_LEASE=2s")
	relaunch()
	finish(20, heavyJobs)
	expectHeavyJobs(t, b)

	restored, copied := t.TempDir(), t.TempDir()
	if got := b.Run("backup", filepath.Join(restored, "store.db")); got.Code != 0 {
		t.Fatalf("backup gave %+v", got)
	}
	b.Stop()
	expectSummary(t, Run(t, "store", "check", restored), 0, "(30 jobs")
	expectSummary(t, Run(t, "store", "copy", database, copied), 0, "(30 jobs")
	for _, dir := range []string{restored, copied} {
		b.Env = append(b.Env, "EVALBROKER_STORE_ENGINE=disk", "EVALBROKER_STORE_URL=", "EVALBROKER_STORE_PATH="+dir)
		relaunch()
		expectHeavyJobs(t, b)
		b.Stop()
	}

	must(t, os.Truncate(filepath.Join(copied, "history.db"), 10<<20))
	expectSummary(t, Run(t, "store", "check", copied), 1, "damage: history.db")
}

func TestHistorySaysWhatItForgets(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "history: {max_jobs: 3}\nstore: {max_lag: 1m}")
	// The core still knows the last three for a minute, so the test asks for an older one.
	for _, id := range []string{"small/1", "large/1", "large/2", "large/3", "large/4"} {
		_, err := b.API().Submit(Context(t), api.Submission{ID: id, Headers: []string{"meta.eb.wait_for_worker=1h", "meta.tenant=" + filepath.Dir(id)}})
		must(t, err)
		_, err = b.API().Cancel(Context(t), id, "")
		must(t, err)
	}
	awaitMetric(t, b, `history_forgotten_jobs_total{reason="history.max_jobs"} 2`)
	awaitLogged(t, b, "the history has reached a limit")
	awaitJobState(t, b, "small/1", protocol.Cancelled)
	Eventually(t, "the answer to name the limit", func() bool {
		_, err := b.API().Job(Context(t), "large/1")
		return err != nil && strings.Contains(err.Error(), "history.max_jobs")
	})
}

func TestLargeResultsGoBeforeJobs(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "history: {max_bytes: 1MiB}\nstore: {max_lag: 1m}")
	b.StartWorker("w", "--header", "env=sh")
	run := func(id, tenant string, bytes int) Result {
		return b.Run("submit", "--id", id, "--tenant", tenant, "--once", "--wait", fmt.Sprintf("yes | head -c %d", bytes))
	}
	run("kept", "small", 10_000)
	for n := range 6 {
		run(fmt.Sprint("large", n), "large", 250_000)
	}
	awaitMetric(t, b, `history_dropped_results_total.* [1-9]`)
	awaitLogged(t, b, "the history has reached a limit")
	awaitMetric(t, b, "history_jobs 7\n")
	expectExit(t, run("kept", "small", 10_000), 0, strings.Repeat("y\n", 5000), "")
	const why = "The history has dropped the result because of history.max_bytes."
	Eventually(t, "the end of the copy in memory", func() bool {
		job := awaitJobState(t, b, "large0", protocol.Succeeded)
		return job.ResultGone == why && len(job.Attempts) == 1
	})
	expectExit(t, run("large0", "large", 250_000), 0, "", why)
}
