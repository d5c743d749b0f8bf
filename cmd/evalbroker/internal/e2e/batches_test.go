package e2e

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// inBatch is the job NAME/INDEX of a batch.
func inBatch(name string, index int, script string, headers ...string) api.Submission {
	headers = append(headers, "meta.eb.batch="+name, fmt.Sprint("meta.eb.index=", index))
	return api.Submission{ID: fmt.Sprint(name, "/", index), Headers: headers, Payload: []string{script}}
}

func submitInBulk(t testing.TB, b *Broker, jobs ...api.Submission) {
	t.Helper()
	verdicts, err := b.API().SubmitAll(Context(t), jobs)
	if must(t, err); verdicts.Accepted != len(jobs) {
		t.Fatalf("the verdicts are %+v", verdicts)
	}
}

func awaitBatchEnd(t testing.TB, b *Broker, name string) (batch api.Batch) {
	t.Helper()
	Eventually(t, "the end of the batch "+name, func() bool {
		batch, _ = b.API().Batch(Context(t), name)
		return !batch.FinishedAt.IsZero()
	})
	return batch
}

// csvColumns returns each column's cells by its heading.
func csvColumns(t testing.TB, text string) map[string][]string {
	t.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	must(t, err)
	columns := map[string][]string{}
	for _, row := range rows[1:] {
		for i, cell := range row {
			columns[rows[0][i]] = append(columns[rows[0][i]], cell)
		}
	}
	return columns
}

func TestBatchIsFollowedThroughARestart(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	s.StartWorker("w", "--slots", "1")
	gate, open := newGate(t)
	submitInBulk(t, s.Broker,
		inBatch("my sweep", 0, "true"),
		inBatch("my sweep", 1, "echo sample 1 >&2; echo no such key >&2; exit 3"),
		inBatch("my sweep", 2, gate),
		inBatch("my sweep", 3, "echo sample 3 >&2; echo no such key >&2; exit 3"))
	awaitJobState(t, s.Broker, "my sweep/2", protocol.Running)
	s.run("batches", 0, `^my sweep +\S+ +4 +1 +1 +1 +1 +0 +0 `)
	s.run("batch none", 3, `No batch has the name "none"`)

	follow := func() *Process {
		p := Start(t, s.Command("batch", "my sweep", "--wait"))
		Eventually(t, "the progress", func() bool {
			return regexp.MustCompile(`2/4 done: (about \S+ left, )?1 succeeded, 1 failed, 1 running, 1 queued`).MatchString(p.Stderr())
		})
		return p
	}
	interrupted := follow()
	interrupted.Signal(syscall.SIGINT)
	if got := interrupted.Wait(); got.Code == 0 || !strings.Contains(got.Stderr, "evalbroker cancel --batch 'my sweep'") {
		t.Errorf("an interrupted wait gave %+v", got)
	}

	waiting := follow()
	s.Kill()
	Eventually(t, "the wait to miss the broker", func() bool { return strings.Contains(waiting.Stderr(), "waiting for the broker") })
	s.Start()
	open()
	got := waiting.Wait()
	if text := strings.Join(strings.Fields(got.Stdout), " "); got.Code != 1 ||
		!strings.Contains(text, "4: 2 succeeded, 2 failed") || !strings.Contains(text, "2 failed my sweep/1 exit status 3: no such key") {
		t.Errorf("the wait ended with %+v", got)
	}

	submitInBulk(t, s.Broker, inBatch("good", 0, "true"))
	s.run("batch good --wait --json", 0, `"total":1,"queued":0,"running":0,"succeeded":1,"failed":0,"cancelled":0`)
}

