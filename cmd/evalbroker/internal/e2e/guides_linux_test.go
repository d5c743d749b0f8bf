package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const cloneRoot = "../../../.."

// Each page's console blocks are typed into one shell, and must print what the page shows. Its sh blocks install
// things, and are not run: the shell starts with evalbroker and the Python packages in place.
func TestTheGuides(t *testing.T) {
	t.Parallel()
	needSandbox(t)
	const imports = "import importlib.util as u; assert all(map(u.find_spec, 'zmq cloudpickle pytest flask requests'.split()))"
	if exec.Command("/usr/bin/python3", "-c", imports).Run() != nil {
		t.Skip("the system's Python lacks packages that the guides need; make test installs them")
	}
	for page, files := range map[string]string{
		"README.md":               "",
		"docs/guides/ci.md":       "ci",
		"docs/guides/grading.md":  "grading",
		"docs/guides/models.md":   "models",
		"docs/guides/machines.md": "machines",
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join(cloneRoot, page))
			must(t, err)
			guide := parseGuide(string(text))
			if len(guide.steps) == 0 {
				t.Fatal("the page has no commands")
			}
			for name, listing := range guide.listings {
				file, err := os.ReadFile(filepath.Join(cloneRoot, "testdata/guides", files, name))
				if must(t, err); !strings.Contains(string(file), listing) {
					t.Errorf("the page does not show %s as it is", name)
				}
			}
			startReadersShell(t).follow(guide.steps)
		})
	}
}

// A readersShell is bash in a copy of the guides' files, run by an ordinary user with an empty home. It has a network of
// its own with nothing but loopback, so the default ports are free. All that it starts ends with it.
type readersShell struct {
	*Process
	keyboard io.Writer
	home     string
	screens  string // a file for each command's output, and one for its exit status
	typed    int
}

func startReadersShell(t *testing.T) *readersShell {
	s := &readersShell{home: t.TempDir(), screens: t.TempDir()}
	clone := filepath.Join(s.home, "evalbroker")
	for _, dir := range []string{"testdata/guides", "protocol/python/src"} {
		must(t, os.CopyFS(filepath.Join(clone, dir), os.DirFS(filepath.Join(cloneRoot, dir))))
	}
	cmd := exec.Command("bwrap", "--unshare-user", "--uid", "1000", "--gid", "1000", "--unshare-net", "--unshare-pid",
		"--die-with-parent", "--dev-bind", "/", "/", "--proc", "/proc", "bash")
	cmd.Dir = clone
	cmd.Env = []string{
		"HOME=" + s.home, "TMPDIR=" + t.TempDir(), "LANG=C.UTF-8", "GORACE=atexit_sleep_ms=0",
		"PATH=" + filepath.Dir(Binary(t)) + ":/usr/bin:" + os.Getenv("PATH"), // The system's Python has the packages.
		"PYTHONPATH=" + filepath.Join(clone, "protocol/python/src"),
	}
	var err error
	s.keyboard, err = cmd.StdinPipe()
	must(t, err)
	s.Process = Start(t, cmd)
	t.Cleanup(s.showLogs)
	return s
}

// follow stops at the first step that goes wrong. A command may fail only if the next one shows its exit status.
func (s *readersShell) follow(steps []guideStep) {
	for i, step := range steps {
		output, status := s.run(step.command)
		if step.repeats() {
			Eventually(s.t, step.command, func() bool {
				output, status = s.run(step.command)
				return step.matches(output)
			})
		}
		mayFail := i+1 < len(steps) && steps[i+1].command == "echo $?"
		if !step.matches(output) || status != "0" && !mayFail {
			s.t.Fatalf("$ %s\nexited with %s and printed:\n%s\nThe page shows:\n%s", step.command, status, output, strings.Join(step.shown, "\n"))
		}
	}
}

func (s *readersShell) run(command string) (output, status string) {
	s.typed++
	screen := filepath.Join(s.screens, fmt.Sprint(s.typed))
	// The subshell puts back the $? of the command before.
	_, err := fmt.Fprintf(s.keyboard, "(exit ${last-0}); {\n%s\n} </dev/null >%q 2>&1; last=$?; echo $last >%[2]q.status\n", command, screen)
	must(s.t, err)
	Eventually(s.t, command, func() bool {
		if s.Exited() {
			s.t.Fatalf("the shell exited at: %s", command)
		}
		line, _ := os.ReadFile(screen + ".status") // It appears when the command has ended.
		status = strings.TrimSpace(string(line))
		return status != ""
	})
	text, err := os.ReadFile(screen)
	must(s.t, err)
	return string(text), status
}

func (s *readersShell) showLogs() {
	if !s.t.Failed() {
		return
	}
	logs, _ := filepath.Glob(filepath.Join(s.home, "*", "*.log"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		s.t.Logf("%s ends with:\n%s", filepath.Base(path), text[max(0, len(text)-2000):])
	}
}
