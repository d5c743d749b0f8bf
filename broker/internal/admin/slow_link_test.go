package admin

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/config"
)

// hastyTimeout stands in for the server's patience.
const hastyTimeout = 300 * time.Millisecond

// A trickle gives some bytes at each tick.
type trickle struct {
	from  io.Reader
	piece int
	ticks <-chan time.Time
}

func (t trickle) Read(data []byte) (int, error) {
	<-t.ticks
	return t.from.Read(data[:min(len(data), t.piece)])
}

// slowly spreads the reading of size bytes over at least three timeouts.
func slowly(t *testing.T, from io.Reader, size int) io.Reader {
	piece := min(size/30, 32<<10)
	ticker := time.NewTicker(3 * hastyTimeout / time.Duration(size/piece))
	t.Cleanup(ticker.Stop)
	return trickle{from, piece, ticker.C}
}

// askHasty sends a request to a server that has the rig's routes and short timeouts.
func (r rig) askHasty(method, path string, body io.Reader) *http.Response {
	r.t.Helper()
	server := httptest.NewUnstartedServer(r.handler())
	server.Config.ReadHeaderTimeout, server.Config.ReadTimeout, server.Config.WriteTimeout = time.Minute, hastyTimeout, hastyTimeout
	server.Start()
	r.t.Cleanup(server.Close)
	req, err := http.NewRequestWithContext(r.t.Context(), method, server.URL+path, body)
	if err != nil {
		r.t.Fatal(err)
	}
	resp, err := server.Client().Do(req)
	if err != nil {
		r.t.Fatal(err)
	}
	return resp
}

func TestABodyIsNotCutWhileItsBytesMove(t *testing.T) {
	t.Parallel()
	const body = `{"id": "slow", "payload": ["echo hi"]}`
	r := start(t, nil)
	resp := r.askHasty(http.MethodPost, "/api/v1/jobs", slowly(t, strings.NewReader(body), len(body)))
	defer resp.Body.Close()
	if answer, _ := io.ReadAll(resp.Body); r.loop.changes.Load() != 1 || !strings.Contains(string(answer), errNoCore.Error()) {
		t.Errorf("want the job handed to the loop and the loop's answer, got %s %s", resp.Status, answer)
	}
}

func TestAFileCrossesASlowLinkBothWays(t *testing.T) {
	t.Parallel()
	content := bytes.Repeat([]byte("0123456789abcdef"), 1<<20) // more than the sockets' buffers hold
	r := start(t, nil)
	r.loop.leading.Store(true)
	store := files.Open(shelf.Folder(t.TempDir()), config.Default().Files, r.loop.Leading, zerolog.Nop())
	defer store.Close()
	store.Start()
	r.UseStores(&Stores{Files: store})

	up := r.askHasty(http.MethodPost, "/api/v1/files", slowly(t, bytes.NewReader(content), len(content)))
	defer up.Body.Close()
	if answer, err := io.ReadAll(up.Body); err != nil || up.StatusCode != http.StatusCreated {
		t.Fatalf("the upload gave %s %s, %v", up.Status, answer, err)
	}
	down := r.askHasty(http.MethodGet, up.Header.Get("Location"), nil)
	defer down.Body.Close()
	if got, err := io.ReadAll(slowly(t, down.Body, len(content))); err != nil || !bytes.Equal(got, content) {
		t.Errorf("the download gave %s and %d of %d bytes, %v", down.Status, len(got), len(content), err)
	}
}
