package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// An operatorShell runs operator commands against a broker.
type operatorShell struct {
	*Broker
	t *testing.T
}

// run splits a line at its spaces, and wants a code and output that matches each pattern.
func (s operatorShell) run(line string, code int, patterns ...string) string {
	s.t.Helper()
	got := s.Run(strings.Split(line, " ")...)
	if got.Code != code {
		s.t.Fatalf("%s: got %+v, want code %d", line, got, code)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(got.Stdout + got.Stderr) {
			s.t.Errorf("%s: nothing matches %s in\n%s%s", line, pattern, got.Stdout, got.Stderr)
		}
	}
	return got.Stdout
}

func TestOperatorManagesJobs(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	s := operatorShell{StartBroker(t, f.YAML()), t}
	s.StartWorker("w", "--header", "env=c")
	submitOverHTTP(t, s.Broker, "first", "echo compiling >&3; echo 42", "env=c")
	awaitJobState(t, s.Broker, "first", protocol.Succeeded)
	s.run("job first", 0, `^State +succeeded$`, `^Result +42$`, `^1 +w .* ok +no `, `compiling$`)

	gate, open := newGate(t)
	submitOverHTTP(t, s.Broker, "slow", gate, "env=c")
	awaitJobState(t, s.Broker, "slow", protocol.Running)
	submitOverHTTP(t, s.Broker, "a", "true", "env=c", "meta.tenant=staff")
	submitOverHTTP(t, s.Broker, "b", "true", "env=c", "meta.tenant=staff")
	submitOverHTTP(t, s.Broker, "c", "true", "meta.after=b")
	s.run("priority b 7", 0, "b has priority 7")
	s.run("priority a -7", 2, "goes after --")
	s.run("priority a -- -7", 0, "a has priority -7")
	s.run("job b", 0, `^Position +1$`, `^Estimated start +\d`, `^Workers +1 busy$`, `^Needed by +c \(queued\)$`)
	s.run("job c", 0, `^Waits for +b \(queued\)$`)
	s.run("job none", 3, "none")
	s.run("jobs --tenant staff --state QUEUED", 0, `\AID +STATE .*\na +queued .*\nb +queued .*\n\z`)
	s.run("jobs --limit 1", 0, `^c +queued`, "more jobs")
	s.run("jobs --state done", 2, "want one of")
	if page := fromJSON[api.JobPage](t, s.run("jobs --json --worker w", 0)); len(page.Jobs) != 2 {
		t.Errorf("the worker's jobs are %+v", page.Jobs)
	}
	s.run("classes", 0, `env=c\S* +2 +1 +1 `)
	s.run("tenants", 0, `^staff +1 +2 +0 `)

	s.run("cancel", 2, "either job IDs or a filter")
	s.run("cancel a --tenant staff", 2, "either job IDs or a filter")
	s.run("cancel --state queued --tenant=", 2, "--tenant is empty")
	s.run("cancel --state= --tenant staff", 2, "want one of queued, running")
	s.run("cancel none a --reason obsolete", 3, "^a is cancelled$", "none")
	if report := f.Await("a"); report.Status != "FAILED" || !strings.Contains(report.Message, "obsolete") {
		t.Errorf("the frontend got %+v", report)
	}
	s.run("cancel a", 4)
	s.run("cancel --state queued", 0, "^cancelled 2 jobs$")
	s.run("retry a", 0, "^a is queued$")
	s.run("retry --state cancelled", 0, "^retried 2 jobs$")

	s.run("pause", 0, "paused")
	s.run("freeze", 0, "frozen")
	open()
	awaitJobState(t, s.Broker, "slow", protocol.Succeeded)
	s.run("status", 0, `^State +frozen.*paused`, `^Queued +3 `, `^Workers +1 idle$`, `2 succeeded, 0 failed, 3 cancelled`)
	s.run("unfreeze", 0, "^accepting jobs, paused")
	s.run("resume", 0, "^accepting jobs, dispatching$")
	awaitJobState(t, s.Broker, "c", protocol.Succeeded)
}

