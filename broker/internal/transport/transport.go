// Package transport owns the broker's ZeroMQ sockets: who may connect, how much
// a peer can make the broker hold, and moving messages in batches. Of a
// message it knows only whether it is a greeting or a bundle, and it knows nothing of jobs or workers.
//
// One goroutine at a time uses a [Sockets], in a cycle of Wait, Receive, Send
// and Flush. Only Wake, Dropped and Endpoints are safe from others.
package transport

import (
	"sync/atomic"

	zmq "github.com/pebbe/zmq4"
)

// A Side is one of the two listeners that the broker talks with.
type Side uint8

// The sides.
const (
	Clients Side = iota
	Workers
)

// The sockets of one listener. A peer's name is one of these as a byte, and then
// its routing ID, so that a plain peer cannot pose as one that holds a key. A
// client's key stands between the two; see [ClientKey].
const (
	plain = iota
	curve
)

// A listener has a plain socket, a CURVE socket or both. One that is off is nil.
type listener [2]*socket

// monitorIdentity is the routing ID that the ReCodEx monitor gives itself.
const monitorIdentity = "recodex-monitor"

// Endpoints are the bound addresses as tcp://host:port, and empty where nothing
// listens. A listener that speaks only CURVE has only its Curve endpoint.
type Endpoints struct{ Clients, Workers, Events, CurveClients, CurveWorkers, CurveEvents string }

// Sockets are all the ZeroMQ sockets of one broker.
type Sockets struct {
	context   *zmq.Context
	door      *doorkeeper
	endpoints Endpoints
	sides     [2]listener
	events    *events
	monitor   *socket // nil for none
	poller    *poller // holds every socket above
	inbox     inbox
	unread    unread
	surveys   [2]uint64 // the calls of Receiving for each side
	dropped   atomic.Uint64
	closed    bool
}

// Endpoints returns where the broker listens.
func (s *Sockets) Endpoints() Endpoints { return s.endpoints }

// Receive calls handle for a bounded batch of the messages that wait on one
// side, and returns their number. The frames slice is reused after each call.
// Its strings and peer stay valid, but keep their whole batch in memory: clone
// what lasts. If tooLarge is not empty, it names the setting that the message
// passed, and frames holds the start of the message, which may be nothing.
func (s *Sockets) Receive(side Side, handle func(peer string, frames []string, tooLarge string)) (n int) {
	for origin, from := range s.sides[side] {
		if from != nil && from.worthReading() {
			n += s.inbox.receive(from, byte(origin), handle)
		}
	}
	return n
}

// Send buffers a message for a peer that Receive named. If tag is not 0 and the
// message cannot be sent, Flush says so. A large message with no tag is dropped
// while the peer has limits.send_bytes of them unread.
func (s *Sockets) Send(side Side, peer string, tag uint64, frames ...string) {
	if len(frames) == 0 {
		return // a lone routing frame would start a message, and swallow the next
	}
	to, id := s.route(side, peer)
	conn := to.connections.byPeer[peer]
	if conn != nil && conn.bundler != nil && conn.bundler.add(frames, receipt{side: side, peer: peer, tag: tag}) {
		return
	}
	if tag != 0 {
		to.out.tagged = append(to.out.tagged, receipt{len(to.out.batch), side, peer, tag})
		to.out.add(id, frames...)
	} else if !s.unread.add(to, id, frames) {
		s.dropped.Add(1)
	}
}

// route gives a name that Receive never gave the empty routing ID, which no
// connection has.
func (s *Sockets) route(side Side, peer string) (to *socket, id string) {
	l := &s.sides[side]
	if peer != "" && peer[0] <= curve && l[peer[0]] != nil {
		return l[peer[0]], l[peer[0]].routingID(peer)
	}
	if l[plain] != nil {
		return l[plain], ""
	}
	return l[curve], ""
}

// Monitor buffers a message for the ReCodEx monitor. It is lost if the monitor
// is absent or far behind.
func (s *Sockets) Monitor(frames ...string) {
	if s.monitor != nil && len(frames) > 0 {
		s.unread.add(s.monitor, monitorIdentity, frames)
	}
}

// Flush sends all that is buffered, and never blocks. It calls undelivered for
// each tagged message whose peer is gone or has limits.send_queue messages
// unread. What undelivered sends is flushed too.
func (s *Sockets) Flush(undelivered func(side Side, peer string, tag uint64)) {
	for {
		failed := s.flushOnce()
		if len(failed) == 0 || undelivered == nil {
			return
		}
		for _, r := range failed {
			undelivered(r.side, r.peer, r.tag)
		}
	}
}

func (s *Sockets) flushOnce() (failed []receipt) {
	for _, to := range s.poller.sockets {
		to.sealBundles()
		var refused int
		if refused, failed = to.out.flush(to, failed); refused > 0 {
			s.dropped.Add(uint64(refused))
		}
	}
	return failed
}

// Dropped counts the messages for clients and workers that could not be sent.
func (s *Sockets) Dropped() uint64 { return s.dropped.Load() }

// Close flushes, gives peers a moment to take what is queued for them, and
// returns when the ports are free.
func (s *Sockets) Close() error {
	if s.closed {
		return nil
	}
	s.closed = true
	s.Flush(nil)
	s.inbox.free()
	s.poller.close()
	if err := s.context.Term(); err != nil {
		return err // libzmq may still hold charges
	}
	s.unread.sweep()
	return nil
}
