package setup

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func expectStoreCommand(t *testing.T, code int, want string, args ...string) {
	t.Helper()
	got, stdout, stderr := runCommand(t, append([]string{"store"}, args...)...)
	if text := stdout + stderr; got != code || !strings.Contains(text, want) || strings.Contains(text, "secret") {
		t.Errorf("store %q: exit %d with %q, want %d with %q", args, got, text, code, want)
	}
}

func TestStoreCommands(t *testing.T) {
	sample, copied, salvaged := t.TempDir(), filepath.Join(t.TempDir(), "a copy"), t.TempDir()
	archive, err := zip.OpenReader("../../../../testdata/store/format-1/disk.zip")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	if err := os.CopyFS(sample, archive); err != nil {
		t.Fatal(err)
	}
	expectStoreCommand(t, 0, "the store is sound: 22 records (8 jobs, 2 reports)", "check", sample)
	expectStoreCommand(t, 0, "copied 22 records", "salvage", sample, salvaged)
	expectStoreCommand(t, 0, "copied 22 records", "copy", salvaged, copied)
	expectStoreCommand(t, 1, "already holds records", "copy", salvaged, copied)
	t.Setenv("EVALBROKER_STORE_PATH", copied)
	expectStoreCommand(t, 0, "the store is sound: 22 records", "check")

	if err := os.Truncate(filepath.Join(copied, "store.db"), 20_000); err != nil {
		t.Fatal(err)
	}
	expectStoreCommand(t, 1, "damage: store.db is cut short", "check")
	expectStoreCommand(t, 1, "the store is damaged", "copy", copied, t.TempDir())
}

func TestStoreArguments(t *testing.T) {
	dir := t.TempDir()
	expectStoreCommand(t, 1, "no store.db here", "check", dir)
	expectStoreCommand(t, 2, "the same store", "copy", dir, dir)
	expectStoreCommand(t, 2, "not both", "check", dir, "-c", "config.yml")
	for _, arg := range []string{"", "mysql://u:secret@127.0.0.1/db", "host=127.0.0.1 password=secret"} {
		expectStoreCommand(t, 2, "a directory or a postgres:// URL", "copy", dir, arg)
	}
	expectStoreCommand(t, 1, "sslmode", "check", "PostgreSQL://u:secret@127.0.0.1/db?sslmode=maybe")
}
