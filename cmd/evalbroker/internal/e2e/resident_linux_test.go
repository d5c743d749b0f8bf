package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// residentShell is a resident process that runs $SET_UP, and then each job's one frame as code of
// its own. That code may set $result and $fields, which end the done's line.
const residentShell = `
field() { [[ $line =~ \"$1\":\"([^\"]*)\" ]] && echo "${BASH_REMATCH[1]}"; }
eval "$SET_UP"
echo '{"type":"ready"}' >&4
while read -r line <&3; do
	[[ $line =~ \"frames\":\[([0-9]+) ]] && read -r -N "${BASH_REMATCH[1]}" code <&3
	result=$$ fields='"status":"OK"'
	eval "$code"
	printf '{"type":"done","result":%d,%s}\n%s' ${#result} "$fields" "$result" >&4
done`

func residentFlags(flags ...string) []string {
	return append(flags, "--resident", "--", "bash", "-c", residentShell)
}

func startResident(t *testing.T, setUp string, flags ...string) *scriptedWorker {
	t.Helper()
	return startScriptedWorkerWith(t, func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "SET_UP="+setUp) }, residentFlags(flags...)...)
}

// outcome runs a job to its end.
func (w *scriptedWorker) outcome(code string, setting protocol.Setting) protocol.Done {
	w.t.Helper()
	w.begin(protocol.Run{Payload: []string{code}, Setting: setting})
	return awaitFrom[protocol.Done](w)
}

// residentOf returns the ID of the process that serves a job.
func (w *scriptedWorker) residentOf(reservation string) string {
	w.t.Helper()
	done := w.outcome(":", protocol.Setting{Reservation: reservation})
	if done.Status != protocol.StatusOK {
		w.t.Fatalf("got %q", done.Frames())
	}
	return done.Result
}

func awaitEndOf(t *testing.T, pid string) {
	t.Helper()
	Eventually(t, "the end of process "+pid, func() bool {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		return err != nil || strings.Contains(string(status), "(zombie)")
	})
}

func TestAResidentProcessServesJobAfterJob(t *testing.T) {
	t.Parallel()
	w := startResident(t, "echo loading the model")
	first := w.residentOf("")
	w.shell(`echo '{"type":"news","result":"x"}'$'\r\n\n''{"type":"progress","step":["TASK","a","COMPLETED"]}' >&4
		echo '{"type":"done"}'; echo err >&2; out=$(field EVALBROKER_OUTPUT); mkdir "$out" && touch "$out/f"
		result="$$ $EVALBROKER_RESIDENT $EVALBROKER_SLOT $(field EVALBROKER_JOB_ID)"`)
	step, done := awaitFrom[protocol.Progress](w).Step, awaitFrom[protocol.Done](w)
	if len(step) != 3 || done.Result != first+" 1 0 job/2" || done.Output.Size == 0 || done.Usage.CPU == 0 || done.Usage.PeakMemory == 0 ||
		done.Log.Stdout != `{"type":"done"}`+"\n" || done.Log.Stderr != "err\n" {
		t.Errorf("got %q and %q", step, done.Frames())
	}
	for code, want := range map[string]string{
		`fields='"status":"FAILED","message":"no"'`:           "FAILED no",
		`fields='"status":"INTERNAL_ERROR","message":"disk"'`: "INTERNAL_ERROR disk",
		`printf -v result %300000s`:                           "OK the result was cut",
		`: ` + strings.Repeat("x", 200000):                    "OK ",
	} {
		if done := w.outcome(code, protocol.Setting{}); !strings.HasPrefix(string(done.Status)+" "+done.Message, want) || done.Log != (protocol.Log{}) {
			t.Errorf("%.50q gave %.200q", code, done.Frames())
		}
	}
	if last := w.residentOf(""); last != first || !strings.Contains(w.Stderr(), "loading the model") {
		t.Errorf("process %s became %s", first, last)
	}
	w.Kill()
	awaitEndOf(t, first)
}

