package transport

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"
	"github.com/rs/zerolog"
	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/config"
)

func TestFramesSurviveARoundTrip(t *testing.T) {
	r := open(t, freePorts())
	p := r.connect(zmq.DEALER, r.Endpoints().Workers)
	frame := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")), rapid.IntRange(0, 300).Draw(t, "times"))
	})
	messages := rapid.SliceOfN(rapid.SliceOfN(frame, 1, 8), 1, 20)
	for seed := range 40 {
		sent := messages.Example(seed)
		for _, frames := range sent {
			p.send(frames...)
		}
		for _, frames := range sent {
			m := r.next(Workers)
			same(t, m.frames, frames...)
			r.Send(Workers, m.peer, 0, m.frames...)
			clear(m.frames)
		}
		r.Flush(nil)
		for _, frames := range sent {
			same(t, p.receive(), frames...)
		}
	}
}

func TestBatchesAreBoundedAndTheRestEndsTheNextWait(t *testing.T) {
	r := open(t, freePorts())
	p := r.connect(zmq.DEALER, r.Endpoints().Clients)
	const total = 20 * batchMessages
	for i := range total {
		p.send(strconv.Itoa(i))
	}
	for i := range total {
		same(t, r.next(Clients).frames, strconv.Itoa(i))
		if n := len(r.got[Clients]); n >= batchMessages {
			t.Fatalf("a batch of %d messages", n+1)
		}
	}
}

// Sending can consume libzmq's only sign that a message has arrived.
func TestInputThatArrivesBeforeASendEndsTheNextWait(t *testing.T) {
	r := open(t, freePorts())
	p := r.connect(zmq.DEALER, r.Endpoints().Clients)
	name := r.echo(Clients, p)
	for range 20 {
		r.turn(0)
		p.send("late")
		for start := time.Now(); time.Since(start) < 5*time.Millisecond; {
			r.Send(Clients, name, 0, "noise")
			r.Flush(nil)
			p.receive()
		}
		same(t, r.next(Clients).frames, "late")
	}
}

func TestIdleWaitSleeps(t *testing.T) {
	r := open(t, freePorts())
	r.echo(Clients, r.connect(zmq.DEALER, r.Endpoints().Clients))
	r.connect(zmq.SUB, r.Endpoints().Events, topic(""))
	r.until("the subscriber", r.HasSubscribers)
	r.Wake()
	turns := 0
	for start := time.Now(); time.Since(start) < 100*time.Millisecond; turns++ {
		r.turn(time.Microsecond)
	}
	if turns > 150 {
		t.Fatalf("%d turns in 100 ms: Wait does not sleep for a millisecond", turns)
	}
}

func TestNoWakeIsLost(t *testing.T) {
	r := open(t, freePorts())
	const wakers, each = 4, 500
	var finished atomic.Int32
	var group sync.WaitGroup
	requests := make(chan chan struct{}, wakers)
	for range wakers {
		group.Go(func() {
			for range each {
				served := make(chan struct{})
				requests <- served
				r.Wake()
				<-served
			}
			finished.Add(1)
			r.Wake()
		})
	}
	for finished.Load() < wakers {
		start := time.Now()
		if r.turn(patience); time.Since(start) >= patience {
			t.Fatal("a Wake did not end the Wait")
		}
		for len(requests) > 0 {
			close(<-requests)
		}
	}
	group.Wait()
	check(t, r.Close())
	r.Wake()
	if r.Wait(0) == nil {
		t.Fatal("Wait works after Close")
	}
}

