package report

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

// A mortalConn loses all that is written to it once it is dead, as when a firewall has forgotten it.
type mortalConn struct {
	net.Conn
	dead *atomic.Bool
}

func (c mortalConn) Write(data []byte) (int, error) {
	if c.dead.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// A mortalListener makes its first connection mortal.
type mortalListener struct {
	net.Listener
	accepted, dead atomic.Bool
}

func (l *mortalListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil || l.accepted.Swap(true) {
		return conn, err
	}
	return mortalConn{conn, &l.dead}, nil
}

func TestADeadConnectionCostsOneTryOfOneReport(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	listener := &mortalListener{Listener: server.Listener}
	server.Listener, server.EnableHTTP2 = listener, true
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	defer server.Close()
	f := newFrontend(config.Notifier{Address: server.URL, Timeout: time.Minute, Concurrency: 4})
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	for _, client := range []*http.Client{f.poster, f.prober} {
		transport := client.Transport.(*http.Transport)
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
		transport.ForceAttemptHTTP2 = true // the default, which a TLSClientConfig turns off
	}
	report := Report{JobID: "j", OK: true}
	want(t, f.post(t.Context(), report).verdict, taken)

	listener.dead.Store(true)
	want(t, f.probe(t.Context()), true)
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	want(t, f.post(brief, report).verdict == taken, false)
	want(t, f.post(t.Context(), report).verdict, taken)
}

func TestAnErrorReportThatMayBeStoredIsNotRepeatedForEver(t *testing.T) {
	t.Parallel()
	const hang = 0
	for status, most := range map[int]int32{500: 1, 504: unansweredErrors, hang: unansweredErrors} {
		var tries atomic.Int32
		timeout := time.Minute
		if status == hang {
			timeout = 200 * time.Millisecond
		}
		r := newRig(t, timeout, func(w http.ResponseWriter, q *http.Request) {
			tries.Add(1)
			if status == hang {
				<-q.Context().Done()
			} else {
				w.WriteHeader(status)
			}
		})
		r.Send(Report{Message: "a worker is quarantined"})
		result := next(t, r.results)
		if !result.Parked || tries.Load() > most || status == 500 && !strings.Contains(result.Reason, "e-mail") {
			t.Errorf("status %d: %+v after %d tries", status, result, tries.Load())
		}
	}
}

func TestAnErrorReportOutlastsAnOutage(t *testing.T) {
	var tries atomic.Int32
	r := newRig(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) <= 20 {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	r.Send(Report{Message: "a worker is quarantined"})
	want(t, next(t, r.results), Result{})
}
