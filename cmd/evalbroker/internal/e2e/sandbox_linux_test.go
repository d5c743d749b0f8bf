package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

func needSandbox(t testing.TB) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		t.Skip("bubblewrap is not installed")
	}
}

// result runs a script that must succeed.
func (w *scriptedWorker) result(script string) string {
	w.t.Helper()
	w.shell(script)
	return w.expectDone(protocol.StatusOK, false).Result
}

// asNobody has a command run as an ordinary user, in a folder of that user's.
func asNobody(t *testing.T, cmd *exec.Cmd) {
	const nobody = 65534
	for _, dir := range []string{filepath.Dir(cmd.Path), filepath.Dir(cmd.Dir)} {
		must(t, os.Chmod(dir, 0o755))
	}
	must(t, os.Chown(cmd.Dir, nobody, nobody))
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
}

func TestWhatASandboxSees(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	t.Run("as this user", func(t *testing.T) { testWhatASandboxSees(t, func(*exec.Cmd) {}) })
	if os.Geteuid() == 0 {
		t.Run("as nobody", func(t *testing.T) { testWhatASandboxSees(t, func(cmd *exec.Cmd) { asNobody(t, cmd) }) })
	}
}

func testWhatASandboxSees(t *testing.T, prepare func(*exec.Cmd)) {
	var home string
	// The worker's directory is visible, and holds its work directory, a store and a secret.
	w := startScriptedWorkerWith(t, func(cmd *exec.Cmd) {
		home = cmd.Dir
		must(t, os.Symlink(".", home+"/alias"))
		for _, name := range []string{"notes", "token", "private"} {
			must(t, os.WriteFile(filepath.Join(home, name), []byte(name+"\n"), 0o644))
		}
		cmd.Env = append(cmd.Env, "EVALBROKER_STORE_PATH=alias/store", "EVALBROKER_HTTP_TOKEN_FILE=token", "SITE=mff", "OTHER=x")
		prepare(cmd)
	}, "--slots", "2", "--work-dir", "work", "--sandbox", "--sandbox-read", ".", "--sandbox-hide", "private",
		"--sandbox-env", "SITE", "--sandbox-env", "HOME=/job/work", "--", "sh", "-c")
	must(t, os.MkdirAll(home+"/store/files", 0o755)) // after the worker has started
	w.shell("touch mine /tmp/mine; echo ready >&3; exec sleep 100")
	awaitFrom[protocol.Progress](w)

	const writable = `for f in / /usr /etc /dev /dev/shm /tmp . $EVALBROKER_INPUTS $EVALBROKER_OUTPUT %s %[1]s/work; do touch $f/new 2>&- && echo $f; done; true`
	for script, want := range map[string]string{
		"cd " + home + "; cat notes token private; find work store":                   "notes\nwork\nstore\n",
		fmt.Sprintf(writable, home):                                                   "/dev/shm\n/tmp\n.\n/job/output\n",
		"pwd; ls -A . /job; ls /tmp/mine; true":                                       "/job/work\n.:\n\n/job:\ninputs\noutput\nwork\n",
		"echo /proc/[0-9]*":                                                           "/proc/1 /proc/2\n",
		"ls -d /etc/shadow /etc/ssh /root /home /var /sys; true":                      "",
		"id -u; grep CapEff /proc/self/status":                                        "65534\nCapEff:\t0000000000000000\n",
		"unshare --user true || echo refused":                                         "refused\n",
		"test -w /proc/sys/kernel/core_pattern || echo refused":                       "refused\n",
		"env | cut -d= -f1 | grep -vx -e _ -e SHLVL | sort | xargs; echo $SITE $HOME": "EVALBROKER_ATTEMPT EVALBROKER_INPUTS EVALBROKER_JOB_ID EVALBROKER_OUTPUT HOME LANG PATH PWD SITE\nmff /job/work\n",
	} {
		if got := w.result(script); got != want {
			t.Errorf("%s gave %q, want %q", script, got, want)
		}
	}
}

func TestFlagsOpenTheSandbox(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	devices := t.TempDir()
	must(t, os.Symlink(os.DevNull, devices+"/card0"))
	script := fmt.Sprintf(`bash -c ': </dev/tcp/%s' && echo network; cat %s/card0 && echo device; true`, strings.Replace(listener.Addr().String(), ":", "/", 1), devices)
	if got := startScriptedWorker(t, nil, "--sandbox").result(script); got != "" {
		t.Errorf("by default, a job has %q", got)
	}
	if got := startScriptedWorker(t, nil, "--sandbox", "--sandbox-network", "--sandbox-device", devices+"/card*").result(script); got != "network\ndevice\n" {
		t.Errorf("with both flags, a job has %q", got)
	}
}

