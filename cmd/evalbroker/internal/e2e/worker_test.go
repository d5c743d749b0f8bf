package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

// A scriptedWorker is `evalbroker worker` with the test as its broker.
type scriptedWorker struct {
	*Process
	socket *zmq.Socket
	peer   string
	init   protocol.Init
	tokens protocol.Token
}

func startScriptedWorker(t testing.TB, env []string, flags ...string) *scriptedWorker {
	t.Helper()
	return startScriptedWorkerWith(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, env...) }, append(flags, "--", "sh", "-c")...)
}

// startScriptedWorkerWith lets prepare change the process. The last of args are the worker's command.
func startScriptedWorkerWith(t testing.TB, prepare func(*exec.Cmd), args ...string) *scriptedWorker {
	t.Helper()
	socket, err := zmq.NewSocket(zmq.ROUTER)
	must(t, err)
	t.Cleanup(func() { must(t, socket.Close()) })
	must(t, socket.SetLinger(0))
	must(t, socket.SetRcvtimeo(Patience))
	must(t, socket.Bind("tcp://127.0.0.1:*"))
	address, err := socket.GetLastEndpoint()
	must(t, err)
	cmd := Command(t, append([]string{"worker", "--broker", address}, args...)...)
	prepare(cmd)
	w := &scriptedWorker{Process: Start(t, cmd), socket: socket}
	w.init = awaitFrom[protocol.Init](w)
	return w
}

func (w *scriptedWorker) send(m protocol.Message) {
	_, err := w.socket.SendMessage(w.peer, m.Frames())
	must(w.t, err)
}

// awaitFrom returns the next message of one type. It welcomes and records as a broker would.
func awaitFrom[M protocol.Message](w *scriptedWorker) M {
	w.t.Helper()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); {
		frames, err := w.socket.RecvMessage(0)
		must(w.t, err)
		w.peer = frames[0]
		message, err := protocol.ParseFromWorker(frames[1:])
		must(w.t, err)
		switch m := message.(type) {
		case protocol.Init:
			w.send(protocol.Welcome{PingInterval: 10 * time.Second, MaxLiveness: 1000})
		case protocol.Done:
			w.send(protocol.Recorded{Attempt: protocol.Attempt{Token: m.Token, ID: m.ID}})
		}
		if m, ok := message.(M); ok {
			return m
		}
	}
	w.t.Fatalf("no %T came", *new(M))
	return *new(M)
}

// begin returns once the job has started.
func (w *scriptedWorker) begin(run protocol.Run) {
	w.tokens++
	run.ID, run.Token = fmt.Sprint("job/", w.tokens), w.tokens
	w.send(run)
	awaitFrom[protocol.Progress](w)
}

func (w *scriptedWorker) shell(script string) { w.begin(protocol.Run{Payload: []string{script}}) }

func TestWorkerRunsItsCommand(t *testing.T) {
	w := startScriptedWorker(t, []string{"EVALBROKER_JOB_ID=outer", "EVALBROKER_UNITS_PORT=1", "SITE=mff"})
	w.begin(protocol.Run{
		Units:   map[string][]string{"gpu": {"0", "1"}},
		Payload: []string{`echo TASK cc COMPLETED >&3; ls "$EVALBROKER_INPUTS" && touch "$EVALBROKER_OUTPUT/f" && echo $EVALBROKER_JOB_ID $EVALBROKER_UNITS_GPU $EVALBROKER_UNITS_PORT $SITE "$0"`, "$x *"},
	})
	step, done := awaitFrom[protocol.Progress](w).Step, awaitFrom[protocol.Done](w)
	if len(step) != 3 || done.Status != protocol.StatusOK || done.Result != "job/1 0,1 mff $x *\n" || done.Output.Size == 0 {
		t.Errorf("got %q and %q", step, done.Frames())
	}
	for script, want := range map[string]string{
		"echo no >&2; exit 1":    "FAILED exit status 1: no",
		"echo disk >&2; exit 75": "INTERNAL_ERROR exit status 75: disk",
		"echo \x00":              "FAILED the job's ID or payload has a NUL byte",
		"yes | head -c 300000":   "OK the result was cut",
	} {
		w.shell(script)
		if done := awaitFrom[protocol.Done](w); !strings.HasPrefix(string(done.Status)+" "+done.Message, want) {
			t.Errorf("%q gave %s %s", script, done.Status, done.Message)
		}
	}
}

// startFamily runs a job with a child, and a grandchild in a session of its own.
// It returns a function that waits for all of them, and their keeper, to die.
func (w *scriptedWorker) startFamily() (awaitDeath func()) {
	w.shell(`sleep 200 & a=$!; b=$(setsid sh -c 'sleep 200 >&2 & echo $!'); echo $PPID $$ $a $b >&3; wait`)
	pids := strings.Fields(awaitFrom[protocol.Progress](w).Step[0])
	alive := func(pid string) bool {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		return err == nil && !strings.Contains(string(status), "(zombie)")
	}
	if len(pids) != 4 || !alive(pids[3]) {
		w.t.Fatalf("the job started %v", pids)
	}
	return func() {
		for _, pid := range pids {
			Eventually(w.t, "the death of process "+pid, func() bool { return !alive(pid) })
		}
	}
}

