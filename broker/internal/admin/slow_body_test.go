package admin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// A trickle gives one byte at each tick.
type trickle struct {
	io.Reader
	ticks <-chan time.Time
}

func (t trickle) Read(data []byte) (int, error) {
	<-t.ticks
	return t.Reader.Read(data[:1])
}

func TestABodyIsNotCutWhileItsBytesMove(t *testing.T) {
	t.Parallel()
	const timeout, body = 300 * time.Millisecond, `{"id": "slow", "payload": ["echo hi"]}`
	r := start(t, nil)
	server := httptest.NewUnstartedServer(r.handler())
	server.Config.ReadHeaderTimeout, server.Config.ReadTimeout, server.Config.WriteTimeout = time.Minute, timeout, timeout
	server.Start()
	defer server.Close()

	ticker := time.NewTicker(3 * timeout / time.Duration(len(body)))
	defer ticker.Stop()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/api/v1/jobs", trickle{strings.NewReader(body), ticker.C})
	if err != nil {
		t.Fatal(err)
	}
	resp, err := server.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if answer, _ := io.ReadAll(resp.Body); r.loop.changes.Load() != 1 || !strings.Contains(string(answer), errNoCore.Error()) {
		t.Errorf("want the job handed to the loop and the loop's answer, got %s %s", resp.Status, answer)
	}
}