// An internal error would give a student's program more attempts, and count against the worker.
func TestASandboxedCommandCannotClaimAnInternalError(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	w := startScriptedWorker(t, nil, "--sandbox")
	w.shell("exit 75")
	if done := w.expectDone(protocol.StatusFailed, false); done.Message != "exit status 75" {
		t.Errorf("the message is %q", done.Message)
	}
}

// Root's jobs own the machine's devices, so only a read-only mount protects their permissions.
func TestRootsSandboxCannotChangeDevices(t *testing.T) {
	t.Parallel()
	if needSandbox(t); os.Geteuid() != 0 {
		t.Skip("this needs root")
	}
	startScriptedWorker(t, nil, "--sandbox").result(`echo >/dev/null && grep -q ' /dev/null ro,' /proc/self/mountinfo`)
}

func TestTheCommandIsFoundFromAFreshDirectory(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	for _, flag := range []string{"--scratch", "--sandbox"} {
		for _, command := range [][]string{{"./grade.sh"}, {"sh", "-e", "grade.sh"}, {"tools/link"}} {
			w := startScriptedWorkerWith(t, func(cmd *exec.Cmd) {
				must(t, os.WriteFile(cmd.Dir+"/grade.sh", []byte("#!/bin/sh\necho $1 $(ls); touch left\n"), 0o700))
				must(t, os.Mkdir(cmd.Dir+"/tools", 0o700))
				must(t, os.Symlink("../grade.sh", cmd.Dir+"/tools/link"))
			}, append([]string{flag, "--"}, command...)...)
			if got := w.result("one") + w.result("two"); got != "one\ntwo\n" {
				t.Errorf("%s %q gave %q", flag, command, got)
			}
		}
	}
}

func TestAJobsVariables(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	secrets := []string{"NOTIFIER_PASSWORD", "STORE_URL", "CURVE_SECRET_KEY", "CURVE_SECRET_KEY_FILE", "FILES_ACCESS_KEY", "FILES_SECRET_KEY", "NOTIFIER_ADDRESS"}
	env := []string{"EVALBROKER_HTTP_TOKEN=t", "EVALBROKER_INDEX=outer", "CUDA_VISIBLE_DEVICES=0,1,2"}
	for _, name := range secrets {
		env = append(env, "EVALBROKER_"+name+"=http://u:hunter2@host")
	}
	for _, flag := range []string{"--sandbox", "--sandbox=false"} {
		w := startScriptedWorker(t, env, flag, "--units", "gpu=0,1,2")
		w.begin(protocol.Run{
			Units:   map[string][]string{"gpu": {"2"}},
			Setting: protocol.Setting{Number: 3, Index: "7", Row: `{"a":"$(b)"}`, Endings: []protocol.Ending{{ID: `x"y`, State: "failed"}}},
			Payload: []string{`echo $EVALBROKER_ATTEMPT $EVALBROKER_INDEX; env | grep -e CUDA_VISIBLE -e hunter2; cat $EVALBROKER_ROW $EVALBROKER_ENDINGS`},
		})
		if got, want := w.expectDone(protocol.StatusOK, false).Result, "3 7\nCUDA_VISIBLE_DEVICES=2\n"+`{"a":"$(b)"}`+"\n"+`{"x\"y":"failed"}`+"\n"; got != want {
			t.Errorf("with %s, got %q", flag, got)
		}
		if got := w.result(`echo $EVALBROKER_INDEX$EVALBROKER_ROW$EVALBROKER_ENDINGS`); got != "\n" {
			t.Errorf("with %s, the next job has %q", flag, got)
		}
		Eventually(t, "the log", func() bool { return strings.Contains(w.Stderr(), "job ended") })
		log := w.Stderr()
		if strings.Contains(log, "inherit the HTTP token") == (flag == "--sandbox") || !strings.Contains(log, "limits are enforced by") {
			t.Errorf("with %s, the worker logged:\n%s", flag, log)
		}
	}
}