func TestOperatorIsToldWhatARetrySkipped(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, "limits: {queued_jobs: 1}"), t}
	s.StartWorker("w")
	s.run("pause", 0)
	for _, id := range []string{"a", "b"} {
		submitOverHTTP(t, s.Broker, id, "true")
		s.run("cancel "+id, 0)
	}
	s.run("retry --id *", 4, "^retried 1 job$", "skipped 1.* b: .*limits.queued_jobs")
	s.run("freeze", 0)
	s.run("retry --id *", 5, "frozen")
}

func TestOperatorDrainsAndReserves(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	worker := s.StartWorker("lab/1", "--header", "env=c", "--resource", "cpu=4")
	gate, open := newGate(t)
	submitOverHTTP(t, s.Broker, "slow", gate, "meta.needs.cpu=1.5")
	awaitJobState(t, s.Broker, "slow", protocol.Running)
	s.run("workers", 0, `^lab/1 +busy +1/1 .* cpu=1.5/4 `)
	s.run("drain none", 3)
	s.run("drain lab/1", 0, `^lab/1 +draining +1/1 `)
	s.run("drain lab/1 --wait --timeout 300ms", 7, "--timeout 300ms")

	// The wait has begun once the worker drains again.
	drainAndWait := func() *Process {
		s.run("resume lab/1", 0, `^lab/1 +busy`)
		waiting := Start(t, s.Command("drain", "lab/1", "--wait", "--json"))
		Eventually(t, "the drain", func() bool { return strings.Contains(s.run("workers --state draining", 0), "lab/1") })
		return waiting
	}
	waiting := drainAndWait()
	s.run("resume lab/1", 0)
	expectExit(t, waiting.Wait(), 4, "", "was resumed")
	waiting = drainAndWait()
	open()
	if page := fromJSON[api.WorkerPage](t, waiting.Wait().Stdout); len(page.Workers) != 1 || len(page.Workers[0].Running) != 0 {
		t.Errorf("the wait ended with %+v", page)
	}
	s.run("job slow", 0, `^State +succeeded$`)
	s.run("resume lab/1", 0, `^lab/1 +idle`)

	s.run("reserve exam --needs cpu=lots", 2, "--needs")
	s.run("reserve exam --header env=cobol", 4)
	made := fromJSON[api.Reservation](t, s.run("reserve exam --header env=c --needs cpu=2 --ttl 1h --json", 0))
	s.run("reservations", 0, `^exam +lab/1 +cpu=2 `)
	s.run("workers lab/1", 0, `^Reservations +exam$`, `^Headers +env=c$`)
	s.run("renew exam stale", 4)
	s.run("renew exam "+made.Token+" --ttl 3h", 0, `^Expires .*\(in (3h0m|2h59m)\)$`)
	s.run("release exam "+made.Token, 0, "^released exam$")
	s.run("release exam "+made.Token, 3)

	worker.Stop()
	Eventually(t, "the worker to leave", func() bool { return strings.Contains(s.run("workers --state left", 0), "lab/1") })
	s.run("workers lab/1", 0, `^Departed +\d`, `^Reason +\S`)
}

func TestOperatorDrainWaitsForAWorkerThatHasNotReconnected(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	worker := s.StartWorker("w")
	gate, open := newGate(t)
	submitOverHTTP(t, s.Broker, "slow", gate)
	awaitJobState(t, s.Broker, "slow", protocol.Running)
	worker.Signal(syscall.SIGSTOP)
	s.Restart()
	s.run("drain w", 0, `^w +draining +1/\? .*not connected`)
	s.run("drain w --wait --timeout 500ms", 7)
	worker.Signal(syscall.SIGCONT)
	open()
	s.run("drain w --wait", 0, `^w +draining +0/1 `)
}

