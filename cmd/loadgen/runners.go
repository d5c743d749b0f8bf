//go:build linux

package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The kinds that run real jobs with no server of ours. pool is Python's ProcessPoolExecutor.
const (
	xargs    = "xargs"
	parallel = "parallel"
	pool     = "pool"
	ray      = "ray"
	dask     = "dask"
)

var runners = []string{xargs, parallel, pool, ray, dask}

// realKinds has the workloads of real jobs, and the kinds that can run each.
var realKinds = map[string][]string{
	"commands":   {evalbroker, xargs, parallel},
	"calls":      {evalbroker, pool, ray, dask},
	"round-trip": {evalbroker, pool, ray, dask},
}

func (o options) runsRealJobs() bool { return realKinds[o.workload] != nil }

// pythonModules is what each kind needs for the workloads of calls.py.
var pythonModules = map[string]string{evalbroker: "evalbroker", pool: "concurrent.futures", ray: "ray", dask: "distributed"}

// realSlots is how many real jobs run at once.
const realSlots = "2"

//go:embed calls.py
var callsScript []byte

// findPython returns the interpreter, if it has a kind's module.
func (o options) findPython() (string, error) {
	module := pythonModules[o.kind]
	check := exec.Command(o.python, "-c", "import "+module) //nolint:noctx // it ends by itself
	if err := check.Run(); err != nil {
		return "", fmt.Errorf("%s cannot import %s: %w", o.python, module, err)
	}
	return filepath.Abs(check.Path)
}

// commands times many runs of /bin/true, from the start of the user's command to its end.
func (t *trial) commands() (figures, error) {
	program, err := t.executable()
	if err != nil {
		return nil, err
	}
	args, line := []string{"-P", realSlots, "-n", "1", "/bin/true"}, "x\n"
	switch t.kind {
	case parallel:
		args = []string{"-j", realSlots, "/bin/true"}
	case evalbroker:
		args, line = []string{"submit", "--broker", address(t.zeromq.clientPort), "--from", "-", "--wait"}, `{"payload": ["x"]}`+"\n"
		stop, err := t.startRealWorker("--", "/bin/true")
		if err != nil {
			return nil, err
		}
		defer stop()
	}
	began := time.Now()
	err = t.runToEnd(program, args, strings.Repeat(line, t.jobs))
	return figures{"jobs_per_s": float64(t.jobs) / time.Since(began).Seconds()}, err
}

// calls has calls.py time Python calls, all at once or one at a time.
func (t *trial) calls() (f figures, err error) {
	python, err := t.findPython()
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(t.home, "calls.py"), callsScript, 0o600); err != nil {
		return nil, err
	}
	args := []string{"calls.py", t.kind, t.workload, strconv.Itoa(t.jobs)}
	if t.kind == evalbroker {
		stop, err := t.startRealWorker("--resident", "--", python, "-m", "evalbroker")
		if err != nil {
			return nil, err
		}
		defer stop()
		args = append(args, address(t.zeromq.clientPort))
	}
	if err := t.runToEnd(python, args, ""); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(t.home, "figures.json"))
	if err == nil {
		err = json.Unmarshal(text, &f)
	}
	return f, err
}

func address(port int) string { return "tcp://127.0.0.1:" + strconv.Itoa(port) }

// startRealWorker returns when the broker has the worker.
func (t *trial) startRealWorker(args ...string) (stop func(), err error) {
	dir := filepath.Join(t.home, "worker")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	args = append([]string{"worker", "--broker", address(t.zeromq.workerPort), "--slots", realSlots, "--work-dir", "work"}, args...)
	w, err := startProcess(dir, t.server.cmd.Path, args, t.fail)
	if err != nil {
		return nil, err
	}
	err = t.await(patience, func() bool {
		idle, err := t.zeromq.stat(t.ctx, "idle-worker-count")
		return !t.failOn(err) || idle > 0
	})
	if err != nil {
		w.kill()
		return nil, fmt.Errorf("%w\n%s", err, w.lastWords())
	}
	return w.kill, nil
}

// runToEnd runs a program in the trial's folder. Ray and Dask get namespaces of their own, so that
// they reach nothing but each other, and so that all their processes end with the first.
func (t *trial) runToEnd(program string, args []string, input string) error {
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	log, err := os.Create(filepath.Join(t.home, "printed"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	if t.kind == ray || t.kind == dask {
		args = append([]string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", program}, args...)
		program = "unshare"
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = t.home, plainEnvironment(), strings.NewReader(input), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w\n%s", t.kind, err, endOf(log.Name()))
	}
	return nil
}
