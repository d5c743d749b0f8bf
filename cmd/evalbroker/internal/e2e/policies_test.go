package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

func TestEachPolicySaysWhyItWaitsAcrossARestart(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w", "--slots", "2")
	gate, open := newGate(t)
	jobs := WriteFile(t, "jobs.jsonl", `
		{"id": "holder", "concurrency": "deploy=1", "tenant": "a", "payload": ["`+gate+`"]}
		{"id": "next", "concurrency": "deploy=1", "tenant": "b", "payload": ["true"]}
		{"id": "later", "at": "2100-01-01T00:00:00Z"}
		{"id": "flaky", "retries": 1, "backoff": "1h", "retry_on": [7], "payload": ["exit 7"]}
		{"id": "red", "retries": 1, "backoff": "1h", "retry_on": [7], "payload": ["exit 8"]}
		{"id": "gpu", "headers": ["gpu=yes"], "wait_for_worker": "1h", "payload": ["true"]}
		{"id": "merge", "after_any": ["next", "later", "red"], "payload": ["cat $EVALBROKER_ENDINGS"]}`)
	if got := b.Run("submit", "--from", jobs); got.Code != 0 {
		t.Fatalf("submit gave %+v", got)
	}
	awaitJobState(t, b, "red", protocol.Failed)
	expectReasons := func() {
		for id, reason := range map[string]string{
			"next": "concurrency key", "later": "no sooner than 2100-01-01", "flaky": "backs off", "gpu": "wait_for_worker", "merge": "2 of the jobs",
		} {
			Eventually(t, id+" to say "+reason, func() bool { return strings.Contains(b.Run("job", id).Stdout, reason) })
		}
	}
	expectReasons()
	b.Restart()
	expectReasons()

	open()
	_, err := b.API().Cancel(Context(t), "later", "")
	must(t, err)
	endings := fromJSON[map[string]string](t, awaitJobState(t, b, "merge", protocol.Succeeded).Result)
	if len(endings) != 3 || endings["next"] != "succeeded" || endings["later"] != "cancelled" || endings["red"] != "failed" {
		t.Errorf("the merge saw %v", endings)
	}
	if got := b.Run("worker", "--broker", b.Workers, "--header", "gpu=yes", "--idle-timeout", "1s", "--", "sh", "-c"); got.Code != 0 {
		t.Errorf("the idle worker gave %+v", got)
	}
	awaitJobState(t, b, "gpu", protocol.Succeeded)
}

func TestRetriesOnceAndRebuild(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+"workers: {grace: 200ms}")
	holder := b.StartWorker("holder")
	const thirdTime = `echo $EVALBROKER_ATTEMPT; [ $EVALBROKER_ATTEMPT = 3 ]`
	expectExit(t, b.Run("submit", "--wait", "--retries", "5", "--backoff", "10ms", thirdTime), 0, "3\n", "")
	expectExit(t, b.Run("submit", "--wait", "--retries", "1", thirdTime), 1, "2\n", "exit status 1")
	expectExit(t, b.Run("submit", "--wait", "--retries", "5", "--retry-on", "timeout,7", thirdTime), 1, "1\n", "exit status 1")

	runs := filepath.Join(t.TempDir(), "runs")
	build := []string{"submit", "--wait", "--id", "build", "--once", "--rebuild", "--at", "now",
		`echo $EVALBROKER_JOB_ID | tee -a "$0" > $EVALBROKER_OUTPUT/f; cat "$0"`, runs}
	expectExit(t, b.Run(build...), 0, "build\n", "")
	expectExit(t, b.Run(build...), 0, "build\n", "")

	holder.Kill()
	b.AwaitStat("worker-count", 0)
	b.StartWorker("other")
	expectExit(t, b.Run("submit", "--wait", "--after", "build", "cat $EVALBROKER_INPUTS/build/f"), 0, "build\n", "")
	ran, err := os.ReadFile(runs)
	if first := awaitJobState(t, b, "build", protocol.Succeeded).Result; err != nil || string(ran) != "build\nbuild\n" || first != "build\n" {
		t.Errorf("the runs were %q, and the result is %q: %v", ran, first, err)
	}
}
