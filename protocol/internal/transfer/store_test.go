package transfer

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
)

func reach(t *testing.T, described protocol.FileStore, dialled string) *Store {
	store := NewStore(described, dialled)
	t.Cleanup(store.Close)
	return store
}

func download(t *testing.T, store *Store, sum string) (data []byte, err error) {
	err = store.Get(t.Context(), sum, func(content io.Reader, _ int64) (err error) {
		data, err = io.ReadAll(content)
		return err
	})
	return data, err
}

func TestContentIsSentOnce(t *testing.T) {
	fake := brokertest.NewStore(t)
	store := reach(t, fake.Described(), "tcp://127.0.0.1:1")
	for i, data := range [][]byte{{}, []byte("small"), bytes.Repeat([]byte("large"), 1<<19)} {
		content, err := fileContent(t, data, 1<<30)
		must(t, errors.Join(err, store.Put(t.Context(), content), store.Put(t.Context(), content)))
		if got, err := download(t, store, content.Sum); !bytes.Equal(got, data) || err != nil || fake.Count("PUT") != i+1 {
			t.Errorf("%d bytes came back as %d, %v, after %d uploads", len(data), len(got), err, fake.Count("PUT"))
		}
	}
	if _, err := download(t, store, brokertest.Sum([]byte("other"))); !errors.Is(err, ErrMissing) {
		t.Errorf("got %v", err)
	}
}

func TestTheStoreIsFoundAtEitherAddress(t *testing.T) {
	fake := brokertest.NewStore(t)
	sum, described := fake.Add([]byte("x")), fake.Described()
	_, port, _ := net.SplitHostPort(described.Address)
	proxied := reach(t, described, "tcp://127.0.0.2:9657") // The store listens only on 127.0.0.1.
	described.Address = "127.0.0.2:" + port
	misnamed := reach(t, described, "tcp://127.0.0.1:9657")
	for _, store := range []*Store{proxied, misnamed} {
		_, err := download(t, store, sum)
		holders := store.Reroute([]protocol.Grant{{Address: "worker:1"}, store.Grant})
		if err != nil || len(holders) != 3 || holders[0].Address != "worker:1" || holders[1] != fake.Described().Grant {
			t.Errorf("got %v, and the holders %v", err, holders)
		}
	}
	described.Pin = brokertest.Sum(nil)
	_, err := download(t, reach(t, described, "tcp://127.0.0.1:9657"), sum)
	wantError(t, err, "its certificate is not the one that the broker named")
}

func TestEachFailureOfTheStoreSaysWhetherToTryAgain(t *testing.T) {
	fake := brokertest.NewStore(t)
	store := reach(t, fake.Described(), "tcp://127.0.0.1:1")
	content, err := fileContent(t, []byte("data"), peerLimit)
	must(t, err)
	for code, away := range map[int]bool{401: true, 403: true, 503: true, 413: false, 422: false, 507: false} {
		fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool { http.Error(w, "the reason", code); return true })
		err := store.Put(t.Context(), content)
		if wantError(t, err, "the reason"); errors.Is(err, ErrStoreAway) != away {
			t.Errorf("status %d gave %v", code, err)
		}
	}
	for body, want := range map[string]error{"da": ErrStoreAway, "date": ErrDamaged} {
		fake.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Content-Length", "4")
			_, _ = io.WriteString(w, body)
			return true
		})
		if _, err := download(t, store, content.Sum); !errors.Is(err, want) {
			t.Errorf("the body %q gave %v", body, err)
		}
	}
}

func TestContentThatChangesIsNotStored(t *testing.T) {
	fake := brokertest.NewStore(t)
	store := reach(t, fake.Described(), "tcp://127.0.0.1:1")
	for _, after := range []string{"edited", "", string(make([]byte, 5000))} {
		path := filepath.Join(t.TempDir(), "file")
		must(t, os.WriteFile(path, []byte("before"), 0o600))
		content, err := FolderContent(t.Context(), filepath.Dir(path), peerLimit)
		must(t, errors.Join(err, os.WriteFile(path, []byte(after), 0o600)))
		wantError(t, store.Put(t.Context(), content), "it changed during the upload")
	}
}

func TestAStalledDownloadEndsAndASlowOneDoesNot(t *testing.T) {
	defer func(usual time.Duration) { stallTimeout = usual }(stallTimeout)
	stallTimeout = time.Second
	fake := brokertest.NewStore(t)
	data := make([]byte, 15)
	store, sum := reach(t, fake.Described(), "tcp://127.0.0.1:1"), fake.Add(data)
	for sent, want := range map[int]error{len(data): nil, 1: ErrStoreAway} {
		fake.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			w.Header().Set("Content-Length", strconv.Itoa(len(data)))
			for range sent {
				time.Sleep(100 * time.Millisecond) // the slow link
				_, _ = w.Write([]byte{0})
				_ = http.NewResponseController(w).Flush()
			}
			if sent < len(data) {
				<-r.Context().Done()
			}
			return true
		})
		if _, err := download(t, store, sum); !errors.Is(err, want) {
			t.Errorf("%d bytes gave %v", sent, err)
		}
	}
}
