package client

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
)

func describe(broker *brokertest.Socket, store protocol.FileStore) {
	broker.Reply(broker.Expect(protocol.Hello{}), slices.Concat(stats, store.Stats()))
}

func putText(ctx context.Context, c *Client, text string) func() (string, error) {
	return begin(func() (string, error) { return c.PutReader(ctx, strings.NewReader(text)) })
}

func TestPutTakesFilesFoldersAndPipes(t *testing.T) {
	c, broker := setUp(t)
	store, dir := brokertest.NewStore(t), t.TempDir()
	file, pipe := filepath.Join(dir, "data.csv"), filepath.Join(t.TempDir(), "pipe")
	if err := errors.Join(os.WriteFile(file, []byte("a,b\n"), 0o600), syscall.Mkfifo(pipe, 0o600)); err != nil {
		t.Fatal(err)
	}
	first := putText(t.Context(), c, "a,b\n")
	describe(broker, store.Described()) // once for all uploads
	want, err := first()
	if want != brokertest.Sum([]byte("a,b\n")) {
		t.Fatalf("got %s, %v", want, err)
	}
	go func() { _ = os.WriteFile(pipe, []byte("a,b\n"), 0o600) }()
	for _, path := range []string{file, pipe} {
		if sum, err := c.Put(t.Context(), path); sum != want || store.Count("PUT") != 1 {
			t.Errorf("%s gave %s, %v, after %d uploads", path, sum, err, store.Count("PUT"))
		}
	}
	sum, err := c.Put(t.Context(), dir)
	if stored, _ := store.File(sum); err != nil || !strings.Contains(string(stored), "data.csv") {
		t.Errorf("the folder gave %s, %v", sum, err)
	}
	if _, err := c.Put(t.Context(), file+"x"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestPutSaysWhyTheBrokerTakesNoFile(t *testing.T) {
	store := brokertest.NewStore(t)
	refusing, small := store.Described(), store.Described()
	refusing.Refusal, small.MaxBytes = "set files.url", 3
	for want, described := range map[string]protocol.FileStore{"has no file store": {}, "set files.url": refusing, "files.max_bytes, 3": small} {
		c, broker := setUp(t)
		result := putText(t.Context(), c, "four")
		describe(broker, described)
		if _, err := result(); err == nil || !strings.Contains(err.Error(), want) || store.Count("") > 0 {
			t.Errorf("got %v after %d requests, want %s", err, store.Count(""), want)
		}
	}
}

func TestPutOutlastsARestartAndATakeover(t *testing.T) {
	t.Parallel()
	c, broker := setUp(t)
	former, standby := brokertest.NewStore(t), brokertest.NewStore(t)
	result := putText(t.Context(), c, "data")
	stale := former.Described()
	former.ChangeTicket()
	describe(broker, stale)
	former.Close()
	describe(broker, former.Described())
	broker.Expect(protocol.Hello{})
	describe(restart(t, broker), standby.Described())
	sum, err := result()
	if stored, _ := standby.File(sum); string(stored) != "data" {
		t.Errorf("got %q, %v", stored, err)
	}
}

func TestPutGivesUpOnAStoreThatItCannotReach(t *testing.T) {
	t.Parallel()
	c, broker := setUp(t)
	store := brokertest.NewStore(t)
	store.Close()
	result := putText(t.Context(), c, "data")
	for range tries + 1 {
		describe(broker, store.Described())
	}
	if _, err := result(); err == nil || !strings.Contains(err.Error(), "cannot reach the broker's file store at "+store.Described().Address) {
		t.Errorf("got %v", err)
	}
}

func TestCloseEndsAnUpload(t *testing.T) {
	c, broker := setUp(t)
	store := brokertest.NewStore(t)
	store.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		c.Close()
		<-r.Context().Done()
		return true
	})
	result := putText(t.Context(), c, "data")
	describe(broker, store.Described())
	if _, err := result(); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v", err)
	}
}
