package transport

import (
	"errors"
	"net/netip"
	"testing"

	zmq "github.com/pebbe/zmq4"
)

// watched connects a peer that never reconnects. The function says whether its connection has ended.
func (r *rig) watched(who string, kind zmq.Type, endpoint string, options ...option) (p peer, ended func() bool) {
	p, address := r.socket(kind, options...), "inproc://"+who
	check(r.t, errors.Join(p.SetReconnectIvl(-1), p.Monitor(address, zmq.EVENT_DISCONNECTED)))
	news := r.connect(zmq.PAIR, address)
	r.t.Cleanup(func() { _ = p.Monitor("", 0) })
	check(r.t, p.Connect(endpoint))
	return p, news.readable
}

func TestNewKeysEndOnlyTheRevokedConnections(t *testing.T) {
	cfg, server, kept := curveConfig(t)
	gone, added := newKeys(t), newKeys(t)
	cfg.Workers.CurveKeys, cfg.Events.CurveKeys = []string{kept.public, gone.public}, []string{kept.public, gone.public}
	r := open(t, cfg)
	e := r.Endpoints()
	stays, staysEnded := r.watched("stays", zmq.DEALER, e.CurveWorkers, kept.against(server))
	greeted, greetedEnded := r.watched("greeted", zmq.DEALER, e.CurveWorkers, gone.against(server))
	silent, silentEnded := r.watched("silent", zmq.DEALER, e.CurveWorkers, gone.against(server))
	sub, _ := r.watched("sub", zmq.SUB, e.CurveEvents, kept.against(server), topic("a"))
	_, subEnded := r.watched("revoked-sub", zmq.SUB, e.CurveEvents, gone.against(server), topic("b"))
	greeted.send("init")
	same(t, r.next(Workers).frames, "init")
	r.echo(Workers, stays)
	r.echo(Workers, silent)
	r.until("the subscribers", func() bool { return r.Subscribed("a") && r.Subscribed("b") })

	cfg.Workers.CurveKeys, cfg.Events.CurveKeys = []string{kept.public, added.public}, []string{kept.public}
	r.SetAccess(cfg)
	silent.send("done")
	r.until("the ends", func() bool { return greetedEnded() && silentEnded() && subEnded() })
	r.refuses("the revoked key", zmq.DEALER, e.CurveWorkers, gone.against(server))
	stays.send("ping", "")
	same(t, r.next(Workers).frames, "ping", "")
	r.echo(Workers, r.connect(zmq.DEALER, e.CurveWorkers, added.against(server)))
	r.Publish("a", []byte("{}"))
	r.Flush(nil)
	same(t, sub.receive(), "a", "{}")
	if staysEnded() || r.Subscribed("b") {
		t.Error("the wrong connection has ended")
	}
}

func TestAnOpenPortTakesAnAllowList(t *testing.T) {
	cfg := freePorts()
	r := open(t, cfg)
	allow := func(network string) {
		cfg.Clients.Allow = []netip.Prefix{netip.MustParsePrefix(network)}
		r.SetAccess(cfg)
	}
	early, earlyEnded := r.watched("early", zmq.DEALER, r.Endpoints().Clients)
	r.echo(Clients, early)
	allow("127.0.0.1/32")
	r.echo(Clients, early)

	allow("127.0.0.2/32")
	late, lateEnded := r.watched("late", zmq.DEALER, r.Endpoints().Clients)
	late.send("eval")
	r.until("the ends", func() bool { return earlyEnded() && lateEnded() })

	allow("127.0.0.0/8")
	r.connect(zmq.DEALER, r.Endpoints().Clients).send("welcome")
	same(t, r.next(Clients).frames, "welcome")
}
