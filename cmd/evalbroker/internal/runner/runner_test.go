package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/protocol"
)

func script(text string, args ...string) keeper.Order {
	return keeper.Order{Path: "/bin/sh", Args: append([]string{"sh", "-c", text, "sh"}, args...)}
}

func TestHowACommandEnds(t *testing.T) {
	crlf := filepath.Join(t.TempDir(), "crlf.sh")
	if err := os.WriteFile(crlf, []byte("#!/bin/sh\r\ntrue\r\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	keepers := keeper.NewPool(Inherited())
	defer keepers.Close()
	for _, c := range []struct {
		order           keeper.Order
		stdout, failure string
	}{
		{script(`echo out; echo noise >&2`), "out\n", ""},
		{script(`cat; echo out; echo why >&2; exit 3`), "out\n", "exit status 3: why"},
		{script(`kill -TERM $$`), "", "killed by signal 15 (terminated)"},
		{script(`yes | head -c 3000000`), strings.Repeat("y\n", 50), ""},
		{script(`seq 200000 >&2; exit 1`), "", "\n199999\n200000"},
		{script(`true`, strings.Repeat("x", 8<<20)), "", "with --file or --stdin"},
		{keeper.Order{Path: crlf, Args: []string{crlf}}, "", "no BOM or CRLF"},
	} {
		result, end := head{limit: 100}, &ending{}
		var err error
		if end.Exit, err = keepers.Run(t.Context(), c.order, keeper.Output{Stdout: &result, Stderr: &end.stderr}); err != nil {
			t.Fatal(err)
		}
		var failure string
		if err := end.failure(); err != nil {
			failure = err.Error()
		}
		if string(result.kept) != c.stdout || !strings.HasSuffix(failure, c.failure) || (failure == "") != (c.failure == "") || len(failure) > tailBytes+50 {
			t.Errorf("%.80q gave %q and %q", c.order.Args, result.kept, failure)
		}
	}
}

func TestProgressSteps(t *testing.T) {
	for line, want := range map[string][]string{
		"TASK unit tests  FAILED": {"TASK", "unit tests", "FAILED"},
		"3 of 5 passed":           {"3 of 5 passed"},
	} {
		if got := parseStep(line); !slices.Equal(got, want) {
			t.Errorf("%q gave %q", line, got)
		}
	}
}

func TestDefaultsAndCeilings(t *testing.T) {
	r := Runner{config: Config{
		Defaults: protocol.Limits{Memory: 1 << 20, Processes: 4},
		Ceilings: protocol.Limits{Memory: 8 << 20, CPU: time.Second},
	}}
	for _, c := range []struct {
		asked       protocol.Limits
		limit, want string
	}{
		{protocol.Limits{}, "memory", "over the memory limit of 1.0 MiB, which the worker sets"},
		{protocol.Limits{}, "cpu", "over the cpu limit of 1s, which the worker sets"},
		{protocol.Limits{Memory: 2 << 20}, "memory", "over the memory limit of 2.0 MiB"},
		{protocol.Limits{Memory: 9 << 20}, "memory", "over the memory limit of 8.0 MiB, the most that the worker allows"},
		{protocol.Limits{Processes: 9}, "processes", "over the processes limit of 9"},
		{protocol.Limits{Disk: 100_000_000}, "disk", "over the disk limit of 100 MB"},
		{protocol.Limits{Disk: 2048}, "disk", "over the disk limit of 2.0 KiB"},
	} {
		end := ending{Exit: &keeper.Exit{Limit: c.limit}, asked: c.asked, limits: r.limitsOf(c.asked)}
		if got := end.failure().Error(); got != c.want {
			t.Errorf("%+v gave %q", c.asked, got)
		}
	}
}

func TestGPUsStayWithinTheWorkersOwn(t *testing.T) {
	for _, c := range []struct{ visible, offered, given, want string }{
		{"", "0,1,2", "0,2", "0,2"},
		{"4,5", "4,5", "5", "5"},
		{"4,5", "0,1", "1", "5"},
		{"1,2", "0,1", "1", "2"},
		{"GPU-a, GPU-b", "0,1", "0", "GPU-a"},
	} {
		t.Setenv(cudaDevices, c.visible)
		r := Runner{config: Config{GPUs: GPUs(strings.Split(c.offered, ","))}}
		if got := r.devicesOf(strings.Split(c.given, ",")); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestAPythonModuleIsNoScript(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"python3", "evalbroker"} {
		if err := os.WriteFile(name, nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for flag, want := range map[string]string{"-m": "", "-u": "evalbroker"} {
		if p, err := findProgram([]string{"./python3", flag, "evalbroker"}); err != nil || p.script != want {
			t.Errorf("%s gave %+v, %v", flag, p, err)
		}
	}
}
