package transport

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"syscall"
	"time"

	zmq "github.com/pebbe/zmq4"
	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

const (
	linger    = 500 * time.Millisecond
	backlog   = 4096             // a fleet reconnects all at once after a restart
	handshake = 10 * time.Second // then a connection that says nothing gives its descriptor back
	keepalive = 60               // seconds of silence before TCP checks that the peer's host is there

	// receiveQueue is the messages held from one peer before TCP makes it wait. It is
	// far above what a peer needs, because libzmq aborts if a connection that is made
	// to wait is reset with a ZMTP heartbeat unread. For that reason too, the broker
	// sends no heartbeats.
	receiveQueue = 10_000

	// libzmq hangs up at a frame above its own limit, and tells no one why. So that limit is
	// this large, and a frame between the two is refused with the name of limits.frame_bytes.
	largestFrameRead = 64 << 20

	// libzmq applies its frame limit to handshakes too, and to encrypted frames.
	handshakeBytes = 1024
	curveOverhead  = 33
)

// stalled is how long a subscriber's connection may take no data before TCP ends it. libzmq
// cannot say which of them holds its memory. It is a variable for the tests.
var stalled = 30 * time.Second

// libzmq's I/O threads, as affinity masks. Jobs have one to themselves, since the
// other may be held up by subscribers, or by DNS when it looks for the monitor.
const (
	jobThread = 1 << iota
	watcherThread
)

