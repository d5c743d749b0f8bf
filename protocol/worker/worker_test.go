package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

var first, second = protocol.Attempt{Token: 1, ID: "j1"}, protocol.Attempt{Token: 2, ID: "j2"}

func run(a protocol.Attempt, payload ...string) protocol.Run {
	return protocol.Run{ID: a.ID, Token: a.Token, Payload: payload}
}

func succeeded(a protocol.Attempt) protocol.Done {
	return protocol.Done{ID: a.ID, Token: a.Token, Status: protocol.StatusOK, Result: "result of " + a.ID}
}

func TestEachEndingHasItsStatusAndProgress(t *testing.T) {
	r := start(t, worker.Config{}, func(_ context.Context, job *worker.Job) (string, error) {
		job.Progress("FINISHED")
		job.Progress("TASK", job.Units["gpu"][0], "COMPLETED")
		switch job.Payload[0] {
		case "fail":
			return "0 of 5", errors.New("wrong answer")
		case "internal":
			return "", fmt.Errorf("sandbox: %w", worker.Internal(errors.New("no space")))
		case "panic":
			panic("oops")
		case "goexit":
			runtime.Goexit()
		}
		return job.Payload[0], nil
	})
	terms := patient
	terms.ResultBytes = 60
	r.welcome(terms)
	for i, c := range []struct {
		payload, steps  string
		status          protocol.Status
		message, result string
	}{
		{"fine", "FINISHED", protocol.StatusOK, "", "fine"},
		{"fail", "FAILED FINISHED", protocol.StatusFailed, "wrong answer", "0 of 5"},
		{"internal", "ABORTED", protocol.StatusInternalError, "sandbox: no space", ""},
		{"panic", "ABORTED", protocol.StatusInternalError, "the handler panicked: oops", ""},
		{"goexit", "ABORTED", protocol.StatusInternalError, "the handler ended its goroutine without returning", ""},
		{"x" + strings.Repeat("é", 40), "FINISHED", protocol.StatusOK, "the result was cut to the broker's limits.result_bytes, 60", "x" + strings.Repeat("é", 29)},
	} {
		token := protocol.Token(i + 1)
		r.send(protocol.Run{ID: "j", Token: token, Payload: []string{c.payload}, Units: map[string][]string{"gpu": {"3"}}})
		r.expect(step("j", "STARTED"), step("j", "TASK", "3", "COMPLETED"))
		for word := range strings.FieldsSeq(c.steps) {
			r.expect(step("j", word))
		}
		r.expect(protocol.Done{ID: "j", Token: token, Status: c.status, Message: c.message, Result: c.result, Cut: strings.Contains(c.message, "was cut")})
	}
}

func TestDoneIsRepeatedUntilRecordedAndARunStartsOnce(t *testing.T) {
	handler, gate := gated()
	r := start(t, worker.Config{}, handler)
	r.welcome(patient)
	r.send(run(first), run(first), run(second)) // one more than it has slots
	r.expect(step("j1", "STARTED"), step("j2", "STARTED"))
	until[protocol.Ping](r)
	gate <- struct{}{}
	done := until[protocol.Done](r)
	if again := until[protocol.Done](r); again != done {
		t.Fatalf("%v was followed by %v", done, again)
	}
	r.broker.Send(r.peer, "run", "malformed")
	r.broker.Send(r.peer, "from-the-future")
	r.send(protocol.Recorded{Attempt: protocol.Attempt{Token: done.Token, ID: done.ID}}, protocol.Intro{})
	if got := until[protocol.Init](r).Running; len(got) != 1 || got[0].Token == done.Token {
		t.Errorf("after %v was recorded, the worker holds %v", done, got)
	}
}

func TestCancelEndsInDoneWithNoLastProgress(t *testing.T) {
	handler, _ := gated()
	r := start(t, worker.Config{}, handler)
	r.welcome(patient)
	r.send(run(first), protocol.Cancel{Attempt: first})
	r.expect(step("j1", "STARTED"), protocol.Done{ID: "j1", Token: 1, Status: protocol.StatusInternalError, Message: "cancelled"})
	r.send(protocol.Cancel{Attempt: second})
	r.expect(protocol.Done{ID: "j2", Token: 2, Status: protocol.StatusInternalError, Message: "cancelled"})
}

