package link

import (
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
)

func dialer(t *testing.T, curve protocol.Curve, addresses ...string) *Dialer {
	t.Helper()
	d, err := NewDialer(addresses, curve)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func dial(t *testing.T, d *Dialer) *Conn {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Patience)
	defer cancel()
	conn, err := d.Dial(ctx)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

func send(t *testing.T, conn *Conn, m protocol.Message) {
	t.Helper()
	if err := conn.Send(m); err != nil {
		t.Error(err)
	}
}

// failure returns the error of one whole round.
func failure(t *testing.T, d *Dialer) string {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var heard error
	d.Failed = func(err error) { heard = err; cancel() }
	_, err := d.Dial(ctx)
	if !errors.Is(err, context.Canceled) || !strings.HasSuffix(err.Error(), heard.Error()) {
		t.Fatalf("Dial gave %v after it reported %v", err, heard)
	}
	return err.Error()
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"tcp://127.0.0.1:9658":  "tcp://127.0.0.1:9658",
		" TCP://broker:9658/ ":  "tcp://broker:9658",
		"broker:9658":           "tcp://broker:9658",
		"[::1]:9658":            "tcp://[::1]:9658",
		"":                      "want tcp://HOST:PORT",
		"broker":                "want tcp://HOST:PORT",
		"tcp://*:9658":          "want tcp://HOST:PORT",
		"tcp://:9658":           "want tcp://HOST:PORT",
		"http://127.0.0.1:9659": "want tcp://HOST:PORT, since this is a ZeroMQ port",
		"broker:96580":          `"96580" is not a port (1-65535)`,
		"broker:0":              `"0" is not a port (1-65535)`,
	} {
		a, err := parseAddress(text)
		got := a.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestAnArrivalDoesNotSendWhatCanWait(t *testing.T) {
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	conn := dial(t, dialer(t, protocol.Curve{}, broker.Address))
	send(t, conn, protocol.Ping{})
	peer := broker.Expect(protocol.Ping{})
	conn.mu.Lock()
	conn.outbox = [][]string{protocol.GetStats{}.Frames()} // as after SendSoon, but with no timer to race with
	conn.mu.Unlock()
	broker.Reply(peer, protocol.Pong{})
	<-conn.Received()
	conn.mu.Lock()
	waiting := len(conn.outbox)
	conn.mu.Unlock()
	if waiting != 1 {
		t.Fatal("the message left with the arrival")
	}
	conn.sendWaiting()
	broker.Expect(protocol.GetStats{})
}

func TestConcurrentSendersKeepTheirOrder(t *testing.T) {
	const senders, each = 4, 2000
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	conn := dial(t, dialer(t, protocol.Curve{}, strings.Replace(broker.Address, "127.0.0.1", "localhost", 1)))
	var group sync.WaitGroup
	for s := range senders {
		group.Go(func() {
			for i := range each {
				send(t, conn, protocol.Progress{ID: strconv.Itoa(s), Step: []string{strconv.Itoa(i)}})
			}
		})
	}
	next := map[string]int{}
	for range senders * each {
		got := broker.Receive()
		if got[3] != strconv.Itoa(next[got[2]]) {
			t.Fatalf("got %q, want step %d", got[1:], next[got[2]])
		}
		next[got[2]]++
	}
	group.Wait()
}

func TestAnUnreadConnectionStillSendsAndLosesNothing(t *testing.T) {
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	conn := dial(t, dialer(t, protocol.Curve{}, broker.Address))
	send(t, conn, protocol.Ping{})
	peer := broker.Expect(protocol.Ping{})
	const sent = 2 * backlog
	for i := range sent {
		broker.Send(peer, strconv.Itoa(i))
	}
	for len(conn.Received()) < backlog {
		send(t, conn, protocol.Ping{})
		broker.Expect(protocol.Ping{})
	}
	send(t, conn, protocol.Bye{})
	broker.Expect(protocol.Bye{})
	broker.Close()

	got := 0
	for frames := range conn.Received() {
		if frames[0] != strconv.Itoa(got) {
			t.Fatalf("message %d is %q", got, frames)
		}
		got++
	}
	if got != sent || !errors.Is(conn.Send(protocol.Ping{}), errLost) {
		t.Errorf("got %d of %d messages, and then %v", got, sent, conn.Err())
	}
}

func TestCloseSendsWhatIsQueued(t *testing.T) {
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	conn := dial(t, dialer(t, protocol.Curve{}, broker.Address))
	send(t, conn, protocol.Bye{})
	conn.Close()
	broker.Expect(protocol.Bye{})
	if err := conn.Send(protocol.Bye{}); !errors.Is(err, ErrClosed) {
		t.Errorf("Send after Close gave %v", err)
	}
}

func TestEachDialMovesOnToTheNextBrokerThatAnswers(t *testing.T) {
	a, b := brokertest.Router(t, brokertest.AnyPort, ""), brokertest.Router(t, brokertest.AnyPort, "")
	d := dialer(t, protocol.Curve{}, brokertest.Standby(t), a.Address, b.Address)
	got := []string{dial(t, d).Address(), dial(t, d).Address(), dial(t, d).Address()}
	if want := []string{a.Address, b.Address, a.Address}; !slices.Equal(got, want) {
		t.Errorf("connected to %v, want %v", got, want)
	}
}

func TestDialWaitsForABrokerToStart(t *testing.T) {
	address := brokertest.Standby(t)
	d := dialer(t, protocol.Curve{}, address)
	d.Failed = func(error) { d.Failed = nil; brokertest.Router(t, address, "") }
	if dial(t, d); d.Failed != nil {
		t.Error("connected before the broker started")
	}
}

func TestAFrozenBrokerIsPassedOver(t *testing.T) {
	t.Parallel()
	frozen, err := net.Listen("tcp", "127.0.0.1:0") // The kernel accepts, and nobody answers.
	if err != nil {
		t.Fatal(err)
	}
	defer frozen.Close()
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	if got := dial(t, dialer(t, protocol.Curve{}, frozen.Addr().String(), broker.Address)).Address(); got != broker.Address {
		t.Errorf("connected to %s", got)
	}
}

func TestASilentBrokerIsGivenUp(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() { // It completes a ZMTP 3.1 handshake as a ROUTER, and then says nothing.
		if peer, err := listener.Accept(); err == nil {
			defer peer.Close()
			greeting := append([]byte("\xff\x00\x00\x00\x00\x00\x00\x00\x00\x7f\x03\x01NULL"), make([]byte, 48)...)
			_, _ = peer.Write(append(greeting, "\x04\x1c\x05READY\x0bSocket-Type\x00\x00\x00\x06ROUTER"...))
			<-t.Context().Done()
		}
	}()
	conn := dial(t, dialer(t, protocol.Curve{}, listener.Addr().String()))
	if frames, open := <-conn.Received(); open || !errors.Is(conn.Err(), errLost) {
		t.Errorf("got %q and %v", frames, conn.Err())
	}
}

func TestCurve(t *testing.T) {
	public, secret := brokertest.Keys(t)
	otherPublic, mine := brokertest.Keys(t)
	broker := brokertest.Router(t, brokertest.AnyPort, secret)
	conn := dial(t, dialer(t, protocol.Curve{ServerKey: public, SecretKey: mine}, broker.Address))
	send(t, conn, protocol.Ping{})
	broker.Reply(broker.Expect(protocol.Ping{}), protocol.Pong{})
	if got := <-conn.Received(); !slices.Equal(got, []string{"pong"}) {
		t.Errorf("got %q", got)
	}
	for _, wrong := range []protocol.Curve{{}, {ServerKey: otherPublic, SecretKey: mine}} {
		if got := failure(t, dialer(t, wrong, broker.Address)); !strings.Contains(got, "the handshake failed") {
			t.Errorf("%v gave: %s", wrong, got)
		}
	}
}

func TestTheErrorNamesEachAddress(t *testing.T) {
	standby, events := brokertest.Standby(t), brokertest.Publisher(t, brokertest.AnyPort).Address
	want := "cannot reach a broker: " + standby + ": " + errRefused.Error() + "; " + events + ": " + errHandshake.Error()
	if got := failure(t, dialer(t, protocol.Curve{}, standby, events)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
