package transfer

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evalbroker/evalbroker/protocol"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// tempDir can also be removed when it has read-only folders.
func tempDir(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { must(t, RemoveAll(dir)) })
	return dir
}

// describe maps each path under dir to its mode and content.
func describe(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		content, err := os.Readlink(path)
		if err != nil {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		tree[strings.TrimPrefix(path, dir)] = fmt.Sprint(info.Mode(), " ", content)
		return nil
	}))
	return tree
}

func sampleTree(t *testing.T) string {
	dir := tempDir(t)
	in := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.MkdirAll(in("bin/empty"), 0o750), os.Mkdir(in("frozen"), 0o700),
		os.WriteFile(in("bin/a.out"), []byte("\x7fELF"), 0o755), os.WriteFile(in("frozen/key"), nil, 0o400),
		os.WriteFile(in("caf\xe9 \n"+strings.Repeat("x", 200)), []byte("Latin-1"), 0o644),
		os.WriteFile(in("large"), bytes.Repeat([]byte("0123456789"), 30_000), 0o600), os.Chmod(in("large"), 0o666),
		os.Symlink("../frozen/key", in("bin/key")), os.Symlink("bin", in("tools")), os.Chmod(in("frozen"), 0o555))
	return dir
}

func TestTheSameFilesGiveTheSameOutput(t *testing.T) {
	p, dir := newPeer(t), sampleTree(t)
	must(t, os.Chtimes(filepath.Join(dir, "large"), time.Unix(1, 0), time.Unix(1, 0)))
	if first, second := p.pack(dir), p.pack(sampleTree(t)); first != second {
		t.Errorf("got %v and %v", first, second)
	}
	if got := p.pack(t.TempDir()); got != (protocol.Output{}) {
		t.Errorf("no files gave %v", got)
	}
}

func TestPackRefuses(t *testing.T) {
	link := func(target string) func(string) error {
		return func(dir string) error { return os.Symlink(target, dir+"/link") }
	}
	for name, c := range map[string]struct {
		make func(dir string) error
		want string
	}{
		"an absolute link":     {link(t.TempDir()), "may lead outside"},
		"a link upwards":       {link("../x"), "may lead outside"},
		"a link through links": {link("self/../x"), "may lead outside"},
		"a named pipe":         {func(dir string) error { return syscall.Mkfifo(dir+"/pipe", 0o600) }, "not a file"},
		"a link for a folder": {func(dir string) error {
			return errors.Join(os.Remove(dir), os.Symlink(t.TempDir(), dir))
		}, "replaced its output folder"},
		"a huge file": {func(dir string) error {
			return errors.Join(os.WriteFile(dir+"/f", nil, 0o600), os.Truncate(dir+"/f", 1<<38))
		}, "outputs.max_bytes, 2048"},
		"many empty folders": {func(dir string) error { return os.MkdirAll(dir+"/a/b/c/d", 0o700) }, "outputs.max_bytes, 2048"},
	} {
		p, dir := newPeer(t), t.TempDir()
		must(t, c.make(dir))
		if _, err := p.Pack(t.Context(), dir, 2048); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v", name, err)
		}
		if left := describe(t, p.dir); len(left) > 0 {
			t.Errorf("%s left %v", name, left)
		}
	}
}

func TestUnpackStaysInItsFolder(t *testing.T) {
	outer := t.TempDir()
	file := func(name string) *tar.Header { return &tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644} }
	link := func(name, to string) *tar.Header {
		return &tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: to}
	}
	for name, headers := range map[string][]*tar.Header{
		"a name upwards":         {file("../escaped")},
		"an absolute name":       {file(outer + "/escaped")},
		"a link upwards":         {link("up", ".."), file("up/escaped")},
		"a link through a link":  {link("self", "."), link("up", "self/..")},
		"a link under a link":    {link("self", "."), link("self/up", "..")},
		"a name that looks deep": {link("./up", "..")},
		"a hard link":            {{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../escaped"}},
		"a name twice":           {link("f", "g"), file("f")},
	} {
		var data bytes.Buffer
		archive := tar.NewWriter(&data)
		for _, header := range headers {
			must(t, archive.WriteHeader(header))
		}
		dir := filepath.Join(outer, "inner")
		must(t, archive.Close(), os.Mkdir(dir, 0o700))
		err := unpack(&data, int64(data.Len()), dir)
		must(t, RemoveAll(dir))
		if left := describe(t, outer); err == nil || len(left) > 0 {
			t.Errorf("%s gave %v and left %v", name, err, left)
		}
	}
}

func TestFetchKeepsNamesModesAndLinks(t *testing.T) {
	p, from, to := newPeer(t), sampleTree(t), filepath.Join(tempDir(t), "new", "folder")
	output := p.pack(from)
	var done int64
	must(t, Fetch(t.Context(), located(output, p), to, func(n int64) { done = n }))
	if got, want := describe(t, to), describe(t, from); !maps.Equal(got, want) || done != output.Size {
		t.Errorf("got %.100q after %d bytes\nwant %.100q after %d", got, done, want, output.Size)
	}
}

func TestFolder(t *testing.T) {
	for id, want := range map[string]string{
		"student_1": "student_1", "a/b": "a%2Fb", "..": "%2E%2E", ".": "%2E", "a.b": "a.b",
		"50%": "50%25", "a\x00\n": "a%00%0A", "úloha 1": "úloha 1",
	} {
		if got := Folder(id); got != want {
			t.Errorf("%q gave %q, want %q", id, got, want)
		}
	}
	must(t, flag.Set("rapid.seed", "1"))
	ids := map[string]string{}
	rapid.Check(t, func(t *rapid.T) {
		id := strings.Repeat("x", rapid.SampledFrom([]int{0, 250, 1000}).Draw(t, "length")) + rapid.StringMatching(`[./%2EF\x00-]{0,5}`).Draw(t, "end")
		name := Folder(id)
		if other, seen := ids[name]; seen && other != id || len(name) > 255 || strings.ContainsAny(name, "/\x00") || name == "." || !filepath.IsLocal(name) {
			t.Fatalf("%q gave %q", id, name)
		}
		ids[name] = id
	})
}
