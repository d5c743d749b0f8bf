package e2e

import (
	"debug/elf"
	"fmt"
	"go/version"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	zmq "github.com/pebbe/zmq4"
)

const deployDir = "../../../../deploy/"

func deployFile(t *testing.T, name string) string {
	data, err := os.ReadFile(deployDir + name)
	must(t, err)
	return string(data)
}

func TestBothUnitsRestartTheBrokerAfterAnyExit(t *testing.T) {
	for _, name := range []string{"evalbroker.service", "recodex-broker.conf"} {
		for _, line := range []string{"Restart=always", "StartLimitIntervalSec=0"} {
			if !strings.Contains(deployFile(t, name), "\n"+line+"\n") {
				t.Errorf("%s lacks %s", name, line)
			}
		}
	}
}

// The script runs with a systemctl of the test's own, which prints what it is asked to restart.
func TestAnUpgradeRestartsReCodExsUnitOnlyIfItRunsEvalbroker(t *testing.T) {
	t.Parallel()
	script := strings.ReplaceAll(deployFile(t, "package/postinstall.sh"), "/run/systemd/system", t.TempDir())
	for pid, want := range map[int]string{
		StartBroker(t, "").Pid(): "evalbroker.service\nrecodex-broker.service\n",
		os.Getpid():              "evalbroker.service\n", // another program, such as the original broker
		0:                        "evalbroker.service\n", // stopped, or not installed
	} {
		systemctl := fmt.Sprintf(`systemctl() { case $1 in show) echo %d ;; try-restart) echo "$2" ;; esac; }`+"\n", pid)
		if got, err := exec.Command("sh", "-c", systemctl+script).CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("with process %d it restarted %q, %v", pid, got, err)
		}
	}
}

func TestPackagesNameTheLibrariesOfTheBinary(t *testing.T) {
	t.Parallel()
	program, err := elf.Open(Binary(t))
	must(t, err)
	defer program.Close()
	symbols, err := program.ImportedSymbols()
	must(t, err)
	glibc := "0"
	for _, symbol := range symbols {
		if v, ok := strings.CutPrefix(symbol.Version, "GLIBC_"); ok && version.Compare("go"+v, "go"+glibc) > 0 {
			glibc = v
		}
	}
	if glibc == "0" {
		t.Skip("this system does not use glibc")
	}
	major, minor, patch := zmq.Version()
	below := patch + 1
	if minor == 3 {
		below = max(below, 6) // pebbe/zmq4 1.4.0 takes 4.3.0 to 4.3.5 for each other.
	}
	want := fmt.Sprintf("GLIBC=%s LIBZMQ_FROM=%d.%d.%d LIBZMQ_BELOW=%[2]d.%[3]d.%[5]d\n", glibc, major, minor, patch, below)
	got, err := exec.Command("sh", filepath.Join(deployDir, "package/libraries.sh"), Binary(t)).CombinedOutput()
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
