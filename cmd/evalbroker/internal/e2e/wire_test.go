package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// patientWorkers lets a test's worker go without pings.
const patientWorkers = "workers: {max_liveness: 600}\n"

// A wirePeer sends and expects bare frames, so that it shares no code with the broker.
type wirePeer struct {
	*zmq.Socket
	t *testing.T
}

func newWirePeer(t *testing.T, kind zmq.Type) wirePeer {
	socket, err := zmq.NewSocket(kind)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	must(t, errors.Join(socket.SetLinger(0), socket.SetRcvtimeo(Patience), socket.SetSndtimeo(Patience)))
	return wirePeer{socket, t}
}

func dialWire(t *testing.T, address string) wirePeer {
	p := newWirePeer(t, zmq.DEALER)
	must(t, p.Connect(address))
	return p
}

func joinWire(t *testing.T, b *Broker, headers ...string) wirePeer {
	w := dialWire(t, b.Workers)
	w.send(append([]string{"init", "g1"}, headers...)...)
	w.sync()
	return w
}

// listenAsMonitor returns once the broker passes on progress from the worker.
func listenAsMonitor(t *testing.T, b *Broker, worker wirePeer) wirePeer {
	m := newWirePeer(t, zmq.ROUTER)
	must(t, errors.Join(m.SetIdentity("recodex-monitor"), m.SetRcvhwm(16), m.SetRcvbuf(64<<10), m.Bind(b.Monitor)))
	Eventually(t, "the broker to find the monitor", func() bool {
		worker.send("progress", "probe", "STARTED")
		_, err := m.RecvMessage(zmq.DONTWAIT)
		return err == nil
	})
	return m
}

func (p wirePeer) send(frames ...string) {
	p.t.Helper()
	_, err := p.SendMessage(frames)
	must(p.t, err)
}

func (p wirePeer) next() []string {
	p.t.Helper()
	frames, err := p.RecvMessage(0)
	must(p.t, err)
	return frames
}

func (p wirePeer) expect(want ...string) {
	p.t.Helper()
	if got := p.next(); !slices.Equal(got, want) {
		p.t.Fatalf("got %.100q, want %.100q", got, want)
	}
}

// sync returns once the broker has read all that a registered worker has sent.
func (p wirePeer) sync() {
	p.t.Helper()
	p.send("ping")
	p.expect("pong")
}

func (p wirePeer) expectProgress(want ...string) {
	p.t.Helper()
	got := p.next()[1:]
	for got[0] == "probe" {
		got = p.next()[1:]
	}
	if !slices.Equal(got, want) {
		p.t.Fatalf("the monitor got %q, want %q", got, want)
	}
}

// askWire makes a new connection for each job, as the ReCodEx API does.
func askWire(t *testing.T, b *Broker, frames ...string) (verdict []string) {
	t.Helper()
	c := dialWire(t, b.Clients)
	c.send(frames...)
	c.expect("ack")
	return c.next()
}

func runOnWire(t *testing.T, b *Broker, worker wirePeer, id string, payload ...string) {
	t.Helper()
	if verdict := askWire(t, b, append([]string{"eval", id, "hwgroup=g0|g1", "meta.user=42", ""}, payload...)...); !slices.Equal(verdict, []string{"accept"}) {
		t.Fatalf("job %s got %q", id, verdict)
	}
	worker.expect(append([]string{"eval", id}, payload...)...)
}

func TestWireTextStaysTextFromEvalToReport(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	b := StartBroker(t, patientStore+patientWorkers+f.YAML())
	w := joinWire(t, b)
	id, message := "a/b?c#d e%41", "g++ 100% & status=OK\r\nž"
	f.Refuse(http.StatusServiceUnavailable)
	runOnWire(t, b, w, id, "", "a=b", "\xff\x00\xfe", strings.Repeat("x", 70_000), "")
	w.send("done", id, "FAILED", message)
	Eventually(t, "a refused report", func() bool { return strings.Contains(b.Stderr(), "503") })
	f.Refuse(0)
	f.Await(id)
	runOnWire(t, b, w, "bare")
	w.send("done", "bare", "OK", "")
	f.Await("bare")
	if got, want := f.Reports(), []Report{{id, "FAILED", message}, {"bare", "OK", ""}}; !slices.Equal(got, want) {
		t.Errorf("the frontend got %q, want %q", got, want)
	}
}

