package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

func pipelineFile(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("../../../../testdata/pipeline", name))
	must(t, err)
	return path
}

// startStage starts the example's worker for a role. Its jobs first wait for the gate.
func (d jobDesk) startStage(role, gate string) *Process {
	return d.StartWorker(role, "--header", "role="+role, "--", "sh", "-c", gate+`; exec "$0" "$@"`, pipelineFile(d.t, "step.sh"))
}

func (d jobDesk) submitExample(flags ...string) {
	d.t.Helper()
	if got := d.Run(append([]string{"submit", "--from", pipelineFile(d.t, "jobs.jsonl")}, flags...)...); got.Code != 0 {
		d.t.Fatalf("submit: %+v", got)
	}
}

func (d jobDesk) expectNoCountedAttempts(ids ...string) {
	d.t.Helper()
	for _, id := range ids {
		for _, attempt := range d.job(id).Attempts {
			if attempt.Counted {
				d.t.Errorf("%s was charged for %+v", id, attempt)
			}
		}
	}
}

func TestThePipelinePageShowsTheExample(t *testing.T) {
	page, err := os.ReadFile(pipelineFile(t, "../../docs/pipelines.md"))
	must(t, err)
	for _, name := range []string{"jobs.jsonl", "step.sh"} {
		text, err := os.ReadFile(pipelineFile(t, name))
		if must(t, err); !strings.Contains(string(page), string(text)) {
			t.Errorf("docs/pipelines.md does not show %s as it is", name)
		}
	}
}

func TestThePipelineSurvivesAKilledBroker(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	compile, openCompile := newGate(t)
	test, openTest := newGate(t)
	d.startStage("build", compile)
	d.startStage("test", test)
	d.startStage("score", "true")
	d.submitExample()
	d.await("compile", protocol.Running)
	d.Restart()
	openCompile()
	d.await("test-1", protocol.Running)
	d.Kill()
	openTest()
	d.Start()
	if job := d.expect("score", protocol.Succeeded, "2 of 3"); job.Worker != "score" {
		t.Errorf("the score came from %s", job.Worker)
	}
	d.expectNoCountedAttempts("compile", "test-1", "test-2", "test-3", "score")
}

// compileAndKill runs the example up to its tests, and kills the worker that compiled.
func (d jobDesk) compileAndKill(flags ...string) {
	d.t.Helper()
	builder := d.startStage("build", "true")
	d.startStage("test", "true")
	d.startStage("score", "true")
	d.Run("drain", "test") // so a copy goes to the third worker
	d.submitExample(flags...)
	d.expect("compile", protocol.Succeeded, "")
	builder.Kill()
	d.Run("resume", "test")
}

func TestThePipelineWithTwoCopiesSurvivesAKilledProducer(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.compileAndKill("--copies", "2")
	d.expect("score", protocol.Succeeded, "2 of 3")
	d.expectNoCountedAttempts("test-1", "test-2", "test-3")
}

func TestDependantsOfALostOutputFailAfterTheGrace(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "workers: {grace: 1s}")
	d.compileAndKill()
	for _, id := range []string{"test-1", "test-2", "test-3"} {
		d.expect(id, protocol.Failed, `No worker with the output of "compile" came back within 1s`)
		d.expectNoCountedAttempts(id)
	}
	d.expect("score", protocol.Failed, "which this one comes after, failed")
}

func TestOutputsAreAnnouncedAgainAfterAWorkersRestart(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.compileAndKill()
	d.awaitReason("test-3", "No connected worker holds")
	d.startStage("build", "true")
	d.expect("score", protocol.Succeeded, "2 of 3")
	d.expectNoCountedAttempts("test-1", "test-2", "test-3")
}

func (d jobDesk) storedCopy(worker, id string) string {
	return filepath.Join(d.workDirs, worker, "evalbroker-outputs", d.job(id).Output.Sum)
}

func TestACorruptedCopyIsDetectedAndAnotherUsed(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.StartWorker("a", "--header", "name=a")
	second := d.StartWorker("b")
	d.submit("make", `echo precious > "$EVALBROKER_OUTPUT/file"`, "name=a", "meta.copies=2")
	d.expect("make", protocol.Succeeded, "")
	corrupt := func(worker string) {
		archive, err := os.ReadFile(d.storedCopy(worker, "make"))
		must(t, err)
		must(t, os.WriteFile(d.storedCopy(worker, "make"), []byte(strings.Replace(string(archive), "precious", "poisoned", 1)), 0o600))
	}
	const read = `cat "$EVALBROKER_INPUTS/make/file"`
	corrupt("a")
	d.submit("local", read, "name=a", "meta.after=make")
	d.expect("local", protocol.Succeeded, "precious")

	// With no good copy in reach, the bad one is all that the third worker can try.
	corrupt("a")
	second.Stop()
	d.StartWorker("c", "--header", "name=c")
	d.submit("remote", read, "name=c", "meta.after=make")
	Eventually(t, "the bad copy to be dropped", func() bool { return len(d.job("make").Holders) == 0 })
	d.StartWorker("b")
	d.expect("remote", protocol.Succeeded, "precious")
	d.expectNoCountedAttempts("local", "remote")
}

