package client

import (
	"fmt"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

func TestWaitAllKeepsToTheBrokersWaiters(t *testing.T) {
	c, broker := setUp(t)
	c.waitInterval = time.Hour
	result := begin(func() (ended []string, err error) {
		err = c.WaitAll(t.Context(), []string{"a", "b"}, func(i int, o protocol.Outcome) { ended = append(ended, fmt.Sprint(i, o.State)) })
		return ended, err
	})
	broker.Reply(broker.Expect(protocol.Hello{}), told(1<<20, 2, 4)) // one wait at a time
	peer := broker.Expect(protocol.Wait{ID: "a"})
	nothingElse(t, c, broker)
	broker.Reply(peer, protocol.Outcome{ID: "a", State: protocol.Failed})
	broker.Reply(broker.Expect(protocol.Wait{ID: "b"}), protocol.Outcome{ID: "b", State: protocol.Succeeded})
	if got, err := result(); fmt.Sprint(got) != "[0failed 1succeeded]" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStateOfABrokerThatIgnoresTheQuestionIsUnknown(t *testing.T) {
	c, broker := setUp(t)
	for answer, want := range map[protocol.State]protocol.State{protocol.Running: protocol.Running, "": protocol.Unknown} {
		result := begin(func() (protocol.State, error) { return c.State(t.Context(), "j") })
		question(broker, "j", answer)
		if got, err := result(); got != want || err != nil {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestAJobWithOnceIsSentAgainWithNoQuestion(t *testing.T) {
	c, broker := setUp(t)
	eval := protocol.Eval{ID: "j", Headers: []string{"meta.eb.once=true"}}
	result := submitAll(t, c, Job{ID: "j", Options: protocol.Options{Once: true}})
	broker.Expect(eval)
	broker = restart(t, broker)
	broker.Reply(broker.Expect(eval), ack, accept)
	if verdicts, err := result(); err != nil || verdicts[0] != nil {
		t.Errorf("got %v, %v", verdicts, err)
	}
}