func TestAWorkersLimitsAndGrace(t *testing.T) {
	t.Parallel()
	w := startScriptedWorker(t, nil, "--limit", "disk=10kB", "--max-limit", "disk=1MiB", "--kill-grace", "1h")
	if !slices.Contains(w.init.Features, protocol.FeatureLimits) {
		t.Errorf("the worker has the features %q", w.init.Features)
	}
	for disk, want := range map[int64]string{0: "which the worker sets", 1 << 30: "the most that the worker allows"} {
		w.begin(protocol.Run{Payload: []string{"head -c 2000000 /dev/zero >f; true"}, Setting: protocol.Setting{Limits: protocol.Limits{Disk: disk}}})
		if done := w.expectDone(protocol.StatusFailed, false); done.Usage.Limit != protocol.LimitDisk || !strings.Contains(done.Message, want) {
			t.Errorf("got %q", done.Frames())
		}
	}
	for _, c := range []struct {
		setting protocol.Setting
		log     string
		signal  int
	}{{protocol.Setting{}, "saved\n", 0}, {protocol.Setting{KillGrace: -1}, "", 9}} {
		w.begin(protocol.Run{Payload: []string{`trap 'echo saved; exit 0' TERM; sleep 100 & echo ready >&3; wait`}, Setting: c.setting})
		awaitFrom[protocol.Progress](w)
		w.send(protocol.Cancel{Attempt: protocol.Attempt{ID: fmt.Sprint("job/", w.tokens), Token: w.tokens}})
		if done := w.expectDone(protocol.StatusInternalError, false); done.Log.Stdout != c.log || done.Usage.Signal != c.signal || !done.Usage.Measured {
			t.Errorf("a cancel gave %q", done.Frames())
		}
	}
}

func TestAnIdleWorkerLeaves(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	if got := b.Run("worker", "--broker", b.Workers, "--idle-timeout", "200ms", "true"); got.Code != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestAWorkerWhoseSandboxBreaksRunsNoJob(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	tools := t.TempDir()
	w := startScriptedWorker(t, nil, "--sandbox", "--sandbox-read", tools)
	must(t, os.Remove(tools))
	w.shell("true")
	w.expectTrouble("the sandbox cannot be set up")
	must(t, os.Mkdir(tools, 0o700))
	if got := w.expectRecovery("pwd"); got != "/job/work\n" {
		t.Errorf("got %q", got)
	}
}

func TestWorkerRefusesASandboxOrLimitsThatCannotWork(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	// The script's interpreter is not in the sandbox.
	interpreter := filepath.Join(t.TempDir(), "sh")
	must(t, os.Symlink("/bin/sh", interpreter))
	script := WriteFile(t, "grade", "#!"+interpreter+"\n")
	must(t, os.Chmod(script, 0o700))
	nowhere := fmt.Sprint("--broker=127.0.0.1:", FreePort(t))
	for want, args := range map[string][]string{
		"cannot be set up: bwrap":  {"--sandbox", script},
		"install bubblewrap":       {"--sandbox", "/bin/true"},
		"need --sandbox":           {"--sandbox-network", "true"},
		"--sandbox-read: stat":     {"--sandbox", "--sandbox-read", "missing", "true"},
		"has a /tmp of its own":    {"--sandbox", "--sandbox-read", "/tmp/", "true"},
		"no such device":           {"--sandbox", "--sandbox-device", "/dev/missing*", "true"},
		"a secret of the broker's": {"--sandbox", "--sandbox-env", "EVALBROKER_STORE_URL=x", "true"},
		"that the worker has":      {"--sandbox", "--sandbox-env", "NOT_SET", "true"},
		`--limit "ram=1": want`:    {"--limit", "ram=1", "true"},
		"cpu is above --max-limit": {"--limit", "cpu=2s", "--max-limit", "cpu=1s", "true"},
		`--cache-size "big": want`: {"--cache-size", "big", "true"},
		"--kill-grace -1s: want":   {"--kill-grace", "-1s", "true"},
	} {
		cmd := Command(t, append([]string{"worker", nowhere}, args...)...)
		if want == "install bubblewrap" {
			cmd.Env = append(cmd.Env, "PATH="+cmd.Dir)
		}
		if got := Start(t, cmd).Wait(); got.Code == 0 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%q gave %+v", args, got)
		}
	}
}

func TestNoSandboxOutlivesAKilledWorker(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	w := startScriptedWorker(t, nil, "--sandbox")
	w.shell(`setsid sleep 100 & readlink /proc/self/ns/pid >&3; wait`)
	namespace := awaitFrom[protocol.Progress](w).Step[0]
	isAlive := func() bool {
		links, _ := filepath.Glob("/proc/[0-9]*/ns/pid")
		return slices.ContainsFunc(links, func(link string) bool {
			target, _ := os.Readlink(link)
			command, _ := os.ReadFile(filepath.Join(link, "../../cmdline"))
			return target == namespace && len(command) > 0
		})
	}
	if !isAlive() {
		t.Fatal("the sandbox's processes were not found")
	}
	w.Kill()
	Eventually(t, "the sandbox to end", func() bool { return !isAlive() })
}
