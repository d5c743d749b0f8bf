package worker_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// A logLines keeps as many lines as it has room for.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestAPortThatNeverAnswersIsToldFromABrokerThatFellSilent(t *testing.T) {
	log := make(logLines, 2)
	r := start(t, worker.Config{Log: zerolog.New(log).Level(zerolog.WarnLevel)}, func(context.Context, *worker.Job) (string, error) { return "", nil })
	until[protocol.Init](r)
	r.broker.Reply(r.peer, protocol.Welcome{PingInterval: 20 * time.Millisecond, MaxLiveness: 2})
	for _, want := range []string{"the broker is silent", "check that this is its workers port"} {
		select {
		case line := <-log:
			if !strings.Contains(line, want) {
				t.Fatalf("got %s; want %q", line, want)
			}
		case <-time.After(brokertest.Patience):
			t.Fatalf("%q was not logged", want)
		}
	}
}

func TestAnInitIsSentAgainWhenItsWelcomeIsDropped(t *testing.T) {
	handler, _ := gated()
	r := start(t, worker.Config{}, handler)
	terms := protocol.Welcome{PingInterval: 20 * time.Millisecond, MaxLiveness: 50}
	r.welcome(terms)
	peer := r.peer
	until[protocol.Ping](r)
	r.Stop()
	until[protocol.Init](r) // which gets no welcome
	for pings := 0; ; pings++ {
		m := r.receive()
		if init, ok := m.(protocol.Init); ok && init.Leaving && r.peer == peer {
			break
		}
		if _, ok := m.(protocol.Ping); !ok || pings > 10*terms.MaxLiveness {
			t.Fatalf("after %d pings the broker got %q, and still no init", pings, m.Frames())
		}
		r.send(protocol.Pong{})
	}
	r.send(terms)
	r.expect(protocol.Bye{})
	must(t, r.wait())
}
