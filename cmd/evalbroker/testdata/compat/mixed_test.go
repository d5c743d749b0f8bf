package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/e2e"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// current is this checkout, as an [e2e.Broker.Program].
const current = ""

func released(t *testing.T) string {
	t.Helper()
	if _, err := os.Stat(*release); err != nil {
		t.Skip("the release was not built, since the git history lacks it")
	}
	return *release
}

// A fleet is a broker, with the version of its next peer in Program.
type fleet struct {
	*e2e.Broker
	t *testing.T
}

func startFleet(t *testing.T, program string) fleet {
	f := fleet{e2e.NewBroker(t, ""), t}
	f.Program = program
	f.Start()
	return f
}

// bothWays runs a test with the release's peers on this broker, and the reverse.
func bothWays(t *testing.T, test func(f fleet)) {
	old := released(t)
	t.Parallel()
	for name, v := range map[string]struct{ broker, peers string }{"new broker": {current, old}, "old broker": {old, current}} {
		t.Run(name, func(t *testing.T) {
			f := startFleet(t, v.broker)
			f.Program = v.peers
			test(f)
		})
	}
}

// expect runs a command, checks its exit code and that it prints a text, and returns its output.
func (f fleet) expect(code int, text string, args ...string) string {
	f.t.Helper()
	got := f.Run(args...)
	if got.Code != code || !strings.Contains(got.Stdout+got.Stderr, text) {
		f.t.Fatalf("%q gave %+v, want exit code %d and %q", args, got, code, text)
	}
	return got.Stdout
}

func (f fleet) await(id string, state protocol.State) (job api.Job) {
	f.t.Helper()
	ctx := e2e.Context(f.t)
	e2e.Eventually(f.t, fmt.Sprint(id, " to be ", state), func() bool {
		var err error
		job, err = f.API().Job(ctx, id)
		must(f.t, err)
		return job.State == state
	})
	return job
}

func TestJobsRun(t *testing.T) {
	bothWays(t, func(f fleet) {
		f.StartWorker("w", "--header", "env=sh", "--slots", "2")
		f.expect(0, "I am one", "submit", "--id", "one", "--header", "env=sh", "--tenant", "a", "--priority", "3", "--wait", "--",
			`echo STARTED >&3; echo I am $EVALBROKER_JOB_ID`)
		f.expect(1, "wrong", "submit", "--wait", "--", "echo wrong >&2; exit 3")
		f.expect(0, "inner", "submit", "--wait", "--", `evalbroker submit --wait -- 'echo inner'`)
		f.expect(0, "second try", "submit", "--wait", "--",
			fmt.Sprintf("mkdir %q && exit 75; echo second try", filepath.Join(f.t.TempDir(), "tried")))
		if got := f.Run("submit", "--header", "env=none", "--", "true"); got.Code == 0 {
			f.t.Errorf("a job that no worker can run: %+v", got)
		}
		var lines strings.Builder
		for i := range 50 {
			fmt.Fprintf(&lines, `{"id": "bulk-%d", "payload": ["echo %[1]d"]}`+"\n", i)
		}
		out := f.expect(0, "bulk-49\tsucceeded\t49", "submit", "--from", e2e.WriteFile(f.t, "jobs.jsonl", lines.String()), "--wait")
		if n := strings.Count(out, "\tsucceeded"); n != 50 {
			f.t.Errorf("%d of 50 jobs succeeded", n)
		}
		f.expect(0, "", "watch", "one")
	})
}

func TestOperatorCommandsWork(t *testing.T) {
	bothWays(t, func(f fleet) {
		f.StartWorker("grader")
		f.expect(0, "", "pause")
		f.expect(0, "", "submit", "--id", "held", "--tenant", "course", "--", "true")
		f.expect(0, "", "priority", "held", "7")
		if job := f.await("held", protocol.Queued); job.Priority != 7 {
			f.t.Errorf("the priority is %d", job.Priority)
		}
		for command, text := range map[string]string{
			"status": "paused", "jobs": "held", "job held": "course", "tenants": "course", "classes": "1", "workers": "grader", "reports": "",
		} {
			f.expect(0, text, strings.Fields(command)...)
			f.expect(0, text, strings.Fields(command+" --json")...)
		}
		f.expect(0, "", "cancel", "held")
		f.await("held", protocol.Cancelled)
		f.expect(0, "1 job", "retry", "--state", "cancelled", "--tenant", "course")
		f.expect(0, "1 job", "cancel", "--id", "hel*", "--reason", "again")
		f.await("held", protocol.Cancelled)
		f.expect(0, "", "resume")
		f.expect(0, "", "retry", "held")
		f.await("held", protocol.Succeeded)

		f.expect(0, "", "drain", "grader", "--wait")
		f.expect(0, "drained", "workers", "grader")
		f.expect(0, "", "resume", "grader")
		f.expect(0, "", "freeze")
		if got := f.Run("submit", "--", "true"); got.Code == 0 {
			f.t.Errorf("a frozen broker took a job: %+v", got)
		}
		f.expect(0, "", "unfreeze")
		f.expect(0, "token", "reserve", "exam", "--worker", "grader", "--json")
		f.expect(0, "exam", "reservations")

		backup := f.t.TempDir()
		f.expect(0, "", "backup", filepath.Join(backup, "store.db"))
		f.Program = current // An older program need not read a newer store.
		f.expect(0, "", "store", "check", backup)
	})
}

