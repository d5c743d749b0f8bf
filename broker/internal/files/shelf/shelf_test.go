package shelf

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/testdata/s3test"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// keepsContract leaves one object on the shelf.
func keepsContract(t *testing.T, s Shelf) {
	ctx := t.Context()
	must(t, s.Tidy(ctx))
	discarded, err := s.Draft()
	must(t, err)
	_, err = io.WriteString(discarded, "never committed")
	must(t, err)
	if objects, err := s.List(ctx); len(objects) > 0 || err != nil {
		t.Fatalf("with only a draft, the shelf lists %v, %v", objects, err)
	}
	discarded.Close()

	for _, text := range []string{"first", strings.Repeat("long", 100_000), ""} {
		must(t, Put(ctx, s, "a", strings.NewReader(text)))
		content, size, err := s.Open(ctx, "a")
		must(t, err)
		got, err := io.ReadAll(content)
		must(t, errors.Join(err, content.Close()))
		objects, err := s.List(ctx)
		must(t, err)
		if string(got) != text || size != int64(len(text)) || len(objects) != 1 || objects[0].Name != "a" || objects[0].Size != size {
			t.Fatalf("put %d bytes, got %d of %d, and the list %v", len(text), len(got), size, objects)
		}
	}
	must(t, errors.Join(s.Delete(ctx, "a"), s.Delete(ctx, "a")))
	if _, _, err := s.Open(ctx, "a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a deleted object opens with %v", err)
	}
	must(t, Put(ctx, s, "empty", strings.NewReader("")))
}

func TestFolder(t *testing.T) {
	folder := Folder(filepath.Join(t.TempDir(), "files"))
	keepsContract(t, folder)
	killed, err := folder.Draft()
	must(t, err)
	defer killed.Close()
	must(t, folder.Tidy(t.Context()))
	if entries, _ := os.ReadDir(string(folder)); len(entries) != 1 {
		t.Errorf("the tidied folder holds %v", entries)
	}
}

func TestBucket(t *testing.T) {
	ctx := t.Context()
	cfg := config.Files{URL: s3test.Start(t) + "/a prefix/", AccessKey: s3test.AccessKey, SecretKey: s3test.SecretKey}
	open := func(cfg config.Files, folder string) *Bucket {
		bucket, err := NewBucket(cfg, folder)
		must(t, err)
		return bucket
	}
	b := open(cfg, "files")
	keepsContract(t, b)
	keepsContract(t, open(cfg, "files2")) // which sees nothing of the first

	_, err := minio.Core{Client: b.client}.NewMultipartUpload(ctx, b.name, b.prefix+"killed", minio.PutObjectOptions{})
	must(t, errors.Join(err, b.Tidy(ctx)))
	for upload := range b.client.ListIncompleteUploads(ctx, b.name, "", true) {
		t.Errorf("the tidied bucket has the upload %+v", upload)
	}

	wrongKey, wrongBucket := cfg, cfg
	wrongKey.SecretKey += "?"
	wrongBucket.URL = strings.Replace(cfg.URL, "/test/", "/typo/", 1)
	for _, cfg := range []config.Files{wrongKey, wrongBucket} {
		_, err := open(cfg, "files").List(ctx)
		if err == nil || !strings.Contains(err.Error(), "files.url") || strings.Contains(err.Error(), s3test.SecretKey) {
			t.Errorf("listing %s gave %v", cfg.URL, err)
		}
	}
}

func TestOnlyAKilledBrokersTemporaryIsRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	old := func() *Temporary {
		temporary, err := NewTemporary()
		must(t, err)
		must(t, os.Chtimes(temporary.Path(), time.Time{}, time.Now().Add(-time.Hour)))
		return temporary
	}
	live, killed := old(), old()
	must(t, killed.dir.Close())
	must(t, old().Remove())
	if _, err := os.Stat(killed.Path()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the killed broker's directory: %v", err)
	}
	_, err := os.Stat(live.Path())
	must(t, errors.Join(err, live.Remove()))
}
