package transport

import (
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"

	zmq "github.com/pebbe/zmq4"
	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

// The frames of a request in the ZeroMQ Authentication Protocol (RFC 27).
const (
	zapVersion = iota
	zapRequestID
	zapDomain
	zapAddress
	zapIdentity
	zapMechanism
	zapKey // only with CURVE
)

const keyBytes = 32

// A doorkeeper decides who may connect to which listener.
type doorkeeper struct {
	listeners atomic.Pointer[map[string]config.Listener] // by ZAP domain
	log       zerolog.Logger
}

func newDoorkeeper(cfg config.Config, log zerolog.Logger) *doorkeeper {
	d := &doorkeeper{log: log}
	d.set(cfg)
	return d
}

func (d *doorkeeper) set(cfg config.Config) {
	d.listeners.Store(&map[string]config.Listener{"clients": cfg.Clients, "workers": cfg.Workers.Listener, "events": cfg.Events})
}

func (d *doorkeeper) listener(section string) config.Listener { return (*d.listeners.Load())[section] }

// serveZAP answers for the context's sockets until the context ends.
func serveZAP(context *zmq.Context, d *doorkeeper) error {
	handler, err := context.NewSocket(zmq.REP)
	if err != nil {
		return err
	}
	if err := errors.Join(handler.SetLinger(0), handler.Bind("inproc://zeromq.zap.01")); err != nil {
		return errors.Join(err, handler.Close())
	}
	go d.serve(handler)
	return nil
}

// serve outlasts every error but the end of the context: with the handler gone,
// libzmq would admit everyone.
func (d *doorkeeper) serve(handler *zmq.Socket) {
	for {
		request, err := handler.RecvMessage(0)
		if err == nil {
			request = append(request, make([]string, max(0, zapKey+1-len(request)))...)
			_, err = handler.SendMessage("1.0", request[zapRequestID], d.status(request), "", keyIn(request), "")
		}
		if zmq.AsErrno(err) == zmq.ETERM {
			_ = handler.Close()
			return
		}
		if err != nil {
			d.log.Error().Err(err).Msg("could not check a new connection")
		}
	}
}

func (d *doorkeeper) status(request []string) string {
	// libzmq has already refused a peer whose mechanism is not the socket's.
	if d.admits(request[zapDomain], request[zapAddress], keyIn(request), request[zapMechanism] != "NULL") {
		return "200"
	}
	return "400"
}

// admits logs the reason for a refusal.
func (d *doorkeeper) admits(section, address, key string, checkKey bool) bool {
	switch l, known := (*d.listeners.Load())[section]; {
	case !known || !allows(l.Allow, address):
		d.log.Warn().Str("address", address).Msgf("refused a connection: its address is not in %s.allow", section)
	case checkKey && (key == "" || !slices.Contains(l.CurveKeys, key)):
		d.log.Warn().Str("address", address).Str("key", key).Msgf("refused a connection: its key is not in %s.curve_keys", section)
	default:
		return true
	}
	return false
}

// keyIn returns a peer's key in Z85, or "". It is also the peer's user ID, which comes with each message.
func keyIn(request []string) string {
	if len(request[zapKey]) != keyBytes {
		return ""
	}
	return zmq.Z85encode(request[zapKey])
}

func allows(list []netip.Prefix, address string) bool {
	if len(list) == 0 {
		return true
	}
	ip, err := netip.ParseAddr(address)
	ip = ip.Unmap().WithZone("")
	return err == nil && slices.ContainsFunc(list, func(p netip.Prefix) bool { return p.Contains(ip) })
}
