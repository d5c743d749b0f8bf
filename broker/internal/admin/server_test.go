package admin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// An emptyLoop has no core, as on a standby. What needs one is tested through the binary.
type emptyLoop struct {
	leading atomic.Bool
	changes atomic.Int32
	backup  func(io.Writer) error
}

var errNoCore = errors.New("this broker is a standby")

func (*emptyLoop) View(context.Context, func(*core.Core), ...string) error { return errNoCore }

func (l *emptyLoop) Change(context.Context, func(*core.Core) error, ...string) error {
	l.changes.Add(1)
	return errNoCore
}

func (l *emptyLoop) Submit(ctx context.Context, _ core.Caller, _ protocol.Eval) error {
	return l.Change(ctx, nil)
}
func (l *emptyLoop) Backup(_ context.Context, w io.Writer) error            { return l.backup(w) }
func (*emptyLoop) Archive() (*archive.Archive, error)                       { return nil, errNoCore }
func (*emptyLoop) Flush(context.Context) error                              { return errNoCore }
func (*emptyLoop) Snapshot(context.Context, func(*core.Core), func()) error { return errNoCore }
func (l *emptyLoop) Leading() bool                                          { return l.leading.Load() }

type rig struct {
	*Server
	t    *testing.T
	loop *emptyLoop
}

