package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
)

func subscribe(t *testing.T, address string, topics ...Topic) *Monitor {
	t.Helper()
	m, err := Subscribe(t.Context(), Config{Brokers: []string{address}}, topics...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m
}

func publish(t *testing.T, broker *brokertest.Socket, event protocol.Event) {
	t.Helper()
	data, err := json.Marshal(event)
	if err != nil {
		t.Fatal(err)
	}
	broker.Send(event.Topic(), string(data))
}

func TestTopics(t *testing.T) {
	for _, c := range []struct {
		topics        []Topic
		subscriptions int
		want          []string
	}{
		{[]Topic{Job("1")}, 1, []string{"1"}},
		{[]Topic{Job("1/"), AllWorkers}, 2, []string{"1/", "w"}},
		{[]Topic{AllJobs}, 1, []string{"12", "1/", "1"}},
		{nil, 2, []string{"12", "1/", "w", "1"}},
	} {
		broker := brokertest.Publisher(t, brokertest.AnyPort)
		m := subscribe(t, broker.Address, c.topics...)
		for range c.subscriptions {
			broker.Receive()
		}
		broker.Send(protocol.JobTopic("1"), "not JSON")
		broker.Send(protocol.JobTopic("1"))
		for _, event := range []protocol.Event{{Job: "12"}, {Job: "1/"}, {Worker: "w"}, {Job: "1"}} {
			event.Type = "any"
			publish(t, broker, event)
		}
		var got []string
		for range c.want {
			event, err := m.Next(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, event.Job+event.Worker)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q brought %q, want %q", c.topics, got, c.want)
		}
	}
}

func TestTheSubscriptionOutlastsARestart(t *testing.T) {
	broker := brokertest.Publisher(t, brokertest.AnyPort)
	m := subscribe(t, broker.Address, Job("j"))
	broker.Close()
	events := make(chan protocol.Event)
	go func() {
		event, _ := m.Next(t.Context())
		events <- event
	}()
	broker = brokertest.Publisher(t, broker.Address)
	broker.Receive()
	publish(t, broker, protocol.Event{Type: protocol.JobStarted, Job: "j"})
	if got := <-events; got.Type != protocol.JobStarted {
		t.Errorf("got %+v", got)
	}
}

func TestNextEnds(t *testing.T) {
	m := subscribe(t, brokertest.Publisher(t, brokertest.AnyPort).Address)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := m.Next(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	m.Close()
	if _, err := m.Next(t.Context()); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}