func TestResultsAndFilesOfABatch(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	s.StartWorker("w")
	row := func(json string) string { return "meta.eb.row=" + json }
	submitInBulk(t, s.Broker,
		inBatch("b", 10, `printf 'a,"b"\nž\n'; echo ten > "$EVALBROKER_OUTPUT/f"`, row(`{"seed": "007", "state": "CA"}`)),
		inBatch("b", 2, `echo '=1+1'; echo two > "$EVALBROKER_OUTPUT/f"`, row(`{"seed": "@SUM(A1)", "rate": -0.5}`)),
		inBatch("b", 3, `echo -3; seq 60 >&2; echo fatal >&2; exit 4`),
		inBatch("other", 0, "true"))
	awaitBatchEnd(t, s.Broker, "b")
	submitInBulk(t, s.Broker, inBatch("b", 11, "true", "meta.delay=1h"))

	columns := csvColumns(t, s.run("results --batch b --csv", 0))
	for name, want := range map[string][]string{
		"id":        {"b/2", "b/3", "b/10", "b/11"},
		"seed":      {"'@SUM(A1)", "", "007", ""},
		"rate":      {"-0.5", "", "", ""},
		"row.state": {"", "", "CA", ""},
		"state":     {"succeeded", "failed", "succeeded", "queued"},
		"result":    {"'=1+1", "-3", "a,\"b\"\nž", ""},
		"exit_code": {"0", "4", "0", ""},

		"peak_memory": {"", "", "", ""}, // These jobs are smaller than their keeper.
	} {
		if !slices.Equal(columns[name], want) {
			t.Errorf("the column %s is %q, want %q", name, columns[name], want)
		}
	}
	for _, name := range []string{"finished_at", "waited_seconds", "ran_seconds", "cpu_seconds"} {
		if cells := columns[name]; len(cells) != 4 || cells[0] == "" || cells[3] != "" {
			t.Errorf("the column %s is %q", name, cells)
		}
	}
	s.run("results --batch b --json", 0, `\A\{"id":"b/2","index":2,"seed":"@SUM\(A1\)","rate":-0.5,"row.state":null,"state":"succeeded","result":"=1\+1\\n"`)
	s.run("results --batch b --state failed", 0, `\AID +INDEX +STATE .*\nb/3 +3 +failed +4 .* exit status 4: .*fatal +-\n\z`)
	s.run("jobs --batch b --state failed", 0, `exit status 4: .*fatal$`)
	s.run("results --batch none", 3, "No batch")
	s.run("results --batch=", 2, "--batch is empty")

	dir := t.TempDir()
	s.run("fetch --batch b "+dir, 0, "2 fetched, 0 there already", "1 job has not finished")
	must(t, os.RemoveAll(filepath.Join(dir, "2")))
	s.run("fetch --batch b "+dir, 0, "1 fetched, 1 there already")
	for folder, want := range map[string]string{"2": "two\n", "10": "ten\n"} {
		if got, err := os.ReadFile(filepath.Join(dir, folder, "f")); string(got) != want {
			t.Errorf("the folder %s has %q: %v", folder, got, err)
		}
	}
}

