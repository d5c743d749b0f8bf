package files

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/config"
)

const unit = 4 << 10

// A rig is a store with room for three files of one unit.
type rig struct {
	*Store
	t       *testing.T
	folder  shelf.Folder
	deposed *atomic.Bool
}

func open(t *testing.T, folder shelf.Folder, on shelf.Shelf) rig {
	deposed := new(atomic.Bool)
	cfg := config.Files{MaxBytes: 3 * unit, MaxTotal: 3 * unit, Retention: time.Hour}
	s := Open(on, cfg, func() bool { return !deposed.Load() }, zerolog.Nop())
	t.Cleanup(s.Close)
	return rig{s, t, folder, deposed}
}

func start(t *testing.T) rig {
	folder := shelf.Folder(t.TempDir())
	r := open(t, folder, folder)
	r.Start()
	return r
}

func sumOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (r rig) try(text string) error {
	_, err := r.Put(r.t.Context(), Upload{Content: strings.NewReader(text), Sum: sumOf(text), Size: int64(len(text))})
	return err
}

func (r rig) put(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		if err := r.try(text); err != nil {
			r.t.Fatal(err)
		}
	}
}

// holds checks the index and the disk.
func (r rig) holds(texts ...string) {
	r.t.Helper()
	entries, _ := os.ReadDir(string(r.folder))
	if u := r.Usage(); len(entries) != len(texts) || u.Files != len(texts) || u.Arriving != 0 {
		r.t.Fatalf("want %q, but the usage is %+v and the folder has %v", texts, u, entries)
	}
	for _, text := range texts {
		if got, _ := os.ReadFile(r.folder.Path(sumOf(text))); string(got) != text || !r.Has(sumOf(text)) {
			r.t.Fatalf("%q is not stored", text)
		}
	}
}

func TestAFailedUploadLeavesNothing(t *testing.T) {
	r := start(t)
	large := strings.Repeat("x", 3*unit+1)
	for _, c := range []struct {
		upload Upload
		want   error
	}{
		{Upload{Content: strings.NewReader("a"), Sum: sumOf("b"), Size: 1}, ErrChecksum},
		{Upload{Content: iotest.ErrReader(errors.New("it was read")), Size: 3*unit + 1}, ErrTooLarge},
		{Upload{Content: strings.NewReader(large), Size: -1}, ErrTooLarge},
		{Upload{Content: strings.NewReader(large), Size: -1, Limit: 4 * unit}, ErrFull},
		{Upload{Content: io.MultiReader(strings.NewReader("a"), iotest.ErrReader(io.ErrUnexpectedEOF)), Size: 2}, ErrBroken},
	} {
		if _, err := r.Put(t.Context(), c.upload); !errors.Is(err, c.want) {
			t.Errorf("got %v, want %v", err, c.want)
		}
		r.holds()
	}
	if len(r.entries) > 0 {
		t.Errorf("the index keeps %v", r.entries)
	}
}

func TestOnlySpareFilesMakeRoomAndTheLeastRecentlyUsedFirst(t *testing.T) {
	r := start(t)
	r.put("a", "b", "c")
	r.Keep(sumOf("a"))
	if size, err := r.Size(t.Context(), sumOf("b")); size != 1 || err != nil {
		t.Fatal(size, err)
	}
	r.put("d")
	r.holds("a", "b", "d")

	if err := r.try(strings.Repeat("x", 2*unit+1)); !errors.Is(err, ErrFull) || !strings.Contains(err.Error(), "files.max_total") {
		t.Errorf("an upload that cannot fit gave %v", err)
	}
	r.put("b") // which needs no room
	r.holds("a", "b", "d")

	release := r.Hold()
	if err := r.try("e"); !errors.Is(err, ErrFull) {
		t.Errorf("during a backup, an upload gave %v", err)
	}
	release()
	r.Release(sumOf("a"))
	r.put("e", "")
	r.holds("a", "e", "")
}

