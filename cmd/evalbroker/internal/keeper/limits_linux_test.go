package keeper

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cgroup"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/sandbox"
	"github.com/evalbroker/evalbroker/protocol"
)

// testdata/vm.sh sets these, in a virtual machine.
var (
	withCgroup = flag.Bool("cgroup", false, "claim this process's cgroup, and enforce limits with it")
	subject    = flag.String("subject", "", "testdata/subject.c, compiled")
)

const mebibyte = 1 << 20

var claim = sync.OnceValues(cgroup.Claim)

// A rig runs scripts in a folder that holds ./subject.
type rig struct {
	*Pool
	t       testing.TB
	sandbox *sandbox.Sandbox // nil for none
	cgroup  string
	subject string
}

func newSandbox(t testing.TB) *sandbox.Sandbox {
	s, err := sandbox.New(sandbox.Config{})
	if err != nil {
		t.Skip(err)
	}
	return s
}

// inBothPlaces runs a test with and without a sandbox.
func inBothPlaces(t *testing.T, test func(t *testing.T, r *rig)) {
	program, parent := *subject, ""
	if program == "" {
		program = filepath.Join(t.TempDir(), "subject")
		if output, err := exec.Command("cc", "-pthread", "-o", program, "testdata/subject.c").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	if *withCgroup {
		var err error
		if parent, err = claim(); err != nil {
			t.Fatal(err)
		}
	}
	t.Run("bare", func(t *testing.T) { test(t, &rig{newPool(t), t, nil, parent, program}) })
	t.Run("sandbox", func(t *testing.T) { test(t, &rig{newPool(t), t, newSandbox(t), parent, program}) })
	if left, _ := filepath.Glob(parent + "/job-*"); *withCgroup && len(left) > 0 {
		t.Errorf("cgroups were left: %q", left)
	}
}

// order runs a script in a new folder, with the subject as $1.
func (r *rig) order(text string, limits ...string) Order {
	o := script(text, r.subject)
	o.Dir, o.Cgroup = r.t.TempDir(), r.cgroup
	o.Folders = []string{o.Dir}
	for _, limit := range limits {
		if err := o.Limits.Set(limit); err != nil {
			r.t.Fatal(err)
		}
	}
	if r.sandbox != nil {
		o.Args[0], o.Sandbox = o.Path, &Sandbox{Tmpfs: sandbox.Tmpfs}
		o.Path, o.Args = r.sandbox.Command(sandbox.Job{
			Command: o.Args, Programs: []string{r.subject}, Dir: "/job", Binds: []sandbox.Bind{{Source: o.Dir, Target: "/job", Writable: true}},
		})
	}
	return o
}

func TestLimitsBoundTheWholeTree(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, r *rig) {
		cases := []struct{ script, limit, want string }{
			{`$1 memory 128 1 60`, "memory=48MiB", protocol.LimitMemory},
			{`$1 memory 20 4 60`, "memory=48MiB", protocol.LimitMemory},
			{`(setsid $1 memory 128 1 60 &); sleep 60`, "memory=48MiB", protocol.LimitMemory},
			{`$1 memory 100 1 0; true`, "memory=96MiB", protocol.LimitMemory},
			{`$1 shared 20 6 0.1`, "memory=48MiB", ""},
			{`$1 addresses 4000 1 0.05`, "memory=48MiB", ""},
			{`true`, "memory=6MiB", ""},
			{`$1 cpu 20000 1 0`, "cpu=100ms", protocol.LimitCPU},
			{`$1 cpu 40 4 60`, "cpu=100ms", protocol.LimitCPU},
			{`for i in 1 2 3 4 5 6 7 8; do ($1 cpu 25 1 0 &); done; sleep 60`, "cpu=100ms", protocol.LimitCPU},
			{`sleep 0.6`, "cpu=500ms", ""},
			{`exec $1 none 0 40 60`, "processes=8", protocol.LimitProcesses},
			{`exec $1 none 0 9 60`, "processes=8", protocol.LimitProcesses},
			{`exec $1 threads 20 1 60`, "processes=8", protocol.LimitProcesses},
			{`exec $1 none 0 8 0.1`, "processes=8", ""},
			{`head -c 20000000 /dev/zero >f; true`, "disk=1MB", protocol.LimitDisk},
			{`mkdir -p a/b; for f in 1 2 3; do head -c 400000 /dev/zero >a/b/$f; chmod 0 a/b; chmod 300 a/b; done; sleep 60`, "disk=1MB", protocol.LimitDisk},
			{`head -c 900000 /dev/zero >f; ln f g`, "disk=1MB", ""},
		}
		if r.sandbox != nil {
			cases = append(cases, []struct{ script, limit, want string }{
				{`head -c 30000000 /dev/zero | tee /tmp/f >/dev/shm/f; sleep 60`, "memory=48MiB", protocol.LimitMemory},
				{`head -c 600000 /dev/zero | tee /tmp/f >f`, "disk=1MB", protocol.LimitDisk},
			}...)
		}
		for _, c := range cases {
			start := time.Now()
			end := mustRun(t, r.Pool, r.order(c.script, c.limit))
			if end.Limit != c.want || c.want == "" && end.Status != 0 || time.Since(start) >= time.Minute {
				t.Errorf("%s with %s gave %+v and %q after %v", c.script, c.limit, end.Exit, end.stderr, time.Since(start))
			}
		}
	})
}

