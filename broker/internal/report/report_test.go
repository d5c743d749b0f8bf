package report

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

const password = "s3cr:et word"

var quickPolicy = policy{time.Millisecond, 4 * time.Millisecond, time.Millisecond, 2 * time.Millisecond}

type rig struct {
	*Sender
	server      *httptest.Server
	results     chan Result
	connections atomic.Int32
	log         bytes.Buffer // read it after Close
}

func newRig(t *testing.T, timeout time.Duration, handle http.HandlerFunc) *rig {
	r := &rig{results: make(chan Result, 1000)}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if err := request.ParseForm(); err == nil {
			handle(w, request)
		}
	}))
	r.server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			r.connections.Add(1)
		}
	}
	r.server.Start()
	t.Cleanup(r.server.Close)
	cfg := config.Notifier{Address: r.server.URL + "/api", Username: "broker", Password: password, Timeout: timeout, Concurrency: 4}
	r.Sender = start(cfg, Listener{zerolog.New(zerolog.SyncWriter(&r.log)), func(result Result) { r.results <- result }, func(uint64, string) {}}, quickPolicy)
	t.Cleanup(r.Close)
	return r
}

func next[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(20 * time.Second):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestTextStaysText(t *testing.T) {
	requests := make(chan string, 1)
	r := newRig(t, time.Minute, func(_ http.ResponseWriter, q *http.Request) {
		user, secret, _ := q.BasicAuth()
		requests <- fmt.Sprint(q.Method, " ", user, " ", secret, " ", q.RequestURI, " ", q.PostForm)
	})
	const text = "g++ 100% & status=OK\r\n\xff"
	for _, c := range []struct {
		Report
		path string
		form url.Values
	}{
		{Report{JobID: "student_1", OK: true, Message: "unused"}, "/job-status/student_1", url.Values{"status": {"OK"}}},
		{Report{JobID: "a/b?c#d e+%", Message: text}, "/job-status/a%2Fb%3Fc%23d%20e%2B%25", url.Values{"status": {"FAILED"}, "message": {text}}},
		{Report{JobID: "..", OK: true}, "/job-status/%2E%2E", url.Values{"status": {"OK"}}},
		{Report{JobID: "\r\n\x00", OK: true}, "/job-status/%0D%0A%00", url.Values{"status": {"OK"}}},
		{Report{Message: text}, "/error", url.Values{"message": {text}}},
	} {
		r.Send(c.Report)
		want(t, next(t, requests), fmt.Sprint("POST broker ", password, " /api", c.path, " ", c.form))
		want(t, next(t, r.results), Result{})
	}
}

func TestOnlyA2xxAnswerCounts(t *testing.T) {
	const hang, cut = 0, 1
	answers := []int{302, 307, 500, 503, 401, hang, cut, 204}
	var tries atomic.Int32
	r := newRig(t, time.Second, func(w http.ResponseWriter, q *http.Request) {
		if q.URL.Path == "/sign-in" {
			return
		}
		switch status := answers[min(int(tries.Add(1)), len(answers))-1]; status {
		case hang:
			<-q.Context().Done()
		case cut:
			panic(http.ErrAbortHandler)
		default:
			http.Redirect(w, q, "/sign-in", status)
		}
	})
	r.Send(Report{Seq: 7, JobID: "j", OK: true})
	want(t, next(t, r.results), Result{Seq: 7})
	want(t, int(tries.Load()), len(answers))
	r.Close()
	want(t, strings.Contains(r.log.String(), "302 Found (redirects are not followed: set notifier.address"), true)
}

func TestAnUnknownJobIsParkedAtOnce(t *testing.T) {
	var tries atomic.Int32
	r := newRig(t, time.Minute, func(w http.ResponseWriter, q *http.Request) {
		tries.Add(1)
		http.NotFound(w, q)
	})
	r.Send(Report{Seq: 1, JobID: "deleted"})
	want(t, next(t, r.results), Result{1, true, "the frontend answered 404 Not Found"})
	want(t, tries.Load(), 1)
}

func TestARefusedReportIsParkedWhileOthersAreDelivered(t *testing.T) {
	r := newRig(t, time.Minute, func(w http.ResponseWriter, q *http.Request) {
		if strings.HasSuffix(q.URL.Path, "/bad") {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	r.Send(Report{Seq: 1, JobID: "bad"})
	for range 100_000 {
		r.Send(Report{JobID: "good"})
		if result := next(t, r.results); result != (Result{}) {
			want(t, result, Result{1, true, "the frontend answered 500 Internal Server Error"})
			return
		}
	}
	t.Fatal("it was never parked")
}

func TestAWrongPasswordParksNothingAndIsNotLogged(t *testing.T) {
	var tries atomic.Int32
	r := newRig(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) <= 200 {
			http.Error(w, "wrong password "+password, http.StatusBadRequest)
		}
	})
	for i := range 10 {
		r.Send(Report{JobID: strconv.Itoa(i)})
	}
	for range 10 {
		want(t, next(t, r.results), Result{})
	}
	r.Close()
	log := r.log.String()
	if !strings.Contains(log, "notifier.password") || strings.Contains(log, password) || strings.Count(log, "\n") > 20 {
		t.Fatalf("want a few lines that name the setting and not its value:\n%s", log)
	}
}

func TestReportsArriveOnceOverFewConnections(t *testing.T) {
	var mu sync.Mutex
	tries, got := 0, map[string]int{}
	r := newRig(t, time.Minute, func(w http.ResponseWriter, q *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if tries++; tries%3 == 0 {
			http.Error(w, "busy", http.StatusServiceUnavailable)
			return
		}
		got[path.Base(q.URL.Path)]++
	})
	for i := range 300 {
		r.Send(Report{JobID: strconv.Itoa(i)})
	}
	for range 300 {
		want(t, next(t, r.results), Result{})
	}
	mu.Lock()
	defer mu.Unlock()
	for i := range 300 {
		want(t, got[strconv.Itoa(i)], 1)
	}
	if n := r.connections.Load(); n > 30 {
		t.Errorf("%d connections for %d requests", n, tries)
	}
}

func TestASlowFrontendBlocksNeitherSendNorProbeAndCloseLetsRequestsEnd(t *testing.T) {
	arrived, release := make(chan struct{}, 100), make(chan struct{})
	r := newRig(t, time.Minute, func(_ http.ResponseWriter, q *http.Request) {
		if q.Method == http.MethodPost {
			arrived <- struct{}{}
			<-release
		}
	})
	before := runtime.NumGoroutine()
	for i := range 50_000 {
		r.Send(Report{JobID: strconv.Itoa(i)})
	}
	for range 4 {
		next(t, arrived)
	}
	if grown := runtime.NumGoroutine() - before; grown > 100 {
		t.Errorf("%d goroutines for waiting reports", grown)
	}
	up := make(chan bool, 1)
	r.Probe(func(answer bool) { up <- answer })
	want(t, next(t, up), true)

	go func() {
		<-r.closing.Done()
		close(release)
	}()
	r.Close()
	want(t, len(r.results), 4)
	want(t, len(arrived), 0)
}

func TestCloseCutsOffARequestThatHangs(t *testing.T) {
	t.Parallel()
	arrived := make(chan struct{}, 1)
	r := newRig(t, time.Hour, func(_ http.ResponseWriter, q *http.Request) {
		arrived <- struct{}{}
		<-q.Context().Done()
	})
	r.Send(Report{JobID: "j"})
	next(t, arrived)
	r.Close()
	want(t, len(r.results), 0)
}

func TestProbe(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	r := newRig(t, time.Hour, func(w http.ResponseWriter, q *http.Request) {
		if status.Load() == 0 {
			<-q.Context().Done()
			return
		}
		http.Redirect(w, q, "/api", int(status.Load()))
	})
	up := make(chan bool, 1)
	for code, expected := range map[int32]bool{200: true, 302: true, 404: true, 500: false, 503: false, 0: false} {
		status.Store(code)
		r.Probe(func(answer bool) { up <- answer })
		want(t, next(t, up), expected)
	}
	r.server.Close()
	r.Probe(func(answer bool) { up <- answer })
	want(t, next(t, up), false)
}