func TestChangesCountFirstAndSayWhatElseEnded(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	s.StartWorker("w")
	s.run("pause", 0)
	submitInBulk(t, s.Broker, inBatch("b", 0, "true"), inBatch("b", 1, "true", "meta.after=b/0"))
	submitOverHTTP(t, s.Broker, "nested", "true", "meta.parent=b/0")
	submitOverHTTP(t, s.Broker, "test", "true", "meta.after=b/0", "meta.after=b/1")
	submitOverHTTP(t, s.Broker, "score", "true", "meta.after=test")
	submitOverHTTP(t, s.Broker, "clean", "true", "meta.eb.after_any=score")
	priorityOf := func(id string) int { return awaitJobState(t, s.Broker, id, protocol.Queued).Priority }

	s.run("priority --batch b 5 --dry-run", 0, "^would give priority 5 to 2 jobs$")
	if got := priorityOf("b/0"); got != 0 {
		t.Errorf("a dry run gave the priority %d", got)
	}
	s.run("priority --batch b 5", 0, "^gave priority 5 to 2 jobs$")
	s.run("cancel --batch b --dry-run", 0, "^would cancel 2 jobs$", "would also fail 2 dependants$", "would also cancel 1 nested job$")
	s.run("cancel test test none --dry-run", 4, "^would cancel 1 job$", "would also fail 1 dependant$", `would skip 1.*"none" is unknown`)
	s.run("jobs --state queued --count", 0, "^6$")
	s.run("cancel --batch b", 0, "^cancelled 2 jobs$", "also failed 2 dependants$", "also cancelled 1 nested job$")
	awaitJobState(t, s.Broker, "score", protocol.Failed)
	s.run("jobs --state failed --count", 0, "^2$")
	s.run("jobs --state cancelled --count", 0, "^3$")

	s.run("retry --batch b --dry-run", 0, "^would retry 2 jobs$")
	s.run("retry b/0 b/1 --dependants --dry-run", 0, "^would retry 4 jobs$")
	s.run("retry test", 4, "retry that one first")
	s.run("retry b/0 --dependants", 0, "^retried 4 jobs$")
	if got := priorityOf("b/1"); got != 5 {
		t.Errorf("a retry made the priority %d", got)
	}
	s.run("cancel test", 0, "^test is cancelled$", "also failed 1 dependant$")
	awaitJobState(t, s.Broker, "score", protocol.Failed)
	s.run("retry --id test --dependants --priority 9", 0, "^retried 2 jobs$")
	if got := priorityOf("score"); got != 9 {
		t.Errorf("a retry with --priority 9 made it %d", got)
	}
	s.run("resume", 0)
	if job := awaitJobState(t, s.Broker, "score", protocol.Succeeded); len(job.Earlier) != 2 {
		t.Errorf("its earlier runs are %+v", job.Earlier)
	}
	s.run("cancel --batch b", 0, "^cancelled 0 jobs$")
	for _, command := range []string{"cancel", "retry", "priority 5"} {
		s.run(command+" --batch bb", 3, `No batch has the name "bb"`)
	}
	s.run("batch b --json", 0, `"total":2,.*"succeeded":2,"failed":0,"cancelled":0`)
}

// The jobs fill several steps of a list, and live and finished ones alternate.
func TestListsJoinLiveAndFinishedJobs(t *testing.T) {
	t.Parallel()
	t.Run("bolt", func(t *testing.T) {
		t.Parallel()
		listLiveAndFinishedJobs(t, "")
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		listLiveAndFinishedJobs(t, fmt.Sprintf("store: {engine: postgres, url: %q}\n", pgtest.Start(t).NewDatabase(t)))
	})
}

func listLiveAndFinishedJobs(t *testing.T, yaml string) {
	s := operatorShell{StartBroker(t, yaml+"log: {level: warn}\n"), t}
	s.StartWorker("w")
	s.run("pause", 0)
	const total = 620
	var jobs []api.Submission
	var newestFirst []string
	for i := range total {
		jobs = append(jobs, inBatch("b", i, "true", fmt.Sprint("meta.third=", i%3)))
		newestFirst = slices.Insert(newestFirst, 0, jobs[i].ID)
	}
	submitInBulk(t, s.Broker, jobs...)
	s.run("cancel --header meta.third=1", 0, "^cancelled 207 jobs$")
	between := time.Now().UTC().Format(time.RFC3339Nano)
	s.run("cancel b/0", 0)
	s.run("retry b/1", 0)
	newestFirst = append([]string{"b/1"}, slices.Delete(newestFirst, total-2, total-1)...)

	h := newHTTPRig(t, s.Broker)
	list := func(query string) (ids []string) {
		for page := (api.JobPage{}); ids == nil || page.Next != ""; {
			page = fromJSON[api.JobPage](t, h.do("GET jobs?"+query+"&cursor="+page.Next, "", 200))
			for _, job := range page.Jobs {
				ids = append(ids, job.ID)
			}
			if ids == nil {
				t.Fatalf("%s lists nothing", query)
			}
		}
		return ids
	}
	for _, query := range []string{"limit=97", "limit=300&batch=b"} {
		if got := list(query); !slices.Equal(got, newestFirst) {
			t.Errorf("%s lists %d jobs: %q", query, len(got), got)
		}
	}
	if got := list("limit=50&order=outcome"); len(got) != 207 || got[0] != "b/0" || len(slices.Compact(slices.Sorted(slices.Values(got)))) != 207 {
		t.Errorf("by outcome, the jobs are %q", got)
	}
	s.run("jobs --order outcome --since "+between, 0, `\AID .*\nb/0 +cancelled .*\n\z`)
	for filter, want := range map[string]int{
		"--batch b": total, "--id b/*": total, "--state cancelled": 207, "--batch b --state queued": 413,
		"--since " + between: 2, "--state cancelled --until " + between: 206, "--batch none": 0,
	} {
		s.run("jobs --count "+filter, 0, fmt.Sprintf("^%d$", want))
	}
	if ids := csvColumns(t, s.run("results --batch b --csv", 0))["id"]; len(ids) != total || ids[1] != "b/1" || ids[total-1] != "b/619" {
		t.Errorf("the results have %d rows: %q", len(ids), ids)
	}
	s.run("retry --batch b", 0, "^retried 207 jobs$")

	// While jobs move to the archive, each is counted once and has one row.
	var cancelling sync.WaitGroup
	defer cancelling.Wait()
	cancelling.Go(func() {
		for digit := range 10 {
			if _, err := s.API().CancelAll(Context(t), api.Filter{ID: fmt.Sprint("*", digit)}, ""); err != nil {
				t.Error(err)
			}
		}
	})
	Eventually(t, "all to be cancelled", func() bool {
		ids := csvColumns(t, string(h.do("GET results?batch=b&format=csv", "", 200)))["id"]
		batch, err := s.API().Batch(Context(t), "b")
		if must(t, err); batch.Total != total || len(ids) != total || len(slices.Compact(ids)) != total || slices.Contains(ids, "") {
			t.Fatalf("the batch is %+v, and its results have %d rows", batch, len(ids))
		}
		return batch.Cancelled == total
	})
}