func TestOperatorSeesDrainsWhoseWorkersAreAway(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	for _, name := range []string{"a", "c", "d"} {
		worker := s.StartWorker(name)
		s.run("drain "+name, 0)
		worker.Kill()
	}
	s.Restart()
	s.StartWorker("b")
	s.StartWorker("e")
	s.run("workers --state draining", 0, `\ANAME .*\na +draining .*\nc +draining .*\nd +draining .*\n\z`)
	s.run("workers a", 0, `^Reason .*not connected`)

	h := newHTTPRig(t, s.Broker)
	for limit, want := range map[int]string{1: "a|b|c|d|e|", 2: "ab|cd|e|", 4: "abcd|e|", 5: "abcde|"} {
		got := ""
		for cursor := ""; got == "" || cursor != ""; got += "|" {
			page := fromJSON[api.WorkerPage](t, string(h.do(fmt.Sprintf("GET /api/v1/workers?limit=%d&cursor=%s", limit, cursor), "", 200)))
			for _, w := range page.Workers {
				got += w.Name
			}
			cursor = page.Next
		}
		if got != want {
			t.Errorf("pages of %d are %s, want %s", limit, got, want)
		}
	}
	s.run("resume a", 0, "^a +away ")
	s.run("workers f", 3, "may yet reconnect")
}

func TestOperatorSettlesParkedReports(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	s := operatorShell{StartBroker(t, f.YAML()), t}
	s.StartWorker("w")
	ids := parkReports(t, s.Broker, f, "dropped", "one", "rest")
	s.run("reports --parked", 0, fmt.Sprintf(`^%d +dropped +OK .* parked .*404`, ids[0]))
	s.run("replay", 2, "--all")
	s.run("replay one", 2, "not a report's number")
	s.run(fmt.Sprint("discard ", ids[0]), 0, "discarded")
	s.run(fmt.Sprint("replay ", ids[1]), 0, "replayed")
	s.run("replay --all", 0, "^replayed 1 report$")
	awaitNoPendingReports(t, s.Broker)
	s.run("reports --json", 0, `^{"reports":\[\]}$`)
	if got := f.Reports(); len(got) != 2 || f.Await("one").Status != "OK" || f.Await("rest").Status != "OK" {
		t.Errorf("the frontend got %+v", got)
	}
}

func TestOperatorShowsUsersTextAsText(t *testing.T) {
	t.Parallel()
	const text = "x\x1b[2J\a\r\u009b\u202e\x7f"
	s := operatorShell{StartBroker(t, ""), t}
	(&ReCodExWorker{Name: text, Headers: []string{"env=" + text}}).Start(t, s.Workers)
	s.AwaitStat("worker-count", 1)
	h := newHTTPRig(t, s.Broker)
	plain, asJSON := Start(t, s.Command("events")), Start(t, s.Command("events", "--json", "--topic", "jobs"))
	Eventually(t, "both streams", func() bool { return strings.Contains(string(h.do("GET /metrics", "", 200)), "event_streams 2") })
	s.run("pause", 0)
	for _, id := range []string{text, "x$(id)", "x1", "y"} {
		submitOverHTTP(t, s.Broker, id, text, "env="+text, "meta.tenant="+text)
	}

	var outputs []string
	for _, line := range []string{"jobs", "job " + text, "workers", "workers " + text, "classes", "tenants", "drain " + text} {
		outputs = append(outputs, s.run(line, 0), s.run(line+" --json", 0))
	}
	if job := fromJSON[api.Job](t, outputs[3]); job.ID != text {
		t.Errorf("JSON turned the ID into %q", job.ID)
	}
	outputs = append(outputs, s.run("cancel "+text+" --reason "+text, 0), s.Run("job", text+"none").Stderr)
	for _, stream := range []*Process{plain, asJSON} {
		Eventually(t, "the cancel's event", func() bool { return strings.Contains(stream.Stdout(), "cancelled") })
	}
	expectExit(t, plain.Stop(), 0, plain.Stdout(), "")
	s.run("__complete cancel x", 0, `\Ax1\n:4\n`)
	s.Stop()
	expectExit(t, asJSON.Wait(), 5, asJSON.Stdout(), "ended the stream")
	for _, output := range append(outputs, plain.Stdout(), asJSON.Stdout()) {
		if strings.ContainsAny(output, "\x1b\a\r\u009b\u202e\x7f") || !strings.Contains(output, "[2J") {
			t.Errorf("the text is raw or missing in %q", output)
		}
	}
}

