package port

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// bind listens on one port number of two addresses, either of which may cover the other.
func bind(number int, a, b netip.Addr) ([]net.Listener, error) {
	const tries = 10 // A port that is free on one address may be taken on the other.
	addresses := []netip.Addr{a, b}
	switch {
	case covers(a, b):
		addresses = addresses[:1]
	case covers(b, a):
		addresses = addresses[1:]
	}
	listeners, err := bindAll(number, addresses)
	for try := 1; number == 0 && errors.Is(err, syscall.EADDRINUSE) && try < tries; try++ {
		listeners, err = bindAll(number, addresses)
	}
	if err != nil {
		return nil, fmt.Errorf("files.port: %w", err)
	}
	return listeners, nil
}

// covers follows ZeroMQ, where 0.0.0.0 is every IPv4 address and :: is every address.
func covers(a, b netip.Addr) bool {
	return a == b || a.IsUnspecified() && (a.Is6() || b.Is4())
}

func bindAll(number int, addresses []netip.Addr) (listeners []net.Listener, err error) {
	for _, address := range addresses {
		network := "tcp"
		if address.Is4() {
			network = "tcp4"
		}
		listener, err := net.Listen(network, netip.AddrPortFrom(address, uint16(number)).String())
		if err != nil {
			for _, bound := range listeners {
				_ = bound.Close()
			}
			return nil, err
		}
		listeners, number = append(listeners, listener), listener.Addr().(*net.TCPAddr).Port
	}
	return listeners, nil
}

// address returns the host:port that a peer is told. It sends nothing and looks up no name.
func (p *Port) address(of side, peer string) string {
	host := p.cfg.Files.Address
	if _, _, err := net.SplitHostPort(host); err == nil {
		return host
	}
	switch {
	case host != "":
	case of.bound.IsUnspecified():
		host = facing(peer)
	default:
		host = of.bound.String()
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(p.number))
}

// facing returns this machine's address on the route to a peer, or else its name.
// Connecting a UDP socket only looks the route up.
func facing(peer string) string {
	if ip, err := netip.ParseAddr(peer); err == nil {
		if conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip.Unmap(), 1))); err == nil {
			defer conn.Close()
			return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap().String()
		}
	}
	name, _ := os.Hostname()
	return name
}
