package admin

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func (r rig) openStream(job, topic string) *api.EventStream {
	r.t.Helper()
	r.loop.leading.Store(true)
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	r.t.Cleanup(cancel)
	stream, err := r.client().Events(ctx, job, topic)
	if err != nil {
		r.t.Fatal(err)
	}
	return stream
}

func TestStreamsGetTheirTopics(t *testing.T) {
	r := start(t, nil)
	if r.Watching() {
		t.Error("watching with no stream")
	}
	const odd = "a/b\n\ndata: {}"
	streams := map[*api.EventStream][]string{
		r.openStream("", ""):        {odd + "x", "w", odd},
		r.openStream("", "jobs"):    {odd + "x", odd},
		r.openStream("", "workers"): {"w"},
		r.openStream(odd, ""):       {odd},
	}
	r.Publish(protocol.Event{Type: protocol.JobAccepted, Job: odd + "x"})
	r.Publish(protocol.Event{Type: protocol.WorkerJoined, Worker: "w"})
	r.Publish(protocol.Event{Type: protocol.JobAccepted, Job: odd})
	for stream, names := range streams {
		for _, want := range names {
			if event, err := stream.Next(); err != nil || event.Job+event.Worker != want {
				t.Errorf("got %+v, %v; want %q of %q", event, err, want, names)
			}
		}
	}
}

func TestStreamsEndWithTheLeadOrTheServer(t *testing.T) {
	for name, end := range map[string]func(rig){
		"deposed": func(r rig) { r.loop.leading.Store(false) },
		"closed":  func(r rig) { _ = r.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, func(cfg *config.Config) { cfg.Limits.Subscribers = 1 })
			stream := r.openStream("", "")
			r.expect(429, "limits.subscribers", "GET /api/v1/events", "")
			end(r)
			if _, err := stream.Next(); !errors.Is(err, io.EOF) || r.Watching() {
				t.Errorf("the stream ended with %v, and Watching is %v", err, r.Watching())
			}
		})
	}
}

func TestASlowStreamCostsOnlyItself(t *testing.T) {
	h := newHub(config.Limits{Subscribers: 2, SendQueue: 3})
	slow, _ := h.subscribe("", "")
	quick, _ := h.subscribe("", "")
	for range 10 {
		h.dealOne(&protocol.Event{Job: "j"})
		if len(quick.queue) != 1 {
			t.Fatal("the quick stream missed an event")
		}
		<-quick.queue
	}
	if len(slow.queue) != 3 || h.dropped.Load() != 7 {
		t.Errorf("%d kept and %d dropped, want 3 and 7", len(slow.queue), h.dropped.Load())
	}
}