func TestABatchSaysWhatIsForgotten(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, "history: {max_jobs: 2}\n"), t}
	s.StartWorker("w")
	submitInBulk(t, s.Broker, inBatch("b", 0, "true"), inBatch("b", 1, "true"), inBatch("b", 2, "true"))
	Eventually(t, "the history to forget a job", func() bool { return awaitBatchEnd(t, s.Broker, "b").Forgotten == 1 })
	s.run("batch b --wait", 0, "3: 3 succeeded", "^Forgotten +1 of them")
	if ids := csvColumns(t, s.run("results --batch b --csv", 0, "has forgotten 1 job"))["id"]; len(ids) != 2 {
		t.Errorf("the results have the jobs %q", ids)
	}
}

func TestReportsThatWaitForAnAddressAreDiscarded(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	f.Refuse(500)
	s := operatorShell{StartBroker(t, f.YAML()), t}
	s.StartWorker("w")
	submitInBulk(t, s.Broker, inBatch("b", 0, "true"), inBatch("b", 1, "true"))
	awaitBatchEnd(t, s.Broker, "b")
	s.run("discard --all", 0, "^discarded 0 reports$")

	s.Kill()
	must(t, os.WriteFile(s.ConfigFile, nil, 0o600))
	s.Start()
	s.run("discard --all --dry-run", 0, "^would discard 2 reports$")
	s.run("replay --all", 0, "^replayed 0 reports$")
	s.run("reports", 0, `b/0 .* waiting +frontend +notifier.address is not set`)
	s.run("discard --all", 0, "^discarded 2 reports$")
	s.Restart()
	s.run("reports --json", 0, `"reports":\[\]`)
}

func TestJobsThatFailWithTheirPredecessorsAreOneGroup(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	s.StartWorker("w")
	s.run("pause", 0)
	submitInBulk(t, s.Broker, inBatch("b", 0, "exit 3"), inBatch("b", 1, "true", "meta.after=b/0"), inBatch("b", 2, "true", "meta.after=b/1"),
		inBatch("c", 0, "true", "meta.after=b/0"), inBatch("c", 1, "true", "meta.after=b/0"))
	s.run("resume", 0)
	s.run("batch b --wait", 1, `^2 +failed +b/1 +A job that this one comes after did not succeed\.$`, `^1 +failed +b/0 +exit status 3$`)
	s.run("batch c --wait", 1, `^2 +failed +c/0 +The job "b/0", which this one comes after, failed\.$`)
}