func TestASilentBrokerIsLeftForTheNextWithEveryAttempt(t *testing.T) {
	handler, gate := gated()
	standby := brokertest.Router(t, brokertest.AnyPort, "")
	r := start(t, worker.Config{Brokers: []string{standby.Address}}, handler)
	before := r.welcome(patient)
	gate <- struct{}{}
	r.send(run(first))
	until[protocol.Done](r)
	r.send(run(second), protocol.Welcome{PingInterval: 100 * time.Millisecond, MaxLiveness: 3})

	r.broker = standby
	after := r.welcome(patient)
	if after.Instance != before.Instance || !slices.Equal(after.Running, []protocol.Attempt{first, second}) {
		t.Errorf("the standby got %q", after.Frames())
	}
	r.expect(succeeded(first))
}

func TestAJobThatEndsWhileTheBrokerIsDownIsReportedInFull(t *testing.T) {
	handler, gate := gated()
	log := newLogWatch()
	r := start(t, worker.Config{Log: log.logger}, handler)
	r.welcome(patient)
	r.send(run(first))
	r.expect(step("j1", "STARTED"))
	r.broker.Close()
	log.await(t, "reconnecting")
	gate <- struct{}{}
	log.await(t, "job ended")
	r.broker = brokertest.Router(t, r.broker.Address, "")
	r.welcome(patient)
	r.expect(step("j1", "FINISHED"), succeeded(first))
}

func TestStopFinishesJobsEvenOneThatCrossesIt(t *testing.T) {
	handler, gate := gated()
	r := start(t, worker.Config{}, handler)
	r.welcome(patient)
	r.send(protocol.Cancel{Attempt: second}) // Its answer shows that the welcome has arrived.
	r.finish(2)
	r.Stop()
	if !until[protocol.Init](r).Leaving {
		t.Fatal("the init does not say leaving")
	}
	r.send(run(first), patient)
	gate <- struct{}{}
	r.expect(step("j1", "STARTED"), step("j1", "FINISHED"), succeeded(first))
	until[protocol.Done](r) // It stays until the outcome is safe.
	r.send(protocol.Recorded{Attempt: first})
	r.expect(protocol.Bye{})
	must(t, r.wait())
}

func TestStopWaitsForAnAbsentBrokerOnlyForTheGrace(t *testing.T) {
	handler, gate := gated()
	r := start(t, worker.Config{}, handler)
	terms := patient
	terms.Grace = 50 * time.Millisecond
	r.welcome(terms)
	gate <- struct{}{}
	r.send(run(first))
	until[protocol.Done](r)
	r.broker.Close()
	r.Stop()
	if err := r.wait(); err == nil || !strings.Contains(err.Error(), "no broker recorded") {
		t.Errorf("Run gave %v", err)
	}
}

func TestAnEndedContextGivesJobsBackWithByeAlone(t *testing.T) {
	handler, _ := gated()
	r := start(t, worker.Config{}, handler)
	r.welcome(patient)
	r.send(run(first))
	r.expect(step("j1", "STARTED"))
	r.kill()
	r.expect(protocol.Bye{})
	if err := r.wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("Run gave %v", err)
	}
}

func TestRejectStopsTheWorkerAndItsJobs(t *testing.T) {
	handler, _ := gated()
	r := start(t, worker.Config{}, handler)
	r.welcome(patient)
	r.send(run(first), protocol.Reject{Reason: "a newer process has this name"})
	if err := r.wait(); err == nil || !strings.HasSuffix(err.Error(), ": a newer process has this name") {
		t.Errorf("Run gave %v", err)
	}
}

func TestCapacityChangesOverCurve(t *testing.T) {
	public, secret := brokertest.Keys(t)
	_, mine := brokertest.Keys(t)
	handler, _ := gated()
	config := worker.Config{Curve: protocol.Curve{ServerKey: public, SecretKey: mine}, Name: "w1", HWGroup: "g1", Headers: []string{"env=c"}}
	config.Capacity.Resources = map[string]protocol.Amount{"cpu": protocol.One / 2}
	r := startAt(t, brokertest.Router(t, brokertest.AnyPort, secret), config, handler)
	want := r.welcome(patient)
	if want.Name != "w1" || want.HWGroup != "g1" || !slices.Equal(want.Headers, config.Headers) || want.Resources["cpu"] != 500 {
		t.Errorf("the init is %q", want.Frames())
	}
	if r.SetCapacity(worker.Capacity{Slots: -1}) == nil {
		t.Error("a negative number of slots was taken")
	}
	want.Slots, want.Resources, want.Units = 3, nil, map[string][]string{"gpu": {"0", "1"}}
	must(t, r.SetCapacity(worker.Capacity{Slots: want.Slots, Units: want.Units}))
	if got := until[protocol.Init](r); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got.Frames(), want.Frames())
	}
}

