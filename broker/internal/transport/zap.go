package transport

import (
	"errors"
	"net/netip"
	"slices"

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
	listeners map[string]config.Listener // by ZAP domain
	log       zerolog.Logger
}

// serveZAP answers for the context's sockets until the context ends.
func serveZAP(context *zmq.Context, cfg config.Config, log zerolog.Logger) error {
	handler, err := context.NewSocket(zmq.REP)
	if err != nil {
		return err
	}
	if err := errors.Join(handler.SetLinger(0), handler.Bind("inproc://zeromq.zap.01")); err != nil {
		return errors.Join(err, handler.Close())
	}
	d := doorkeeper{map[string]config.Listener{"clients": cfg.Clients, "workers": cfg.Workers.Listener, "events": cfg.Events}, log}
	go d.serve(handler)
	return nil
}

// serve outlasts every error but the end of the context: with the handler gone,
// libzmq would admit everyone.
func (d doorkeeper) serve(handler *zmq.Socket) {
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

func (d doorkeeper) status(request []string) string {
	section, address := request[zapDomain], request[zapAddress]
	l, known := d.listeners[section]
	if !known || !allows(l.Allow, address) {
		d.log.Warn().Str("address", address).Msgf("refused a connection: its address is not in %s.allow", section)
		return "400"
	}
	// libzmq has already refused a peer whose mechanism is not the socket's.
	if request[zapMechanism] == "NULL" {
		return "200"
	}
	key := keyIn(request)
	if key == "" || !slices.Contains(l.CurveKeys, key) {
		d.log.Warn().Str("address", address).Str("key", key).Msgf("refused a connection: its key is not in %s.curve_keys", section)
		return "400"
	}
	return "200"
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
