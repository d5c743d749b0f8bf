package keeper

import (
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func newPool(t testing.TB) *Pool {
	p := NewPool([]string{"PATH=/usr/bin:/bin", "SHARED=pool", "GORACE=atexit_sleep_ms=0"})
	t.Cleanup(p.Close)
	return p
}

func script(text string, args ...string) Order {
	return Order{Path: "/bin/sh", Args: append([]string{"sh", "-c", text, "sh"}, args...)}
}

// A run is all that a command has left.
type run struct {
	*Exit
	stdout, stderr string
	lines          []string
}

func mustRun(t testing.TB, p *Pool, o Order) run {
	t.Helper()
	return runUntil(t, p, o, "")
}

// runUntil stops the command when it reports a line that starts with stop.
func runUntil(t testing.TB, p *Pool, o Order, stop string) (r run) {
	t.Helper()
	patience, giveUp := context.WithTimeout(t.Context(), 2*time.Minute)
	defer giveUp()
	ctx, cancel := context.WithCancel(patience)
	defer cancel()
	var stdout, stderr strings.Builder
	var err error
	r.Exit, err = p.Run(ctx, o, Output{Stdout: &stdout, Stderr: &stderr, Progress: func(line string) {
		if r.lines = append(r.lines, line); stop != "" && strings.HasPrefix(line, stop) {
			cancel()
		}
	}})
	if err != nil || patience.Err() != nil {
		t.Fatalf("%.80q: %v, %v", o.Args, err, patience.Err())
	}
	r.stdout, r.stderr = stdout.String(), stderr.String()
	return r
}

func TestStreamsArriveWhole(t *testing.T) {
	p := newPool(t)
	o := script(`cat; printf '[%s]' "$@" $SHARED; yes | head -c 3000000 >&2`, "a b", "", "$(id);*", "\xff")
	o.Env = []string{"SHARED=order"}
	if r := mustRun(t, p, o); r.stdout != "[a b][][$(id);*][\xff][order]" || r.stderr != strings.Repeat("y\n", 1500000) {
		t.Errorf("got %q and %d bytes", r.stdout, len(r.stderr))
	}
	r := mustRun(t, p, script(`printf 'one\r\n\n%05000d\nlast' 0 >&3`))
	if want := []string{"one", strings.Repeat("0", lineBytes), "last"}; !slices.Equal(r.lines, want) {
		t.Errorf("got %.20q", r.lines)
	}
	if len(p.idle) != 1 {
		t.Errorf("commands in a row left %d keepers", len(p.idle))
	}
}

// family starts processes that hold the job's pipes, one of them in a session of
// its own, and reports their IDs on one line.
const family = `sleep 100 & a=$!; b=$(setsid sh -c 'sleep 100 >&2 & echo $!'); echo pids $$ $a $b >&3; `

func expectGone(t *testing.T, line string) {
	t.Helper()
	pids := strings.Fields(line)[1:]
	if len(pids) != 3 {
		t.Fatalf("the job reported %q", line)
	}
	for _, text := range pids {
		if pid, _ := strconv.Atoi(text); syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d of %v is alive", pid, pids)
		}
	}
}

func TestNothingOutlivesItsCommand(t *testing.T) {
	r := mustRun(t, newPool(t), script(family+"echo done"))
	if expectGone(t, r.lines[0]); r.stdout != "done\n" || r.Status != 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAStopKillsEveryProcess(t *testing.T) {
	p := newPool(t)
	for _, grace := range []time.Duration{0, 50 * time.Millisecond, time.Hour} {
		if grace == time.Hour {
			p.EndGrace()
		}
		o := script("trap '' TERM; " + family + "wait")
		o.Grace = grace
		r := runUntil(t, p, o, "pids")
		if expectGone(t, r.lines[0]); r.Status.Signal() != syscall.SIGKILL {
			t.Errorf("with a grace of %v, got %+v", grace, r.Exit)
		}
		if r := mustRun(t, p, script("echo next")); r.stdout != "next\n" {
			t.Errorf("the next command gave %+v", r)
		}
	}
}

func TestADeadKeeperIsReplaced(t *testing.T) {
	p := newPool(t)
	mustRun(t, p, script("true"))
	idle := p.idle[0].process.Process
	if err := idle.Kill(); err != nil {
		t.Fatal(err)
	}
	_, _ = idle.Wait()
	mustRun(t, p, script("true"))

	busy := p.idle[0].process.Process
	_, err := p.Run(t.Context(), script("echo started >&3; sleep 100"), Output{Progress: func(string) { _ = busy.Kill() }})
	if err == nil || !strings.Contains(err.Error(), "keeper process has died") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkOverhead compares a kept command with starting the same one directly.
func BenchmarkOverhead(b *testing.B) {
	compare(b, "job/direct", func() Order { return script("true") })
}

// compare runs an order through a keeper and directly, in turns.
func compare(b *testing.B, ratio string, order func() Order) {
	p, o := newPool(b), order()
	mustRun(b, p, o)
	var direct, kept time.Duration
	for b.Loop() {
		start := time.Now()
		if _, err := (&exec.Cmd{Path: o.Path, Args: o.Args, Env: p.env}).Output(); err != nil {
			b.Fatal(err)
		}
		middle := time.Now()
		if r := mustRun(b, p, order()); r.Status != 0 {
			b.Fatalf("%+v: %s", r.Exit, r.stderr)
		}
		direct, kept = direct+middle.Sub(start), kept+time.Since(middle)
	}
	b.ReportMetric(float64(kept.Microseconds())/float64(b.N), "µs/job")
	b.ReportMetric(kept.Seconds()/direct.Seconds(), ratio)
}
