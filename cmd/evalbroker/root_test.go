package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// runRoot runs a command line in this process.
func runRoot(t *testing.T, root *cobra.Command, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	root.SetOut(&out)
	root.SetErr(&errOut)
	return execute(t.Context(), root, args), out.String(), errOut.String()
}

func TestErrorsArePrintedOnceWithTheirCode(t *testing.T) {
	for _, c := range []struct {
		err    error
		code   int
		stderr string
	}{
		{nil, 0, ""},
		{errors.New("job \x1b[2J\rx"), 1, "evalbroker: job \\x1b[2J\\rx\n"},
		{fmt.Errorf("a: %w", exitError{3, errors.New("b")}), 3, "evalbroker: a: b\n"},
		{exitError{code: 4}, 4, ""},
		{usageError("no"), 2, "evalbroker: no\nRun 'evalbroker try --help' for usage.\n"},
	} {
		root := rootCommand()
		root.AddCommand(&cobra.Command{Use: "try", RunE: func(*cobra.Command, []string) error { return c.err }})
		if code, stdout, stderr := runRoot(t, root, "try"); code != c.code || stdout != "" || stderr != c.stderr {
			t.Errorf("%v: got %d, %q, %q", c.err, code, stdout, stderr)
		}
	}
}

func TestWrongCommandLinesExitTwo(t *testing.T) {
	for _, args := range [][]string{
		{"verison"}, {"--nothing"}, {"version", "extra"}, {"config", "chekc"}, {"config", "check", "-c"},
		{"config", "check", "-c", ""}, {"keygen"}, {"keygen", "keys/"}, {"completion", "tcsh"},
	} {
		if code, stdout, stderr := runRoot(t, rootCommand(), args...); code != 2 || stdout != "" || !strings.Contains(stderr, "--help") {
			t.Errorf("%q: got %d, %q, %q", args, code, stdout, stderr)
		}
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
