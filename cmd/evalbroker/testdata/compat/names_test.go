// Package compat compares this checkout with the release. Run it with make compat, which
// provides the flags. It is in a folder named testdata so that make test leaves it out.
package compat

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/e2e"
)

var (
	apidiff = flag.String("apidiff", "", "the apidiff program")
	record  = flag.String("record", "", "the folder with the release's exported names, a file for each package")
	release = flag.String("release", "", "the release's evalbroker program")
)

func TestMain(m *testing.M) { e2e.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// breaks returns the incompatible changes to one recorded package. apidiff exits 0 in any case.
func breaks(t *testing.T, file string, env ...string) string {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	importPath, _, _ := strings.Cut(string(data), "\n")
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), *apidiff, "-incompatible", file, importPath)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	changes, err := cmd.Output()
	if err != nil {
		t.Fatalf("apidiff: %v\n%s", err, &stderr)
	}
	return string(changes)
}

func TestExportedNamesAreKept(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(*record, "*.api"))
	if len(files) == 0 {
		t.Fatalf("no record in %q (%v); run make compat", *record, err)
	}
	for _, file := range files {
		if changes := breaks(t, file); changes != "" {
			t.Errorf("%s has incompatible changes:\n%s", filepath.Base(file), changes)
		}
	}
}

// The compiler is shown a copy of one file, in which a method has another name.
func TestARemovedNameIsFound(t *testing.T) {
	file, err := filepath.Abs("../../../../protocol/api/streams.go")
	must(t, err)
	source, err := os.ReadFile(file)
	must(t, err)
	changed := e2e.WriteFile(t, "streams.go", strings.Replace(string(source), ") Backup(", ") Save(", 1))
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{file: changed}})
	must(t, err)
	flags := "GOFLAGS=" + os.Getenv("GOFLAGS") + " -overlay=" + e2e.WriteFile(t, "overlay.json", string(overlay))
	if changes := breaks(t, filepath.Join(*record, "protocol-api.api"), flags); !strings.Contains(changes, "Backup: removed") {
		t.Errorf("apidiff found %q", changes)
	}
}
