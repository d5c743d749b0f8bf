package client

import (
	"errors"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
)

var noDatabase = protocol.Reject{Reason: protocol.NoDatabase + "connection refused"}

func TestSubmitGivesEachAddressATurn(t *testing.T) {
	first, second := brokertest.Router(t, brokertest.AnyPort, ""), brokertest.Router(t, brokertest.AnyPort, "")
	c := newClient(t, Config{Brokers: []string{first.Address, second.Address}, Detached: true})
	for _, verdict := range []protocol.Message{noDatabase, accept} {
		submitted := submit(t.Context(), c, Job{ID: "j"})
		first.Reply(first.Expect(protocol.Eval{ID: "j"}), ack, noDatabase)
		second.Reply(second.Expect(protocol.Eval{ID: "j"}), ack, verdict)
		_, err := submitted()
		rejected, _ := errors.AsType[*RejectedError](err)
		if verdict == accept && err != nil || verdict != accept && (rejected == nil || rejected.Reason != noDatabase.Reason) {
			t.Errorf("after %q: %v", verdict.Frames(), err)
		}
	}
}

// The broker may have stored the job before it lost the database, so no reject is true.
func TestJobInDoubtOutwaitsAMissingDatabase(t *testing.T) {
	c, broker := setUp(t)
	submitted := submit(t.Context(), c, Job{ID: "j"})
	broker.Expect(protocol.Eval{ID: "j"})
	broker = restart(t, broker)
	for range tries + 1 {
		broker.Expect(protocol.GetState{ID: "j"})
		broker.Reply(broker.Expect(protocol.GetStats{}), noDatabase, noDatabase)
	}
	question(broker, "j", protocol.Unknown)
	broker.Reply(broker.Expect(protocol.Eval{ID: "j"}), ack, accept)
	if _, err := submitted(); err != nil {
		t.Fatal(err)
	}

	waited := wait(t, c, "j")
	broker.Reply(broker.Expect(protocol.Wait{ID: "j"}), noDatabase)
	broker.Reply(broker.Expect(protocol.Wait{ID: "j"}), protocol.Outcome{ID: "j", State: protocol.Succeeded})
	if outcome, err := waited(); err != nil || outcome.State != protocol.Succeeded {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestWorkersPortFailsEveryCall(t *testing.T) {
	c, broker := setUp(t)
	ctx := t.Context()
	for _, test := range []struct {
		request protocol.Message
		call    func() (any, error)
	}{
		{protocol.Eval{ID: "j"}, func() (any, error) { return c.Submit(ctx, Job{ID: "j"}) }},
		{protocol.Wait{ID: "j"}, func() (any, error) { return c.Wait(ctx, "j") }},
		{protocol.GetStats{}, func() (any, error) { return c.Stats(ctx) }},
		{protocol.Freeze{}, func() (any, error) { return nil, c.Freeze(ctx) }},
		{protocol.Locate{ID: "j"}, func() (any, error) { return nil, c.Fetch(ctx, "j", t.TempDir(), nil) }},
	} {
		result := begin(test.call)
		broker.Reply(broker.Expect(test.request), protocol.Intro{})
		if _, err := result(); err == nil || !strings.Contains(err.Error(), broker.Address+": that is a workers port") {
			t.Errorf("%q: got %v", test.request.Frames(), err)
		}
	}
}
