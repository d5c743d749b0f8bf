package worker_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

func TestTroubleGivesTheJobBackUntilTheCheckPasses(t *testing.T) {
	var checks atomic.Int32
	check := func(context.Context) error {
		if checks.Add(1) == 1 {
			return errors.New("still no licence")
		}
		return nil
	}
	r := start(t, worker.Config{Check: check}, func(context.Context, *worker.Job) (string, error) {
		return "", worker.Trouble(errors.New("no licence " + strings.Repeat("x", 5000)))
	})
	r.welcome(patient)
	r.send(run(first))
	r.expect(step("j1", "STARTED"))
	init, _ := r.next().(protocol.Init)
	if !init.Leaving || !strings.HasPrefix(init.Trouble, "no licence") || len(init.Trouble) >= 1024 || len(init.Running) != 1 {
		t.Fatalf("before the done came %.80q", init.Frames())
	}
	if done := r.finish(1); !done.Returned || done.Status != protocol.StatusInternalError {
		t.Errorf("got %.80q", done.Frames())
	}
	for _, want := range []string{"still no licence", ""} {
		if init := r.welcome(patient); init.Trouble != want || init.Leaving != (want != "") {
			t.Errorf("got %.80q, want the trouble %q", init.Frames(), want)
		}
	}
}

func TestARunWaitsForUnitsThatAnotherJobHas(t *testing.T) {
	started, gate := make(chan string, 10), make(chan struct{})
	r := start(t, worker.Config{}, func(ctx context.Context, job *worker.Job) (string, error) {
		started <- job.ID
		if job.ID == "holder" {
			select { // Like a process that is slow to die, it outlasts its own context.
			case <-gate:
			case <-t.Context().Done():
			}
		}
		return "", nil
	})
	r.welcome(patient)
	with := func(token protocol.Token, id string, gpus ...string) protocol.Run {
		return protocol.Run{ID: id, Token: token, Units: map[string][]string{"gpu": gpus}}
	}
	r.send(with(1, "holder", "0"))
	<-started
	r.send(protocol.Recorded{Attempt: protocol.Attempt{Token: 1, ID: "holder"}}, with(2, "cancelled", "0"), with(3, "held", "1", "0"), with(4, "free", "2"))
	r.finish(4)
	r.send(protocol.Cancel{Attempt: protocol.Attempt{Token: 2, ID: "cancelled"}})
	r.finish(2)
	r.send(protocol.Intro{})
	if running := r.welcome(patient).Running; len(running) != 1 || running[0].ID != "held" || <-started != "free" || len(started) > 0 {
		t.Fatalf("the worker holds %v, and %d more jobs have started", running, len(started))
	}
	close(gate)
	if done := r.finish(3); done.Status != protocol.StatusOK || <-started != "held" {
		t.Errorf("got %v", done)
	}
}

func TestAWipedWorkDirIsMadeAgainAndItsOutputsAreReportedLost(t *testing.T) {
	config := worker.Config{WorkDir: t.TempDir() + "/work"}
	r := start(t, config, useFiles)
	name := r.welcome(patient).Name
	r.send(run(first, "binary"))
	lost := r.finish(1).Output
	must(t, os.Rename(config.WorkDir, config.WorkDir+".removed"))
	if lack := until[protocol.Lack](r); lack.Sums[0] != lost.Sum {
		t.Errorf("got %v", lack)
	}
	r.send(run(second, "binary"))
	if done := r.finish(2); done.Output != lost {
		t.Errorf("got %v", done)
	}
	if err := start(t, config, useFiles).wait(); !errors.Is(err, worker.ErrWorkDirInUse) {
		t.Errorf("a second worker gave %v", err)
	}
	r.kill()
	_ = r.wait()
	if again := start(t, config, useFiles).welcome(patient).Name; again != name {
		t.Errorf("%s restarted as %s", name, again)
	}
}
