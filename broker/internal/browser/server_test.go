package browser

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"
	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

func serve(t *testing.T, subscribers int) (context.Context, *Server) {
	t.Helper()
	cfg := config.Default()
	cfg.WebSocket = config.WebSocket{Address: "127.0.0.1"}
	cfg.Limits.Subscribers = subscribers
	s, err := New(cfg, zerolog.Nop())
	if err != nil {
		t.Fatal(err)
	}
	s.Resume()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(func() { cancel(); _ = s.Close() })
	return ctx, s
}

// watch connects as the ReCodEx web app does: from another site, on any path.
func watch(ctx context.Context, t *testing.T, s *Server, id string) *websocket.Conn {
	t.Helper()
	conn, _, err := websocket.Dial(ctx, s.URL()+"/ws", &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"https://recodex.example"}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.CloseNow() })
	if err := conn.Write(ctx, websocket.MessageText, []byte(id)); err != nil {
		t.Fatal(err)
	}
	return conn
}

func expect(ctx context.Context, t *testing.T, conn *websocket.Conn, want ...string) {
	t.Helper()
	for _, w := range want {
		if kind, got, err := conn.Read(ctx); err != nil || kind != websocket.MessageText || string(got) != w {
			t.Fatalf("got %v %s, %v; want %s", kind, got, err, w)
		}
	}
}

func expectClose(ctx context.Context, t *testing.T, conn *websocket.Conn, want websocket.StatusCode) {
	t.Helper()
	if _, data, err := conn.Read(ctx); err == nil || ctx.Err() != nil || websocket.CloseStatus(err) != want {
		t.Fatalf("got %s, %v; want a close with %v", data, err, want)
	}
}

func TestReplayThenLiveThenClose(t *testing.T) {
	const (
		started  = `{"command":"STARTED"}`
		task     = `{"command":"TASK","task_id":"c\"p\ufffd","task_state":"SKIPPED"}`
		finished = `{"command":"FINISHED"}`
	)
	ctx, s := serve(t, 10)
	early := watch(ctx, t, s, "j1")
	step := []string{"STARTED"}
	s.Progress("j1", step)
	step[0] = "the caller's again"
	expect(ctx, t, early, started)

	midway := watch(ctx, t, s, "j1")
	expect(ctx, t, midway, started)
	s.Progress("j10", []string{"ANOTHER JOB"})
	s.Progress("j1", nil)
	s.Progress("j1", []string{"TASK", "c\"p\xff", "SKIPPED", "ignored"})
	s.Progress("j1", []string{"FINISHED"})

	late := watch(ctx, t, s, "j1")
	expect(ctx, t, late, started)
	for _, conn := range []*websocket.Conn{early, midway, late} {
		expect(ctx, t, conn, task, finished)
		expectClose(ctx, t, conn, websocket.StatusNormalClosure)
	}
}

func TestSubscribersAreBounded(t *testing.T) {
	ctx, s := serve(t, 1)
	first := watch(ctx, t, s, "j")
	_, resp, err := websocket.Dial(ctx, s.URL(), nil)
	if err == nil || resp.StatusCode != http.StatusServiceUnavailable {
		t.Fatalf("a second browser got %v", err)
	}
	_ = first.CloseNow()
	for err != nil { // The seat is freed when the server notices the close.
		var conn *websocket.Conn
		if conn, _, err = websocket.Dial(ctx, s.URL(), nil); err == nil {
			_ = conn.CloseNow()
		} else if ctx.Err() != nil {
			t.Fatal("the seat was never freed")
		}
	}
}

func TestLongIDIsRefused(t *testing.T) {
	ctx, s := serve(t, 1)
	expectClose(ctx, t, watch(ctx, t, s, strings.Repeat("x", 1026)), websocket.StatusMessageTooBig)
}

func TestCloseDropsBrowsers(t *testing.T) {
	ctx, s := serve(t, 1)
	s.Progress("j", []string{"STARTED"})
	conn := watch(ctx, t, s, "j")
	expect(ctx, t, conn, `{"command":"STARTED"}`)
	if err := s.Close(); err != nil {
		t.Fatal(err)
	}
	expectClose(ctx, t, conn, websocket.StatusServiceRestart)
}

func TestBusyPortNamesTheKey(t *testing.T) {
	_, s := serve(t, 1)
	cfg := config.Default()
	cfg.WebSocket = config.WebSocket{Address: "127.0.0.1", Port: int(netip.MustParseAddrPort(strings.TrimPrefix(s.URL(), "ws://")).Port())}
	if _, err := New(cfg, zerolog.Nop()); err == nil || !strings.Contains(err.Error(), "websocket.port") {
		t.Errorf("got %v", err)
	}
}

// expectFailure wants the close that makes a browser raise an error.
func expectFailure(ctx context.Context, t *testing.T, conn *websocket.Conn, want websocket.StatusCode) {
	t.Helper()
	var err error
	for err == nil {
		_, _, err = conn.Read(ctx)
	}
	if end, closed := errors.AsType[websocket.CloseError](err); !closed || end.Code != want || utf8.ValidString(end.Reason) {
		t.Fatalf("got %v; want a close with %v and a reason that is not UTF-8", err, want)
	}
}

func TestABrowserThatFallsBehindGetsAnError(t *testing.T) {
	ctx, s := serve(t, 1)
	s.Progress("j", []string{"STARTED"})
	conn := watch(ctx, t, s, "j")
	expect(ctx, t, conn, `{"command":"STARTED"}`)
	s.history.mu.Lock() // so that the messages come faster than they are sent
	for range s.history.sendQueue + 1 {
		s.history.followers["j"][0].push(message{Command: "TASK"})
	}
	s.history.mu.Unlock()
	expectFailure(ctx, t, conn, websocket.StatusTryAgainLater)
}

func TestSuspendEndsEveryBrowserAfterItsProgress(t *testing.T) {
	ctx, s := serve(t, 3)
	nameless, _, err := websocket.Dial(ctx, s.URL(), nil)
	if err != nil {
		t.Fatal(err)
	}
	running, ending := watch(ctx, t, s, "running"), watch(ctx, t, s, "ending")
	s.Progress("ending", []string{"STARTED"})
	expect(ctx, t, ending, `{"command":"STARTED"}`)
	s.Progress("ending", []string{"FINISHED"})
	s.Suspend()
	expectFailure(ctx, t, nameless, websocket.StatusServiceRestart)
	expectFailure(ctx, t, running, websocket.StatusServiceRestart)
	expect(ctx, t, ending, `{"command":"FINISHED"}`)
	expectClose(ctx, t, ending, websocket.StatusNormalClosure)
}