func TestAMishapCostsOneJobAndOneResidentProcess(t *testing.T) {
	t.Parallel()
	w := startResident(t, "")
	const ended, broke = "FAILED the resident process ended during the job: ", "FAILED the resident process broke the protocol on descriptor 4: "
	for _, c := range []struct {
		code, want string
		limits     protocol.Limits
	}{
		{code: `echo why >&2; kill -KILL $$`, want: ended + "killed by signal 9 (killed): why"},
		{code: `sleep 200 & exit 0`, want: ended + "exit status 0"},
		{code: `exit 75`, want: "INTERNAL_ERROR the resident process ended"},
		{code: `echo '{"type":"done","status":"OK","result":9}' >&4; exit 3`, want: ended + "exit status 3"},
		{code: `echo hello >&4; sleep 200`, want: broke + `"hello" is not a JSON object`},
		{code: `cat /dev/zero >&4`, want: broke + "a line is longer"},
		{code: `fields='"status":"fine"'`, want: broke + `the status "fine"`},
		{code: `fields='"status":"OK","result":-1'`, want: broke + "a result cannot"},
		{code: `fields='"status":"OK","retire":true'`, want: "OK "},
		{code: `printf '{"type":"done","status":"OK"}\n{"type":"done","status":"FAILED"}\n' >&4; sleep 200`, want: "OK "},
		{code: `while :; do :; done`, limits: protocol.Limits{CPU: 50 * time.Millisecond}, want: "FAILED over the cpu limit"},
		{code: `printf -v big %30000000s`, limits: protocol.Limits{Memory: 16 << 20}, want: "FAILED over the memory limit"},
		{code: `sleep 200 & sleep 200 & wait`, limits: protocol.Limits{Processes: 2}, want: "FAILED over the processes limit"},
		{code: `o=$(field EVALBROKER_OUTPUT); mkdir $o; head -c 99999 /dev/zero >$o/f`, limits: protocol.Limits{Disk: 9999}, want: "FAILED over the disk limit"},
	} {
		before := w.residentOf("")
		done := w.outcome(c.code, protocol.Setting{Limits: c.limits})
		if !strings.HasPrefix(string(done.Status)+" "+done.Message, c.want) || done.Returned || w.residentOf("") == before {
			t.Errorf("%q gave %q", c.code, done.Frames())
		}
		awaitEndOf(t, before)
	}

	cancelled := w.residentOf("")
	w.shell(`echo '{"type":"progress","step":["begun"]}' >&4; sleep 200`)
	awaitFrom[protocol.Progress](w)
	w.send(protocol.Cancel{Attempt: protocol.Attempt{Token: w.tokens, ID: "job/" + strconv.Itoa(int(w.tokens))}})
	if done := awaitFrom[protocol.Done](w); done.Message != "cancelled" || done.Usage.Signal != int(syscall.SIGTERM) {
		t.Errorf("got %q", done.Frames())
	}
	awaitEndOf(t, cancelled)

	idle := w.residentOf("")
	pid, err := strconv.Atoi(idle)
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	awaitEndOf(t, idle) // Until then, a read that it has begun may still take the next job.
	if w.residentOf("") == idle {
		t.Error("a killed process served a job")
	}
}

func TestAResidentJobPaysOnlyForItsOwnCPUTime(t *testing.T) {
	t.Parallel()
	w := startResident(t, `until read -ra stat </proc/$$/stat; ((stat[13]+stat[14] > 30)); do :; done`)
	if done := w.outcome(":", protocol.Setting{Limits: protocol.Limits{CPU: 250 * time.Millisecond}}); done.Status != protocol.StatusOK {
		t.Errorf("got %q", done.Frames())
	}
}

func TestResidentProcessesAreRecycledUnlessReserved(t *testing.T) {
	t.Parallel()
	w := startResident(t, "", "--recycle-jobs", "2", "--recycle-memory", "20MB")
	if a, b, c := w.residentOf(""), w.residentOf(""), w.residentOf(""); a != b || b == c {
		t.Errorf("three jobs ran in %s, %s and %s", a, b, c)
	}
	w.residentOf("")
	if large := w.outcome(`printf -v big %30000000s`, protocol.Setting{}).Result; large == w.residentOf("") {
		t.Error("a large process was kept")
	}
	actor := w.residentOf("actor")
	for range 3 {
		if w.residentOf("") == actor || w.residentOf("other") == actor || w.residentOf("actor") != actor {
			t.Fatal("the reservation does not have its process to itself")
		}
	}
	other := w.residentOf("other")
	w.send(protocol.Reservations{Names: []string{"other"}})
	awaitEndOf(t, actor)
	if w.residentOf("other") != other {
		t.Error("a reservation that is still listed lost its process")
	}
}

