package transport

import (
	"strings"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
)

// arrive writes bytes, and waits until the broker's kernel has them.
func (r *rig) arrive(w wire, peer string, data []byte) {
	r.t.Helper()
	fd := r.connectionOf(Workers, peer).descriptor
	before, _ := trafficOf(fd)
	w.write(data)
	r.until("the bytes", func() bool {
		now, _ := trafficOf(fd)
		return now >= before+uint64(len(data))
	})
}

func (r *rig) worker() (wire, string) {
	w := dial(r.t, r.Endpoints().Workers).greet("DEALER", "")
	w.frame(0, "init")
	return w, r.next(Workers).peer
}

func TestReceivingSeesPartOfAMessageButNoHeartbeat(t *testing.T) {
	r := open(t, freePorts())
	w, name := r.worker()
	_, idle := r.worker()
	both := []string{name, idle, "", "stranger"}
	same(t, []string{r.Address(Workers, name), r.Address(Workers, "stranger")}, w.LocalAddr().String(), "")
	same(t, r.Receiving(Workers, both))

	r.arrive(w, name, []byte("\x04\x07\x04PING\x00\x00"))
	same(t, r.Receiving(Workers, both))

	r.arrive(w, name, append(frameHead(0, 100_000), make([]byte, 10_000)...))
	same(t, r.Receiving(Workers, both), name)
	same(t, r.Receiving(Workers, both))

	// These bytes may be old by the time that the worker is asked about again.
	r.arrive(w, name, make([]byte, 10_000))
	r.Receiving(Workers, nil)
	same(t, r.Receiving(Workers, both))
}

func TestADeadPeerDoesNotInheritTheBytesOnItsDescriptor(t *testing.T) {
	r := open(t, freePorts())
	w, dead := r.worker()
	check(t, w.Close())
	r.until("the hang-up", func() bool { return len(r.Greeted(Workers)) == 0 })

	w, live := r.worker()
	// The loop may read a greeting only after its descriptor has passed to a new connection.
	fd := r.connectionOf(Workers, live).descriptor
	r.Receiving(Workers, []string{dead, live})
	r.arrive(w, live, append(frameHead(0, 100_000), make([]byte, 10_000)...))
	r.sides[Workers][plain].connections.note(r.sides[Workers][plain], dead, greetings[Workers], "", fd)
	same(t, r.Receiving(Workers, []string{dead}))
	same(t, []string{r.Address(Workers, dead)}, "")
}

func TestOnlyAHelloGreetsOnTheClientsPort(t *testing.T) {
	cfg, server, client := curveConfig(t)
	r := open(t, cfg)
	p := r.connect(zmq.DEALER, r.Endpoints().CurveClients, client.against(server))
	p.send(protocol.GetStats{}.Frames()...)
	r.next(Clients)
	same(t, r.Greeted(Clients))
	p.send(protocol.Hello{}.Frames()...)
	name := r.next(Clients).peer
	same(t, r.Greeted(Clients), name)
}

func TestAPausedSideEndsNoWaitAndLosesNothing(t *testing.T) {
	r := open(t, freePorts())
	p := r.connect(zmq.DEALER, r.Endpoints().Clients)
	r.echo(Clients, p)
	r.Pause(Clients, true)
	p.send("later")
	const sleep, waits = 10 * time.Millisecond, 10
	began := time.Now()
	for range waits {
		check(t, r.Wait(sleep))
	}
	if took := time.Since(began); took < sleep*waits/2 {
		t.Errorf("%d waits took only %v", waits, took)
	}
	r.Pause(Clients, false)
	same(t, r.next(Clients).frames, "later")
}

func TestLargeEventsAreBoundedAndTheSlowestSubscriberGoes(t *testing.T) {
	const limit, size = 1 << 20, 256 << 10
	cfg := freePorts()
	cfg.Limits.SendBytes = limit
	r := open(t, cfg)
	r.subscriber("job/")
	reader := r.connect(zmq.SUB, r.Endpoints().Events, topic("worker/"))
	r.until("the reader", func() bool { return r.Subscribed("worker/") })
	body := make([]byte, size)
	r.until("the hang-up", func() bool {
		r.Publish("job/1/", body)
		if r.Flush(nil); r.unreadBytes() > limit {
			t.Fatalf("%d bytes are held", r.unreadBytes())
		}
		return r.logged("furthest behind")
	})
	r.until("the bytes to be given back", func() bool { return r.unreadBytes() == 0 })
	r.Publish("worker/left", body)
	r.Flush(nil)
	same(t, reader.receive(), "worker/left", string(body))
}

func TestAChangedZeroMQBindingIsAnError(t *testing.T) {
	for _, owner := range []any{&struct{ other int }{}, &struct{ soc int }{}, &zmq.Socket{}} {
		if _, err := handleOf(owner, "soc"); err == nil || !strings.Contains(err.Error(), "pebbe/zmq4") {
			t.Errorf("%T gave %v", owner, err)
		}
	}
}
