package link

import (
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/testdata/slowlink"
)

// The message takes seven seconds on this link, which is longer than pingTimeout.
const slowRate, largeMessage = 20_000, 140_000 + 16_384

func TestAMessageThatArrivesSlowlyKeepsTheConnection(t *testing.T) {
	t.Parallel()
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	conn := dial(t, dialer(t, protocol.Curve{}, slowlink.New(t, broker.Address, slowRate).Address))
	send(t, conn, protocol.Ping{})
	broker.Send(broker.Expect(protocol.Ping{}), strings.Repeat("x", largeMessage))
	moved := 0
	for {
		select {
		case <-time.After(pingInterval):
			if conn.Receiving() {
				moved++
			}
			continue
		case frames := <-conn.Received():
			if len(frames) != 1 || moved < 3 {
				t.Fatalf("got %d frames and %v, and saw bytes move %d times", len(frames), conn.Err(), moved)
			}
		}
		return
	}
}

func TestAMessageThatLeavesSlowlyKeepsTheConnection(t *testing.T) {
	t.Parallel()
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	conn := dial(t, dialer(t, protocol.Curve{}, slowlink.New(t, broker.Address, slowRate).Address))
	conn.SetUnanswered(largeMessage)
	large := protocol.Progress{ID: "j", Step: []string{strings.Repeat("x", largeMessage)}}
	send(t, conn, large)
	broker.Reply(broker.Expect(large), protocol.Pong{})
	if _, open := <-conn.Received(); !open {
		t.Error(conn.Err())
	}
}

func TestPingsAreNotTraffic(t *testing.T) {
	g := gauge{at: time.Now().Add(-3 * pingInterval)}
	if g.moved(3 * pingBytes) {
		t.Error("three pings in three seconds count as traffic")
	}
	if !g.moved(3*pingBytes + 1000) {
		t.Error("a kilobyte does not count as traffic")
	}
}
