package link

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"sync/atomic"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

var (
	errRefused   = errors.New("the connection was refused")
	errNoAnswer  = errors.New("no answer")
	errDenied    = errors.New("the broker does not admit this key or this source address")
	errHandshake = errors.New("the handshake failed: check the port, whether it speaks CURVE, and the broker's public key")
	errLost      = errors.New("the connection was lost")
)

const (
	watched = zmq.EVENT_CONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED

	pingInterval = time.Second
	pingTimeout  = 5 * time.Second
	linger       = time.Second
)

// sockets are the ZeroMQ side of one connection, in a context of their own.
type sockets struct {
	context     *zmq.Context
	data        *zmq.Socket
	events      *zmq.Socket // what happens to data's connection
	bell, alarm *zmq.Socket // a message into bell ends a poll
	all         []*zmq.Socket
	poller      *zmq.Poller
	greeted     bool
	hasEvents   bool
	descriptor  atomic.Int64 // of the TCP connection, or -1
}

func newSockets(to netip.AddrPort, curve protocol.Curve, topics []string) (*sockets, error) {
	context, err := zmq.NewContext()
	if err != nil {
		return nil, fmt.Errorf("starting ZeroMQ: %w", err)
	}
	s := &sockets{context: context, poller: zmq.NewPoller()}
	s.descriptor.Store(-1)
	if err = s.create(topics != nil); err == nil {
		err = errors.Join(s.configure(topics), s.secure(curve), s.data.SetIpv6(to.Addr().Is6()))
	}
	if err == nil {
		err = s.data.Connect("tcp://" + to.String())
	}
	if err != nil {
		s.close(false)
		return nil, fmt.Errorf("opening a socket: %w", err)
	}
	return s, nil
}

func (s *sockets) create(subscriber bool) error {
	kind := zmq.DEALER
	if subscriber {
		kind = zmq.SUB
	}
	for _, kind := range []zmq.Type{kind, zmq.PAIR, zmq.PAIR, zmq.PAIR} {
		socket, err := s.context.NewSocket(kind)
		if err != nil {
			return err
		}
		s.all = append(s.all, socket)
	}
	s.data, s.events, s.alarm, s.bell = s.all[0], s.all[1], s.all[2], s.all[3]
	for _, socket := range s.all[:3] {
		s.poller.Add(socket, zmq.POLLIN)
	}
	return errors.Join(
		s.data.Monitor("inproc://events", watched), s.events.Connect("inproc://events"),
		s.alarm.Bind("inproc://wake"), s.bell.Connect("inproc://wake"),
	)
}

func (s *sockets) configure(topics []string) error {
	err := errors.Join(
		// The identities that a ROUTER makes up are consecutive, so one peer could guess another's.
		s.data.SetIdentity(rand.Text()),
		s.data.SetSndhwm(0),
		// libzmq can abort the process if pings cross a connection whose receive queue
		// is full (zeromq/libzmq#3937), so that queue has no limit.
		s.data.SetRcvhwm(0),
		s.data.SetHeartbeatIvl(pingInterval),
		s.data.SetHeartbeatTimeout(pingTimeoutOfZeroMQ()),
		// The retry never comes, but planning it is the event that reports a refusal.
		s.data.SetReconnectIvl(time.Hour),
	)
	for _, topic := range topics {
		err = errors.Join(err, s.data.SetSubscribe(topic))
	}
	return err
}

func (s *sockets) secure(curve protocol.Curve) error {
	if curve == (protocol.Curve{}) {
		return nil
	}
	if !zmq.HasCurve() {
		return errors.New("this libzmq was built without CURVE")
	}
	public, err := zmq.AuthCurvePublic(curve.SecretKey)
	if err != nil {
		return err
	}
	return s.data.ClientAuthCurve(curve.ServerKey, public, curve.SecretKey)
}

// wake fails only if the bell is full, and then the poll ends anyway.
func (s *sockets) wake() { _, _ = s.bell.Send("", zmq.DONTWAIT) }

// poll blocks until there is a message, an event or a call to wake, or until the deadline.
func (s *sockets) poll(deadline time.Time) error {
	ready, err := s.poller.Poll(max(0, time.Until(deadline)+time.Millisecond))
	for _, polled := range ready {
		switch polled.Socket {
		case s.alarm:
			_, _ = s.alarm.RecvBytes(zmq.DONTWAIT) // Any further ring ends the next poll.
		case s.events:
			s.hasEvents = true
		}
	}
	return err
}

// status says whether the handshake has just succeeded, and why the connection is over if it is.
func (s *sockets) status() (greeted bool, lost error) {
	for s.hasEvents {
		event, _, value, empty := s.events.RecvEvent(zmq.DONTWAIT)
		switch {
		case empty != nil:
			s.hasEvents = false
		case event == zmq.EVENT_CONNECTED:
			s.descriptor.Store(int64(value))
		case event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
			greeted, s.greeted = !s.greeted, true
		case s.greeted:
			return greeted, errLost
		case event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
			return false, errDenied
		case event == zmq.EVENT_DISCONNECTED:
			return false, errHandshake
		default:
			return false, errRefused
		}
	}
	return greeted, nil
}

// traffic is safe from any goroutine. It is zero once the connection has ended.
func (s *sockets) traffic() traffic { return trafficOf(int(s.descriptor.Load())) }

// pingTimeoutOfZeroMQ is 0, for none, where the watchdog can do that job. ZeroMQ's own
// timeout ends a connection whose pings wait behind a large message.
func pingTimeoutOfZeroMQ() time.Duration {
	if countsTraffic {
		return 0
	}
	return pingTimeout
}

func (s *sockets) send(frames []string) error {
	_, err := s.data.SendMessageDontwait(frames)
	if err != nil {
		return fmt.Errorf("%w: %w", errLost, err)
	}
	return nil
}

// receive returns nil if no message waits.
func (s *sockets) receive() []string {
	frames, err := s.data.RecvMessage(zmq.DONTWAIT)
	if err != nil {
		return nil
	}
	return frames
}

// close can fail only on a socket that is closed already.
func (s *sockets) close(flush bool) {
	s.descriptor.Store(-1) // The number may soon belong to another connection.
	if s.data != nil {
		_ = s.data.Monitor("", 0) // The I/O thread would block on an event that nobody reads.
	}
	for _, socket := range s.all {
		if socket == s.data && flush && s.greeted {
			_ = socket.SetLinger(linger)
		} else {
			_ = socket.SetLinger(0)
		}
		_ = socket.Close()
	}
	_ = s.context.Term()
}
