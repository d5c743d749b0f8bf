package transfer

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
)

func bytesOf(t *testing.T, content Content, err error) []byte {
	t.Helper()
	must(t, err)
	from := content.open()
	defer from.Close()
	data, err := io.ReadAll(from)
	must(t, err)
	if brokertest.Sum(data) != content.Sum || int64(len(data)) != content.Size {
		t.Fatalf("%d bytes are not %v", len(data), content.Output)
	}
	return data
}

func fileContent(t *testing.T, data []byte, limit int64) (Content, error) {
	t.Helper()
	file, err := Spool(t.Context(), bytes.NewReader(data), limit)
	must(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return FileContent(t.Context(), file, limit)
}

func storedFolder(t *testing.T, dir string) []byte {
	t.Helper()
	content, err := FolderContent(t.Context(), dir, 2*peerLimit)
	return bytesOf(t, content, err)
}

func expand(t *testing.T, stored []byte) (string, error) {
	path := filepath.Join(tempDir(t), "copy")
	return path, Expand(t.Context(), bytes.NewReader(stored), int64(len(stored)), path)
}

// course makes the same files with any modes but the executable bit, and at any time.
func course(t *testing.T, umask os.FileMode, modified time.Time) string {
	dir := t.TempDir()
	script, input := filepath.Join(dir, "run.sh"), filepath.Join(dir, "tests", "1.in")
	must(t, errors.Join(
		os.Mkdir(filepath.Dir(input), 0o777&^umask), os.Mkdir(filepath.Join(dir, "empty"), 0o777&^umask),
		os.WriteFile(script, []byte("#!/bin/sh\n"), 0o777&^umask), os.WriteFile(input, []byte("1 2\n"), 0o666&^umask),
		os.Symlink("tests/1.in", filepath.Join(dir, "first")), os.Chtimes(input, modified, modified)))
	return dir
}

func TestAFileComesOutAsItself(t *testing.T) {
	folder := storedFolder(t, course(t, 0o022, time.Now()))
	for name, c := range map[string]struct {
		data []byte
		asIs bool
	}{
		"empty":               {nil, true},
		"text":                {[]byte("a,b\r\n1,2\r\n"), true},
		"nearly a marker":     {[]byte(folderMarker + "s\x00"), true},
		"an ordinary archive": {folder[folderHeaderBytes:], true},
		"a stored folder":     {folder, false},
		"the folder marker":   {[]byte(folderMarker + "\x00"), false},
		"the file marker":     {[]byte(fileMarker), false},
		"both markers":        {append([]byte(fileMarker), folder...), false},
	} {
		content, err := fileContent(t, c.data, peerLimit)
		stored := bytesOf(t, content, err)
		path, err := expand(t, stored)
		must(t, err)
		got, err := os.ReadFile(path)
		must(t, err)
		if info, _ := os.Stat(path); !bytes.Equal(got, c.data) || bytes.Equal(stored, c.data) != c.asIs || info.Mode() != 0o755 {
			t.Errorf("%s: %d bytes were stored as %d, and came out as %d with mode %v", name, len(c.data), len(stored), len(got), info.Mode())
		}
	}
}

func TestAFolderHasOneChecksumAndComesOutWhole(t *testing.T) {
	dir := course(t, 0o022, time.Now())
	stored := storedFolder(t, dir)
	if other := storedFolder(t, course(t, 0o077, time.Unix(1, 0))); !bytes.Equal(stored, other) {
		t.Error("modes or times changed the checksum")
	}
	// Users store checksums, so no later version may pack the same folder differently.
	if sum := brokertest.Sum(stored); sum != "fef71cc5fe0e8235088ef04a57d6fa6cce4b373f5c7a222bb6474a73794c2b4d" {
		t.Errorf("the checksum is %s", sum)
	}
	path, err := expand(t, stored)
	must(t, err)
	if got, want := describe(t, path), describe(t, dir); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	path, err = expand(t, storedFolder(t, t.TempDir()))
	if entries, listErr := os.ReadDir(path); err != nil || listErr != nil || len(entries) > 0 {
		t.Errorf("an empty folder gave %v, %v, %v", entries, err, listErr)
	}

	list := exec.CommandContext(t.Context(), "tar", "tf", "-")
	list.Stdin = bytes.NewReader(stored)
	if names, err := list.CombinedOutput(); err != nil || strings.ReplaceAll(string(names), "/\n", "\n") != "empty\nfirst\nrun.sh\ntests\ntests/1.in\n" {
		t.Errorf("tar lists %q, %v", names, err)
	}
}

func TestWhatCannotBeStoredSaysWhy(t *testing.T) {
	_, err := fileContent(t, make([]byte, 101), 100)
	wantError(t, err, "files.max_bytes, 100")
	_, err = FolderContent(t.Context(), course(t, 0, time.Now()), 2000)
	wantError(t, err, "files.max_bytes, 2000")
	for want, add := range map[string]func(path string) error{
		`the link "x" to "../secret" may lead outside`: func(path string) error { return os.Symlink("../secret", path) },
		`"x" is not a file, a folder`:                  func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		dir := t.TempDir()
		must(t, add(filepath.Join(dir, "x")))
		_, err = FolderContent(t.Context(), dir, peerLimit)
		if wantError(t, err, want); strings.Contains(err.Error(), "output") {
			t.Errorf("a folder is called an output: %v", err)
		}
	}
}

func TestAMalformedFolderIsRefused(t *testing.T) {
	start := storedFolder(t, t.TempDir())[:folderHeaderBytes:folderHeaderBytes]
	var climbing bytes.Buffer
	archive := tar.NewWriter(&climbing)
	must(t, errors.Join(archive.WriteHeader(&tar.Header{Name: "../outside", Typeflag: tar.TypeReg}), archive.Close()))
	for _, stored := range [][]byte{start[:100], append(start, "no archive"...), append(start, climbing.Bytes()...)} {
		path, err := expand(t, stored)
		if beside, _ := os.ReadDir(filepath.Dir(path)); !errors.Is(err, ErrRefused) || !strings.HasPrefix(err.Error(), "the folder is refused") || len(beside) != 1 {
			t.Errorf("got %v, and %v", err, beside)
		}
	}
}