func TestNoProcessOutlivesAKilledWorker(t *testing.T) {
	w := startScriptedWorker(t, nil)
	first, second := w.startFamily(), w.startFamily()
	w.Kill()
	first()
	second()
}

func TestWorkerFinishesItsJobOnSIGTERM(t *testing.T) {
	w := startScriptedWorker(t, nil)
	gate := t.TempDir() + "/gate"
	must(t, syscall.Mkfifo(gate, 0o600))
	w.begin(protocol.Run{Payload: []string{`cat "$0"`, gate}})
	w.Signal(syscall.SIGTERM)
	leaving := awaitFrom[protocol.Init](w).Leaving
	must(t, os.WriteFile(gate, []byte("graded"), 0o600))
	done := awaitFrom[protocol.Done](w)
	awaitFrom[protocol.Bye](w)
	if code := w.Wait().Code; !leaving || done.Result != "graded" || code != 0 {
		t.Errorf("leaving %v, %q, exit %d", leaving, done.Frames(), code)
	}
}

func TestWorkerKillsItsJobsOnASecondSignal(t *testing.T) {
	w := startScriptedWorker(t, nil)
	awaitDeath := w.startFamily()
	w.Signal(syscall.SIGINT)
	awaitFrom[protocol.Init](w)
	w.Signal(syscall.SIGINT)
	awaitFrom[protocol.Bye](w)
	if awaitDeath(); w.Wait().Code != 0 {
		t.Errorf("exit %d", w.Wait().Code)
	}
}

func TestWorkerReadsItsResourcesAgainOnSIGHUP(t *testing.T) {
	file := WriteFile(t, "resources", "cpu=8\nunits.gpu=0,1")
	w := startScriptedWorker(t, nil, "--resources-file", file, "--slots", "2")
	must(t, os.WriteFile(file, []byte("cpu=lots"), 0o600))
	w.Signal(syscall.SIGHUP)
	Eventually(t, "a complaint", func() bool { return strings.Contains(w.Stderr(), "resources:1") })
	must(t, os.WriteFile(file, []byte("cpu=4"), 0o600))
	w.Signal(syscall.SIGHUP)
	after := awaitFrom[protocol.Init](w)
	if len(w.init.Units["gpu"]) != 2 || after.Units != nil || after.Resources["cpu"] != 4*protocol.One || after.Slots != 2 {
		t.Errorf("%q became %q", w.init.Frames(), after.Frames())
	}
}

func TestLikeWorkersGetLastingNamesOfTheirOwn(t *testing.T) {
	env := []string{"STATE_DIRECTORY=" + t.TempDir()}
	first, second := startScriptedWorker(t, env), startScriptedWorker(t, env)
	first.Kill()
	if again := startScriptedWorker(t, env); first.init.Name == second.init.Name || again.init.Name != first.init.Name {
		t.Errorf("the names are %s and %s, and then %s", first.init.Name, second.init.Name, again.init.Name)
	}
}

func TestWorkerRefusesToStart(t *testing.T) {
	dir := t.TempDir()
	startScriptedWorker(t, nil, "--work-dir", dir)
	nowhere := fmt.Sprint("--broker=127.0.0.1:", FreePort(t))
	for want, args := range map[string][]string{
		"give the command":        {},
		"file not found":          {"no-such-program"},
		"is not key=value":        {"--header", "env", "true"},
		`--resource "cpu=-1"`:     {"--resource", "cpu=-1", "true"},
		"another worker is using": {"--work-dir", dir, "true"},
	} {
		if got := Run(t, append([]string{"worker", nowhere}, args...)...); got.Code == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q gave %+v", args, got)
		}
	}
}

// peakMegabytes is the most memory that the process has had resident, or 0 once it has exited.
func (p *Process) peakMegabytes() float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6
}

// BenchmarkGibibyteOutput moves 1 GiB from one worker process to another.
func BenchmarkGibibyteOutput(b *testing.B) {
	for b.Loop() {
		producer, consumer := startScriptedWorker(b, nil), startScriptedWorker(b, nil)
		producerBefore, consumerBefore := producer.peakMegabytes(), consumer.peakMegabytes()
		producer.shell(`truncate -s 1G "$EVALBROKER_OUTPUT/f"`)
		output, holder := awaitFrom[protocol.Done](producer).Output, producer.init.Transfer

		start := time.Now()
		consumer.begin(protocol.Run{Payload: []string{`wc -c <"$EVALBROKER_INPUTS/big/f"`}, Inputs: []protocol.Input{{ID: "big", Output: output}}})
		grant := protocol.Grant{Address: holder.Address, Pin: holder.Pin, Ticket: holder.Ticket("GET", output.Sum)}
		consumer.send(protocol.Located{Locate: awaitFrom[protocol.Locate](consumer), Output: output, Holders: []protocol.Grant{grant}})
		done := awaitFrom[protocol.Done](consumer)
		b.ReportMetric(time.Since(start).Seconds(), "s-to-move")
		sender, receiver := producer.peakMegabytes()-producerBefore, consumer.peakMegabytes()-consumerBefore
		b.ReportMetric(sender, "MB-sender-grew")
		b.ReportMetric(receiver, "MB-receiver-grew")
		if done.Result != "1073741824\n" || max(sender, receiver) > 100 {
			b.Fatalf("got %q, and the workers grew by %.0f and %.0f MB", done.Frames(), sender, receiver)
		}
	}
}
