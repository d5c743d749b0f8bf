// Package port is the TLS listener on which clients and workers reach the file store and
// send logs. It speaks what a worker's own listener does, so a grant for it is an ordinary one.
// Its certificate and its tickets last only as long as it does.
package port

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"io"
	stdlog "log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/logs"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// connections bounds those of one address, so that transfers cannot use up the broker's descriptors. Further ones wait.
const connections = 4096

// A Port serves one file store and one log store.
type Port struct {
	files    *files.Store
	logs     *logs.Store
	cfg      config.Config
	refusals zerolog.Logger
	keys     Keys // nil if no client has one

	transfer         protocol.Transfer
	clients, workers side
	number           int
	http             *http.Server
	listeners        []net.Listener

	handlers sync.RWMutex // each request holds it for reading, so that Close can wait for them
	closed   bool
}

// A side is the clients or the workers.
type side struct {
	section string // of the config file
	ticket  string
	allow   *atomic.Pointer[[]netip.Prefix]
	bound   netip.Addr // where their ZeroMQ socket is
}

// New makes the certificate and the tickets. Call [Port.Listen] next.
func New(cfg config.Config, store *files.Store, logs *logs.Store, log zerolog.Logger) (*Port, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(100, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	pin := sha256.Sum256(certificate)
	p := &Port{
		files: store, logs: logs, cfg: cfg,
		refusals: log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}),
		transfer: protocol.Transfer{Pin: hex.EncodeToString(pin[:]), Secret: rand.Text()},
		clients:  side{section: "clients", ticket: rand.Text(), allow: new(atomic.Pointer[[]netip.Prefix])},
		workers:  side{section: "workers", ticket: rand.Text(), allow: new(atomic.Pointer[[]netip.Prefix])},
	}
	p.SetAccess(cfg)
	p.http = &http.Server{
		Handler:           p.handler(),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}, MinVersion: tls.VersionTLS13},
		ReadHeaderTimeout: 30 * time.Second,
		ReadTimeout:       files.Stall,
		IdleTimeout:       15 * time.Second,
		MaxHeaderBytes:    4 << 10,
		ErrorLog:          stdlog.New(io.Discard, "", 0), // Strangers' failed handshakes must not fill the log.
	}
	return p, nil
}

// SetAccess replaces the allow-lists, from the next request on.
func (p *Port) SetAccess(cfg config.Config) {
	p.clients.allow.Store(new(cfg.Clients.Allow))
	p.workers.allow.Store(new(cfg.Workers.Allow))
}

// Listen binds one port number on the addresses of the clients' and the workers' sockets, and serves on it.
func (p *Port) Listen(clients, workers netip.Addr) error {
	p.clients.bound, p.workers.bound = clients, workers
	listeners, err := bind(p.cfg.Files.Port, clients, workers)
	if err != nil {
		return err
	}
	p.number = listeners[0].Addr().(*net.TCPAddr).Port
	for _, listener := range listeners {
		secure := tls.NewListener(netutil.LimitListener(listener, connections), p.http.TLSConfig)
		p.listeners = append(p.listeners, secure)
		go func() { _ = p.http.Serve(secure) }()
	}
	return nil
}

// Close frees the port, breaks off the transfers, and waits until they have cleaned up.
func (p *Port) Close() {
	_ = p.http.Close()
	for _, listener := range p.listeners {
		_ = listener.Close() // The server does not know one that it has yet to serve.
	}
	p.handlers.Lock()
	defer p.handlers.Unlock()
	p.closed = true
}

// Transfer returns what grants for single files are made from. peer is the IP address from
// which their bearer connects, or empty if that is not known.
func (p *Port) Transfer(worker bool, peer string) protocol.Transfer {
	t := p.transfer
	if worker {
		t.Address = p.address(p.workers, peer)
	} else {
		t.Address = p.address(p.clients, peer)
	}
	return t
}

// ForClient returns the file store as the answer to a client's hello names it. A plain client has no key.
func (p *Port) ForClient(peer, key string) protocol.FileStore {
	store := p.describe(p.clients, peer)
	if key != "" {
		store.Ticket = p.keyTicket(key)
	}
	return store
}

// ForWorker returns the file store as a worker's welcome names it.
func (p *Port) ForWorker(peer string) protocol.FileStore { return p.describe(p.workers, peer) }

func (p *Port) describe(to side, peer string) protocol.FileStore {
	return protocol.FileStore{
		Grant:    protocol.Grant{Address: p.address(to, peer), Pin: p.transfer.Pin, Ticket: to.ticket},
		MaxBytes: p.cfg.Files.MaxBytes,
		LogBytes: p.cfg.Logs.MaxBytes,
		Refusal:  p.files.Refusal(),
	}
}

var errClosed = errors.New("the broker is stopping")