func TestOperatorCompletesNames(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	s.StartWorker("lab-1")
	submitOverHTTP(t, s.Broker, "bad", "false")
	submitOverHTTP(t, s.Broker, "good", "true")
	awaitJobState(t, s.Broker, "good", protocol.Succeeded)
	s.run("__complete drain l", 0, `\Alab-1\n:4\n`)
	s.run("__complete drain lab-1 ", 0, `\A:4\n`)
	s.run("__complete job ", 0, `\Agood\nbad\n:4\n`)
	s.run("__complete retry ", 0, `\Abad\n:4\n`)
	s.run("__complete jobs --state ", 0, `\Aqueued\nrunning\n`)
	s.Kill()
	s.run("__complete job ", 0, `\A:4\n`)
}

func TestOperatorOverTLSWithAToken(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil) // Its certificate names 127.0.0.1.
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certFile := WriteFile(t, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	keyFile := WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	tokenFile := WriteFile(t, "token", "\ufeffs3cret\r\n")
	s := operatorShell{StartBroker(t, fmt.Sprintf("http: {token_file: %q, tls_cert: %q, tls_key: %q}", tokenFile, certFile, keyFile)), t}
	s.run("status", 5, "HTTPS")
	s.URL = strings.Replace(s.URL, "http:", "https:", 1)
	s.run("status", 6, "--ca-file")

	trusting := "status --ca-file " + certFile
	s.run(trusting, 6, "EVALBROKER_HTTP_TOKEN")
	s.run(trusting+" --token-file "+WriteFile(t, "wrong", "guess"), 6, "not the broker's")
	s.run(trusting+" --token-file "+certFile, 2, "one line")
	s.run(trusting+" --token-file "+tokenFile, 0, "^State ")
	cmd := s.Command("pause", "--ca-file", certFile)
	cmd.Env = append(cmd.Env, "EVALBROKER_HTTP_TOKEN=s3cret")
	expectExit(t, Start(t, cmd).Wait(), 0, "accepting jobs, paused (dispatching none)\n", "")

	absent := fmt.Sprint("127.0.0.1:", FreePort(t))
	s.run(trusting+" --token-file "+tokenFile+" --url "+absent+" --url "+s.URL, 0, "paused")
	s.run(trusting+" --token-file "+tokenFile+" --url "+s.URL+"/api/v1/", 0, "paused")
	s.run("status --url "+absent, 5, "--url is its HTTP port")
	s.run("status --url "+s.Clients, 2, "HTTP port")
}

func TestOperatorGivesUpOnAPortThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer silent.Close()
	s.run("status --url "+silent.Addr().String(), 5, "no answer in 5s", "--url is its HTTP port")
	// ZeroMQ's greeting and the request race, so this ends either at once or in silence.
	s.run("status --url "+strings.TrimPrefix(s.Clients, "tcp://"), 5, "--url is its HTTP port")
}

func TestOperatorBackupUnderLoadRestores(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	(&ReCodExWorker{Name: "w"}).Start(t, s.Workers)
	s.AwaitStat("worker-count", 1)
	var accepted [4]atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	id := func(source int, n int64) string { return fmt.Sprintf("j-%d-%d", source, n) }
	for source := range accepted {
		load.Go(func() {
			for n := int64(0); !stop.Load(); n = accepted[source].Add(1) {
				if _, err := s.API().Submit(t.Context(), api.Submission{ID: id(source, n), Payload: []string{"a", "b"}}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	endLoad := func() { stop.Store(true); load.Wait() }
	defer endLoad()
	Eventually(t, "some load", func() bool { return accepted[0].Load() > 50 })
	var before []string
	for source := range accepted {
		for n := range accepted[source].Load() {
			before = append(before, id(source, n))
		}
	}
	restored := NewBroker(t, "")
	file := filepath.Join(restored.StorePath, "store.db")
	s.run("backup "+file, 0, "^saved ")
	endLoad()
	s.run("backup "+file, 1, "--force")
	s.Kill()
	s.run("backup --force "+file, 5)
	if entries, err := os.ReadDir(restored.StorePath); err != nil || len(entries) != 1 {
		t.Fatalf("the backups left %v, %v", entries, err)
	}

	restored.Env = append(restored.Env, "EVALBROKER_WORKERS_GRACE=3s") // for the job that was running
	restored.Start()
	(&ReCodExWorker{Name: "w"}).Start(t, restored.Workers)
	for _, id := range before {
		awaitJobState(t, restored, id, protocol.Succeeded)
	}
}
