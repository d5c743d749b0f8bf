// Package monitor follows a broker's events: those of one job, of all jobs, or of
// the workers. It only listens, and can neither change nor slow the broker.
//
// Events are not stored. A monitor misses those from before its subscription
// reached the broker, those from while it reconnects, and those that it is too
// slow for. To learn an outcome for certain, use the client package.
package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/link"
)

// Config describes a [Monitor].
type Config struct {
	// Brokers are the events ports of a broker and its standbys, as tcp://HOST:PORT.
	Brokers []string
	Curve   protocol.Curve
	// Unreachable, if set, hears of each round of Brokers in which none answered.
	Unreachable func(error)
}

// A Topic selects events.
type Topic string

// The topics that cover many events.
const (
	AllJobs    Topic = protocol.TopicJobs
	AllWorkers Topic = protocol.TopicWorkers
)

// Job selects the events of exactly one job.
func Job(id string) Topic { return Topic(protocol.JobTopic(id)) }

// ErrClosed is what [Monitor.Next] returns after [Monitor.Close].
var ErrClosed = errors.New("the monitor is closed")

// A Monitor is a subscription, for one goroutine. Cancel the context of
// [Monitor.Next] to interrupt it.
type Monitor struct {
	dialer   *link.Dialer
	prefixes []string
	conn     *link.Conn
	closed   bool
}

// Subscribe connects to a broker, and keeps trying until ctx ends. With no
// topics, it subscribes to everything.
func Subscribe(ctx context.Context, config Config, topics ...Topic) (*Monitor, error) {
	dialer, err := link.NewDialer(config.Brokers, config.Curve)
	if err != nil {
		return nil, err
	}
	dialer.Failed = config.Unreachable
	if len(topics) == 0 {
		topics = []Topic{AllJobs, AllWorkers}
	}
	m := &Monitor{dialer: dialer}
	for _, topic := range topics {
		m.prefixes = append(m.prefixes, string(topic))
	}
	if err := m.connect(ctx); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Monitor) connect(ctx context.Context) error {
	conn, err := m.dialer.Subscribe(ctx, m.prefixes[0], m.prefixes[1:]...)
	if err == nil {
		m.conn = conn
	}
	return err
}

// Next returns the next event. It reconnects if need be, and fails only when ctx
// ends or the monitor is closed.
func (m *Monitor) Next(ctx context.Context) (protocol.Event, error) {
	for !m.closed {
		select {
		case <-ctx.Done():
			return protocol.Event{}, ctx.Err()
		case frames, open := <-m.conn.Received():
			if event, ok := decode(frames); ok {
				return event, nil
			}
			if open {
				continue
			}
			if err := m.connect(ctx); err != nil {
				return protocol.Event{}, err
			}
		}
	}
	return protocol.Event{}, ErrClosed
}

// Close ends the subscription.
func (m *Monitor) Close() {
	m.closed = true
	m.conn.Close()
}

func decode(frames []string) (event protocol.Event, ok bool) {
	ok = len(frames) >= 2 && json.NewDecoder(strings.NewReader(frames[1])).Decode(&event) == nil
	return event, ok && event.Type != ""
}