func TestADependantRunsWhereItsInputIsAndKeepsIt(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "outputs: {retention: 1ms}")
	for _, name := range []string{"a", "b", "c"} {
		d.StartWorker(name)
	}
	gate, open := newGate(t)
	d.pause(true)
	d.submit("make", `echo kept > "$EVALBROKER_OUTPUT/file"`)
	d.submit("slow", gate)
	d.submit("use", `cat "$EVALBROKER_INPUTS/make/file"`, "meta.after=make", "meta.after=slow")
	d.pause(false)
	producer := d.expect("make", protocol.Succeeded, "").Worker
	stored := d.storedCopy(producer, "make")
	d.submit("turn", "true") // so that the holder's turn is not next
	d.expect("turn", protocol.Succeeded, "")
	d.submit("again", "true")
	d.expect("again", protocol.Succeeded, "")
	open()
	if job := d.expect("use", protocol.Succeeded, "kept"); job.Worker != producer {
		t.Errorf("the job ran on %s, and its input was on %s", job.Worker, producer)
	}
	Eventually(t, "the output to be deleted", func() bool {
		_, err := os.Stat(stored)
		return os.IsNotExist(err)
	})
	d.expectRejection("outputs.retention", "meta.after=make")
}

func TestDependenciesWithReCodExWorkers(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	d := startJobDesk(t, f.YAML())
	w, ends := d.startHeldWorker("w")
	d.expectRejection(`"nobody", which the broker does not know`, "meta.after=nobody")
	d.submit("a", "")
	d.submit("b", "", "meta.after=a")
	d.submit("c", "", "meta.after=a", "meta.after=b", "meta.priority=9")
	d.submit("d", "", "meta.after=c")
	Eventually(t, "the first job to start", func() bool { return len(w.Ran()) == 1 })
	d.Restart()
	Eventually(t, "the worker to claim its job", func() bool {
		workers, _ := d.API().WorkersNamed(Context(t), "w")
		return len(workers) == 1 && len(workers[0].Running) == 1
	})
	ends <- protocol.StatusOK
	f.Await("a")
	ends <- protocol.StatusFailed
	for id, cause := range map[string]string{"c": `"b"`, "d": `"c"`} {
		if report := f.Await(id); report.Status != "FAILED" || !strings.Contains(report.Message, cause) {
			t.Errorf("the report is %+v, want a failure that names %s", report, cause)
		}
	}
	if got := w.Ran(); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the worker ran %q", got)
	}
}

func TestNestedJobsFinishOnOneSlotAcrossAKilledBroker(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "scheduling: {tenants: [{name: course, max_running: 1}]}")
	d.StartWorker("w", "--resource", "cpu=1")
	gate, open := newGate(t)
	d.pause(true)
	for _, id := range []string{"1", "2"} {
		script := fmt.Sprintf(`echo "<$(evalbroker submit --wait --id child-%s --needs cpu=1 "%s; echo inner")>"`, id, gate)
		d.submit("parent-"+id, script, "meta.needs.cpu=1", "meta.tenant=course", "meta.priority=3")
	}
	d.pause(false)
	if child := d.await("child-1", protocol.Running); child.Parent != "parent-1" || child.Tenant != "course" || child.Priority != 4 {
		t.Errorf("the child is %+v", child)
	}
	d.Restart()
	open()
	d.expect("parent-1", protocol.Succeeded, "<inner>")
	d.expect("parent-2", protocol.Succeeded, "<inner>")
	d.expectNoCountedAttempts("parent-1", "child-1", "parent-2", "child-2")
}

func TestCancellingAParentCancelsWhatItWaitsFor(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.StartWorker("w")
	script, started, gone := newLastingJob(t)
	child := "evalbroker submit --wait --id grandchild 'sh " + WriteFile(t, "grandchild", script) + "'"
	d.submit("parent", "evalbroker submit --wait --id child 'sh "+WriteFile(t, "child", child)+"'")
	started()
	d.cancel("parent")
	d.expect("child", protocol.Cancelled, `"parent"`)
	d.expect("grandchild", protocol.Cancelled, `"child"`)
	gone()
	d.submit("next", "true")
	d.expect("next", protocol.Succeeded, "")
}

func TestANestedJobFindsTheBrokerWithNoVariable(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	Start(t, Command(t, "worker", "--broker", d.Workers, "--", "sh", "-c"))
	d.AwaitStat("worker-count", 1)
	// The test comes first, so that a failure sends nothing to the default port.
	d.submit("parent", `test "$EVALBROKER_BROKER" = `+d.Clients+` && evalbroker submit --wait "echo inner"`)
	d.expect("parent", protocol.Succeeded, "inner")
}

func TestARetryByFilterRunsAPipelineWhoseFirstJobFailedLast(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.StartWorker("w")
	mended := WriteFile(t, "mended", "")
	d.submit("a", "test -s "+mended)
	d.submit("b", "true", "meta.after=a")
	d.submit("c", "echo last", "meta.after=b")
	d.expect("c", protocol.Failed, `"b"`)
	d.Run("retry", "a")
	d.expect("a", protocol.Failed, "")
	must(t, os.WriteFile(mended, []byte("yes"), 0o600))
	if got := d.Run("retry", "--state", "failed"); got.Code != 0 {
		t.Errorf("retry: %+v", got)
	}
	d.expect("c", protocol.Succeeded, "last")
}

func TestNestingIsBounded(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "limits: {nesting_depth: 3}")
	d.StartWorker("w")
	script := WriteFile(t, "again", `printf 'level '; evalbroker submit --wait "sh $0" 2>&1 || true`)
	d.submit("top", "sh "+script)
	if job := d.expect("top", protocol.Succeeded, "limits.nesting_depth"); strings.Count(job.Result, "level ") != 4 {
		t.Errorf("the result is %q, want a job and three levels below it", job.Result)
	}
}