// Open binds the listeners and starts to connect to the monitor. An error names
// the setting at fault.
func Open(cfg config.Config, log zerolog.Logger) (*Sockets, error) {
	context, err := zmq.NewContext()
	if err != nil {
		return nil, fmt.Errorf("starting ZeroMQ: %w", err)
	}
	p, err := newPoller()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting ZeroMQ: %w", err), context.Term())
	}
	// Peers cause these lines, and a refused one tries again ten times a second.
	refusals := log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})
	drops := log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Second})
	door := newDoorkeeper(cfg, refusals)
	s := &Sockets{context: context, door: door, poller: p, inbox: newInbox(cfg.Limits), events: newEvents(cfg.Limits, door, refusals), unread: newUnread(cfg.Limits, drops)}
	o := opener{Sockets: s, cfg: cfg}
	if err := o.open(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// An opener is what Sockets need only while they are being opened.
type opener struct {
	*Sockets
	cfg config.Config
}

// A port is one socket to be bound.
type port struct {
	section string // of the config file, and the ZAP domain
	key     string // the setting that gave the number
	number  int
	origin  int // plain or curve
	config.Listener
}

func portsOf(section string, l config.Listener) []port {
	switch {
	case len(l.CurveKeys) == 0:
		return []port{{section, "port", l.Port, plain, l}}
	case l.CurvePort == 0:
		return []port{{section, "port", l.Port, curve, l}}
	}
	return []port{{section, "port", l.Port, plain, l}, {section, "curve_port", l.CurvePort, curve, l}}
}

func (o opener) open() error {
	if err := errors.Join(copyOnReceive(o.context), o.context.SetIoThreads(2)); err != nil {
		return fmt.Errorf("starting ZeroMQ: %w", err)
	}
	// libzmq admits everyone while no handler is there, so it comes before any port.
	if err := serveZAP(o.context, o.door); err != nil {
		return fmt.Errorf("starting ZeroMQ: %w", err)
	}
	e := &o.endpoints
	for _, l := range []struct {
		ports     []port
		endpoints [2]*string
		create    func(port) (*socket, error)
	}{
		{portsOf("clients", o.cfg.Clients), [2]*string{&e.Clients, &e.CurveClients}, o.router(Clients)},
		{portsUnlessOff("workers", o.cfg.Workers.Listener), [2]*string{&e.Workers, &e.CurveWorkers}, o.router(Workers)},
		{portsUnlessOff("events", o.cfg.Events), [2]*string{&e.Events, &e.CurveEvents}, o.publisher},
	} {
		for _, p := range l.ports {
			s, err := l.create(p)
			if err != nil {
				return fmt.Errorf("%s: creating its socket: %w", p.section, err)
			}
			if *l.endpoints[p.origin], err = o.bind(s, p); err != nil {
				return err
			}
		}
	}
	return o.connectMonitor()
}

func portsUnlessOff(section string, l config.Listener) []port {
	if l.Address == "" {
		return nil
	}
	return portsOf(section, l)
}

func (o opener) socket(kind zmq.Type, thread uint64, frameBytes int64) (*socket, error) {
	z, err := o.context.NewSocket(kind)
	if err != nil {
		return nil, err
	}
	s, err := o.poller.add(z)
	if err != nil {
		return nil, err
	}
	return s, errors.Join(
		s.SetLinger(linger),
		s.SetAffinity(thread),
		s.SetSndhwm(min(o.cfg.Limits.SendQueue, math.MaxInt32)),
		s.SetMaxmsgsize(min(max(frameBytes, handshakeBytes), math.MaxInt32)),
		s.SetBacklog(backlog),
		s.SetHandshakeIvl(handshake),
		s.SetTcpKeepalive(1),
		s.SetTcpKeepaliveIdle(keepalive),
	)
}

func (o opener) router(side Side) func(port) (*socket, error) {
	return func(p port) (*socket, error) {
		frameBytes := max(o.cfg.Limits.FrameBytes, largestFrameRead)
		if p.origin == curve {
			frameBytes += curveOverhead
		}
		s, err := o.socket(zmq.ROUTER, jobThread, frameBytes)
		if err != nil {
			return nil, err
		}
		news, err := o.newsOf(s, p)
		if err != nil {
			return nil, err
		}
		s.connections = &connections{
			news: news, keyed: side == Clients && p.origin == curve, greeting: greetings[side], bundleOffer: bundleOffer(side, o.cfg.Limits),
			byDescriptor: map[int]*tcpConnection{}, byPeer: map[string]*tcpConnection{},
		}
		o.sides[side][p.origin] = s
		return s, errors.Join(s.SetRouterMandatory(1), s.SetRouterHandover(true), s.SetRcvhwm(receiveQueue))
	}
}

func (o opener) publisher(p port) (*socket, error) {
	// The longest topic is that of a job whose ID is escaped byte by byte.
	s, err := o.socket(zmq.XPUB, watcherThread, 3*int64(o.cfg.Limits.IDBytes)+handshakeBytes)
	if err != nil {
		return nil, err
	}
	// A ZAP domain also turns away ZMTP 1 and 2, whose messages name no connection.
	if err := errors.Join(s.SetXpubVerboser(1), s.SetTcpMaxrt(stalled), s.SetZapDomain(p.section)); err != nil {
		return nil, err
	}
	news, err := o.newsOf(s, p)
	if err != nil {
		return nil, err
	}
	o.events.publishers = append(o.events.publishers, &publisher{socket: s, news: news, curve: p.origin == curve, subscribers: map[int]*subscriber{}})
	return s, nil
}

// newsOf returns a socket that tells of each connection to s as it starts and ends.
func (o opener) newsOf(s *socket, p port) (*socket, error) {
	address := "inproc://connections." + p.section + "." + p.key
	if err := s.Monitor(address, zmq.EVENT_ACCEPTED|zmq.EVENT_DISCONNECTED); err != nil {
		return nil, err
	}
	news, err := o.socket(zmq.PAIR, watcherThread, 0)
	if err != nil {
		return nil, err
	}
	// With a high-water mark, libzmq's I/O thread would block on a full queue.
	return news, errors.Join(news.SetRcvhwm(0), news.Connect(address))
}

func (o opener) bind(s *socket, p port) (endpoint string, err error) {
	if err := o.secure(s, p); err != nil {
		return "", err
	}
	host, err := bindHost(p.Address)
	if err != nil {
		return "", fmt.Errorf("%s.address: %w", p.section, err)
	}
	address := net.JoinHostPort(host, strconv.Itoa(p.number))
	if err := errors.Join(s.SetIpv6(strings.Contains(host, ":")), s.Bind("tcp://"+address)); err != nil {
		if code, ok := errors.AsType[zmq.Errno](err); ok && code < zmq.EFSM {
			err = syscall.Errno(code) // which callers can tell apart without zmq4
		}
		return "", fmt.Errorf("%[1]s.address, %[1]s.%[2]s: cannot listen on %[3]s: %[4]w", p.section, p.key, address, err)
	}
	return s.GetLastEndpoint()
}

// secure leaves an open port without a ZAP domain, which spares each new
// connection a round trip to the handler.
func (o opener) secure(s *socket, p port) error {
	if p.origin == curve {
		if err := errors.Join(s.SetCurveServer(1), s.SetCurveSecretkey(o.cfg.Curve.SecretKey)); err != nil {
			return fmt.Errorf("curve.secret_key: %s.curve_keys needs a key of 40 characters from `evalbroker keygen`, and a libzmq with CURVE: %w", p.section, err)
		}
	} else if len(p.Allow) == 0 {
		return nil
	}
	return s.SetZapDomain(p.section)
}

// bindHost resolves a host name: libzmq binds only to addresses and interfaces.
func bindHost(address string) (string, error) {
	if address == "*" {
		return "0.0.0.0", nil
	}
	if _, err := net.InterfaceByName(address); err == nil {
		return address, nil
	}
	ip, err := net.ResolveIPAddr("ip", strings.Trim(address, "[]"))
	if err != nil {
		return "", err
	}
	return ip.String(), nil
}

func (o opener) connectMonitor() (err error) {
	m := o.cfg.Monitor
	if m.Port == 0 {
		return nil
	}
	if o.monitor, err = o.socket(zmq.ROUTER, watcherThread, 0); err != nil {
		return fmt.Errorf("monitor: creating its socket: %w", err)
	}
	host := strings.Trim(m.Address, "[]")
	address := net.JoinHostPort(host, strconv.Itoa(m.Port))
	err = errors.Join(
		o.monitor.SetImmediate(true), // hold nothing for a monitor that is not there
		o.monitor.SetRouterHandover(true),
		o.monitor.SetReconnectIvlMax(time.Second),
		o.monitor.SetIpv6(strings.Contains(host, ":")),
		o.monitor.Connect("tcp://"+address),
	)
	if err != nil {
		return fmt.Errorf("monitor.address, monitor.port: cannot connect to %s: %w", address, err)
	}
	return nil
}
