// Package e2e tests the real evalbroker binary from outside, through its
// processes, sockets and files. Its non-test files are the harness: everything
// that they start stays on loopback, and ends with the test that started it.
package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// Patience is how long a test waits for something that must happen.
const Patience = time.Minute

var binaryDir string

// Main is the TestMain of a package that uses [Binary].
func Main(m *testing.M) {
	var err error
	if binaryDir, err = os.MkdirTemp("", "evalbroker-e2e-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binaryDir)
	m.Run()
}

// Binary returns the path of the evalbroker binary, which is built once, and
// with the race detector if the tests are.
func Binary(t testing.TB) string {
	t.Helper()
	if binaryDir == "" {
		t.Fatal("call e2e.Main from TestMain")
	}
	path, err := build()
	must(t, err)
	return path
}

var build = sync.OnceValues(func() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	// go test reuses a result until something that the test has read changes.
	for _, source := range []string{"go.mod", "cmd", "broker", "registry", "protocol", "config"} {
		_ = filepath.WalkDir(filepath.Join(root, source), func(string, fs.DirEntry, error) error { return nil })
	}
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	path := filepath.Join(binaryDir, "evalbroker")
	cmd := exec.Command("go", "build", fmt.Sprint("-race=", race), "-buildvcs=false", "-o", path, "./cmd/evalbroker")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building evalbroker: %w\n%s", err, output)
	}
	return path, nil
})

// Eventually fails the test unless the condition comes true within [Patience].
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for deadline := time.Now().Add(Patience); !condition(); <-tick.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// FreePort returns a loopback port that nothing else takes while a broker restarts.
func FreePort(t testing.TB) int {
	t.Helper()
	return pgtest.FreePort(t)
}

// WriteFile puts text in a new temporary file, and returns its path.
func WriteFile(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
