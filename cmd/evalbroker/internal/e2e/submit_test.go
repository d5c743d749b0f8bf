package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

// patientStore keeps a slow disk from getting a test's jobs rejected.
const patientStore = "store: {max_lag: 1m}\n"

// expectExit checks an exit code, all of standard output, and a part of standard error.
func expectExit(t *testing.T, got Result, code int, stdout, stderr string) {
	t.Helper()
	if got.Code != code || got.Stdout != stdout || !strings.Contains(got.Stderr, stderr) {
		t.Errorf("got %+v, want code %d, output %q, and %q among the errors", got, code, stdout, stderr)
	}
}

// newGate returns a shell command that blocks until open is called.
func newGate(t *testing.T) (command string, open func()) {
	path := filepath.Join(t.TempDir(), "gate")
	return fmt.Sprintf("until [ -e '%s' ]; do sleep 0.02; done", path), func() { must(t, os.WriteFile(path, nil, 0o600)) }
}

func TestSubmit(t *testing.T) {
	t.Parallel()
	frontend := StartFrontend(t)
	b := StartBroker(t, patientStore+frontend.YAML())
	b.StartWorker("w", "--header", "env=c", "--resource", "cpu=2")

	id := strings.TrimSpace(b.Run("submit", "true").Stdout)
	if report := frontend.Await(id); !strings.HasPrefix(id, "job-") || report.Status != "OK" {
		t.Errorf("the job %q was reported as %+v", id, report)
	}
	expectExit(t, b.Run("submit", "--wait", "--", `printf 'a\033\377%s' "$0"`, "--b c"), 0, "a\x1b\xff--b c", "")
	expectExit(t, b.Run("submit", "--wait", "--id", "f", "echo half; echo why >&2; exit 4"), 1, "half\n", "job f failed: ")
	expectExit(t, b.Run("submit", "--wait", "--id", "j", "--json", "echo hi"), 0, `{"id":"j","state":"succeeded","result":"hi\n"}`+"\n", "")
	expectExit(t, b.Run("submit", "--header", "env=cobol", "x"), 4, "", "No worker available for given headers: env=cobol")
	expectExit(t, b.Run("submit", "--id", "o", "--header", "env=c", "--priority", "-2", "--tenant", "t", "--timeout", "90s", "--delay", "1h",
		"--needs", "cpu=0.5", "--avoid", "a=1,2", "--prefer", "b=1", "--after", "j", "--copies", "1", "x"), 0, "o\n", "")
	job, err := b.API().Job(Context(t), "o")
	want := "env=c meta.priority=-2 meta.tenant=t meta.timeout=1m30s meta.delay=1h0m0s meta.needs.cpu=0.5 " +
		"meta.avoid=a=1,2 meta.prefer=b=1 meta.after=j meta.copies=1"
	if got := strings.Join(job.Headers, " "); err != nil || got != want {
		t.Errorf("the broker has the headers %s, %v", got, err)
	}
}

func TestSubmitRefusesBadInputBeforeItConnects(t *testing.T) {
	t.Parallel()
	nobody := NewBroker(t, "")
	cycle := WriteFile(t, "jobs.jsonl", `{"id": "a", "after": ["b"]}`+"\n"+`{"id": "b", "after": ["a"]}`)
	for want, args := range map[string][]string{
		"is not key=value":                    {"--header", "env"},
		"want a duration":                     {"--timeout", "30"},
		"--needs: option":                     {"--needs", "cpu"},
		"--id is empty":                       {"--id", ""},
		"since this is a ZeroMQ port":         {"--broker", nobody.URL},
		"needs both --server-key":             {"--server-key", "k"},
		"each line gives its own":             {"--from", cycle, "x"},
		"no such file":                        {"--from", cycle + ".missing"},
		`"a" (line 1) after "b" (line 2) aft`: {"--from", cycle},
	} {
		expectExit(t, nobody.Run(append([]string{"submit"}, args...)...), 2, "", want)
	}
	expectExit(t, nobody.Run("submit", "--connect-timeout", "100ms"), 1, "", "cannot reach a broker: "+nobody.Clients)
}

func TestSubmitWaitOutlastsTheBroker(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	gate, open := newGate(t)
	standby := fmt.Sprint("tcp://127.0.0.1:", FreePort(t))
	waiter := Start(t, b.Command("submit", "--broker", standby+","+b.Clients, "--wait", gate+"; echo survived"))
	quitter := Start(t, b.Command("submit", "--id", "q", "--delay", "1h", "--wait", "true"))
	b.AwaitStat("jobs-in-progress", 1)
	b.AwaitStat("queued-jobs", 1)
	quitter.Signal(syscall.SIGINT)
	expectExit(t, quitter.Wait(), 1, "", "job q")
	b.Restart()
	open()
	expectExit(t, waiter.Wait(), 0, "survived\n", "")
}

func TestSubmitInsideAJobLendsTheOnlySlot(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w", "--slots", "1")
	expectExit(t, b.Run("submit", "--wait", `echo "<$(evalbroker submit --wait 'echo inner')>"`), 0, "<inner>\n", "")
}

func TestSubmitFromAFile(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	cmd := b.Command("submit", "--from", "-", "--wait")
	cmd.Stdin = strings.NewReader(`{"id": "use", "after": ["make"], "payload": ["cat $EVALBROKER_INPUTS/make/f"]}
		{"id": "make", "payload": ["echo made > $EVALBROKER_OUTPUT/f"]}`)
	expectExit(t, Start(t, cmd).Wait(), 0, "make\tsucceeded\nuse\tsucceeded\tmade\n", "")

	mixed := WriteFile(t, "jobs.jsonl", `{"id": "a", "headers": ["env=cobol"]} {"id": "b\u001b", "payload": ["true"]}`)
	expectExit(t, b.Run("submit", "--from", mixed), 4,
		"a\trejected\tNo worker available for given headers: env=cobol; \nb\\x1b\taccepted\n", "1 accepted, 1 rejected")
}