func start(t *testing.T, adjust func(*config.Config)) rig {
	t.Helper()
	cfg := config.Default()
	cfg.HTTP.Port = 0
	if adjust != nil {
		adjust(&cfg)
	}
	loop := &emptyLoop{}
	s, err := New(cfg, loop, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return rig{s, t, loop}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// call sends "METHOD /path", with headers written as "Key: value".
func (r rig) call(request, body string, headers ...string) reply {
	r.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.URL()+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	for _, header := range headers {
		if key, value, _ := strings.Cut(header, ": "); key == "Host" {
			req.Host = value
		} else {
			req.Header.Add(key, value)
		}
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		r.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		r.t.Fatal(err)
	}
	return reply{resp.StatusCode, resp.Header, string(text)}
}

func (r rig) expect(status int, text, request, body string, headers ...string) reply {
	r.t.Helper()
	got := r.call(request, body, headers...)
	if got.status != status || !strings.Contains(got.body, text) {
		r.t.Errorf("%s %.80s %q: got %d %.300s, want %d with %q", request, body, headers, got.status, got.body, status, text)
	}
	return got
}

func TestAStandby(t *testing.T) {
	r := start(t, nil)
	r.expect(200, `"leading":false`, "GET /healthz", "")
	r.expect(200, "<html", "GET /", "")
	for _, request := range []string{"GET /leader", "GET /api/v1/jobs", "POST /api/v1/pause", "GET /api/v1/events", "GET /api/v1/backup"} {
		r.expect(503, "standby", request, "")
	}
	metrics := r.expect(200, "\nevalbroker_leader 0\n", "GET /metrics", "").body
	if strings.Contains(metrics, "evalbroker_jobs_queued") || !strings.Contains(metrics, "\ngo_goroutines ") {
		t.Errorf("a standby's metrics are:\n%s", metrics)
	}
	r.loop.leading.Store(true)
	r.expect(200, `"leading":true`, "GET /leader", "")
}

func TestBadRequestsNeverReachTheLoop(t *testing.T) {
	r := start(t, func(cfg *config.Config) { cfg.Limits.MessageBytes = 2000 })
	for _, c := range []struct {
		request, body string
		status        int
		text          string
	}{
		{"POST /api/v1/jobs", `{"id": "j", "header": []}`, 400, `unknown field \"header\"`},
		{"POST /api/v1/jobs", `{"id": "j", "headers": {"env": "c"}}`, 400, "the body's headers: want an array of strings"},
		{"POST /api/v1/jobs", `["j"]`, 400, "the body: want an object"},
		{"POST /api/v1/jobs", `id=j`, 400, "not the JSON"},
		{"POST /api/v1/jobs", `{"id": "j"} {"id": "k"}`, 400, "goes on after"},
		{"POST /api/v1/jobs", "{\"id\": \"\xff\"}", 400, "UTF-8"},
		{"POST /api/v1/jobs", ``, 400, "the body is empty"},
		{"POST /api/v1/jobs", `{"id": "j", "headers": [""]}`, 400, "key=value"},
		{"POST /api/v1/jobs", strings.Repeat(" ", 2001), 413, "limits.message_bytes"},
		{"POST /api/v1/jobs/cancel", `{"filter": {}}`, 400, "filter is empty"},
		{"POST /api/v1/jobs/cancel", `{"filter": {"state": "failed"}}`, 400, "[queued running]"},
		{"POST /api/v1/jobs/cancel", `{"filter": {"state": "queued", "tenant": ""}}`, 400, "a field of the filter is empty"},
		{"POST /api/v1/jobs/retry", `{"filter": {"state": "failed", "worker": null}}`, 400, "a field of the filter is empty"},
		{"POST /api/v1/jobs/retry", `{"filter": {"id": 7}}`, 400, "filter.id: want a string"},
		{"POST /api/v1/jobs/cancel?tenant=a", `{"filter": {"id": "*"}}`, 400, "unknown query parameter"},
		{"POST /api/v1/jobs/retry", ``, 400, "filter is empty"},
		{"POST /api/v1/jobs/retry", `{"filter": {"state": "queued"}}`, 400, "[succeeded failed cancelled]"},
		{"POST /api/v1/jobs/j/cancel", `{"reason": "` + strings.Repeat("x", 1025) + `"}`, 400, "1024"},
		{"POST /api/v1/jobs/j/priority", `{}`, 400, "no priority"},
		{"POST /api/v1/jobs/j/priority", `{"priority": "high"}`, 400, "a whole number"},
		{"POST /api/v1/pause", `{"paused": false}`, 400, "unknown field"},
		{"POST /api/v1/reports/x/replay", ``, 400, "report's number"},
		{"POST /api/v1/reservations", `{"name": "r", "needs": {"cpu": -1}}`, 400, "not negative"},
		{"POST /api/v1/workers/../resume", ``, 404, "no route"},
		{"POST /api/v1/workers//resume", ``, 404, "no route"},
		{"GET /api/v1/pause", ``, 405, "takes POST"},
		{"GET /api/v2/jobs", ``, 404, "openapi.yaml"},
		{"GET /api/v1/jobs?stat=failed", ``, 400, "unknown query parameter"},
		{"GET /api/v1/jobs?state=failed&state=queued", ``, 400, "twice"},
		{"GET /api/v1/jobs?state=done", ``, 400, "want one of"},
		{"GET /api/v1/jobs?id=%zz", ``, 400, "the query"},
		{"GET /api/v1/jobs?limit=0", ``, 400, "limit"},
		{"GET /api/v1/jobs?cursor=x", ``, 400, "cursor"},
		{"GET /api/v1/jobs?header=env", ``, 400, "key=value"},
		{"GET /api/v1/workers?state=gone", ``, 400, "want one of"},
		{"GET /api/v1/reports?parked=yes", ``, 400, "want one of"},
		{"GET /api/v1/events?topic=all", ``, 400, "want one of"},
		{"GET /debug/pprof/profile?seconds=301", ``, 400, "300"},
	} {
		r.expect(c.status, c.text, c.request, c.body)
	}
	if n := r.loop.changes.Load(); n != 0 {
		t.Errorf("%d reached the loop", n)
	}
	r.expect(503, "standby", "POST /api/v1/jobs", "\ufeff{\"id\": \"j\"}\r\n", "Content-Type: application/x-www-form-urlencoded")
}

func TestAFailedBackupNeverLooksWhole(t *testing.T) {
	for _, written := range []string{"", "half"} {
		r := start(t, nil)
		r.loop.backup = func(w io.Writer) error {
			if written != "" {
				_, _ = io.WriteString(w, written)
			}
			return errors.New("the disk is full")
		}
		r.loop.leading.Store(true)
		_, err := r.client().Backup(t.Context(), io.Discard)
		if want := map[string]string{"": "the disk is full", "half": "broke off after 4 bytes"}[written]; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("after %q: got %v, want %q", written, err, want)
		}
	}
}

func (r rig) client() *api.Client { return &api.Client{URLs: []string{r.URL()}} }

func TestProfiles(t *testing.T) {
	r := start(t, nil)
	r.expect(200, "admin.(*hub).deal", "GET /debug/pprof/goroutine?debug=1", "")
	r.expect(404, "heap", "GET /debug/pprof/cmdline", "")
}

func TestStartErrorsNameTheKey(t *testing.T) {
	busy := netip.MustParseAddrPort(strings.TrimPrefix(start(t, nil).URL(), "http://"))
	for key, settings := range map[string]config.HTTP{
		"http.port":     {Address: "127.0.0.1", Port: int(busy.Port())},
		"http.tls_cert": {Address: "127.0.0.1", TLSCert: t.TempDir() + "/none", TLSKey: t.TempDir() + "/none"},
	} {
		cfg := config.Default()
		cfg.HTTP = settings
		if _, err := New(cfg, &emptyLoop{}, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("got %v, want it to name %s", err, key)
		}
	}
}