func TestWireMonitorMayBeAbsentLateOrSlow(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+patientWorkers+"limits: {send_queue: 100}")
	w := joinWire(t, b)
	runOnWire(t, b, w, "unseen")
	w.send("progress", "unseen", "FINISHED")
	w.send("done", "unseen", "OK", "")
	b.AwaitStat("evaluated-jobs", 1)

	m := listenAsMonitor(t, b, w)
	runOnWire(t, b, w, "j")
	w.send("progress", "j", "TASK", "cc", "COMPLETED")
	w.send("done", "j", "OK", "")
	w.send("progress", "j", "FINISHED")
	m.expectProgress("j", "TASK", "cc", "COMPLETED")
	m.expectProgress("j", "FINISHED")
	if got := askWire(t, b, "eval", "k", "hwgroup=g1", "env=cobol", ""); got[1] != "No worker available for given headers: env=cobol; hwgroup=g1; " {
		t.Errorf("the verdict is %q", got)
	}
	m.expectProgress("k", "FAILED")
	m.expectProgress("k", "FINISHED")

	// The monitor reads no more, and this is well past the queues and TCP's buffers.
	for range 500 {
		w.send("progress", "flood", strings.Repeat("x", 64<<10))
	}
	w.sync()
	runOnWire(t, b, w, "after")
	w.send("done", "after", "OK", "")
	b.AwaitStat("evaluated-jobs", 3)
	if code := b.Stop().Code; code != 0 {
		t.Errorf("the broker exited with %d", code)
	}
}

func TestWireBadInputHarmsNoOne(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	b := StartBroker(t, patientStore+patientWorkers+f.YAML())
	w := joinWire(t, b, "threads=", "threads=2")
	evals := [][]string{{"eval"}, {"eval", "j"}, {"eval", "j", "env=c"}, {"eval", "", ""}, {"eval", "j", "threads=", ""}}
	for _, frames := range evals {
		if got := askWire(t, b, frames...); got[0] != "reject" || !strings.Contains(got[1], "malformed") {
			t.Errorf("%q got %q", frames, got)
		}
	}
	w.send("done", "never-sent", "OK", "")
	const rounds = 100
	garbage := [][]string{{""}, {"\x1b[2J"}, {"init"}, {"progress", "j"}}
	for _, frames := range slices.Repeat(garbage, rounds) {
		w.send(frames...)
	}
	w.sync()
	runOnWire(t, b, w, "j")
	w.send("done", "j", "OK", "")
	f.Await("j")
	overview, err := b.API().Overview(Context(t))
	must(t, err)
	if got, want := int(overview.Totals.Malformed), len(evals)+rounds*len(garbage); got != want || len(f.Reports()) != 1 {
		t.Errorf("%d messages were counted, want %d; the reports are %q", got, want, f.Reports())
	}
	log := b.Stop().Stderr
	if lines := strings.Count(log, "malformed message"); lines == 0 || lines > rounds || strings.Contains(log, "\x1b") {
		t.Errorf("%d lines about malformed messages, in:\n%s", lines, log)
	}
}

func TestWireWorkersShareOneHeartbeatAndDieInSilence(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+"workers: {ping_interval: 250, max_liveness: 8}")
	events := newWirePeer(t, zmq.SUB)
	must(t, errors.Join(events.SetSubscribe("worker/"), events.Connect(b.Events)))
	await := func(topic string, wanted func(protocol.Event) bool) {
		Eventually(t, topic, func() bool {
			var e protocol.Event
			frames := events.next()
			must(t, json.Unmarshal([]byte(frames[1]), &e))
			return frames[0] == topic && wanted(e)
		})
	}
	(&ReCodExWorker{Name: "stays"}).Start(t, b.Workers)
	doomed := (&ReCodExWorker{Name: "doomed"}).Start(t, b.Workers)
	await("worker/heartbeat", func(e protocol.Event) bool {
		return slices.Contains(e.Workers, protocol.Heartbeat{Name: "stays"}) && slices.Contains(e.Workers, protocol.Heartbeat{Name: "doomed"})
	})
	doomed.Kill()
	await("worker/died", func(e protocol.Event) bool { return e.Worker == "doomed" })
	await("worker/heartbeat", func(e protocol.Event) bool { return slices.Equal(e.Workers, []protocol.Heartbeat{{Name: "stays"}}) })
}

func TestWirePausedBrokerSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	const window = 3 * time.Second
	f := StartFrontend(t)
	b := StartBroker(t, patientStore+f.YAML()+fmt.Sprintf("workers: {ping_interval: %v, max_liveness: 10, max_request_failures: 1}", window/10))
	gate := make(chan struct{})
	w := (&ReCodExWorker{Name: "w", Do: func(ctx context.Context, _ protocol.Run) (protocol.Status, string) {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return protocol.StatusOK, ""
	}}).Start(t, b.Workers)
	Eventually(t, "the worker", func() bool { return b.Stat("worker-count") != "0" })
	askWire(t, b, "eval", "j", "")
	Eventually(t, "the job to start", func() bool { return len(w.Ran()) > 0 })
	b.Signal(syscall.SIGSTOP)
	<-time.After(window + window/4)
	b.Signal(syscall.SIGCONT)
	Eventually(t, "the pause to be noticed", func() bool { return strings.Contains(b.Stderr(), "the broker was not running") })
	b.AwaitStat("worker-count", 1) // The connections that the worker gave up have expired.
	close(gate)
	if got := f.Await("j"); got.Status != "OK" || len(w.Ran()) != 1 {
		t.Errorf("the report is %q, after the runs %q", got, w.Ran())
	}
}

func TestWireSwitchOverReportsTheOldBrokersJobs(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	b := NewBroker(t, patientStore+patientWorkers+f.YAML())
	ended, running := dialWire(t, b.Workers), dialWire(t, b.Workers)
	ended.send("done", "ended", "OK", "")
	running.send("ping")
	b.Start()
	running.expect("intro")
	running.send("init", "g1", "", "description=w", "current_job=running")
	running.send("done", "running", "FAILED", "why")
	if got := []Report{f.Await("ended"), f.Await("running")}; !slices.Equal(got, []Report{{"ended", "OK", ""}, {"running", "FAILED", "why"}}) {
		t.Errorf("the frontend got %q", got)
	}
}

func TestWatchEndsWithItsJobAndNoSooner(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+patientWorkers)
	w := joinWire(t, b)
	subscribed := func(id string, flags ...string) *Process {
		p := Start(t, b.Command(append([]string{"watch", id}, flags...)...))
		Eventually(t, "the subscription", func() bool {
			w.send("progress", id, "STARTED")
			return p.Stdout() != ""
		})
		return p
	}
	runOnWire(t, b, w, "j")
	live, interrupted := subscribed("j"), subscribed("j")
	if got := interrupted.Stop(); got.Code != 1 || !strings.Contains(got.Stderr, "interrupted") {
		t.Errorf("an interrupted watch gave %+v", got)
	}
	askWire(t, b, "eval", "j", "", "another payload")
	w.send("done", "j", "OK", "")
	if got := live.Wait(); got.Code != 0 || !strings.Contains(got.Stdout, "job j rejected") || strings.Count(got.Stdout, "job j succeeded") != 1 {
		t.Errorf("the watch of a live job gave %+v", got)
	}

	runOnWire(t, b, w, "k")
	w.send("done", "k", "FAILED", "why")
	b.AwaitStat("failed-jobs", 1)
	for id, want := range map[string]Result{"j": {Stdout: " job j succeeded\n"}, "k": {Code: 1, Stdout: " job k failed: why\n"}} {
		if got := b.Run("watch", id); got.Code != want.Code || !strings.HasSuffix(got.Stdout, want.Stdout) {
			t.Errorf("the watch of a finished job gave %+v, want %+v", got, want)
		}
	}

	unknown := Start(t, b.Command("watch", "cobol"))
	Eventually(t, "the watch of a rejected job to end", func() bool {
		_, _ = b.API().Submit(Context(t), api.Submission{ID: "cobol", Headers: []string{"env=cobol"}})
		return unknown.Exited()
	})
	if got := unknown.Wait(); got.Code != 1 || !strings.Contains(got.Stderr, "No job has the ID") {
		t.Errorf("the watch of an unknown job gave %+v", got)
	}
}
