// Package browser speaks the ReCodEx monitor's WebSocket protocol: a browser
// sends a job ID, and gets that job's progress so far and what follows.
//
// The listener faces students, so it owns its own short history and may not
// touch the core. An ID that the broker never saw looks like a queued job.
package browser

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/rs/zerolog"
	"golang.org/x/net/netutil"

	"github.com/evalbroker/evalbroker/config"
)

const (
	// patience is how long a browser may take to name its job, to take a message or to answer a ping.
	patience = 10 * time.Second
	// pingInterval is below the idle timeouts of common proxies, since a job may be queued for long.
	pingInterval = 25 * time.Second
	// handshakes bounds the connections beyond the seats, which would otherwise use up the broker's descriptors.
	handshakes = 256
	// farewell is how long Close waits for the browsers to take the end of their connections.
	farewell = time.Second
)

// A Server is the WebSocket listener.
type Server struct {
	url     string
	http    *http.Server
	stop    context.CancelFunc
	history *history
	seats   chan struct{} // one for each connected browser
	idBytes int64

	mu       sync.Mutex
	term     context.Context //nolint:containedctx // it spans the connections, and ends at Suspend
	endTerm  context.CancelFunc
	browsers sync.WaitGroup
}

// New binds the listener. It refuses browsers until [Server.Resume].
func New(cfg config.Config, log zerolog.Logger) (*Server, error) {
	host := cfg.WebSocket.Address
	if host == "*" {
		host = ""
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(cfg.WebSocket.Port)))
	if err != nil {
		return nil, fmt.Errorf("websocket.address and websocket.port: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		url:     "ws://" + listener.Addr().String(),
		stop:    stop,
		history: newHistory(cfg),
		seats:   make(chan struct{}, cfg.Limits.Subscribers),
		idBytes: int64(cfg.Limits.IDBytes),
	}
	s.term, s.endTerm = context.WithCancel(context.Background())
	s.endTerm()
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: patience,
		ReadTimeout:       patience,
		WriteTimeout:      patience,
		IdleTimeout:       patience,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          stdlog.New(log, "websocket: ", 0),
	}
	go func() {
		if err := s.http.Serve(netutil.LimitListener(listener, cfg.Limits.Subscribers+handshakes)); !errors.Is(err, http.ErrServerClosed) {
			log.Error().Err(err).Msg("the WebSocket listener stopped")
		}
	}()
	return s, nil
}

// URL returns the address that was bound.
func (s *Server) URL() string { return s.url }

// Resume lets browsers connect.
func (s *Server) Resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.term.Err() != nil {
		s.term, s.endTerm = context.WithCancel(context.Background())
	}
}

// Suspend ends every browser's connection with an error, and refuses new ones. It is
// for a broker that no longer leads, and so gets no progress.
func (s *Server) Suspend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endTerm()
}

// Close frees the port, and ends every browser's connection with an error.
func (s *Server) Close() error {
	s.Suspend()
	err := s.http.Close()
	cutOff := time.AfterFunc(farewell, s.stop)
	s.browsers.Wait()
	cutOff.Stop()
	s.stop()
	return err
}

// admit counts a browser in, and returns the term that it belongs to.
func (s *Server) admit() (term context.Context, admitted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.term.Err() != nil {
		return nil, false
	}
	s.browsers.Add(1)
	return s.term, true
}

// Progress takes one message for the ReCodEx monitor. It never waits for a browser.
func (s *Server) Progress(id string, step []string) {
	if len(step) > 0 {
		s.history.add(id, newMessage(step), time.Now())
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	term, admitted := s.admit()
	if !admitted {
		http.Error(w, "this broker does not lead", http.StatusServiceUnavailable)
		return
	}
	defer s.browsers.Done()
	select {
	case s.seats <- struct{}{}:
		defer func() { <-s.seats }()
	default:
		http.Error(w, fmt.Sprintf("%d browsers are connected (limits.subscribers)", cap(s.seats)), http.StatusServiceUnavailable)
		return
	}
	// The web app is another site, and no cookie gives a page any rights here.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return // Accept has answered.
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(s.idBytes)

	stopWatching := context.AfterFunc(term, func() { fail(conn, websocket.StatusServiceRestart, termEnded) })
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	_, id, err := conn.Read(ctx)
	cancel()
	stopWatching()
	if err == nil {
		s.follow(conn.CloseRead(r.Context()), term.Done(), conn, string(id))
	}
}

const termEnded = "the broker is stopping, or no longer leads"

// fail ends a connection so that the page gets an error event. The ReCodEx web app ends
// its progress dialog on that event, and ignores a close, whatever its code. A browser
// must raise the event for a reason that is not UTF-8 (RFC 6455, section 8.1).
func fail(conn *websocket.Conn, code websocket.StatusCode, reason string) {
	_ = conn.Close(code, reason+" \xff")
}

// follow sends a job's progress until it ends, the term is over or the browser goes away.
func (s *Server) follow(ctx context.Context, over <-chan struct{}, conn *websocket.Conn, id string) {
	f := s.history.follow(id, time.Now())
	defer s.history.unfollow(id, f)
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-over:
			last, _ := s.history.take(f)
			if send(ctx, conn, last) {
				fail(conn, websocket.StatusServiceRestart, termEnded)
			}
			return
		case <-ping.C:
			if patiently(ctx, conn.Ping) != nil {
				fail(conn, websocket.StatusTryAgainLater, "no answer to a ping")
				return
			}
		case <-f.wake:
			messages, overrun := s.history.take(f)
			if !send(ctx, conn, messages) {
				return
			}
			if overrun {
				fail(conn, websocket.StatusTryAgainLater, "too far behind (limits.send_queue)")
				return
			}
		}
	}
}

// send says whether the connection is still open afterwards.
func send(ctx context.Context, conn *websocket.Conn, messages []message) bool {
	for _, m := range messages {
		data, _ := json.Marshal(m) // Strings always marshal.
		if patiently(ctx, func(ctx context.Context) error { return conn.Write(ctx, websocket.MessageText, data) }) != nil {
			return false
		}
		if m.last() {
			_ = conn.Close(websocket.StatusNormalClosure, "")
			return false
		}
	}
	return true
}

func patiently(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return do(ctx)
}