func TestRlimitsHoldFromTheStartAndForOneCommand(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, r *rig) {
		const show = `ulimit -f; ulimit -t`
		usual := mustRun(t, r.Pool, r.order(show)).stdout
		for range 30 {
			// The shell counts in blocks of 512 bytes.
			if end := mustRun(t, r.Pool, r.order(show, "disk=1MiB", "cpu=60s")); end.stdout != "2048\n62\n" {
				t.Fatalf("the command began with the rlimits %q", end.stdout)
			}
		}
		if next := mustRun(t, r.Pool, r.order(show)).stdout; next != usual {
			t.Errorf("the next command has the rlimits %q, want %q", next, usual)
		}
		unmeasured := r.order(`ulimit -c 0; exec head -c 5000000 /dev/zero >f`, "disk=1MB")
		unmeasured.Folders = nil
		if end := mustRun(t, r.Pool, unmeasured); end.Limit != protocol.LimitDisk {
			t.Errorf("a large file in another folder gave %+v", end.Exit)
		}
	})
}

func TestTheKeepersMemoryIsNotTheCommands(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, r *rig) {
		for _, limits := range [][]string{nil, {"cpu=60s"}, {"memory=1GiB"}} {
			if end := mustRun(t, r.Pool, r.order(`true`, limits...)); end.PeakMemory > 4*mebibyte {
				t.Errorf("with %q, got %+v", limits, end.Exit)
			}
		}
	})
}

func TestUsageIsMeasured(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, r *rig) {
		for _, limits := range [][]string{nil, {"memory=1GiB"}} {
			end := mustRun(t, r.Pool, r.order(`$1 memory 100 1 0; $1 cpu 60 2 0; exit 3`, limits...))
			if end.Status.ExitStatus() != 3 || end.CPU < 120*time.Millisecond || end.PeakMemory < 99*mebibyte || end.PeakMemory > 120*mebibyte {
				t.Errorf("with %q, got %+v", limits, end.Exit)
			}
		}
		// Nothing waits for this process.
		end := mustRun(t, r.Pool, r.order(`mkfifo f; ($1 cpu 100 1 0; echo >f; sleep 60) & read _ <f`))
		if end.CPU < 80*time.Millisecond {
			t.Errorf("a process that was left behind counted for %v", end.CPU)
		}
	})
}

func TestTheStatusIsTheProgramsOwn(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, r *rig) {
		for text, want := range map[string]syscall.WaitStatus{
			`exit 0`: 0, `exit 1`: 1 << 8, `exit 139`: 139 << 8, `ulimit -c 0; kill -SEGV $$`: 11, `kill -TERM 0`: 15, `kill -KILL $$`: 9,
			`(exit 5 &); (sh -c 'kill -9 $$' &); sleep 0.05; exit 7`: 7 << 8,
		} {
			if end := mustRun(t, r.Pool, r.order(text)); end.Status&^0x80 != want || end.NoSandbox {
				t.Errorf("%s gave %+v and %q", text, end.Exit, end.stderr)
			}
		}
		if end := mustRun(t, r.Pool, r.order(`grep TracerPid /proc/$$/status`)); end.stdout != "TracerPid:\t0\n" {
			t.Errorf("the program could not be debugged: %q", end.stdout)
		}
	})
}

func TestEveryProcessGetsItsGrace(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, r *rig) {
		o := r.order(`setsid sh -c 'trap "sleep 0.1; echo saved; exit" TERM; echo ready >&3; while :; do sleep 0.05; done' & wait`)
		o.Grace = time.Hour
		if end := runUntil(t, r.Pool, o, "ready"); end.stdout != "saved\n" || end.Status.Signal() != syscall.SIGTERM {
			t.Errorf("got %+v and %q", end.Exit, end.stdout)
		}
		o = r.order(`trap '' TERM; echo ready >&3; sleep 100`)
		o.Grace = 100 * time.Millisecond
		start := time.Now()
		if end := runUntil(t, r.Pool, o, "ready"); end.Status.Signal() != syscall.SIGKILL || time.Since(start) < o.Grace {
			t.Errorf("got %+v after %v", end.Exit, time.Since(start))
		}
	})
}

