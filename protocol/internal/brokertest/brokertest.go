// Package brokertest is a broker's socket with no broker behind it, which the
// libraries' tests script one message at a time.
package brokertest

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

// Patience is how long a test waits for something that must happen.
const Patience = 30 * time.Second

// AnyPort is the address that binds a free loopback port.
const AnyPort = "tcp://127.0.0.1:*"

// A Socket is a bound ROUTER or XPUB, for the test's own goroutine.
type Socket struct {
	Address string

	t      testing.TB
	socket *zmq.Socket
	close  func()
}

// Router binds a ROUTER, which speaks CURVE if it has a secret key.
func Router(t testing.TB, address, secretKey string) *Socket {
	return bind(t, zmq.ROUTER, address, secretKey)
}

// Publisher binds an XPUB, which receives each subscription as a message.
func Publisher(t testing.TB, address string) *Socket { return bind(t, zmq.XPUB, address, "") }

func bind(t testing.TB, kind zmq.Type, address, secretKey string) *Socket {
	t.Helper()
	s := &Socket{t: t}
	context, err := zmq.NewContext()
	s.must(err)
	s.socket, err = context.NewSocket(kind)
	s.must(err)
	s.close = sync.OnceFunc(func() { s.must(errors.Join(s.socket.Close(), context.Term())) })
	t.Cleanup(s.Close)
	s.must(errors.Join(s.socket.SetLinger(time.Second), s.socket.SetRcvtimeo(Patience), s.socket.SetSndhwm(0)))
	if secretKey != "" {
		s.must(errors.Join(s.socket.SetCurveServer(1), s.socket.SetCurveSecretkey(secretKey)))
	}
	s.must(s.socket.Bind(address))
	s.Address, err = s.socket.GetLastEndpoint()
	s.must(err)
	return s
}

// Close hangs up on every peer and frees the port.
func (s *Socket) Close() { s.close() }

// Receive returns the next message. On a ROUTER, its first frame names the peer.
func (s *Socket) Receive() []string {
	s.t.Helper()
	frames, err := s.socket.RecvMessage(0)
	s.must(err)
	if len(frames) == 4 && slices.Equal(frames[1:3], protocol.Hello{}.Frames()) {
		return frames[:3] // This broker ignores the offer of bundles.
	}
	return frames
}

// Expect fails the test unless want is a ROUTER's next message, and returns its peer.
// It answers and passes over a hello that is not wanted.
func (s *Socket) Expect(want protocol.Message) (peer string) {
	s.t.Helper()
	frames := s.Receive()
	for want != (protocol.Hello{}) && slices.Equal(frames[1:], protocol.Hello{}.Frames()) {
		s.Reply(frames[0], protocol.Stats{{Name: "evaluated-jobs", Value: "0"}})
		frames = s.Receive()
	}
	if !slices.Equal(frames[1:], want.Frames()) {
		s.t.Fatalf("the broker got %q, want %q", frames[1:], want.Frames())
	}
	return frames[0]
}

// Reply sends messages to one of a ROUTER's peers.
func (s *Socket) Reply(peer string, messages ...protocol.Message) {
	s.t.Helper()
	for _, m := range messages {
		s.Send(append([]string{peer}, m.Frames()...)...)
	}
}

// Send sends frames as they are.
func (s *Socket) Send(frames ...string) {
	s.t.Helper()
	_, err := s.socket.SendMessage(frames)
	s.must(err)
}

func (s *Socket) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("the scripted broker: %v", err)
	}
}

// Keys returns a new CURVE key pair.
func Keys(t testing.TB) (public, secret string) {
	t.Helper()
	public, secret, err := zmq.NewCurveKeypair()
	if err != nil {
		t.Fatal(err)
	}
	return public, secret
}

// Standby returns an address at which nothing listens.
func Standby(t testing.TB) string {
	t.Helper()
	s := Router(t, AnyPort, "")
	s.Close()
	return s.Address
}