func TestRetentionRunsFromTheLastReferenceAndNotBeforeStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := start(t)
		first.put("kept", "spare")
		first.Close()

		r := open(t, first.folder, first.folder)
		time.Sleep(2 * time.Hour)
		if !r.Keep(sumOf("kept")) || r.Keep(sumOf("absent")) {
			t.Error("Keep does not tell what is stored")
		}
		r.holds("kept", "spare")
		r.Start()
		time.Sleep(2 * time.Hour)
		r.holds("kept")
		r.Release(sumOf("kept"))
		time.Sleep(59 * time.Minute)
		r.holds("kept")
		time.Sleep(3 * time.Minute)
		r.holds()
	})
}

func TestADeposedLeaderNeitherDeletesNorConfirms(t *testing.T) {
	r := start(t)
	r.put("a", "b", "c")
	r.deposed.Store(true)
	if err := r.try("d"); !errors.Is(err, errDeposed) {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(r.folder.Path(sumOf("a"))); err != nil {
		t.Error(err)
	}
}

// An absentShelf cannot be listed until it is back.
type absentShelf struct {
	shelf.Folder
	back atomic.Bool
}

func (s *absentShelf) List(ctx context.Context) ([]shelf.Object, error) {
	if !s.back.Load() {
		return nil, errors.New("no route to the bucket")
	}
	return s.Folder.List(ctx)
}

func TestALateListingTellsOfReferencedFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := start(t)
		first.put("a", "b")
		first.Close()

		absent := &absentShelf{Folder: first.folder}
		r, told := open(t, first.folder, absent), make(chan string, 2)
		r.OnStored = func(sum string) { told <- sum }
		r.Keep(sumOf("a"))
		r.Start()
		if err := r.try("c"); r.Listed() || err == nil || !strings.Contains(err.Error(), "no route to the bucket") {
			t.Errorf("got %v", err)
		}
		absent.back.Store(true)
		time.Sleep(time.Minute)
		if r.holds("a", "b"); len(told) != 1 || <-told != sumOf("a") {
			t.Error("OnStored was not told of a alone")
		}
	})
}

func TestALostFileIsNeverDeliveredAndCanBeUploadedAgain(t *testing.T) {
	r := start(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := r.Serve(w, req, sumOf("good")); err != nil {
			http.Error(w, err.Error(), Status(err))
		}
	}))
	defer server.Close()
	delivered := func() bool {
		answer, err := server.Client().Get(server.URL)
		if err != nil {
			return false
		}
		_, err = io.ReadAll(answer.Body)
		return err == nil && answer.StatusCode == http.StatusOK
	}
	path := r.folder.Path(sumOf("good"))
	for _, lose := range []func() error{
		func() error { return os.WriteFile(path, []byte("evil"), 0o600) },
		func() error { return os.Truncate(path, 0) },
		func() error { return os.Remove(path) },
	} {
		if r.put("good"); !delivered() || lose() != nil || delivered() {
			t.Fatal("a good copy was not delivered, or a lost one was")
		}
		r.holds()
	}
}

func TestAReferencedUploadOutlastsConcurrentEvictions(t *testing.T) {
	r := start(t)
	var uploaders sync.WaitGroup
	for uploader := range 3 {
		uploaders.Go(func() {
			for i := range 40 {
				text := fmt.Sprint(i * (uploader + 1) % 5)
				r.Keep(sumOf(text))
				err := r.try(text)
				if _, gone := os.Stat(r.folder.Path(sumOf(text))); err == nil && gone != nil || err != nil && !errors.Is(err, ErrFull) {
					t.Errorf("the upload gave %v, and its file %v", err, gone)
				}
				r.Release(sumOf(text))
			}
		})
	}
	uploaders.Wait()
	entries, _ := os.ReadDir(string(r.folder))
	if u := r.Usage(); u != (Usage{Files: len(entries), Bytes: int64(len(entries)) * unit}) || u.Files > 3 {
		t.Errorf("the usage is %+v, with %v", u, entries)
	}
}