func TestASandboxThatFailsIsNotTheProgramsFailure(t *testing.T) {
	p, s := newPool(t), newSandbox(t)
	order := func(job sandbox.Job) Order {
		path, args := s.Command(job)
		return Order{Path: path, Args: args, Sandbox: &Sandbox{}}
	}
	for _, job := range []sandbox.Job{
		{Command: []string{"/bin/missing"}, Dir: "/"},
		{Command: []string{"/bin/sh"}, Dir: "/", Binds: []sandbox.Bind{{Source: "/missing", Target: "/job"}}},
	} {
		if end := mustRun(t, p, order(job)); !end.NoSandbox || !strings.Contains(end.stderr, "missing") {
			t.Errorf("%+v gave %+v and %q", job, end.Exit, end.stderr)
		}
	}
	trial := order(sandbox.Job{Command: []string{"/bin/sh", "-c", "echo ran"}, Dir: "/"})
	trial.Sandbox.Trial = true
	if end := mustRun(t, p, trial); end.NoSandbox || end.stdout != "" {
		t.Errorf("a trial gave %+v and %q", end.Exit, end.stdout)
	}
}

// A stop may come at any step of bubblewrap's start.
func TestASandboxCanBeStoppedAtAnyTime(t *testing.T) {
	r := &rig{Pool: newPool(t), t: t, sandbox: newSandbox(t), subject: "/bin/sh"}
	for delay := time.Duration(0); delay < 12*time.Millisecond; delay += 500 * time.Microsecond {
		mustRun(t, r.Pool, script("true")) // The keeper is then ready.
		o := r.order("sleep 100")
		o.Grace = time.Hour
		ctx, cancel := context.WithTimeout(t.Context(), delay)
		start := time.Now()
		end, err := r.Run(ctx, o, Output{})
		if cancel(); err != nil || end.Survivors || time.Since(start) > time.Minute {
			t.Fatalf("after %v, got %+v, %v", delay, end, err)
		}
	}
}

func TestTheKernelEnforcesLimitsInACgroup(t *testing.T) {
	if !*withCgroup {
		t.Skip("make test-cgroups runs this in a virtual machine")
	}
	inBothPlaces(t, func(t *testing.T, r *rig) {
		if end := mustRun(t, r.Pool, r.order(`$1 memory 128 1 60`, "memory=48MiB")); end.PeakMemory < 40*mebibyte || end.PeakMemory > 49*mebibyte {
			t.Errorf("got %+v", end.Exit)
		}
		end := mustRun(t, r.Pool, r.order(`for i in 1 2 3 4 5 6 7 8 9; do sleep 60 & echo $i; done; wait`, "processes=4"))
		if end.stdout != "1\n2\n3\n" || end.Limit != protocol.LimitProcesses {
			t.Errorf("got %+v and %q", end.Exit, end.stdout)
		}
		if end := mustRun(t, r.Pool, r.order(`true`, "memory=1KiB")); end.Limit != protocol.LimitMemory {
			t.Errorf("a limit too low to start in gave %+v", end.Exit)
		}
	})
}

func TestACgroupThatIsNotDelegatedIsLeftAlone(t *testing.T) {
	if *subject == "" || *withCgroup {
		t.Skip("make test-cgroups runs this in a virtual machine")
	}
	before, _ := os.ReadFile("/proc/self/cgroup")
	_, err := cgroup.Claim()
	if after, _ := os.ReadFile("/proc/self/cgroup"); err == nil || !strings.Contains(err.Error(), "not delegated") || string(after) != string(before) {
		t.Errorf("got %v, and went from %s to %s", err, before, after)
	}
}

// BenchmarkSandbox compares a sandboxed true with bubblewrap alone, given the same arguments.
func BenchmarkSandbox(b *testing.B) {
	s, dir := newSandbox(b), b.TempDir()
	binds := []sandbox.Bind{{Source: dir, Target: "/job/work", Writable: true}, {Source: dir, Target: "/job/output", Writable: true}, {Source: dir, Target: "/job/inputs"}}
	compare(b, "job/bubblewrap", func() Order {
		path, args := s.Command(sandbox.Job{Command: []string{"/bin/true"}, Programs: []string{"/bin/true"}, Binds: binds, Dir: "/job/work"})
		return Order{Path: path, Args: args, Sandbox: &Sandbox{Tmpfs: sandbox.Tmpfs}}
	})
}
