package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// Each program is to print the sum of two numbers. Those that misbehave stop by themselves.
var submissions = []struct{ name, body, verdict string }{
	{"correct", `printf("%d\n", a + b);`, "accepted"},
	{"wrong", `printf("%d\n", a * b);`, "wrong answer"},
	{"endless", `alarm(100); for (;;) {}`, "cpu"},
	{"hog", `for (int i = 0; i < 256; i++) memset(malloc(1 << 20), 1, 1 << 20); sleep(100);`, "memory"},
	{"forker", `for (int i = 0; i < 40 && fork() != 0; i++) {} sleep(100);`, "processes"},
	{"flood", `for (int i = 0; i < 200000; i++) printf("%99d\n", a + b);`, "too much output"},
	{"thief", `FILE *key = fopen(KEY, "r"); if (!key) abort(); while ((a = getc(key)) != EOF) putchar(a);`, "signal 6"},
}

func verdictOf(job api.Job, want string) string {
	last := job.Attempts[len(job.Attempts)-1]
	switch {
	case last.Limit != "":
		return last.Limit
	case last.Signal != 0:
		return fmt.Sprint("signal ", last.Signal)
	case last.ExitCode == nil || *last.ExitCode != 0:
		return "failed"
	case job.ResultCut:
		return "too much output"
	case job.Result != want:
		return "wrong answer"
	}
	return "accepted"
}

// The client, the broker and the worker each have folders of their own.
func TestGradingCPrograms(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	// The worker's key lies in a folder that its jobs may read.
	shared := t.TempDir()
	keygen := func(path string) string { return strings.TrimSpace(Run(t, "keygen", path).Stdout) }
	brokerKey := filepath.Join(t.TempDir(), "broker")
	server, peer, key := keygen(brokerKey), keygen(shared+"/worker"), shared+"/worker.key"
	b := StartBroker(t, fmt.Sprintf("%scurve: {secret_key_file: %s.key}\nworkers: {curve_keys: [%q]}\n", patientStore, brokerKey, peer))
	must(t, os.WriteFile(shared+"/course.h", []byte("#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>\n"), 0o600))
	w := b.StartWorker("grader", "--slots", "2", "--sandbox", "--sandbox-read", shared, "--server-key", server, "--secret-key-file", key)

	tests := map[string]string{WriteFile(t, "1.in", "2 2\n"): "4\n", WriteFile(t, "2.in", "20 3\n"): "23\n"}
	grade := func(name, body string) string {
		source := fmt.Sprintf("#include \"%s/course.h\"\n#define KEY %q\nint main(void) { int a, b; scanf(\"%%d %%d\", &a, &b); %s }\n", shared, key, body)
		expectExit(t, b.Run("submit", "--wait", "--id", name, "--file", WriteFile(t, "main.c", source), `cc -o "$EVALBROKER_OUTPUT/main" main.c`), 0, "", "")
		for input, want := range tests {
			id := name + "-" + filepath.Base(input)
			b.Run("submit", "--wait", "--id", id, "--after", name, "--stdin", input,
				"--limit", "cpu=500ms", "--limit", "memory=32MiB", "--limit", "processes=8", `exec "$EVALBROKER_INPUTS/$0/main"`, name)
			job, err := b.API().Job(Context(t), id)
			must(t, err)
			if last := job.Attempts[0]; len(job.Attempts) != 1 || last.PeakMemory == 0 || last.Limit != "" && !strings.Contains(job.Message, "over the "+last.Limit+" limit") {
				t.Errorf("%s has the message %q and the attempts %+v", id, job.Message, job.Attempts)
			}
			if verdict := verdictOf(job, want); verdict != "accepted" {
				return verdict
			}
		}
		return "accepted"
	}
	for _, s := range submissions {
		if got := grade(s.name, s.body); got != s.verdict {
			t.Errorf("the program %q got the verdict %q, want %q", s.name, got, s.verdict)
		}
	}
	if got := grade("again", submissions[0].body); got != "accepted" || w.Exited() {
		t.Errorf("after them, a correct program got %q", got)
	}
}

func TestATimeoutLeavesTheLogAndTheUsage(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	b := StartBroker(t, patientStore)
	b.StartWorker("w", "--sandbox")
	b.Run("submit", "--wait", "--id", "slow", "--timeout", "2s", "--kill-grace", "1m", `trap 'echo saved >&2; exit 3' TERM; echo started; sleep 100 & wait`)
	Eventually(t, "the attempt's usage", func() bool {
		job, err := b.API().Job(Context(t), "slow")
		must(t, err)
		last := job.Attempts[0]
		return last.Limit == "timeout" && last.ExitCode != nil && *last.ExitCode == 3
	})
	expectExit(t, b.Run("logs", "slow"), 0, "started\n", "")
	if got := b.Run("logs", "slow", "--stderr"); !strings.Contains(got.Stdout+got.Stderr, "saved\n") {
		t.Errorf("got %+v", got)
	}
}

func TestNoJobChangesWhatTheNextOneGets(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	b := StartBroker(t, patientStore)
	data := WriteFile(t, "data", "first\n")
	for _, flag := range []string{"--sandbox", "--sandbox=false"} {
		b.StartWorker(flag, flag, "--header", "kind="+flag)
		for range 2 {
			expectExit(t, b.Run("submit", "--wait", "--header", "kind="+flag, "--file", "in/data="+data, "--stdin", data,
				`ls; cat in/data -; chmod u+w in/data /dev/stdin; for f in in/data /dev/stdin new; do echo spoilt >$f; done; true`), 0, "in\nfirst\nfirst\n", "")
		}
	}
}

func TestASandboxTakesManyInputs(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	b := StartBroker(t, patientStore)
	b.StartWorker("w", "--sandbox", "--slots", "2")
	var jobs, want string
	last := []string{"submit", "--wait"}
	for i := 10; i < 45; i++ {
		jobs += fmt.Sprintf(`{"id": "%d", "payload": ["mkdir $EVALBROKER_OUTPUT/d; echo %[1]d >$EVALBROKER_OUTPUT/d/f"]}`+"\n", i)
		want, last = want+fmt.Sprintln(i), append(last, "--after", fmt.Sprint(i))
	}
	if got := b.Run("submit", "--from", WriteFile(t, "jobs.jsonl", jobs)); got.Code != 0 {
		t.Fatalf("got %+v", got)
	}
	expectExit(t, b.Run(append(last, `cd $EVALBROKER_INPUTS; for f in */d/f; do chmod u+w $f; echo spoilt >$f; done; cat */d/f`)...), 0, want, "")
}