func TestUndeliveredMessagesAreReportedAndCanBeRedirected(t *testing.T) {
	r := open(t, freePorts())
	stays, leaves := r.connect(zmq.DEALER, r.Endpoints().Workers), r.connect(zmq.DEALER, r.Endpoints().Workers)
	here, gone := r.echo(Workers, stays), r.echo(Workers, leaves)
	check(t, leaves.Close())
	r.until("the peer to be gone", func() bool {
		r.Send(Workers, gone, 1, "ping")
		return len(r.undelivered()) > 0
	})

	before := r.Dropped()
	r.Send(Workers, gone, 7, "eval", "j")
	r.Send(Workers, gone, 0, "untagged")
	r.Send(Workers, here, 8, "first")
	r.Send(Workers, here, 0)
	r.Send(Clients, "", 9, "to no one")
	var failed []string
	r.Flush(func(side Side, peer string, tag uint64) {
		failed = append(failed, fmt.Sprint(side, peer == gone, tag))
		if tag == 7 {
			r.Send(Workers, here, 10, "eval", "j")
		}
	})
	same(t, failed, "0 false 9", "1 true 7")
	same(t, stays.receive(), "first")
	same(t, stays.receive(), "eval", "j")
	if n := r.Dropped() - before; n != 3 {
		t.Fatalf("%d dropped, want 3", n)
	}
}

func TestMonitorMayComeLateAndRestart(t *testing.T) {
	first := open(t, freePorts())
	endpoint := first.Endpoints().Clients
	check(t, first.Close())
	cfg := freePorts()
	cfg.Monitor.Port = portOf(t, endpoint)
	r := open(t, cfg)
	for range 2 {
		for range 3 * cfg.Limits.SendQueue {
			r.Monitor("unheard", "STARTED")
		}
		r.Flush(nil)
		monitor := r.socket(zmq.ROUTER, identity(monitorIdentity))
		r.until("the port", func() bool { return monitor.Bind(endpoint) == nil })
		r.until("progress", func() bool {
			r.Monitor("j", "FINISHED")
			r.Flush(nil)
			return monitor.readable()
		})
		same(t, monitor.receive()[1:], "j", "FINISHED")
		check(t, monitor.Close())
		r.until("the monitor to be gone", func() bool {
			_, err := r.monitor.GetEvents()
			check(t, err)
			check(t, r.monitor.SetRouterMandatory(1))
			defer func() { check(t, r.monitor.SetRouterMandatory(0)) }()
			_, err = r.monitor.SendMessageDontwait(monitorIdentity, "probe")
			return err != nil
		})
	}
	if r.Dropped() != 0 {
		t.Fatal("an absent monitor counts as dropped messages")
	}
}

func TestCloseDeliversWhatIsBufferedAndFreesThePorts(t *testing.T) {
	r := open(t, freePorts())
	bound := r.Endpoints()
	p := r.connect(zmq.DEALER, bound.Clients)
	r.Send(Clients, r.echo(Clients, p), 0, "accept")
	check(t, r.Close())
	same(t, p.receive(), "accept")

	cfg := freePorts()
	cfg.Clients.Port, cfg.Workers.Port, cfg.Events.Port = portOf(t, bound.Clients), portOf(t, bound.Workers), portOf(t, bound.Events)
	if again := open(t, cfg).Endpoints(); again != bound {
		t.Fatalf("reopened at %v, want %v", again, bound)
	}
}

func TestOpenNamesTheSettingAtFault(t *testing.T) {
	taken := portOf(t, open(t, freePorts()).Endpoints().Clients)
	keys := newKeys(t)
	busy, busyCurve, noSecret, badMonitor := freePorts(), freePorts(), freePorts(), freePorts()
	busy.Workers.Port = taken
	busyCurve.Curve.SecretKey, busyCurve.Events.CurveKeys, busyCurve.Events.CurvePort = keys.secret, []string{keys.public}, taken
	noSecret.Clients.CurveKeys = []string{keys.public}
	badMonitor.Monitor.Address, badMonitor.Monitor.Port = "no such host", taken
	settings := []string{"workers.port", "events.curve_port", "curve.secret_key", "monitor.address"}
	for i, cfg := range []config.Config{busy, busyCurve, noSecret, badMonitor} {
		if _, err := Open(cfg, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), settings[i]) {
			t.Errorf("got %v, want an error that names %s", err, settings[i])
		}
	}
}

func TestHostNameAndNoEvents(t *testing.T) {
	cfg := freePorts()
	cfg.Clients.Address, cfg.Events.Address = "localhost", ""
	r := open(t, cfg)
	r.Publish("job/1/", []byte("{}"))
	r.echo(Clients, r.connect(zmq.DEALER, r.Endpoints().Clients))
	same(t, []string{r.Endpoints().Events}, "")
}
