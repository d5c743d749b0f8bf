package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"
	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

const patience = 20 * time.Second

type message struct {
	peer     string
	frames   []string
	tooLarge string
}

// A rig runs Sockets on the test's goroutine, as the broker's loop would.
type rig struct {
	*Sockets
	t     testing.TB
	peers *zmq.Context
	got   [2][]message

	mu  sync.Mutex
	log bytes.Buffer
}

func freePorts() config.Config {
	cfg := config.Default()
	cfg.Clients.Port, cfg.Workers.Port, cfg.Events.Port, cfg.Monitor.Port = 0, 0, 0, 0
	return cfg
}

func open(t testing.TB, cfg config.Config) *rig {
	t.Helper()
	r := &rig{t: t}
	var err error
	r.peers, err = zmq.NewContext()
	check(t, err)
	r.Sockets, err = Open(cfg, zerolog.New(r))
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(r.Close(), r.peers.Term())) })
	return r
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %.80q, want %.80q", got, want)
	}
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.log.String(), text)
}

func (r *rig) turn(timeout time.Duration) {
	check(r.t, r.Wait(timeout))
	for _, side := range []Side{Clients, Workers} {
		r.Receive(side, func(peer string, frames []string, tooLarge string) {
			r.got[side] = append(r.got[side], message{peer, slices.Clone(frames), tooLarge})
		})
	}
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); r.turn(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// next sleeps in Wait for as long as it can, so input that fails to end a Wait fails the test.
func (r *rig) next(side Side) message {
	r.t.Helper()
	for deadline := time.Now().Add(patience); len(r.got[side]) == 0; {
		if r.turn(patience); time.Now().After(deadline) {
			r.t.Fatal("no message ended the wait")
		}
	}
	m := r.got[side][0]
	r.got[side] = r.got[side][1:]
	return m
}

// undelivered flushes, and returns the tags that failed.
func (r *rig) undelivered() (tags []uint64) {
	r.Flush(func(_ Side, _ string, tag uint64) { tags = append(tags, tag) })
	return tags
}

// echo shows that a peer is served in both directions, and returns its name.
func (r *rig) echo(side Side, p peer) string {
	r.t.Helper()
	p.send("hello")
	m := r.next(side)
	same(r.t, m.frames, "hello")
	r.Send(side, m.peer, 0, "welcome")
	r.Flush(nil)
	same(r.t, p.receive(), "welcome")
	return m.peer
}

type peer struct {
	*zmq.Socket
	t testing.TB
}

type option func(*zmq.Socket) error

func identity(id string) option { return func(s *zmq.Socket) error { return s.SetIdentity(id) } }

func topic(prefix string) option { return func(s *zmq.Socket) error { return s.SetSubscribe(prefix) } }

func (r *rig) socket(kind zmq.Type, options ...option) peer {
	r.t.Helper()
	s, err := r.peers.NewSocket(kind)
	check(r.t, err)
	r.t.Cleanup(func() { _ = s.Close() })
	check(r.t, errors.Join(s.SetLinger(0), s.SetRcvtimeo(patience), s.SetSndtimeo(patience)))
	for _, set := range options {
		check(r.t, set(s))
	}
	return peer{s, r.t}
}

func (r *rig) connect(kind zmq.Type, endpoint string, options ...option) peer {
	r.t.Helper()
	p := r.socket(kind, options...)
	check(r.t, p.Connect(endpoint))
	return p
}

func (p peer) send(frames ...string) {
	p.t.Helper()
	_, err := p.SendMessage(frames)
	check(p.t, err)
}

func (p peer) receive() []string {
	p.t.Helper()
	frames, err := p.RecvMessage(0)
	check(p.t, err)
	return frames
}

func (p peer) readable() bool {
	state, err := p.GetEvents()
	check(p.t, err)
	return state&zmq.POLLIN != 0
}

func portOf(t testing.TB, endpoint string) int {
	address, err := net.ResolveTCPAddr("tcp", strings.TrimPrefix(endpoint, "tcp://"))
	check(t, err)
	return address.Port
}

// A wire is a TCP connection that does what no ZeroMQ library would.
type wire struct {
	net.Conn
	t testing.TB
}

func dial(t testing.TB, endpoint string) wire {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(endpoint, "tcp://"))
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return wire{conn, t}
}

// The flags of a ZMTP frame.
const flagLong, flagCommand = 2, 4

func frameHead(flags byte, size uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{flags | flagLong}, size)
}

func (w wire) write(data []byte) {
	w.t.Helper()
	_, err := w.Write(data)
	check(w.t, err)
}

func (w wire) frame(flags byte, data string) {
	w.t.Helper()
	w.write(append(frameHead(flags, uint64(len(data))), data...))
}

// greet does the handshake of ZMTP 3.0.
func (w wire) greet(kind, id string) wire {
	w.t.Helper()
	property := func(name, value string) string {
		return string(binary.BigEndian.AppendUint32(append([]byte{byte(len(name))}, name...), uint32(len(value)))) + value
	}
	greeting := [64]byte{0: 0xff, 9: 0x7f, 10: 3, 12: 'N', 'U', 'L', 'L'}
	w.write(greeting[:])
	var theirs [64 + 2]byte // with the head of their READY
	_, err := io.ReadFull(w, theirs[:])
	check(w.t, err)
	_, err = io.CopyN(io.Discard, w, int64(theirs[65]))
	check(w.t, err)
	w.frame(flagCommand, "\x05READY"+property("Socket-Type", kind)+property("Identity", id))
	return w
}

// awaitHangUp runs the rig until it has ended the connection.
func (r *rig) awaitHangUp(w wire) {
	r.t.Helper()
	ended := make(chan error, 1)
	go func() {
		_, err := io.Copy(io.Discard, w)
		ended <- err
	}()
	r.until("a hang-up", func() bool { return len(ended) > 0 })
	if errors.Is(<-ended, os.ErrDeadlineExceeded) {
		r.t.Fatal("the connection stayed open")
	}
}
