// Package admin is the broker's HTTP listener: the API, the metrics and the
// dashboard. It reaches the core only through [Loop], in steps short enough
// that no request delays a job, and it touches no socket of ZeroMQ or store.
package admin

import (
	"context"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	// patience is how long a peer may take to send a request with no token, or to take a part of an answer.
	patience = 30 * time.Second
	// connections bounds those that are not streams of events or logs, so that HTTP cannot use up the broker's descriptors.
	connections = 1024

	maxHeaderBytes = 64 << 10
)

// A Server is the HTTP listener. It serves on a standby too.
type Server struct {
	loop      Loop
	log       zerolog.Logger
	url       string
	bodyBytes int64

	guard   *guard
	access  *access
	events  *hub
	metrics *metrics
	history history
	reading *reading

	planning planning
	stores   atomic.Pointer[Stores]
	reloader atomic.Pointer[func() (api.Reload, error)]

	// Each of these admits one request at a time.
	viewing, sweeping, backingUp chan struct{}
	// This admits limits.subscribers readers who follow a log or wait for an outcome.
	following chan struct{}

	http    *http.Server
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New binds the listener and serves on it.
func New(cfg config.Config, loop Loop, log zerolog.Logger) (*Server, error) {
	cert, err := loadCertificate(cfg.HTTP, log)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(strings.TrimPrefix(cfg.HTTP.Address, "*"), strconv.Itoa(cfg.HTTP.Port)))
	if err != nil {
		return nil, fmt.Errorf("http.address and http.port: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		loop: loop, log: log, stop: stop,
		url:       localURL(listener.Addr().(*net.TCPAddr), cert != nil),
		bodyBytes: cfg.Limits.MessageBytes,
		guard:     newGuard(cfg.HTTP),
		access:    newAccess(cfg, log),
		events:    newHub(cfg.Limits),
		reading:   &reading{passes: make(chan struct{}, 2)},
		planning:  newPlanning(cfg),
		viewing:   make(chan struct{}, 1),
		sweeping:  make(chan struct{}, 1),
		backingUp: make(chan struct{}, 1),
		following: make(chan struct{}, cfg.Limits.Subscribers),
	}
	s.metrics = newMetrics(s)
	s.http = &http.Server{
		Handler:           s.handler(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       patience,
		WriteTimeout:      patience,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          stdlog.New(warnings{log}, "", 0),
	}
	s.running.Go(func() { s.serve(netutil.LimitListener(listener, connections+2*cfg.Limits.Subscribers), cert) })
	s.running.Go(func() { s.events.deal(ctx) })
	s.running.Go(func() { s.sample(ctx) })
	return s, nil
}

func (s *Server) serve(listener net.Listener, cert *certificate) {
	var err error
	if cert == nil {
		err = s.http.Serve(listener)
	} else {
		s.http.TLSConfig = cert.config()
		err = s.http.ServeTLS(listener, "", "")
	}
	if !errors.Is(err, http.ErrServerClosed) {
		s.log.Error().Err(err).Msg("the HTTP listener stopped")
	}
}

// localURL is where this machine reaches a listener.
func localURL(bound *net.TCPAddr, secure bool) string {
	addr := *bound
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	if secure {
		return "https://" + addr.String()
	}
	return "http://" + addr.String()
}

// URL returns the address that was bound, with loopback in place of every interface.
func (s *Server) URL() string { return s.url }

// Close ends the streams, gives other answers a moment to leave, and frees the port.
func (s *Server) Close() error {
	s.stop()
	defer s.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	if s.http.Shutdown(ctx) == nil {
		return nil
	}
	return s.http.Close()
}

// warnings takes what net/http has to say, such as a failed TLS handshake.
type warnings struct{ log zerolog.Logger }

func (w warnings) Write(line []byte) (int, error) {
	w.log.Warn().Str("detail", strings.TrimSpace(string(line))).Msg("an HTTP connection failed")
	return len(line), nil
}
