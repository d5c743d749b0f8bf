package transport

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/config"
)

type keys struct{ public, secret string }

func newKeys(t testing.TB) (k keys) {
	var err error
	k.public, k.secret, err = zmq.NewCurveKeypair()
	check(t, err)
	return k
}

func (k keys) against(server keys) option {
	return func(s *zmq.Socket) error {
		return errors.Join(s.SetCurveServerkey(server.public), s.SetCurvePublickey(k.public), s.SetCurveSecretkey(k.secret))
	}
}

func curveConfig(t testing.TB) (cfg config.Config, server, client keys) {
	cfg, server, client = freePorts(), newKeys(t), newKeys(t)
	cfg.Curve.SecretKey, cfg.Clients.CurveKeys = server.secret, []string{client.public}
	return cfg, server, client
}

// refuses fails unless the peer's first connection ends without a handshake.
func (r *rig) refuses(who string, kind zmq.Type, endpoint string, options ...option) {
	r.t.Helper()
	p, address := r.socket(kind, options...), "inproc://"+who
	check(r.t, p.Monitor(address, zmq.EVENT_HANDSHAKE_SUCCEEDED|zmq.EVENT_DISCONNECTED))
	news := r.connect(zmq.PAIR, address)
	check(r.t, p.Connect(endpoint))
	event, _, _, err := news.RecvEvent(0)
	check(r.t, errors.Join(err, p.Monitor("", 0), p.Close()))
	if event != zmq.EVENT_DISCONNECTED {
		r.t.Errorf("%s was admitted", who)
	}
}

func TestCurveAdmitsOnlyEachListenersOwnKeys(t *testing.T) {
	cfg, server, client := curveConfig(t)
	worker, watcher, stranger := newKeys(t), newKeys(t), newKeys(t)
	cfg.Workers.CurveKeys, cfg.Events.CurveKeys = []string{worker.public}, []string{watcher.public}
	r := open(t, cfg)
	e := r.Endpoints()
	same(t, []string{e.Clients, e.Workers, e.Events}, "", "", "")

	r.refuses("a wrong server key", zmq.DEALER, e.CurveClients, client.against(stranger))
	r.refuses("a listed key without its secret", zmq.DEALER, e.CurveClients, keys{client.public, stranger.secret}.against(server))
	r.refuses("an unlisted key", zmq.DEALER, e.CurveClients, stranger.against(server))
	r.refuses("a client's key on the workers' port", zmq.DEALER, e.CurveWorkers, client.against(server))
	r.refuses("a worker's key on the events port", zmq.SUB, e.CurveEvents, worker.against(server))
	r.refuses("no key", zmq.DEALER, e.CurveClients)
	r.refuses("a password", zmq.DEALER, e.CurveClients, func(s *zmq.Socket) error { return s.SetPlainUsername("admin") })
	if !r.logged("workers.curve_keys") {
		t.Error("the log does not name the setting")
	}

	r.echo(Clients, r.connect(zmq.DEALER, e.CurveClients, client.against(server)))
	r.echo(Workers, r.connect(zmq.DEALER, e.CurveWorkers, worker.against(server)))
	sub := r.connect(zmq.SUB, e.CurveEvents, watcher.against(server), topic("job/"))
	r.until("the subscriber", r.HasSubscribers)
	r.Publish("job/1/", []byte("{}"))
	r.Flush(nil)
	same(t, sub.receive(), "job/1/", "{}")
}

func TestCurveBesideAPlainPortKeepsPeersApart(t *testing.T) {
	spare := open(t, freePorts())
	cfg, server, client := curveConfig(t)
	cfg.Clients.CurvePort = portOf(t, spare.Endpoints().Clients)
	check(t, spare.Close())
	r := open(t, cfg)
	keyed := r.connect(zmq.DEALER, r.Endpoints().CurveClients, client.against(server), identity("api"))
	name := r.echo(Clients, keyed)
	if r.echo(Clients, r.connect(zmq.DEALER, r.Endpoints().Clients, identity("api"))) == name {
		t.Fatal("a plain peer has the name of one with a key")
	}
	same(t, []string{r.echo(Clients, keyed)}, name)
}

func TestAllowListsApplyToEachListener(t *testing.T) {
	cfg, server, client := curveConfig(t)
	only := func(prefix string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(prefix)} }
	cfg.Clients.Allow, cfg.Workers.Allow, cfg.Events.Allow = only("127.0.0.1/32"), only("127.0.0.0/31"), only("127.0.0.2/32")
	r := open(t, cfg)
	e := r.Endpoints()
	fromOther := func(endpoint string) string { return strings.Replace(endpoint, "tcp://", "tcp://127.0.0.2:0;", 1) }

	r.refuses("a worker at 127.0.0.2", zmq.DEALER, fromOther(e.Workers))
	r.refuses("a listed key at 127.0.0.2", zmq.DEALER, fromOther(e.CurveClients), client.against(server))
	r.refuses("a subscriber at 127.0.0.1", zmq.SUB, e.Events)
	if !r.logged("workers.allow") || !r.logged("127.0.0.2") {
		t.Error("the log does not name the address and the setting")
	}
	r.echo(Workers, r.connect(zmq.DEALER, e.Workers))
	r.echo(Clients, r.connect(zmq.DEALER, e.CurveClients, client.against(server)))
	r.connect(zmq.SUB, fromOther(e.Events), topic(""))
	r.until("the listed subscriber", r.HasSubscribers)
}

// The versions before 3.0 have no security handshake.
func TestOldProtocolVersionsDoNotSlipPastTheChecks(t *testing.T) {
	cfg, _, _ := curveConfig(t)
	cfg.Workers.Allow = []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}
	r := open(t, cfg)
	const signature = "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f"
	for _, hello := range []string{"\x01\x00\x05\x00ping", signature + "\x00\x05\x05\x00ping", signature + "\x01\x05\x00\x00\x00\x04ping"} {
		for _, endpoint := range []string{r.Endpoints().CurveClients, r.Endpoints().Workers} {
			w := dial(t, endpoint)
			w.write([]byte(hello))
			r.awaitHangUp(w)
		}
	}
	if len(r.got[Clients])+len(r.got[Workers]) > 0 {
		t.Fatalf("received %v", r.got)
	}
}

func TestAllowListsReadAddressesAsLibzmqWritesThem(t *testing.T) {
	list := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32"), netip.MustParsePrefix("::1/128")}
	for address, want := range map[string]bool{"::ffff:127.0.0.1": true, "::ffff:127.0.0.2": false, "::1%lo": true, "": false} {
		if allows(list, address) != want {
			t.Errorf("allows(%q) is not %v", address, want)
		}
	}
}
