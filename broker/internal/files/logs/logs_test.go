package logs

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/broker/internal/files/shelf"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// Chunks repeat, overlap and skip. Whatever is read must be true, and with no skip both ends must be whole.
func TestAStreamKeepsItsStartAndItsEnd(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	path, whole := filepath.Join(t.TempDir(), "log"), make([]byte, 2000)
	for i := range whole {
		whole[i] = byte(i % 251)
	}
	rapid.Check(t, func(t *rapid.T) {
		_ = os.Remove(path)
		half, longestSkip := rapid.Int64Range(1, 30).Draw(t, "half"), rapid.SampledFrom([]int64{0, 9}).Draw(t, "skip")
		var end, sinceSkip int64
		for range rapid.IntRange(1, 20).Draw(t, "chunks") {
			from := max(end+rapid.Int64Range(-20, longestSkip).Draw(t, "step"), 0)
			to := from + rapid.Int64Range(0, 70).Draw(t, "length")
			if from > end {
				sinceSkip = from
			}
			end = max(end, to)
			s, err := openStream(path, os.O_RDWR|os.O_CREATE, half)
			if err != nil || s.append(from, whole[from:to], false) != nil {
				t.Fatal("cannot append", err)
			}
			var kept, tail int64
			for at := int64(0); at < end; {
				p, err := s.read(at)
				if err != nil || p.End != end || p.Next <= at || !bytes.Equal(p.Data, whole[at+p.Gap:p.Next]) {
					t.Fatalf("at %d of %d came %+v, %v", at, end, p, err)
				}
				if p.Gap > 0 {
					tail = 0
				}
				kept, tail, at = kept+int64(len(p.Data)), tail+int64(len(p.Data)), p.Next
			}
			file, _ := os.ReadFile(path)
			if sinceSkip == 0 && kept != min(end, 2*half) || tail < min(half, end-sinceSkip) || int64(len(file)) > headerSize+2*half {
				t.Fatalf("%d of %d bytes are kept, %d of them at the end, in a file of %d", kept, end, tail, len(file))
			}
			if err := errors.Join(CopyChecked(io.Discard, bytes.NewReader(file), "log", int64(len(file))), s.file.Close()); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// A rig is a store with room for two small streams.
type rig struct {
	*Store
	t *testing.T
}

func open(t *testing.T, folder string, bucket shelf.Shelf) rig {
	s := Open(Options{
		Logs:   config.Logs{MaxBytes: 1024, MaxTotal: 8 << 10, MaxAge: time.Hour},
		Folder: shelf.Folder(folder), Bucket: bucket, JobAge: 10 * time.Hour, Leads: func() bool { return true }, Log: zerolog.Nop(),
	})
	t.Cleanup(s.Close)
	return rig{s, t}
}

func (r rig) write(token protocol.Token, offset int64, text string, final bool) {
	r.t.Helper()
	if err := r.Append(r.t.Context(), token, Stdout, Chunk{offset, []byte(text), final}); err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) expect(token protocol.Token, text string, want error) {
	r.t.Helper()
	synctest.Wait()
	if p, err := r.Read(r.t.Context(), token, Stdout, 0); string(p.Data) != text || !errors.Is(err, want) {
		r.t.Fatalf("log %d is %q, %v; want %q, %v", token, p.Data, err, text, want)
	}
}

func expectFiles(t *testing.T, folder, want string) {
	t.Helper()
	var names []string
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if got := strings.Join(names, " "); got != want {
		t.Fatalf("the folder has %q, want %q", got, want)
	}
}

func TestAnEvictedLogSaysSoUntilItsJobGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder := t.TempDir()
		r := open(t, folder, nil)
		r.write(1, 0, "one", false)
		r.write(2, 0, "two", true)
		r.write(1, 3, "!", false)
		r.write(3, 0, "three", true)
		r.expect(2, "", ErrEvicted)
		r.expect(1, "one!", nil)
		r.Drop(3, 99)
		r.expect(3, "", ErrNoLog)
		time.Sleep(61 * time.Minute)
		r.expect(1, "", ErrEvicted)
		r.Close()

		r = open(t, folder, nil)
		r.Drop(2)
		r.expect(1, "", ErrEvicted)
		expectFiles(t, folder, "1.evicted")
	})
}

func TestAnotherBrokerGoesOnFromTheBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket, folderOfA := t.TempDir(), t.TempDir()
		a := open(t, folderOfA, shelf.Folder(bucket))
		a.write(1, 0, "finished", true)
		a.write(2, 0, "running", false)
		expectFiles(t, bucket, "1.stdout")
		time.Sleep(copyIdle + 2*flushInterval)
		expectFiles(t, folderOfA, "")
		a.write(2, 7, " on", false)
		a.Close()

		b := open(t, t.TempDir(), shelf.Folder(bucket))
		b.write(2, 10, " and on", true)
		b.expect(1, "finished", nil)
		b.expect(2, "running on and on", nil)
		b.Drop(1)
		synctest.Wait()
		expectFiles(t, bucket, "2.stdout")
	})
}
