package transfer

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const route = "/outputs/"

// A Server lets the bearers of the broker's tickets read and add to a cache.
// Its certificate and its secret last only as long as it does.
type Server struct {
	// Transfer is what the broker needs to send peers here.
	Transfer protocol.Transfer

	cache *Cache
	limit func() int64
	http  *http.Server
}

// Serve takes over a listener that peers reach at address. It refuses copies
// that are larger than limit returns at the time.
func Serve(listener net.Listener, address string, cache *Cache, limit func() int64) (*Server, error) {
	certificate, err := selfSigned()
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s := &Server{cache: cache, limit: limit}
	s.Transfer = protocol.Transfer{Address: address, Pin: pinOf(certificate.Certificate[0]), Secret: rand.Text()}
	mux := http.NewServeMux()
	mux.Handle("GET "+route+"{sum}", s.ticketed(s.get))
	mux.Handle("PUT "+route+"{sum}", s.ticketed(s.put))
	s.http = &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 2 * handshakeTimeout,
		ReadTimeout:       stallTimeout,
		MaxHeaderBytes:    4 << 10,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateNew {
				limitUnsent(conn.(*tls.Conn).NetConn())
			}
		},
		ErrorLog: log.New(io.Discard, "", 0), // Strangers' failed handshakes must not fill the log.
	}
	s.http.SetKeepAlivesEnabled(false)
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13}
	go func() { _ = s.http.Serve(tls.NewListener(listener, config)) }()
	return s, nil
}

// Close stops the server and breaks off its transfers.
func (s *Server) Close() error { return s.http.Close() }

func selfSigned() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

func (s *Server) ticketed(serve func(w http.ResponseWriter, r *http.Request, sum string, alive watch)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		sum := r.PathValue("sum")
		want := "Bearer " + s.Transfer.Ticket(r.Method, sum)
		if !sumForm.MatchString(sum) || !hmac.Equal([]byte(r.Header.Get("Authorization")), []byte(want)) {
			http.Error(w, "the broker gave no ticket for this", http.StatusForbidden)
			return
		}
		control := http.NewResponseController(w)
		serve(w, r, sum, func(int) error {
			deadline := time.Now().Add(stallTimeout)
			return errors.Join(control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline))
		})
	}
}

func (s *Server) get(w http.ResponseWriter, _ *http.Request, sum string, alive watch) {
	var sent int64
	err := s.cache.read(sum, func(content *os.File, size int64) (err error) {
		w.Header().Set("Content-Type", "application/x-tar")
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		sent, err = io.Copy(io.MultiWriter(alive, w), verify(content, protocol.Output{Sum: sum, Size: size}))
		return err
	})
	switch {
	case err == nil || sent > 0: // A body that is shorter than promised tells the peer of a failure.
	case errors.Is(err, fs.ErrNotExist):
		http.Error(w, "this worker has no copy", http.StatusNotFound)
	default:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (s *Server) put(w http.ResponseWriter, r *http.Request, sum string, alive watch) {
	if limit := s.limit(); r.ContentLength <= 0 || r.ContentLength > limit {
		http.Error(w, fmt.Sprintf("want a length from 1 to outputs.max_bytes, %d", limit), http.StatusRequestEntityTooLarge)
		return
	}
	told := time.Now()
	arriving := watch(func(n int) error {
		err := alive(n)
		if time.Since(told) > stallTimeout/10 {
			told = time.Now()
			w.WriteHeader(http.StatusProcessing)
		}
		return err
	})
	err := s.cache.receive(verify(io.TeeReader(r.Body, arriving), protocol.Output{Sum: sum, Size: r.ContentLength}))
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	}
}
