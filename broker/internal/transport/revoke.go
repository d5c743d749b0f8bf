package transport

import (
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/config"
)

// SetAccess replaces the listeners' allow-lists and keys, and ends the connections that they no
// longer admit. It cannot turn CURVE on or off.
//
// ZAP is asked only at a handshake, and never for a port that was opened to everyone. So once a
// listener's access has changed, each of its messages is checked too. That also catches a peer whose
// key is not known yet, because it has not greeted.
func (s *Sockets) SetAccess(cfg config.Config) {
	before := *s.door.listeners.Load()
	s.door.set(cfg)
	for side, section := range [...]string{Clients: "clients", Workers: "workers"} {
		old, now := before[section], s.door.listener(section)
		if slices.Equal(old.Allow, now.Allow) && slices.Equal(old.CurveKeys, now.CurveKeys) {
			continue
		}
		for origin, router := range s.sides[side] {
			if router == nil {
				continue
			}
			router.connections.screen = nil
			if origin == curve || len(now.Allow) > 0 {
				router.connections.screen = &screen{s.door, section, origin == curve}
				router.connections.revoke(router)
			}
		}
	}
	for _, p := range s.events.publishers {
		s.events.revoke(p)
	}
}

// A screen checks the messages of one ROUTER against its listener's access.
type screen struct {
	door    *doorkeeper
	section string
	curve   bool
}

// credentials are a peer's IP address, a space, and its key if it has one.
type credentials string

func (c credentials) split() (address, key string) {
	address, key, _ = strings.Cut(string(c), " ")
	return address, key
}

func (c *connections) revoke(router *socket) {
	c.readNews()
	for fd, conn := range c.byDescriptor {
		_, key := conn.credentials.split()
		conn.admitted = false
		if at := remoteAddress(fd); at.IsValid() && !c.screen.door.admits(c.screen.section, at.Addr().String(), key, c.screen.curve && key != "") {
			c.disown(conn)
			router.hangUp(fd)
		}
	}
}

// admits says whether a message may pass the screen, and hangs up on its sender if not. The
// descriptor may by now be another connection's, so only the credentials decide.
func (c *connections) admits(router *socket, sender credentials, fd int) bool {
	if conn := c.byDescriptor[fd]; conn != nil && conn.admitted && conn.credentials == sender {
		return true
	}
	c.readNews()
	address, key := sender.split()
	admitted := c.screen.door.admits(c.screen.section, address, key, c.screen.curve)
	switch conn := c.byDescriptor[fd]; {
	case conn == nil || conn.credentials != "" && conn.credentials != sender:
	case admitted:
		conn.credentials, conn.admitted = credentials(strings.Clone(string(sender))), true
	case allows([]netip.Prefix{alone(remoteAddress(fd).Addr())}, address):
		c.disown(conn)
		router.hangUp(fd)
	}
	return admitted
}

func alone(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// revoke leaves a subscriber whose key is not known yet to be checked at its first subscription.
func (e *events) revoke(p *publisher) {
	e.readConnections(p)
	for fd, s := range p.subscribers {
		e.checkAccess(p, fd, s.key)
	}
}

func (e *events) checkAccess(p *publisher, fd int, key string) {
	if at := remoteAddress(fd); at.IsValid() && !e.door.admits("events", at.Addr().String(), key, key != "") {
		e.forget(p, fd)
		p.hangUp(fd)
	}
}

// hangUp ends a connection, for which libzmq has no call. libzmq may have closed
// the descriptor by now, and the number may be in other use. So this works on a
// duplicate, and only if that is a connection to the socket's own port.
func (s *socket) hangUp(fd int) {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	endpoint, _ := s.GetLastEndpoint()
	bound, _ := netip.ParseAddrPort(strings.TrimPrefix(endpoint, "tcp://"))
	if local, _ := unix.Getsockname(own); remoteAddress(own).IsValid() && addressOf(local).Port() == bound.Port() {
		_ = unix.Shutdown(own, unix.SHUT_RDWR) // fails if the peer hung up first
	}
	_ = unix.Close(own)
}

// remoteAddress is not valid unless the descriptor is a TCP connection.
func remoteAddress(fd int) netip.AddrPort {
	address, _ := unix.Getpeername(fd)
	return addressOf(address)
}

func addressOf(address unix.Sockaddr) netip.AddrPort {
	switch a := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}
