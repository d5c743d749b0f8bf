package client

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/testdata/slowlink"
)

func told(frameBytes, waiters, history int) protocol.Stats {
	return protocol.Stats{
		stats[0], {Name: "limits.frame_bytes", Value: fmt.Sprint(frameBytes)},
		{Name: "limits.waiters", Value: fmt.Sprint(waiters)}, {Name: "history.max_jobs", Value: fmt.Sprint(history)},
	}
}

// nothingElse shows that the client has sent nothing since the last message, as a question of its own comes next.
func nothingElse(t *testing.T, c *Client, broker *brokertest.Socket) {
	t.Helper()
	counters := begin(func() (protocol.Stats, error) { return c.Stats(t.Context()) })
	broker.Reply(broker.Expect(protocol.GetStats{}), stats)
	if _, err := counters(); err != nil {
		t.Fatal(err)
	}
}

func TestAnOlderBrokerGetsTimeForAJobToCross(t *testing.T) {
	t.Parallel()
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	link := slowlink.New(t, broker.Address, 50_000)
	c := newClient(t, Config{Brokers: []string{link.Address}, Detached: true})
	c.answerTimeout = 2 * time.Second
	job := Job{ID: "j", Payload: []string{strings.Repeat("x", 400_000)}}
	result := submit(t.Context(), c, job)
	broker.Reply(broker.Expect(protocol.Hello{}), stats)
	broker.Reply(broker.Expect(protocol.Eval{ID: "j", Payload: job.Payload}), ack, accept)
	if _, err := result(); err != nil || link.Connections() != 1 {
		t.Errorf("got %v, after %d connections", err, link.Connections())
	}
}

func TestSilenceIsNotBlamedOnTheFrameLimit(t *testing.T) {
	t.Parallel()
	c, broker := setUp(t)
	c.answerTimeout = 500 * time.Millisecond
	job := Job{ID: "j", Payload: []string{strings.Repeat("x", 2000)}}
	result := submit(t.Context(), c, job)
	for range tries {
		broker.Expect(protocol.Eval{ID: "j", Payload: job.Payload})
		question(broker, "j", protocol.Unknown)
	}
	if _, err := result(); !errors.Is(err, ErrUnconfirmed) || strings.Contains(err.Error(), "frame_bytes") {
		t.Errorf("got %v", err)
	}
}

func TestLargeJobsFillTheWindowSooner(t *testing.T) {
	c, broker := setUp(t)
	jobs := make([]Job, 3)
	for i := range jobs {
		jobs[i] = Job{ID: fmt.Sprint(i), Payload: []string{strings.Repeat("x", windowBytes/2)}}
	}
	submitAll(t, c, jobs...)
	peer := broker.Expect(protocol.Hello{})
	broker.Reply(peer, stats)
	broker.Receive()
	broker.Receive()
	nothingElse(t, c, broker)
	broker.Reply(peer, accept)
	broker.Expect(protocol.Eval{ID: "2", Payload: jobs[2].Payload})
}

func TestAFrameAboveTheBrokersLimitIsNotSent(t *testing.T) {
	c, broker := setUp(t)
	result := submitAll(t, c,
		Job{ID: "huge", Payload: []string{strings.Repeat("x", 100_001)}},
		Job{ID: "dependant", Options: protocol.Options{After: []string{"huge"}}},
		Job{ID: "other"})
	broker.Reply(broker.Expect(protocol.Hello{}), told(100_000, 1, 1))
	broker.Reply(broker.Expect(protocol.Eval{ID: "other"}), ack, accept)
	verdicts, err := result()
	if err != nil || !errors.As(verdicts[0], new(*RejectedError)) || !strings.Contains(verdicts[0].Error(), "limits.frame_bytes") ||
		!errors.As(verdicts[1], new(*RejectedError)) || verdicts[2] != nil {
		t.Errorf("got %v, %v", verdicts, err)
	}
}

func TestAMissedOutcomeIsAskedForOnce(t *testing.T) {
	c, broker := setUp(t)
	c.waitInterval = time.Hour
	result := wait(t, c, "j")
	peer := broker.Expect(protocol.Wait{ID: "j"})
	ended := protocol.Ended{ID: "j", Number: 1}
	broker.Reply(peer, ended, ended, protocol.Ended{ID: "other", Number: 1})
	broker.Expect(protocol.Wait{ID: "j"})
	nothingElse(t, c, broker)
	broker.Reply(peer, protocol.Ended{ID: "j", Number: 2}) // The second outcome was dropped too.
	broker.Reply(broker.Expect(protocol.Wait{ID: "j"}), protocol.Outcome{ID: "j", State: protocol.Succeeded}, protocol.Ended{ID: "j", Number: 3})
	if got, err := result(); got.State != protocol.Succeeded {
		t.Errorf("got %+v, %v", got, err)
	}
	nothingElse(t, c, broker)
}

func TestSubmitAndWaitKeepsToTheBrokersLimits(t *testing.T) {
	c, broker := setUp(t)
	c.waitInterval = time.Hour
	result := begin(func() (ended []string, err error) {
		err = c.SubmitAndWait(t.Context(), []Job{{ID: "a"}, {ID: "b"}, {ID: "c"}, {ID: "d"}}, func(int, string, error) {},
			func(_ int, o protocol.Outcome) { ended = append(ended, o.ID+" "+string(o.State)) })
		return ended, err
	})
	peer := broker.Expect(protocol.Hello{})
	broker.Reply(peer, told(1<<20, 2, 4)) // one wait, and two open jobs
	broker.Expect(protocol.Eval{ID: "a"})
	broker.Expect(protocol.Wait{ID: "a"})
	broker.Expect(protocol.Eval{ID: "b"})
	broker.Reply(peer, accept, accept)
	nothingElse(t, c, broker)

	broker.Reply(peer, protocol.Outcome{ID: "a", State: protocol.Unknown, Message: "Too many wait.", Code: protocol.RejectLimit})
	broker.Expect(protocol.Wait{ID: "a"})
	const older = "2 clients wait for outcomes already (limits.waiters)" // with no code
	broker.Reply(peer, protocol.Outcome{ID: "a", State: protocol.Unknown, Message: older})
	broker.Expect(protocol.Wait{ID: "a"})
	broker.Reply(peer, protocol.Outcome{ID: "a", State: protocol.Failed})
	for waited := 0; waited < 2; { // The order of these is open.
		switch m := broker.Receive()[1:]; {
		case m[0] == "wait" && m[1] != "c":
			broker.Reply(peer, protocol.Outcome{ID: m[1], State: protocol.Succeeded})
			waited++
		case m[0] == "eval" && m[1] == "c":
			broker.Reply(peer, protocol.Reject{})
		case m[0] == "eval":
			broker.Reply(peer, accept)
		}
	}
	if got, err := result(); fmt.Sprint(got) != "[a failed b succeeded d succeeded]" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
