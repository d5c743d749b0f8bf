package runner

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func newRunner(t testing.TB) *Runner {
	r := &Runner{}
	t.Cleanup(r.Close)
	return r
}

func script(text string, args ...string) order {
	return order{Path: "/bin/sh", Args: append([]string{"sh", "-c", text, "sh"}, args...), StdoutBytes: 100}
}

func mustRun(t testing.TB, r *Runner, o order) (end *exit, lines []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	end, err := r.run(ctx, o, func(line string) { lines = append(lines, line) })
	if err != nil || ctx.Err() != nil {
		t.Fatalf("%.80q: %v, %v", o.Args, err, ctx.Err())
	}
	return end, lines
}

func TestHowACommandEnds(t *testing.T) {
	crlf := filepath.Join(t.TempDir(), "crlf.sh")
	if err := os.WriteFile(crlf, []byte("#!/bin/sh\r\ntrue\r\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	r := newRunner(t)
	for _, c := range []struct {
		order           order
		stdout, failure string
	}{
		{script(`printf '[%s]' "$@"; echo noise >&2`, "a b", "", "$(id);*", "\xff"), "[a b][][$(id);*][\xff]", ""},
		{script(`cat; echo out; echo why >&2; exit 3`), "out\n", "exit status 3: why"},
		{script(`kill -TERM $$`), "", "killed by signal 15 (terminated)"},
		{script(`yes | head -c 3000000`), strings.Repeat("y\n", 50), ""},
		{script(`seq 200000 >&2; exit 1`), "", "\n199999\n200000"},
		{script(`true`, strings.Repeat("x", 8<<20)), "", "pass large data as a file"},
		{order{Path: crlf, Args: []string{crlf}}, "", "no BOM or CRLF"},
	} {
		end, _ := mustRun(t, r, c.order)
		var failure string
		if err := end.failure(); err != nil {
			failure = err.Error()
		}
		if end.Stdout != c.stdout || !strings.HasSuffix(failure, c.failure) || (failure == "") != (c.failure == "") || len(failure) > tailBytes+50 {
			t.Errorf("%.80q gave %q and %q", c.order.Args, end.Stdout, failure)
		}
	}
	if len(r.idle) != 1 {
		t.Errorf("jobs in a row left %d keepers", len(r.idle))
	}
}

func TestProgressLines(t *testing.T) {
	_, lines := mustRun(t, newRunner(t), script(`printf 'one\r\n\n%05000d\nlast' 0 >&3`))
	if want := []string{"one", strings.Repeat("0", lineBytes), "last"}; !slices.Equal(lines, want) {
		t.Errorf("got %.20q", lines)
	}
	for line, want := range map[string][]string{
		"TASK unit tests  FAILED": {"TASK", "unit tests", "FAILED"},
		"3 of 5 passed":           {"3 of 5 passed"},
	} {
		if got := parseStep(line); !slices.Equal(got, want) {
			t.Errorf("%q gave %q", line, got)
		}
	}
}

// family starts processes that hold the job's pipes, one of them in a session of
// its own, and reports their IDs on one line.
const family = `sleep 100 & a=$!; b=$(setsid sh -c 'sleep 100 >&2 & echo $!'); echo $$ $a $b >&3; `

func expectGone(t *testing.T, line string) {
	t.Helper()
	pids := strings.Fields(line)
	if len(pids) != 3 {
		t.Fatalf("the job reported %q", line)
	}
	for _, text := range pids {
		if pid, _ := strconv.Atoi(text); syscall.Kill(pid, 0) == nil {
			t.Errorf("process %d of %v is alive", pid, pids)
		}
	}
}

func TestNothingOutlivesItsJob(t *testing.T) {
	end, lines := mustRun(t, newRunner(t), script(family+"echo done"))
	if expectGone(t, lines[0]); end.Stdout != "done\n" || end.failure() != nil {
		t.Errorf("got %+v", end)
	}
}

func TestCancelKillsEveryProcess(t *testing.T) {
	r := newRunner(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var pids string
	end, err := r.run(ctx, script("trap '' TERM; "+family+"wait"), func(line string) { pids = line; cancel() })
	if err != nil || end.Status.Signal() != syscall.SIGKILL {
		t.Fatalf("got %+v, %v", end, err)
	}
	expectGone(t, pids)
	if end, _ := mustRun(t, r, script("echo next")); end.Stdout != "next\n" {
		t.Errorf("the next job gave %+v", end)
	}
}

func TestADeadKeeperIsReplaced(t *testing.T) {
	r := newRunner(t)
	mustRun(t, r, script("true"))
	idle := r.idle[0].process.Process
	if err := idle.Kill(); err != nil {
		t.Fatal(err)
	}
	_, _ = idle.Wait()
	mustRun(t, r, script("true"))

	busy := r.idle[0].process.Process
	_, err := r.run(t.Context(), script("echo started >&3; sleep 100"), func(string) { _ = busy.Kill() })
	if err == nil || !strings.Contains(err.Error(), "keeper process has died") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkOverhead compares a job with starting the same command directly.
func BenchmarkOverhead(b *testing.B) {
	r := newRunner(b)
	var direct, kept time.Duration
	for b.Loop() {
		start := time.Now()
		if _, err := exec.Command("/bin/sh", "-c", "true").Output(); err != nil {
			b.Fatal(err)
		}
		middle := time.Now()
		mustRun(b, r, script("true"))
		direct, kept = direct+middle.Sub(start), kept+time.Since(middle)
	}
	b.ReportMetric(float64(kept.Microseconds())/float64(b.N), "µs/job")
	b.ReportMetric(kept.Seconds()/direct.Seconds(), "job/direct")
}
