package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
	"github.com/evalbroker/evalbroker/testdata/slowlink"
)

// The job takes 12 s, which is past every timeout of the client, on a link that is too slow
// for it to wait without a sign from the broker.
func TestALargeJobCrossesASlowLinkOnce(t *testing.T) {
	t.Parallel()
	const size = 110_000
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	link := slowlink.New(t, b.Clients, 8000)
	expectExit(t, b.Run("submit", "--broker", link.Address, "--id", "j", "true", strings.Repeat("x", size)), 0, "j\n", "")
	if link.Up() > size*11/10 || link.Connections() != 2 { // The first only asks whether the ID is in use.
		t.Errorf("%d bytes crossed, on %d connections", link.Up(), link.Connections())
	}
}

// The waits are renewed twice while the outcomes cross.
func TestLargeOutcomesCrossASlowLinkOnce(t *testing.T) {
	t.Parallel()
	const jobs, size = 8, 250_000
	b := StartBroker(t, patientStore)
	b.StartWorker("w", "--slots", "4")
	link := slowlink.New(t, b.Clients, 250_000)
	c, err := client.New(client.Config{Brokers: []string{link.Address}, Detached: true})
	must(t, err)
	defer c.Close()
	job, bytes := client.Job{Payload: []string{fmt.Sprintf("yes | head -c %d", size)}}, 0
	must(t, c.SubmitAndWait(Context(t), slices.Repeat([]client.Job{job}, jobs), func(int, string, error) {},
		func(_ int, o protocol.Outcome) { bytes += len(o.Result) }))
	_, err = c.Stats(Context(t)) // Its answer comes after any second copy.
	must(t, err)
	if bytes != jobs*size || link.Down() > jobs*size+size/2 || link.Connections() != 1 {
		t.Errorf("got %d bytes of results; %d crossed, on %d connections", bytes, link.Down(), link.Connections())
	}
}

// Its done takes 6 s, and it would count as dead after 4 s of silence.
func TestAReCodExWorkerThatSendsSlowlyIsAlive(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	w := dialWire(t, slowlink.New(t, b.Workers, 20_000).Address)
	w.send("init", "g1")
	w.sync()
	runOnWire(t, b, w, "j")
	w.send("done", "j", "OK", strings.Repeat("x", 140_000))
	w.expect("pong")
	outcome, err := b.Client().Wait(Context(t), "j")
	must(t, err)
	if log := b.Stop().Stderr; outcome.State != protocol.Succeeded || strings.Contains(log, "worker died") {
		t.Errorf("the job %s, and the log is:\n%s", outcome.State, log)
	}
}

func TestAReCodExClientThatSendsSlowlyHearsNothingNew(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+patientWorkers)
	joinWire(t, b)
	c := dialWire(t, slowlink.New(t, b.Clients, 20_000).Address)
	c.send("get-runtime-stats")
	if stats := c.next(); slices.Contains(stats, "limits.frame_bytes") {
		t.Errorf("got %q", stats)
	}
	c.send("eval", "j", "", strings.Repeat("x", 90_000))
	c.expect("ack")
	c.expect("accept")
}

func TestSendersThatDoNotWaitAreAllAccepted(t *testing.T) {
	t.Parallel()
	const each = 30
	b := StartBroker(t, patientStore+patientWorkers)
	joinWire(t, b)
	senders := []wirePeer{dialWire(t, b.Clients), dialWire(t, b.Clients), dialWire(t, b.Clients)}
	payload := strings.Repeat("x", 1_000_000)
	for i := range each {
		for n, s := range senders {
			s.send("eval", fmt.Sprint(n, "-", i), "", payload)
		}
	}
	if verdict := askWire(t, b, "eval", "small", "", "x"); verdict[0] != "accept" {
		t.Errorf("the small job got %q", verdict)
	}
	for _, s := range senders {
		for range each {
			s.expect("ack")
			s.expect("accept")
		}
	}
}

func TestAFrameAboveTheLimitIsRejectedAndLogged(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	expectExit(t, b.Run("submit", "--wait", "--id", "first", "true"), 0, "", "")
	leaver := newWirePeer(t, zmq.DEALER)
	must(t, leaver.Connect(b.Clients))
	leaver.send("get-runtime-stats")
	leaver.next()
	must(t, leaver.Close())

	c := dialWire(t, b.Clients)
	c.send("eval", "first", "", strings.Repeat("x", 2<<20))
	c.send("eval", "second", "meta.after=first", "", "true")
	for _, want := range []string{"limits.frame_bytes", "first"} {
		c.expect("ack")
		if got := c.next(); got[0] != "reject" || !strings.Contains(got[1], want) {
			t.Errorf("got %q, want a reject that names %s", got, want)
		}
	}
	if log := b.Stop().Stderr; !strings.Contains(log, "limits.frame_bytes") || strings.Count(log, "malformed message") != 1 {
		t.Errorf("the log is:\n%s", log)
	}
}

func TestBulkWaitGetsOutcomesThatLeaveTheHistory(t *testing.T) {
	t.Parallel()
	const quick = 150
	b := StartBroker(t, patientStore+"history: {max_jobs: 5}\nlimits: {waiters: 20}")
	b.StartWorker("w", "--slots", "3")
	for run := range 2 { // The second time, some of the IDs have outcomes already.
		gate := t.TempDir() + "/gate"
		var file, want strings.Builder
		fmt.Fprintf(&file, `{"id": "slow", "payload": ["until [ -e '%s' ]; do sleep 0.02; done"]}`+"\n", gate)
		want.WriteString("slow\tsucceeded\n")
		for n := range quick {
			id := (n + run*(quick-3)) % quick
			fmt.Fprintf(&file, `{"id": "j%d", "payload": ["echo %d"]}`+"\n", id, run)
			fmt.Fprintf(&want, "j%d\tsucceeded\t%d\n", id, run)
		}
		fmt.Fprintf(&file, `{"id": "last", "payload": ["touch '%s'"]}`, gate)
		expectExit(t, b.Run("submit", "--wait", "--from", WriteFile(t, "jobs.jsonl", file.String())), 0, want.String()+"last\tsucceeded\n", "")
	}
}

func TestAZeroBeatsARule(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore+`scheduling: {rules: [{id: "*", options: [priority=-10, timeout=1ms, delay=1h]}]}`)
	b.StartWorker("w")
	expectExit(t, b.Run("submit", "--wait", "--id", "flags", "--priority", "0", "--timeout", "0", "--delay", "0", "sleep 0.1"), 0, "", "")
	file := WriteFile(t, "jobs.jsonl", `{"id": "file", "priority": 0, "timeout": "0s", "delay": "0", "payload": ["sleep 0.1"]}`)
	expectExit(t, b.Run("submit", "--wait", "--priority", "7", "--from", file), 0, "file\tsucceeded\n", "")
	expectExit(t, b.Run("submit", "--id", "ruled", "true"), 0, "ruled\n", "")
	for id, want := range map[string]int{"flags": 0, "file": 0, "ruled": -10} {
		if job, err := b.API().Job(Context(t), id); err != nil || job.Priority != want {
			t.Errorf("%s has the priority %d, want %d: %v", id, job.Priority, want, err)
		}
	}
}

func TestSubmitLeavesAnUnknownOptionToTheBroker(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	expectExit(t, b.Run("submit", "--header", "meta.eb.later=1", "true"), 4, "", "meta.eb.later")
}
