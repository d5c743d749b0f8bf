package api_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/evalbroker/evalbroker/protocol/api"
)

func serve(t *testing.T, handle http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func standby(t *testing.T) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/leader" {
			t.Errorf("a standby got %s %s", r.Method, r.URL)
		}
		http.Error(w, `{"error": "a standby"}`, http.StatusServiceUnavailable)
	})
}

func TestOnlyTheLeaderIsCalledAndOnce(t *testing.T) {
	var calls atomic.Int32
	hung := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	leader := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/jobs" && r.Header.Get("Authorization") == "Bearer secret" {
			calls.Add(1)
			http.Error(w, `{"error": "The broker is frozen."}`, http.StatusServiceUnavailable)
		}
	})
	c := &api.Client{URLs: []string{hung, standby(t), leader + "/"}, Token: "secret"}
	_, err := c.Submit(t.Context(), api.Submission{ID: "j"})
	want := api.Error{Status: http.StatusServiceUnavailable, Message: "The broker is frozen."}
	if got, ok := errors.AsType[*api.Error](err); !ok || *got != want || calls.Load() != 1 {
		t.Errorf("got %v after %d calls", err, calls.Load())
	}
}

func TestNoLeaderNamesEachBroker(t *testing.T) {
	c := &api.Client{URLs: []string{standby(t), standby(t)}}
	_, err := c.Overview(t.Context())
	for _, url := range c.URLs {
		if err == nil || !strings.Contains(err.Error(), url+": a standby") {
			t.Errorf("got %v, want it to name %s", err, url)
		}
	}
}

func TestAProxysErrorIsShown(t *testing.T) {
	c := &api.Client{URLs: []string{serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no upstream", http.StatusBadGateway)
	})}}
	if _, err := c.Overview(t.Context()); err == nil || !strings.Contains(err.Error(), `502 Bad Gateway: "no upstream"`) {
		t.Errorf("got %v", err)
	}
}

func TestListsFollowCursorsPastEmptyPages(t *testing.T) {
	pages := map[string]string{
		"":    `{"jobs": [{"id": "a"}], "next": "x&y"}`,
		"x&y": `{"jobs": [], "next": "z"}`,
		"z":   `{"jobs": [{"id": "b"}]}`,
	}
	filter := api.Filter{ID: "a b&*", Headers: []string{"env=c", "meta.x=1"}}
	c := &api.Client{URLs: []string{serve(t, func(w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		if q.Get("id") != filter.ID || !slices.Equal(q["header"], filter.Headers) || q.Has("tenant") {
			t.Errorf("the query is %v", q)
		}
		fmt.Fprint(w, pages[q.Get("cursor")])
	})}}
	var ids []string
	for job, err := range c.Jobs(t.Context(), filter) {
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, job.ID)
	}
	if !slices.Equal(ids, []string{"a", "b"}) {
		t.Errorf("got %q", ids)
	}
}

func TestEventsSkipComments(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	c := &api.Client{URLs: []string{serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, ": open\n\ndata: {\"type\": \"finished\", \"message\": %q}\n\n", long)
	})}}
	stream, err := c.Events(t.Context(), "", "")
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	if event, err := stream.Next(); err != nil || event.Message != long {
		t.Errorf("got a message of %d bytes, %v", len(event.Message), err)
	}
	if _, err := stream.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestACutBackupIsAnError(t *testing.T) {
	c := &api.Client{URLs: []string{serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(make([]byte, 64<<10))
		panic(http.ErrAbortHandler)
	})}}
	if _, err := c.Backup(t.Context(), io.Discard); err == nil {
		t.Error("half a backup passed for a whole one")
	}
}

func TestAJobThatJSONWouldAlterIsNotSent(t *testing.T) {
	c := &api.Client{URLs: []string{standby(t)}}
	if _, err := c.Submit(t.Context(), api.Submission{ID: "j", Payload: []string{"\xff"}}); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("got %v", err)
	}
}
