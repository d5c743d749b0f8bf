package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/protocol"
)

// A waitingJob has started, and goes on with its script when it is released.
type waitingJob struct {
	keeper, shell int
	release       func()
}

func (w *scriptedWorker) startWaiting(before, after string) waitingJob {
	gate := w.t.TempDir() + "/gate"
	must(w.t, syscall.Mkfifo(gate, 0o600))
	w.begin(protocol.Run{Payload: []string{before + "\necho $PPID $$ >&3; read x <\"$0\"\n" + after, gate}})
	job := waitingJob{release: func() { must(w.t, os.WriteFile(gate, []byte("\n"), 0o600)) }}
	_, err := fmt.Sscan(awaitFrom[protocol.Progress](w).Step[0], &job.keeper, &job.shell)
	must(w.t, err)
	return job
}

func (w *scriptedWorker) expectDone(status protocol.Status, returned bool) protocol.Done {
	w.t.Helper()
	done := awaitFrom[protocol.Done](w)
	if done.Status != status || done.Returned != returned {
		w.t.Fatalf("got %q, want %s and returned=%v", done.Frames(), status, returned)
	}
	return done
}

// expectTrouble wants the init with the reason, and then the job back.
func (w *scriptedWorker) expectTrouble(reason string) {
	w.t.Helper()
	if init := awaitFrom[protocol.Init](w); !init.Leaving || !strings.Contains(init.Trouble, reason) {
		w.t.Fatalf("got %q, want the trouble %q", init.Frames(), reason)
	}
	w.expectDone(protocol.StatusInternalError, true)
	Eventually(w.t, "the reason in the log", func() bool { return strings.Contains(w.Stderr(), reason) })
}

// expectRecovery waits until the worker takes jobs, and returns the result of one.
func (w *scriptedWorker) expectRecovery(script string) string {
	w.t.Helper()
	for awaitFrom[protocol.Init](w).Leaving {
	}
	w.shell(script)
	return w.expectDone(protocol.StatusOK, false).Result
}

const writeOutput = `echo result >"$EVALBROKER_OUTPUT/f"`

func TestCleanersFailNoJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() + "/work"
	w := startScriptedWorker(t, nil, "--work-dir", dir)
	// find may meet a folder that the worker is making again, so its status says nothing.
	clean := func(tests ...string) {
		_ = exec.Command("find", append(append([]string{dir}, tests...), "-delete")...).Run()
	}
	cleanEmpty := func() { clean("-type", "d", "-empty") }

	cleanEmpty()
	w.shell(writeOutput)
	w.expectDone(protocol.StatusOK, false)

	job := w.startWaiting("", `until [ -d "$EVALBROKER_OUTPUT" ]; do sleep 0.05; done; `+writeOutput)
	cleanEmpty()
	job.release()
	if done := w.expectDone(protocol.StatusOK, false); done.Output.Sum == "" {
		t.Error("the job has no output")
	}

	job = w.startWaiting(`mkdir "$EVALBROKER_OUTPUT/sub"`, `echo result >"$EVALBROKER_OUTPUT/sub/f"`)
	cleanEmpty()
	job.release()
	w.expectTrouble("cleaned")
	w.expectRecovery(writeOutput)

	job = w.startWaiting(writeOutput, "true") // It would succeed without its file.
	clean()
	job.release()
	w.expectTrouble("cleaned")
	w.expectRecovery(writeOutput)

	w.shell(`rm -r "$EVALBROKER_OUTPUT" "$EVALBROKER_INPUTS"; exit 1`)
	w.expectDone(protocol.StatusFailed, false)
}

func TestDeploysFailNoJob(t *testing.T) {
	t.Parallel()
	app := t.TempDir() + "/app"
	script := func(text string) { must(t, os.WriteFile(app+"/run", []byte(text), 0o700)) }
	const good = "#!/bin/sh\nexec sh -c \"$@\"\n"
	deploy := func(version string) {
		must(t, errors.Join(os.RemoveAll(app), os.Mkdir(app, 0o700), os.WriteFile(app+"/version", []byte(version), 0o600)))
		script(good)
	}
	deploy("1")
	w := startScriptedWorkerWith(t, func(cmd *exec.Cmd) {
		must(t, exec.Command("cp", cmd.Path, app).Run())
		cmd.Path, cmd.Dir = app+"/evalbroker", app
	}, "--", "./run")

	deploy("2") // The worker's own program goes too.
	w.shell("cat version")
	if got := w.expectDone(protocol.StatusOK, false).Result; got != "2" {
		t.Errorf("the job ran in version %q", got)
	}

	job := w.startWaiting("", "cat version")
	deploy("3")
	job.release()
	w.expectTrouble("was replaced")
	w.expectRecovery("cat version")

	for reason, damage := range map[string]func(){
		"directory, " + app: func() { must(t, os.RemoveAll(app)) },
		"command has gone":  func() { must(t, os.Remove(app+"/run")) },
		"permission denied": func() { must(t, os.Chmod(app+"/run", 0o600)) },
		"no such file":      func() { script("#!/bin/sh\r\n") },
		"exec format error": func() { script("true\n") },
	} {
		damage()
		w.shell("true")
		w.expectTrouble(reason)
		deploy("4")
		w.expectRecovery("true")
	}

	w.shell("./no-such-program")
	w.expectDone(protocol.StatusFailed, false)
}

