package main

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
)

// runRoot runs a command line in this process.
func runRoot(t *testing.T, root *cobra.Command, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	root.SetOut(&out)
	root.SetErr(&errOut)
	return cli.Execute(t.Context(), root, args), out.String(), errOut.String()
}

func TestErrorsArePrintedOnceWithTheirCode(t *testing.T) {
	for _, c := range []struct {
		err    error
		code   int
		stderr string
	}{
		{nil, 0, ""},
		{errors.New("job \x1b[2J\rx"), 1, "evalbroker: job \\x1b[2J\\rx\n"},
		{fmt.Errorf("a: %w", cli.Exit(3, errors.New("b"))), 3, "evalbroker: a: b\n"},
		{cli.Exit(4, nil), 4, ""},
		{cli.UsageError("no"), 2, "evalbroker: no\nRun 'evalbroker try --help' for usage.\n"},
	} {
		root := rootCommand()
		root.AddCommand(&cobra.Command{Use: "try", RunE: func(*cobra.Command, []string) error { return c.err }})
		if code, stdout, stderr := runRoot(t, root, "try"); code != c.code || stdout != "" || stderr != c.stderr {
			t.Errorf("%v: got %d, %q, %q", c.err, code, stdout, stderr)
		}
	}
}

func TestWrongCommandLinesExitTwo(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	noBroker := "--url=" + gone.URL
	for _, args := range [][]string{
		{"verison"}, {"--nothing"}, {"version", "extra"}, {"config", "chekc"}, {"config", "check", "-c"},
		{"config", "check", "-c", ""}, {"keygen"}, {"keygen", "keys/"}, {"completion", "tcsh"},
		{"status", "--url", ""}, {"priority", "j", "high", noBroker}, {"replay", noBroker}, {"discard", "x", noBroker},
		{"jobs", "--limit", "0x10", noBroker},
	} {
		if code, stdout, stderr := runRoot(t, rootCommand(), args...); code != 2 || stdout != "" || !strings.Contains(stderr, "--help") {
			t.Errorf("%q: got %d, %q, %q", args, code, stdout, stderr)
		}
	}
}

func TestNumbersInFlagsAreDecimal(t *testing.T) {
	root, try := rootCommand(), &cobra.Command{Use: "try", Run: func(*cobra.Command, []string) {}}
	signed, unsigned := try.Flags().Int("signed", 0, ""), try.Flags().Uint16("unsigned", 0, "")
	root.AddCommand(try)
	if code, _, stderr := runRoot(t, root, "try", "--signed=-010", "--unsigned=08"); code != 0 || *signed != -10 || *unsigned != 8 {
		t.Errorf("got %d and %d, exit %d, %q", *signed, *unsigned, code, stderr)
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"version":         "(libzmq 4.",
		"--help":          "Set up:",
		"config":          "check",
		"completion bash": "__start_evalbroker",
		"__complete keyg": "keygen",
	} {
		code, stdout, _ := runRoot(t, rootCommand(), strings.Fields(line)...)
		if code != 0 || !strings.Contains(stdout, want) || strings.Contains(stdout, "Additional Commands") {
			t.Errorf("%s: got %d and\n%s", line, code, stdout)
		}
	}
}
