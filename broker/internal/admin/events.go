package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// A hub deals events to the streams. The loop pays for one channel send, however many there are.
type hub struct {
	limits  config.Limits
	inbox   chan *protocol.Event
	open    atomic.Int64
	dropped atomic.Uint64

	mu          sync.Mutex
	subscribers map[*subscriber]struct{}
}

type subscriber struct {
	prefix string       // of the topics that it wants
	tenant string       // if it is not empty, only its jobs' events are sent
	queue  chan *[]byte // encoded events, shared among subscribers
}

func newHub(limits config.Limits) *hub {
	return &hub{limits: limits, inbox: make(chan *protocol.Event, limits.SendQueue), subscribers: map[*subscriber]struct{}{}}
}

// Watching says whether there is an event stream.
func (s *Server) Watching() bool { return s.events.open.Load() > 0 }

// Publish never blocks. It keeps the event, whose slices and maps must not change.
func (s *Server) Publish(event protocol.Event) {
	if s.Watching() {
		kept := event
		offer(s.events, s.events.inbox, &kept)
	}
}

func offer[T any](h *hub, queue chan<- T, item T) {
	select {
	case queue <- item:
	default:
		h.dropped.Add(1)
	}
}

func (h *hub) deal(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-h.inbox:
			h.dealOne(event)
		}
	}
}

func (h *hub) dealOne(event *protocol.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	topic := event.Topic()
	var encoded []byte
	for sub := range h.subscribers {
		if !strings.HasPrefix(topic, sub.prefix) || sub.tenant != "" && sub.tenant != event.Tenant {
			continue
		}
		if encoded == nil {
			data, err := json.Marshal(event)
			if err != nil {
				h.dropped.Add(1)
				return
			}
			encoded = slices.Concat([]byte("data: "), data, []byte("\n\n"))
		}
		offer(h, sub.queue, &encoded)
	}
}

func (h *hub) subscribe(prefix, tenant string) (*subscriber, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.subscribers) >= h.limits.Subscribers {
		return nil, httpError(http.StatusTooManyRequests, "%d event streams are open (limits.subscribers)", len(h.subscribers))
	}
	sub := &subscriber{prefix: prefix, tenant: tenant, queue: make(chan *[]byte, h.limits.SendQueue)}
	h.subscribers[sub] = struct{}{}
	h.open.Add(1)
	return sub, nil
}

func (h *hub) unsubscribe(sub *subscriber) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.subscribers, sub)
	h.open.Add(-1)
}

func topicPrefix(r *http.Request) (string, error) {
	job, topic := r.URL.Query().Get("job"), r.URL.Query().Get("topic")
	switch err := oneOf("topic", topic, "jobs", "workers"); {
	case err != nil:
		return "", err
	case topic == "workers" && callerOf(r.Context()).Tenant != "":
		return "", httpError(http.StatusForbidden, "a submitter gets only the events of its tenant's jobs")
	case job != "" && topic == "workers":
		return "", invalid("a job has no events in the topic workers")
	case job != "":
		return protocol.JobTopic(job), nil
	}
	return map[string]string{"jobs": protocol.TopicJobs, "workers": protocol.TopicWorkers}[topic], nil
}

// stream sends events until the peer leaves or the broker ceases to lead.
func (s *Server) stream(w http.ResponseWriter, r *http.Request) error {
	prefix, err := topicPrefix(r)
	if err != nil {
		return err
	}
	if _, err := s.leader(r); err != nil {
		return err
	}
	sub, err := s.events.subscribe(prefix, callerOf(r.Context()).Tenant)
	if err != nil {
		return err
	}
	defer s.events.unsubscribe(sub)
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // for nginx
	tick := time.NewTicker(sampleInterval)
	defer tick.Stop()
	comment := []byte(":\n\n") // It sends the headers at first, and later keeps proxies from closing the stream.
	for next := comment; s.loop.Leading() && r.Method != http.MethodHead; {
		if _, err := w.Write(next); err != nil {
			break
		}
		select {
		case <-r.Context().Done():
			return nil
		case <-tick.C:
			next = comment
		case first := <-sub.queue:
			next = sub.gather(*first)
		}
	}
	return nil
}

// gather adds the events that are waiting, so that a burst takes few writes.
func (sub *subscriber) gather(first []byte) []byte {
	batch := bytes.Clone(first)
	for len(sub.queue) > 0 && len(batch) < 64<<10 {
		batch = append(batch, *<-sub.queue...)
	}
	return batch
}