func TestAWorkerWaitsForItsMissingScript(t *testing.T) {
	t.Parallel()
	script := WriteFile(t, "grade.sh", "true")
	w := startScriptedWorkerWith(t, func(*exec.Cmd) {}, "--", "sh", script)
	must(t, os.Remove(script))
	w.shell("")
	w.expectTrouble("has gone")
	if init := awaitFrom[protocol.Init](w); !init.Leaving {
		t.Fatalf("the check gave %q", init.Frames())
	}
	must(t, os.WriteFile(script, nil, 0o600))
	w.expectRecovery("")
}

func TestAWorkerAtItsLimitsFailsNoJob(t *testing.T) {
	t.Parallel()
	for reason, resource := range map[string]int{"too many open files": unix.RLIMIT_NOFILE, "file too large": unix.RLIMIT_FSIZE} {
		w := startScriptedWorker(t, nil)
		if resource == unix.RLIMIT_FSIZE {
			w.shell("true") // Its keeper keeps the old limit, so that only the worker cannot write.
			w.expectDone(protocol.StatusOK, false)
		}
		var old unix.Rlimit
		must(t, unix.Prlimit(w.Pid(), resource, nil, &old))
		must(t, unix.Prlimit(w.Pid(), resource, &unix.Rlimit{Cur: 8, Max: old.Max}, nil))
		w.shell(writeOutput)
		w.expectTrouble(reason)
		if init := awaitFrom[protocol.Init](w); !strings.Contains(init.Trouble, reason) {
			t.Fatalf("the check gave %q", init.Frames())
		}
		must(t, unix.Prlimit(w.Pid(), resource, &old, nil))
		w.expectRecovery(writeOutput)
		w.shell("echo cannot fork >&2; exit 2")
		w.expectDone(protocol.StatusFailed, false)
	}
}

func TestAKilledKeeperFailsNoJob(t *testing.T) {
	t.Parallel()
	w := startScriptedWorker(t, nil)
	must(t, syscall.Kill(w.startWaiting("", "").keeper, syscall.SIGKILL))
	w.expectTrouble("keeper")
	w.expectRecovery("true")
}

func TestAShutdownFailsNoJob(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} {
		for _, jobFirst := range []bool{false, true} {
			w := startScriptedWorker(t, nil)
			job := w.startWaiting("", "")
			if jobFirst {
				must(t, syscall.Kill(job.shell, signal))
				Eventually(t, "the job's death", func() bool { return syscall.Kill(job.shell, 0) != nil })
				w.Signal(signal)
			} else {
				w.Signal(signal)
				awaitFrom[protocol.Init](w)
				must(t, syscall.Kill(job.shell, signal))
			}
			w.expectDone(protocol.StatusInternalError, true)
			if awaitFrom[protocol.Bye](w); w.Wait().Code != 0 {
				t.Errorf("after %v, the worker exited %d", signal, w.Wait().Code)
			}
		}
	}
}

func TestAShutdownFailsNoJobThatCatchesItsSignal(t *testing.T) {
	t.Parallel()
	w := startScriptedWorker(t, nil, "--slots", "2")
	caught, unsignalled := w.startWaiting("trap 'sleep 0.5; exit 1' TERM", ""), w.startWaiting("", "exit 1")
	for _, pid := range []int{w.Pid(), caught.keeper, caught.shell} {
		must(t, syscall.Kill(pid, syscall.SIGTERM))
	}
	w.expectDone(protocol.StatusInternalError, true)
	unsignalled.release()
	w.expectDone(protocol.StatusFailed, false)
}

func TestAJobThatSignalsItselfFails(t *testing.T) {
	t.Parallel()
	w := startScriptedWorker(t, nil, "--slots", "3")
	scripts := []string{"kill $$", "kill $PPID $$", "exit " + strconv.Itoa(128+int(syscall.SIGTERM))}
	for _, script := range scripts {
		w.shell(script)
	}
	for range scripts {
		w.expectDone(protocol.StatusFailed, false)
	}
}