func TestTheReCodExBrokerGetsOneJobAtATime(t *testing.T) {
	handler, gate := gated()
	r := start(t, worker.Config{}, handler)
	until[protocol.Init](r)
	r.send(protocol.Run{ID: "j1"}, protocol.Run{ID: "j2"}, protocol.Intro{})
	r.expect(step("j1", "STARTED"))
	if init, _ := r.next().(protocol.Init); init.CurrentJob != "j1" || init.Running != nil {
		t.Errorf("the init is %q", init.Frames())
	}
	gate <- struct{}{}
	r.expect(step("j1", "FINISHED"), protocol.Done{ID: "j1", Status: protocol.StatusOK}, step("j2", "STARTED"))
	r.Stop()
	until[protocol.Init](r)
	gate <- struct{}{}
	r.expect(step("j2", "FINISHED"), protocol.Done{ID: "j2", Status: protocol.StatusOK}, protocol.Bye{})
	must(t, r.wait())
}

func TestAFloodOfProgressIsThinned(t *testing.T) {
	const jobs, flood = 30, 2000
	r := start(t, worker.Config{}, func(_ context.Context, job *worker.Job) (string, error) {
		for range flood {
			job.Progress("again")
		}
		return "", nil
	})
	r.welcome(patient)
	began := time.Now()
	for token := range protocol.Token(jobs) {
		r.send(protocol.Run{ID: "j", Token: token + 1})
	}
	steps := map[string]int{}
	for steps["FINISHED"] < jobs {
		steps[until[protocol.Progress](r).Step[0]]++
	}
	if most := 2000 + int(500*time.Since(began).Seconds()); steps["again"] < 2000 || steps["again"] > most {
		t.Errorf("got %v, want from 2000 to %d steps", steps, most)
	}
}

func TestNewRefuses(t *testing.T) {
	handler, _ := gated()
	for want, config := range map[string]worker.Config{
		`header "env" is not key=value`: {Headers: []string{"env"}},
		`header "" is not key=value`:    {Headers: []string{""}},
		"lower-case letters":            {Capacity: worker.Capacity{Resources: map[string]protocol.Amount{"C-PU": 1}}},
		"listed twice":                  {Capacity: worker.Capacity{Units: map[string][]string{"gpu": {"0", "0"}}}},
		"want HOST or HOST:PORT":        {TransferBind: "tcp://host:1"},
		`"host:70000"`:                  {TransferAddress: "host:70000"},
		"want tcp://HOST:PORT":          {Brokers: []string{"broker"}},
	} {
		config.Brokers = append(config.Brokers, "127.0.0.1:1")
		if _, err := worker.New(config, handler); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAWorkDirHasOneWorkerAndKeepsItsName(t *testing.T) {
	handler, _ := gated()
	config := worker.Config{WorkDir: t.TempDir()}
	stale, theirs := config.WorkDir+"/evalbroker-jobs/stale", config.WorkDir+"/jobs"
	must(t, os.MkdirAll(stale+"/full", 0o700), os.Chmod(stale, 0o500), os.Mkdir(theirs, 0o700))
	r := start(t, config, handler)
	before := r.welcome(patient)
	if _, err := os.Stat(stale); err == nil {
		t.Error("a killed worker's files are still there")
	}
	if err := start(t, config, handler).wait(); !errors.Is(err, worker.ErrWorkDirInUse) {
		t.Errorf("a second worker gave %v", err)
	}
	r.kill()
	_ = r.wait()
	after, other := start(t, config, handler).welcome(patient), start(t, worker.Config{}, handler).welcome(patient)
	if after.Name != before.Name || after.Instance == before.Instance || other.Name == before.Name {
		t.Errorf("%q restarted as %q, beside %q", before.Frames(), after.Frames(), other.Frames())
	}
	must(t, os.Remove(theirs))
}