func TestAResidentProcessEndsWithItsReservation(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	b.StartWorker("w", residentFlags("--slots", "2")...)
	r, err := b.API().Reserve(Context(t), api.ReservationRequest{Name: "actor"})
	must(t, err)
	call := func() string {
		return b.Run("submit", "--wait", "--reservation", "actor", `result="$$ $(field reservation) $((++calls))"`).Stdout
	}
	pid := strings.Fields(call())[0]
	b.Restart()
	if second := strings.TrimSpace(call()); second != pid+" actor 2" {
		t.Fatalf("process %s was followed by %q", pid, second)
	}
	must(t, b.API().Release(Context(t), r.Name, r.Token))
	awaitEndOf(t, pid)
}

func TestAResidentProcessEndsWithAReservationThatEndedWhileItsWorkerWasAway(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	w := b.StartWorker("w", residentFlags()...)
	r, err := b.API().Reserve(Context(t), api.ReservationRequest{Name: "actor"})
	must(t, err)
	pid := strings.TrimSpace(b.Run("submit", "--wait", "--reservation", "actor", `result=$$`).Stdout)
	w.Signal(syscall.SIGSTOP)
	b.Restart()
	must(t, b.API().Release(Context(t), r.Name, r.Token))
	w.Signal(syscall.SIGCONT)
	awaitEndOf(t, pid)
}

func TestAFailedSetUpSaysWhy(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"exit status 3: no model":  {"--resident", "sh", "-c", "echo no model >&2; exit 3"},
		"exit status 0, without":   {"--resident", "true"},
		"is not a JSON object":     {"--resident", "sh", "-c", "echo ready >&4; sleep 200"},
		"(--setup-timeout)":        {"--resident", "--setup-timeout", "50ms", "sleep", "200"},
		"jobs needs --resident":    {"--recycle-jobs", "5", "true"},
		`memory "lots": want a si`: {"--resident", "--recycle-memory", "lots", "true"},
	} {
		r := Run(t, slices.Concat([]string{"worker", "--broker", "tcp://127.0.0.1:" + strconv.Itoa(FreePort(t))}, args)...)
		if r.Code == 0 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%q exited %d with %s", args, r.Code, r.Stderr)
		}
	}
}

func TestAWorkerTakesNoJobsWhileItsSetUpFails(t *testing.T) {
	t.Parallel()
	broken := filepath.Join(t.TempDir(), "broken")
	w := startResident(t, `if [ -e `+broken+` ]; then echo no model >&2; exit 3; fi`)
	w.outcome(`touch `+broken+`; exit 1`, protocol.Setting{})
	for init := w.init; !init.Leaving || !strings.Contains(init.Trouble, "no model"); {
		init = awaitFrom[protocol.Init](w)
	}
	if done := w.outcome(":", protocol.Setting{}); !done.Returned {
		t.Errorf("a job that was on its way gave %q", done.Frames())
	}
	must(t, os.Remove(broken))
	for awaitFrom[protocol.Init](w).Leaving {
	}
	w.residentOf("")
}

func TestAResidentJobsFiles(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{nil, {"--sandbox"}} {
		t.Run(strings.Join(flags, ""), func(t *testing.T) {
			t.Parallel()
			if flags != nil {
				needSandbox(t)
			}
			b := StartBroker(t, "")
			b.StartWorker("w", residentFlags(flags...)...)
			file, stdin := WriteFile(t, "f", "file"), WriteFile(t, "in", "stdin")
			b.Run("submit", "--id", "first", `o=$(field EVALBROKER_OUTPUT); mkdir $o; echo input >$o/i`)
			for round := range 2 {
				r := b.Run("submit", "--wait", "--after", "first", "--file", "sub/f="+file, "--stdin", stdin, `cd "$(field dir)"
					result="$(cat sub/f "$(field stdin)" "$(field EVALBROKER_INPUTS)/first/i") $((++jobs))"; echo spoilt >sub/f; cd /`)
				if want := "filestdininput " + strconv.Itoa(round+1); strings.TrimSpace(r.Stdout) != want {
					t.Errorf("got %+v", r)
				}
			}
			if r := b.Run("submit", "--wait", `result=$(cat `+file+`; ls -A /job/own /job/given | wc -l)`); flags != nil && strings.TrimSpace(r.Stdout) != "3" {
				t.Errorf("the sandbox shows %+v", r)
			}
		})
	}
}