func TestSubmitFromAFileLosesNothingToAKilledBroker(t *testing.T) {
	t.Parallel()
	const jobs = 3000
	b := StartBroker(t, patientStore)
	(&ReCodExWorker{}).Start(t, b.Workers)
	b.AwaitStat("worker-count", 1)
	p := Start(t, b.Command("submit", "--json", "--delay", "1h", "--from", WriteFile(t, "jobs.jsonl", strings.Repeat("{}\n", jobs))))
	Eventually(t, "the first verdict", func() bool { return p.Stdout() != "" })
	b.Restart()
	result := p.Wait()
	ids := map[string]bool{}
	for line := range strings.Lines(result.Stdout) {
		var verdict struct{ ID, State string }
		must(t, json.Unmarshal([]byte(line), &verdict))
		if verdict.State == "accepted" {
			ids[verdict.ID] = true
		}
	}
	if queued := b.Stat("queued-jobs"); result.Code != 0 || len(ids) != jobs || queued != fmt.Sprint(jobs) {
		t.Errorf("exit code %d, %d accepted, %s queued: %s", result.Code, len(ids), queued, result.Stderr)
	}
}

func TestSubmitOfAnOversizedFrameNamesTheSetting(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "limits: {frame_bytes: 4096, result_bytes: 1024}")
	got := b.Run("submit", strings.Repeat("x", 100_000))
	if got.Code != 4 || !strings.Contains(got.Stderr, "limits.frame_bytes") {
		t.Errorf("got %+v", got)
	}
}

func TestWatch(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+"workers: {ping_interval: 100, max_liveness: 600}")
	(&ReCodExWorker{Name: "old"}).Start(t, b.Workers)
	all, one := Start(t, b.Command("watch", "--heartbeats", "--json")), Start(t, b.Command("watch", "--heartbeats", "1"))
	Eventually(t, "both subscriptions", func() bool {
		return strings.Contains(all.Stdout(), `"heartbeat"`) && strings.Contains(one.Stdout(), "heartbeat workers=1")
	})
	b.Run("submit", "--wait", "--id", "12")
	b.Run("submit", "--wait", "--id", "1")
	got := one.Wait()
	if got.Code != 0 || strings.Contains(got.Stdout, "job 12") ||
		!strings.Contains(got.Stdout, "job 1 started on old\n") || !strings.Contains(got.Stdout, "job 1 succeeded") {
		t.Errorf("watch 1 gave %+v", got)
	}

	b.StartWorker("new").Stop()
	Eventually(t, "the worker to be seen leaving", func() bool { return strings.Contains(all.Stdout(), `"left"`) })
	got = all.Stop()
	seen := map[string]bool{}
	for line := range strings.Lines(got.Stdout) {
		var e protocol.Event
		must(t, json.Unmarshal([]byte(line), &e))
		seen[e.Topic()+string(e.State)] = true
	}
	if got.Code != 0 || !seen["job/12/succeeded"] || !seen["job/1/succeeded"] || !seen["worker/joined"] {
		t.Errorf("watch exited with %d after %v", got.Code, seen)
	}
}

func TestFetch(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	b.Run("submit", "--wait", "--id", "files", "cd $EVALBROKER_OUTPUT; mkdir bin; echo text > bin/run; chmod 755 bin/run")
	b.Run("submit", "--wait", "--id", "none", "true")
	dir := filepath.Join(t.TempDir(), "new")
	expectExit(t, b.Run("fetch", "files", dir), 0, "", "")
	text, err := os.ReadFile(filepath.Join(dir, "bin/run"))
	must(t, err)
	if info, err := os.Stat(filepath.Join(dir, "bin/run")); err != nil || string(text) != "text\n" || info.Mode() != 0o755 {
		t.Errorf("got %q, %v, %v", text, info, err)
	}
	expectExit(t, b.Run("fetch", "files", dir), 1, "", "exist")
	expectExit(t, b.Run("fetch", "none", t.TempDir()), 1, "", "the output of job none")
	expectExit(t, b.Run("fetch", "unknown", t.TempDir()), 1, "", "the output of job unknown")
}

func TestSubmitAndWatchOverCurve(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	public := map[string]string{}
	for _, name := range []string{"broker", "listed", "stranger"} {
		Run(t, "keygen", filepath.Join(dir, name))
		key, err := os.ReadFile(filepath.Join(dir, name+".pub"))
		must(t, err)
		public[name] = strings.TrimSpace(string(key))
	}
	b := StartBroker(t, patientStore+fmt.Sprintf("curve: {secret_key_file: %q}\nclients: {curve_keys: [%q]}\nevents: {curve_keys: [%[2]q]}",
		filepath.Join(dir, "broker.key"), public["listed"]))
	b.StartWorker("w")
	as := func(name string, args ...string) *Process {
		return Start(t, b.Command(append(args, "--server-key="+public["broker"], "--secret-key-file", filepath.Join(dir, name+".key"))...))
	}
	expectExit(t, as("listed", "submit", "--wait", "echo secret").Wait(), 0, "secret\n", "")
	watcher, stranger := as("listed", "watch", "--heartbeats"), as("stranger", "submit", "true")
	Eventually(t, "a heartbeat", func() bool { return strings.Contains(watcher.Stdout(), "heartbeat") })
	Eventually(t, "the refusal", func() bool { return strings.Contains(stranger.Stderr(), "does not admit this key") })
}
