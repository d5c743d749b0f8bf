package pgtest

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"
)

// A Proxy stands between clients and a [Server], and can hold their bytes back.
type Proxy struct {
	URL string // the database, through the proxy

	mu      sync.Mutex
	changed *sync.Cond
	cut     bool
	closed  bool
	stall   *Stall
	conns   []net.Conn
}

// NewProxy starts a proxy to a database of a [Server].
func NewProxy(t testing.TB, database string) *Proxy {
	t.Helper()
	u, err := url.Parse(database)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := u.Host
	u.Host = l.Addr().String()
	p := &Proxy{URL: u.String()}
	p.changed = sync.NewCond(&p.mu)
	go func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			go p.serve(client, server)
		}
	}()
	t.Cleanup(func() {
		_ = l.Close()
		p.change(func() {
			p.closed = true
			for _, conn := range p.conns {
				_ = conn.Close()
			}
		})
	})
	return p
}

func (p *Proxy) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Broadcast()
}

// await blocks until ready, which runs under the lock, or until the test ends.
func (p *Proxy) await(ready func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !p.closed && !ready() {
		p.changed.Wait()
	}
}

// Cut lets nothing through, not even the end of a connection, until Mend.
func (p *Proxy) Cut() { p.change(func() { p.cut = true }) }

// Mend delivers what Cut held back.
func (p *Proxy) Mend() { p.change(func() { p.cut = false }) }

// A Stall is one connection that stops in the middle of a request.
type Stall struct {
	Began <-chan struct{}
	Ended <-chan struct{} // closed when the server has closed the connection

	proxy        *Proxy
	marker       []byte
	tail         int
	began, ended chan struct{}
	released     bool
}

// StallAt holds back the last tail bytes of the next short request that holds
// marker, and all that follows on that connection, until [Stall.Release].
func (p *Proxy) StallAt(marker string, tail int) *Stall {
	s := &Stall{proxy: p, marker: []byte(marker), tail: tail, began: make(chan struct{}), ended: make(chan struct{})}
	s.Began, s.Ended = s.began, s.ended
	p.change(func() { p.stall = s })
	return s
}

// Release delivers the rest of the request.
func (s *Stall) Release() { s.proxy.change(func() { s.released = true }) }

func (p *Proxy) serve(client net.Conn, address string) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		_ = client.Close()
		return
	}
	server := conn.(*net.TCPConn)
	p.change(func() { p.conns = append(p.conns, client, server) })
	ended := make(chan struct{})
	go func() {
		// A client that has gone does not make the server's side end sooner.
		p.pump(server, func(b []byte) { _, _ = client.Write(b) })
		_ = client.Close()
		close(ended)
	}()
	p.pump(client, func(b []byte) {
		if s := p.takeStall(b); s != nil {
			head := max(len(b)-s.tail, 0)
			_, _ = server.Write(b[:head])
			b = b[head:]
			close(s.began)
			go func() { <-ended; close(s.ended) }()
			p.await(func() bool { return s.released })
		}
		_, _ = server.Write(b)
	})
	_ = server.CloseWrite()
	<-ended
	_ = server.Close()
}

func (p *Proxy) takeStall(request []byte) (s *Stall) {
	p.change(func() {
		if p.stall != nil && bytes.Contains(request, p.stall.marker) {
			s, p.stall = p.stall, nil
		}
	})
	return s
}

func (p *Proxy) pump(from io.Reader, deliver func([]byte)) {
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		p.await(func() bool { return !p.cut })
		if err != nil {
			return
		}
		deliver(buf[:n])
	}
}
