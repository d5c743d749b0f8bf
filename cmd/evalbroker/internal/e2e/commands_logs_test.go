package e2e

import (
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

// awaitOutput waits until a process has written a text, to either stream.
func awaitOutput(t *testing.T, p *Process, text string) {
	t.Helper()
	Eventually(t, "the output "+text, func() bool { return strings.Contains(p.Stdout()+p.Stderr(), text) })
}

func TestLogsFollowAJobThroughARestartAndARetry(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, patientStore), t}
	s.StartWorker("w")
	s.run("pause", 0)
	gate, open := newGate(t)
	submitOverHTTP(t, s.Broker, "j", `printf 'start \033%s\n' $EVALBROKER_ATTEMPT; echo warning >&2; `+gate+
		`; echo end; [ $EVALBROKER_ATTEMPT = 2 ] || exit 75`)
	all, second := Start(t, s.Command("logs", "j", "--follow")), Start(t, s.Command("logs", "j", "-f", "--attempt", "2"))
	awaitOutput(t, all, "waiting for it to start")
	awaitOutput(t, second, "waiting for it to start")
	s.run("resume", 0)
	awaitOutput(t, all, "start \x1b1\n")

	s.Kill()
	awaitOutput(t, all, "waiting for the broker")
	s.Start()
	open()
	expectExit(t, all.Wait(), 0, "start \x1b1\nend\nstart \x1b2\nend\n", "attempt 1 has ended; following attempt 2")
	expectExit(t, second.Wait(), 0, "start \x1b2\nend\n", "")

	expectExit(t, s.Run("logs", "j"), 0, "start \x1b2\nend\n", "")
	expectExit(t, s.Run("logs", "j", "--follow"), 0, "start \x1b2\nend\n", "")
	expectExit(t, s.Run("logs", "j", "--stderr", "--attempt", "1"), 0, "warning\n", "")
	s.run("logs j --attempt 3", 3)
	s.run("logs j --attempt 3 --follow", 3, "no attempt 3")
	s.run("logs j --attempt 0", 2, "count from 1")
	s.run("logs none --follow", 3, "none")
}

func TestLogsFollowAJobWhileItIsStopped(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, patientStore), t}
	s.StartWorker("w")
	submitOverHTTP(t, s.Broker, "j", `trap 'echo goodbye; exit' TERM; echo hello; sleep 60 & wait`)
	submitOverHTTP(t, s.Broker, "next", "true", "meta.after=j")
	follower := Start(t, s.Command("logs", "j", "--follow"))
	awaitOutput(t, follower, "hello")
	s.run("cancel j", 0)
	expectExit(t, follower.Wait(), 0, "hello\ngoodbye\n", "")
	expectExit(t, s.Run("logs", "next", "--follow"), 0, "", "never started")
}

func TestLogsRightAfterACancelHaveTheLastWords(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	submitOverHTTP(t, b, "j", `trap 'sleep 0.3; echo goodbye; exit' TERM; echo hello; sleep 60 & wait`)
	h := newHTTPRig(t, b)
	awaitJobState(t, b, "j", protocol.Running)
	Eventually(t, "the first line", func() bool { return len(h.do("GET jobs/j/logs", "", 200)) > 0 })
	h.do("POST jobs/j/cancel", "", 200)
	h.do("GET jobs/j/logs", "", 200, "hello\ngoodbye\n")
}

func TestLogsOfTheJobsThatMatchAFilter(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, patientStore), t}
	s.StartWorker("w")
	submitOverHTTP(t, s.Broker, "a", `printf "try $EVALBROKER_ATTEMPT"; echo why >&2; exit 1`, "meta.eb.retries=1")
	submitOverHTTP(t, s.Broker, "never", "true", "meta.after=a")
	submitOverHTTP(t, s.Broker, "good", "echo fine")
	s.Run("submit", "--wait", "--id", "b", "--after-any", "never", "echo red; exit 1")

	expectExit(t, s.Run("logs", "--state", "failed"), 0, "==> a <==\ntry 2\n==> b <==\nred\n", "")
	expectExit(t, s.Run("logs", "--id", "*", "--attempt", "2", "--stderr"), 0, "==> a <==\nwhy\n", "")
	expectExit(t, s.Run("logs", "--state", "cancelled"), 0, "", "")
	s.run("logs --state failed --follow", 2, "one job's ID")
	s.run("logs a --state failed", 2, "either")
	s.run("logs --batch=", 2, "is empty")
}

func TestLogsSayThatAWorkerSendsNone(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, patientStore)
	b.StartWorker("w")
	b.Run("submit", "--wait", "--id", "quiet", "true")
	b.Run("drain", "w")
	(&ReCodExWorker{Name: "old"}).Start(t, b.Workers)
	b.Run("submit", "--wait", "--id", "j", "true")
	b.Restart()
	for _, args := range [][]string{{"logs", "j"}, {"logs", "j", "--follow"}, {"logs", "--state", "succeeded"}} {
		if got := b.Run(args...); got.Code != 0 || got.Stderr != "evalbroker: job j has no log of attempt 1: a ReCodEx worker or an older evalbroker sends none\n" {
			t.Errorf("%q gave %+v", args, got)
		}
	}
}
