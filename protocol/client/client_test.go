package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
)

var (
	ack    = protocol.Ack{}
	accept = protocol.Accept{}
	stats  = protocol.Stats{{Name: "evaluated-jobs", Value: "1"}}
)

func newClient(t *testing.T, config Config) *Client {
	t.Helper()
	c, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func setUp(t *testing.T) (*Client, *brokertest.Socket) {
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	return newClient(t, Config{Brokers: []string{broker.Address}, Detached: true}), broker
}

func restart(t *testing.T, broker *brokertest.Socket) *brokertest.Socket {
	broker.Close()
	return brokertest.Router(t, broker.Address, "")
}

// begin runs a call beside the script, and returns a function that waits for what it gave.
func begin[T any](call func() (T, error)) func() (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	return func() (T, error) {
		err := <-done
		return value, err
	}
}

func submit(ctx context.Context, c *Client, job Job) func() (string, error) {
	return begin(func() (string, error) { return c.Submit(ctx, job) })
}

func submitAll(t *testing.T, c *Client, jobs ...Job) func() ([]error, error) {
	return begin(func() (verdicts []error, err error) {
		err = c.SubmitAll(t.Context(), jobs, func(i int, _ string, err error) { verdicts = append(verdicts[:i], err) })
		return verdicts, err
	})
}

func wait(t *testing.T, c *Client, id string) func() (protocol.Outcome, error) {
	return begin(func() (protocol.Outcome, error) { return c.Wait(t.Context(), id) })
}

// question plays the broker's side when the client asks what became of a job.
// With no state it plays the ReCodEx broker, which ignores that.
func question(broker *brokertest.Socket, id string, state protocol.State) {
	peer := broker.Expect(protocol.GetState{ID: id})
	if state != "" {
		broker.Reply(peer, protocol.JobState{ID: id, State: state})
	}
	broker.Reply(broker.Expect(protocol.GetStats{}), stats)
}

func TestSubmit(t *testing.T) {
	c, broker := setUp(t)
	job := Job{ID: "j", Headers: []string{"env=c"}, Payload: []string{"", "x"}, Options: protocol.Options{Priority: 2}}
	eval := protocol.Eval{ID: "j", Headers: []string{"env=c", "meta.priority=2"}, Payload: job.Payload}
	result := submit(t.Context(), c, job)
	broker.Expect(protocol.Hello{}) // It brings the rejects' codes, and the job does not wait for its answer.
	peer := broker.Expect(eval)
	broker.Send(peer, "a-later-message")
	broker.Reply(peer, ack, accept)
	if id, err := result(); id != "j" || err != nil {
		t.Errorf("got %q, %v", id, err)
	}

	result = submit(t.Context(), c, job)
	broker.Reply(broker.Expect(eval), ack, protocol.Reject{Reason: "frozen", Code: protocol.RejectFrozen})
	_, err := result()
	if got, ok := errors.AsType[*RejectedError](err); !ok || *got != (RejectedError{ID: "j", Reason: "frozen", Code: protocol.RejectFrozen}) {
		t.Errorf("got %v", err)
	}
}

func TestAMalformedJobStopsTheWholeBatch(t *testing.T) {
	c := newClient(t, Config{Brokers: []string{brokertest.Standby(t)}})
	for want, job := range map[string]Job{
		"not key=value": {ID: "bad", Headers: []string{"env"}},
		"from 1 to 8":   {ID: "bad", Options: protocol.Options{Copies: 9}},
		"given twice":   {ID: "bad", Headers: []string{"meta.tenant=a"}, Options: protocol.Options{Tenant: "b"}},
	} {
		if verdicts, err := submitAll(t, c, Job{}, job)(); verdicts != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, %v; want %s", verdicts, err, want)
		}
	}
}

func TestSubmitAllKeepsAWindowInFlight(t *testing.T) {
	c, broker := setUp(t)
	jobs := make([]Job, window+2)
	for i := range jobs {
		jobs[i].ID = strconv.Itoa(i)
	}
	result := submitAll(t, c, jobs...)
	var peer string
	for _, job := range jobs[:window] {
		peer = broker.Expect(protocol.Eval{ID: job.ID})
	}
	// The next message is this one, so the window holds the last two jobs back.
	counters := begin(func() (protocol.Stats, error) { return c.Stats(t.Context()) })
	broker.Reply(broker.Expect(protocol.GetStats{}), stats)
	if got, err := counters(); !slices.Equal(got, stats) {
		t.Errorf("got %v, %v", got, err)
	}
	broker.Reply(peer, accept, protocol.Reject{})
	for _, job := range jobs[window:] {
		broker.Expect(protocol.Eval{ID: job.ID})
	}
	broker.Reply(peer, slices.Repeat([]protocol.Message{accept}, window)...)
	verdicts, err := result()
	if err != nil || len(verdicts) != len(jobs) || verdicts[1] == nil || errors.Join(slices.Delete(verdicts, 1, 2)...) != nil {
		t.Errorf("got %d verdicts, starting %v, and %v", len(verdicts), verdicts[:3], err)
	}
}