func TestRunningJobsAreCancelledOrOutlastARestart(t *testing.T) {
	bothWays(t, func(f fleet) {
		f.StartWorker("w")
		f.expect(0, "", "submit", "--id", "endless", "--", "sleep 600")
		f.await("endless", protocol.Running)
		f.expect(0, "", "cancel", "endless")
		f.expect(0, "", "submit", "--wait", "--", "true") // The only slot is free again.

		gate := filepath.Join(f.t.TempDir(), "gate")
		f.expect(0, "", "submit", "--id", "long", "--", fmt.Sprintf("echo STARTED >&3; until [ -e %q ]; do sleep 0.05; done", gate))
		f.await("long", protocol.Running)
		f.Program = current // For the release's broker, this is an upgrade.
		f.Restart()
		must(f.t, os.WriteFile(gate, nil, 0o600))
		f.await("long", protocol.Succeeded)
	})
}

func TestOutputsMoveBetweenOldAndNewWorkers(t *testing.T) {
	bothWays(t, func(f fleet) {
		peers := f.Program
		for name, program := range map[string]string{"old": released(f.t), "new": current} {
			f.Program = program
			f.StartWorker(name, "--header", "version="+name)
		}
		f.Program = peers
		submit := func(id, version, script string, flags ...string) {
			f.t.Helper()
			f.expect(0, "", slices.Concat([]string{"submit", "--wait", "--id", id, "--header", "version=" + version}, flags, []string{"--", script})...)
		}
		const pass = `cat "$EVALBROKER_INPUTS"/*/sub/trail >"$EVALBROKER_OUTPUT/sub/trail"; `
		step := func(middle string) string {
			return `set -e; mkdir "$EVALBROKER_OUTPUT/sub"; ` + middle + `echo $EVALBROKER_JOB_ID >>"$EVALBROKER_OUTPUT/sub/trail"`
		}
		submit("a", "old", step(""))
		submit("b", "new", step(pass), "--after", "a")
		submit("c", "old", step(pass), "--after", "b")
		submit("d", "new", step(pass), "--after", "c", "--copies", "2")
		submit("e", "old", step(pass), "--after", "d", "--copies", "2")
		for id, want := range map[string]string{"b": "a\nb\n", "e": "a\nb\nc\nd\ne\n"} {
			dir := filepath.Join(f.t.TempDir(), "fetched")
			f.expect(0, "", "fetch", id, dir)
			if got, err := os.ReadFile(filepath.Join(dir, "sub", "trail")); string(got) != want {
				f.t.Errorf("the output of %s is %q, %v", id, got, err)
			}
		}
	})
}

// In the release, a header under meta.eb. is a label like any other.
func TestStoredLabelsDoNotBecomeOptions(t *testing.T) {
	f := startFleet(t, released(t))
	t.Parallel()
	f.StartWorker("w")
	labels := map[string]string{"unknown": "meta.eb.anything=x", "unreadable": "meta.eb.priority=high", "readable": "meta.eb.priority=9"}
	f.expect(0, "", "pause")
	for id, label := range labels {
		f.expect(0, "", "submit", "--id", id, "--header", label, "--", "true")
	}
	f.Stop()
	f.Program = current
	f.Start()
	f.expect(0, "", "resume")
	check := func() {
		t.Helper()
		for id, label := range labels {
			if job := f.await(id, protocol.Succeeded); !slices.Contains(job.Headers, label) || job.Priority != 0 {
				t.Errorf("%s has the headers %q and priority %d", id, job.Headers, job.Priority)
			}
		}
	}
	check()
	f.expect(0, "", "pause")
	for id := range labels {
		f.expect(0, "", "retry", id)
		f.await(id, protocol.Queued)
	}
	f.Restart() // This broker now reads what it stored itself.
	f.expect(0, "", "resume")
	check()
}
