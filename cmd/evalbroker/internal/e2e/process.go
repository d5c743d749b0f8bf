package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is one run of the binary. It is killed when its test ends, and a
// failed test shows the end of its standard error.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// A Result is what a process left when it exited.
type Result struct {
	Code           int // -1 after a signal
	Stdout, Stderr string
}

// Command prepares a run of the binary, in an empty folder and with evalbroker
// on its PATH. It inherits no EVALBROKER_ variable.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return commandOf(t, "", args...)
}

// commandOf is [Command] for another build of evalbroker, if program is not empty.
func commandOf(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	if program == "" {
		program = Binary(t)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = append(
		slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "EVALBROKER_") }),
		"PATH="+filepath.Dir(cmd.Path)+string(os.PathListSeparator)+os.Getenv("PATH"),
		"TMPDIR="+cmd.Dir, "XDG_STATE_HOME="+cmd.Dir, "XDG_CACHE_HOME="+cmd.Dir, "GORACE=atexit_sleep_ms=0",
	)
	return cmd
}

// Run runs the binary to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Start(t, Command(t, args...)).Wait()
}

// Start starts a command, and records its output.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, 5*time.Second
	must(t, cmd.Start())
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The exit code is in ProcessState.
	}()
	t.Cleanup(func() {
		p.Kill()
		log := p.Stderr()
		if at := strings.Index(log, "WARNING: DATA RACE"); at >= 0 {
			t.Errorf("%q has a data race:\n%s", cmd.Args[1:], log[at:min(at+8000, len(log))])
		} else if t.Failed() && log != "" {
			t.Logf("%q wrote:\n%s", cmd.Args[1:], log[max(0, len(log)-4000):])
		}
	})
	return p
}

// Pid returns the process's ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Stdout returns what the process has written so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Exited says whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal, such as SIGSTOP.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
}

// Kill is kill -9, and returns when the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have exited.
	<-p.exited
}

// Stop sends SIGTERM and waits for the exit.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait fails the test unless the process exits within [Patience].
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%q did not exit", p.cmd.Args[1:])
	}
	return Result{p.cmd.ProcessState.ExitCode(), p.Stdout(), p.Stderr()}
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (w *transcript) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(data)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}