func TestAnAbandonedVerdictGoesToNobodyElse(t *testing.T) {
	c, broker := setUp(t)
	ctx, cancel := context.WithCancel(t.Context())
	first := submit(ctx, c, Job{ID: "a"})
	broker.Expect(protocol.Eval{ID: "a"})
	cancel()
	if _, err := first(); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	second := submit(t.Context(), c, Job{ID: "b"})
	broker.Reply(broker.Expect(protocol.Eval{ID: "b"}), protocol.Reject{Reason: "for a"}, accept)
	if _, err := second(); err != nil {
		t.Errorf("got %v", err)
	}
}

func TestLostVerdictsNeitherLoseNorRepeatAJob(t *testing.T) {
	c, broker := setUp(t)
	result := submitAll(t, c, Job{ID: "answered"}, Job{}, Job{ID: "finished"}, Job{ID: "live"}, Job{ID: "never-stored"})
	peer := broker.Expect(protocol.Eval{ID: "answered"})
	generated := broker.Receive()[2]
	for range 3 {
		broker.Receive()
	}
	broker.Reply(peer, accept)

	broker = restart(t, broker)
	question(broker, generated, protocol.Failed)
	question(broker, "finished", protocol.Succeeded)
	question(broker, "live", protocol.Running)
	broker.Reply(broker.Expect(protocol.Eval{ID: "live"}), ack, accept)
	question(broker, "never-stored", protocol.Unknown)
	broker.Reply(broker.Expect(protocol.Eval{ID: "never-stored"}), ack, accept)

	verdicts, err := result()
	if err != nil || !slices.EqualFunc(verdicts, []error{nil, nil, ErrUnconfirmed, nil, nil}, errors.Is) {
		t.Errorf("got %v, %v", verdicts, err)
	}
}

func TestAJobThatMakesTheBrokerHangUpHoldsUpNoOther(t *testing.T) {
	c, broker := setUp(t)
	payload := []string{strings.Repeat("x", 2000)}
	result := submitAll(t, c, Job{ID: "huge", Payload: payload}, Job{ID: "next"})
	for range tries {
		broker.Expect(protocol.Eval{ID: "huge", Payload: payload})
		broker = restart(t, broker)
		question(broker, "huge", protocol.Unknown)
	}
	broker.Expect(protocol.Eval{ID: "huge", Payload: payload})
	broker = restart(t, broker)
	question(broker, "next", "")
	broker.Reply(broker.Expect(protocol.Eval{ID: "next"}), ack, accept)
	verdicts, err := result()
	if err != nil || !strings.Contains(fmt.Sprint(verdicts[0]), "limits.frame_bytes") || verdicts[1] != nil {
		t.Errorf("got %v, %v", verdicts, err)
	}
}

func TestAPortThatNeverAnswersIsNamedAsTheLikelyCause(t *testing.T) {
	c, _ := setUp(t)
	c.answerTimeout = time.Millisecond
	if _, err := c.Submit(t.Context(), Job{}); !strings.Contains(fmt.Sprint(err), "clients port") {
		t.Errorf("got %v", err)
	}
}

