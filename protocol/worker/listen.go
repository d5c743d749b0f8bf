package worker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// An outputServer decides where the cache is served, and what address peers are
// given. It is used by one goroutine at a time.
type outputServer struct {
	cache           *transfer.Cache
	broker          *broker
	bind, advertise string

	server *transfer.Server
	bound  netip.AddrPort
}

// splitHostPort also takes a host alone, and then the port is empty.
func splitHostPort(text string) (host, port string) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return strings.Trim(text, "[]"), ""
	}
	return host, port
}

func checkHostPort(what, text string) error {
	host, port := splitHostPort(text)
	_, badPort := strconv.ParseUint(cmp.Or(port, "0"), 10, 16)
	_, notIP := netip.ParseAddr(host)
	if badPort != nil || notIP != nil && strings.ContainsAny(host, ":/@* ") {
		return fmt.Errorf("%s %q: want HOST or HOST:PORT", what, text)
	}
	return nil
}

func (o *outputServer) listen(ctx context.Context, address string) error {
	host, port := splitHostPort(address)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, cmp.Or(port, "0")))
	if err != nil {
		return err
	}
	o.close()
	o.bound = netip.MustParseAddrPort(listener.Addr().String())
	o.server, err = transfer.Serve(listener, o.bound.String(), o.cache, func() int64 { return o.broker.terms.Load().OutputBytes })
	return err
}

// offer returns what to tell the broker at this address. Unless it was told
// where to bind, the server follows the local address that reaches that broker.
func (o *outputServer) offer(ctx context.Context, brokerAddress string) (protocol.Transfer, error) {
	local := o.bound.Addr()
	if o.bind == "" || local.IsUnspecified() {
		// Connecting a UDP socket sends nothing: it only picks the route.
		probe, err := new(net.Dialer).DialContext(ctx, "udp", strings.TrimPrefix(brokerAddress, "tcp://"))
		if err != nil {
			return protocol.Transfer{}, err
		}
		local = netip.MustParseAddrPort(probe.LocalAddr().String()).Addr()
		_ = probe.Close()
	}
	if o.server == nil || o.bind == "" && local != o.bound.Addr() {
		if err := o.listen(ctx, local.String()); err != nil {
			return protocol.Transfer{}, err
		}
	}
	offer := o.server.Transfer
	host, port := splitHostPort(o.advertise)
	if port == "" || port == "0" {
		port = strconv.Itoa(int(o.bound.Port()))
	}
	offer.Address = net.JoinHostPort(cmp.Or(host, local.String()), port)
	return offer, nil
}

func (o *outputServer) close() {
	if o.server != nil {
		_ = o.server.Close()
		o.server = nil
	}
}
