package transport

import (
	"strconv"
	"strings"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"
)

func (r *rig) unreadBytes() (total int64) {
	for _, m := range r.unread.meters {
		total += m.Load()
	}
	return total
}

func TestLargeAnswersForAClientThatNeverReadsAreBoundedInBytes(t *testing.T) {
	const limit, size, sent = 1 << 20, 256 << 10, 800
	cfg := freePorts()
	cfg.Limits.SendBytes = limit
	r := open(t, cfg)
	w := dial(t, r.Endpoints().Clients).greet("DEALER", "")
	w.frame(0, "hello")
	deaf, chunk := r.next(Clients).peer, strings.Repeat("x", size)
	for range sent {
		r.Send(Clients, deaf, 0, chunk, "")
		r.Flush(nil)
		if r.turn(0); r.unreadBytes() > limit {
			t.Fatalf("%d bytes are held", r.unreadBytes())
		}
	}
	if taken := sent - r.Dropped(); taken < limit/size || taken > 200 || !r.logged("limits.send_bytes") {
		t.Fatalf("%d of %d messages were taken; want the limit's and what TCP holds, and the setting in the log", taken, sent)
	}
	dropped := r.Dropped()
	r.Send(Clients, deaf, 0, "accept")
	if r.Flush(nil); r.Dropped() != dropped {
		t.Fatal("a small message was dropped")
	}

	reader := r.connect(zmq.DEALER, r.Endpoints().Clients)
	r.Send(Clients, r.echo(Clients, reader), 0, "outcome", chunk)
	r.Flush(nil)
	same(t, reader.receive(), "outcome", chunk)

	check(t, w.Close())
	r.until("the bytes to be given back", func() bool { return r.unreadBytes() == 0 })
}

func TestAPeerThatReadsGetsMessagesOfAnySize(t *testing.T) {
	cfg, server, client := curveConfig(t)
	cfg.Limits.SendBytes = 1
	r := open(t, cfg)
	chunk := strings.Repeat("x", 2*largeMessage)
	for side, p := range map[Side]peer{
		Clients: r.connect(zmq.DEALER, r.Endpoints().CurveClients, client.against(server)),
		Workers: r.connect(zmq.DEALER, r.Endpoints().Workers),
	} {
		name := r.echo(side, p)
		for _, frames := range [][]string{{chunk}, {chunk, ""}, {"", chunk, "end"}} {
			r.Send(side, name, 0, frames...)
			r.Send(side, name, 0, "next")
			r.Flush(nil)
			same(t, p.receive(), frames...)
			same(t, p.receive(), "next")
			r.until("the bytes to be given back", func() bool { return r.unreadBytes() == 0 })
		}
	}
}

func TestPeersThatAreGoneLeaveNoMeters(t *testing.T) {
	const gone = 1000
	r := open(t, freePorts())
	for i := range gone {
		r.Send(Clients, "\x00gone-"+strconv.Itoa(i), 0, strings.Repeat("x", 2*largeMessage))
		r.Flush(nil)
	}
	if r.Dropped() != gone || r.unreadBytes() != 0 || len(r.unread.meters) > 1 {
		t.Fatalf("%d dropped, and %d bytes on %d meters", r.Dropped(), r.unreadBytes(), len(r.unread.meters))
	}
}

func TestASubscriberThatTakesNothingIsDisconnected(t *testing.T) {
	defer func(usual time.Duration) { stalled = usual }(stalled)
	stalled = 300 * time.Millisecond
	r := open(t, freePorts())
	r.subscriber("job/")
	idle := r.connect(zmq.SUB, r.Endpoints().Events, topic("worker/"))
	r.until("the other subscriber", func() bool { return r.Subscribed("worker/") })
	for range 200 {
		r.Publish("job/1/", make([]byte, 256<<10))
		r.Flush(nil)
	}
	r.until("its connection to end", func() bool { return !r.Subscribed("job/") })
	r.Publish("worker/left", []byte("{}"))
	r.Flush(nil)
	same(t, idle.receive(), "worker/left", "{}")
}