func TestWaitRepeatsItselfAndFollowsATakeover(t *testing.T) {
	leader, standby := brokertest.Router(t, brokertest.AnyPort, ""), brokertest.Standby(t)
	c := newClient(t, Config{Brokers: []string{standby, leader.Address}, Detached: true})
	c.waitInterval = 10 * time.Millisecond
	result := wait(t, c, "j")
	leader.Expect(protocol.Wait{ID: "j"})
	leader.Expect(protocol.Renewal{Wait: protocol.Wait{ID: "j"}, Number: 1})
	leader.Close()

	leader = brokertest.Router(t, standby, "")
	want := protocol.Outcome{ID: "j", State: protocol.Failed, Message: "m", Result: "r"}
	leader.Reply(leader.Expect(protocol.Wait{ID: "j"}), protocol.Outcome{ID: "other"}, want)
	if got, err := result(); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOneOutcomeReachesEveryWaiter(t *testing.T) {
	c, broker := setUp(t)
	c.waitInterval = time.Hour
	results := []func() (protocol.Outcome, error){wait(t, c, "j"), wait(t, c, "j")}
	broker.Expect(protocol.Wait{ID: "j"})
	broker.Reply(broker.Expect(protocol.Wait{ID: "j"}), protocol.Outcome{ID: "j", State: protocol.Succeeded})
	for _, result := range results {
		if got, err := result(); got.State != protocol.Succeeded {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestNesting(t *testing.T) {
	t.Setenv("EVALBROKER_JOB_ID", "outer")
	for parent, config := range map[string]Config{"outer": {}, "named": {Parent: "named"}, "": {Detached: true}} {
		broker := brokertest.Router(t, brokertest.AnyPort, "")
		config.Brokers = []string{broker.Address}
		c := newClient(t, config)
		submit(t.Context(), c, Job{ID: "j"})
		broker.Expect(protocol.Eval{ID: "j", Headers: protocol.Options{Parent: parent}.Headers()})
		submit(t.Context(), c, Job{ID: "k", Options: protocol.Options{Parent: "own"}})
		broker.Expect(protocol.Eval{ID: "k", Headers: []string{"meta.parent=own"}})
		wait(t, c, "j")
		broker.Expect(protocol.Wait{ID: "j", Parent: parent})
	}
}

func TestFreezeDoesNotTakeTheAckOfAnEval(t *testing.T) {
	c, broker := setUp(t)
	submit(t.Context(), c, Job{ID: "j"})
	submitter := broker.Expect(protocol.Eval{ID: "j"})
	for m, call := range map[protocol.Message]func(context.Context) error{protocol.Freeze{}: c.Freeze, protocol.Unfreeze{}: c.Unfreeze} {
		result := begin(func() (any, error) { return nil, call(t.Context()) })
		peer := broker.Expect(m)
		broker.Reply(peer, ack)
		if _, err := result(); err != nil || peer == submitter {
			t.Errorf("%T gave %v, on the shared connection: %t", m, err, peer == submitter)
		}
	}
}

func TestFetchSaysWhyThereIsNoOutput(t *testing.T) {
	c, broker := setUp(t)
	result := begin(func() (any, error) { return nil, c.Fetch(t.Context(), "j", t.TempDir(), nil) })
	locate := protocol.Locate{ID: "j"}
	broker.Reply(broker.Expect(locate), protocol.Located{Locate: locate, Reason: "it is being stopped", Later: true})
	broker.Reply(broker.Expect(locate), protocol.Located{Locate: locate, Reason: "it left no files"})
	if _, err := result(); !errors.Is(err, ErrNoOutput) || !strings.Contains(err.Error(), "it left no files") {
		t.Errorf("got %v", err)
	}
}

func TestConnectTimeoutNamesTheAddress(t *testing.T) {
	address := brokertest.Standby(t)
	_, err := newClient(t, Config{Brokers: []string{address}, ConnectTimeout: 50 * time.Millisecond}).Stats(t.Context())
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), address) {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsCalls(t *testing.T) {
	connected, broker := setUp(t)
	failed := make(chan error, 100)
	dialling := newClient(t, Config{Brokers: []string{brokertest.Standby(t)}, Unreachable: func(err error) { failed <- err }})
	for c, underWay := range map[*Client]func(){connected: func() { broker.Receive() }, dialling: func() { t.Log(<-failed) }} {
		result := wait(t, c, "j")
		underWay()
		c.Close()
		if _, err := result(); !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestABrokerThatFallsBehindGetsNoMoreThanTwoStrides(t *testing.T) {
	c, broker := setUp(t)
	s, err := c.connect(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for range 2 * stride {
		s.request(protocol.Wait{ID: "j"}, subject{aboutOutcome, "j"})
	}
	counters := s.request(protocol.GetStats{}, subject{kind: aboutStats})
	var peer string
	for range 2 {
		for range stride - 1 {
			broker.Expect(protocol.Wait{ID: "j"})
		}
		peer = broker.Expect(protocol.GetStats{})
	}
	if err := s.conn.Send(protocol.Freeze{}); err != nil { // It passes whatever is held.
		t.Fatal(err)
	}
	broker.Expect(protocol.Freeze{})

	checkpoint := protocol.Stats{{Name: "evaluated-jobs", Value: "0"}}
	broker.Reply(peer, checkpoint, checkpoint)
	broker.Expect(protocol.Wait{ID: "j"})
	broker.Expect(protocol.Wait{ID: "j"})
	broker.Reply(broker.Expect(protocol.GetStats{}), stats)
	if got := <-counters; !slices.Equal(got.Frames(), stats.Frames()) {
		t.Errorf("the caller got a checkpoint's answer: %v", got)
	}
}
