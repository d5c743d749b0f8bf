package transport

import (
	"strconv"
	"time"
	"unsafe"

	zmq "github.com/pebbe/zmq4"
	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"github.com/evalbroker/evalbroker/config"
)

const (
	// libzmq queues changes of subscription without a bound, so each subscriber
	// gets this many a second, and at once as many as a full set of job topics.
	changesPerSecond = 10_000
	changesAtOnce    = 100_000

	// shedAfter is how long large events are dropped for all before a subscriber is.
	shedAfter = time.Second

	topicOverhead = 16 // what a subscription counts for beyond its bytes

	// descriptorProperty is the metadata behind ZMQ_SRCFD. A peer cannot set it.
	descriptorProperty = "__fd"
	keyProperty        = "User-Id" // which the doorkeeper sets
)

// events tracks the subscribers of the events listener. libzmq would take any
// number of them and of their subscriptions, so it hangs up on those past a limit.
type events struct {
	publishers []*publisher
	topics     topics
	bytes      int64 // of all subscriptions
	limits     config.Limits
	door       *doorkeeper
	log        zerolog.Logger
}

// A publisher is one XPUB socket.
type publisher struct {
	*socket
	news        *socket             // tells of each connection as it starts and ends
	subscribers map[int]*subscriber // by descriptor
	curve       bool

	firstDrop, lastDrop time.Time // of the latest run of large events that were dropped
}

type subscriber struct {
	topics  map[string]struct{}
	bytes   int64
	changes *rate.Limiter
	key     string // with CURVE, once it has subscribed
}

func newEvents(limits config.Limits, door *doorkeeper, log zerolog.Logger) *events {
	return &events{topics: newTopics(), limits: limits, door: door, log: log}
}

// HasSubscribers reports whether anyone has subscribed to anything.
func (s *Sockets) HasSubscribers() bool { return len(s.events.topics.lengths) > 0 }

// Subscribed reports whether anyone would get an event with this topic, as of
// the last Wait.
func (s *Sockets) Subscribed(topic string) bool { return s.events.topics.match(topic) }

// Publish buffers a copy of an event. A subscriber that has limits.send_queue
// messages unread misses it. So do all, if it is large and limits.send_bytes of
// large ones are unread.
func (s *Sockets) Publish(topic string, body []byte) {
	frames := []string{unsafe.String(unsafe.SliceData(body), len(body))}
	for _, p := range s.events.publishers {
		// libzmq keeps one copy for all subscribers, so they share a meter.
		if len(p.subscribers) > 0 && !s.unread.addTo(connection{socket: p.socket}, topic, frames) {
			s.events.shedSlowest(p)
		}
	}
}

// shedSlowest hangs up on the subscriber that is furthest behind, so that the others get
// large events again. It does so only if they have been dropped for a while, and not for a burst.
func (e *events) shedSlowest(p *publisher) {
	now := time.Now()
	if now.Sub(p.lastDrop) > stalled {
		p.firstDrop = now
	}
	p.lastDrop = now
	if now.Sub(p.firstDrop) < shedAfter {
		return
	}
	p.firstDrop = now
	slowest, most := -1, uint64(0)
	for fd := range p.subscribers {
		if _, unsent := trafficOf(fd); unsent > most {
			slowest, most = fd, unsent
		}
	}
	if slowest >= 0 {
		e.hangUp(p, slowest, "limits.send_bytes of events are unread, and it is furthest behind")
	}
}

func (e *events) serve() {
	for _, p := range e.publishers {
		if p.news.ready {
			e.readConnections(p)
		}
		for n := 0; p.ready && n < batchMessages; n++ {
			change, metadata, err := p.RecvWithMetadata(zmq.DONTWAIT, descriptorProperty, keyProperty)
			p.ready = err == nil
			// Changes without a descriptor are libzmq's own, for a connection that ended.
			if fd, err := strconv.Atoi(metadata[descriptorProperty]); err == nil {
				e.readConnections(p) // the descriptor may just have passed to a new subscriber
				if s := p.subscribers[fd]; s != nil && p.curve && s.key == "" {
					s.key = metadata[keyProperty]
					e.checkAccess(p, fd, s.key)
				}
				e.apply(p, fd, change)
			}
		}
	}
}

func (e *events) readConnections(p *publisher) {
	for {
		event, _, fd, err := p.news.RecvEvent(zmq.DONTWAIT)
		if err != nil {
			p.news.ready = false
			return
		}
		e.forget(p, fd)
		switch {
		case event != zmq.EVENT_ACCEPTED:
		case e.count() >= e.limits.Subscribers:
			e.hangUp(p, fd, "there are already limits.subscribers of them")
		default:
			p.subscribers[fd] = &subscriber{topics: map[string]struct{}{}, changes: rate.NewLimiter(changesPerSecond, changesAtOnce)}
		}
	}
}

func (e *events) count() (n int) {
	for _, p := range e.publishers {
		n += len(p.subscribers)
	}
	return n
}

// apply takes a frame from a subscriber: 1 to subscribe or 0 to cancel, then a topic.
func (e *events) apply(p *publisher, fd int, change string) {
	s := p.subscribers[fd]
	switch {
	case s == nil: // it has left, or was hung up on
	case change == "" || change[0] > 1:
		e.hangUp(p, fd, "it sent something that is not a subscription")
	case !s.changes.AllowN(time.Now(), 1):
		e.hangUp(p, fd, "it changes its subscriptions too fast")
	case change[0] == 0:
		e.cancel(s, change[1:])
	default:
		e.subscribe(s, change[1:])
	}
}

func (e *events) subscribe(s *subscriber, topic string) {
	if _, has := s.topics[topic]; has {
		return
	}
	s.topics[topic] = struct{}{}
	e.topics.add(topic)
	s.bytes += cost(topic)
	if e.bytes += cost(topic); e.bytes > e.limits.MessageBytes {
		p, fd := e.greediest()
		e.hangUp(p, fd, "all subscriptions together passed limits.message_bytes, and it had the most")
	}
}

func (e *events) cancel(s *subscriber, topic string) {
	if _, has := s.topics[topic]; has {
		delete(s.topics, topic)
		e.topics.remove(topic)
		s.bytes -= cost(topic)
		e.bytes -= cost(topic)
	}
}

func cost(topic string) int64 { return int64(len(topic) + topicOverhead) }

func (e *events) greediest() (owner *publisher, descriptor int) {
	var most int64
	for _, p := range e.publishers {
		for fd, s := range p.subscribers {
			if s.bytes > most {
				owner, descriptor, most = p, fd, s.bytes
			}
		}
	}
	return owner, descriptor
}

func (e *events) forget(p *publisher, fd int) {
	if s := p.subscribers[fd]; s != nil {
		for topic := range s.topics {
			e.cancel(s, topic)
		}
		delete(p.subscribers, fd)
	}
}

func (e *events) hangUp(p *publisher, fd int, why string) {
	e.forget(p, fd)
	e.log.Warn().Msg("disconnected a subscriber: " + why)
	p.hangUp(fd)
}
