// Package cli holds what every command shares: the headings of the help, the exit codes,
// and the printing of errors. It knows no particular command.
package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
)

// The headings of the help, as values of [cobra.Command.GroupID].
const (
	GroupRun     = "run"
	GroupJobs    = "jobs"
	GroupOperate = "operate"
	GroupSetup   = "setup"
)

// NewRoot gives root the headings of the help and its subcommands, and leaves its errors for [Execute] to print.
func NewRoot(root *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.AddGroup(
		&cobra.Group{ID: GroupRun, Title: "Run:"},
		&cobra.Group{ID: GroupJobs, Title: "Submit and follow jobs:"},
		&cobra.Group{ID: GroupOperate, Title: "Operate a broker:"},
		&cobra.Group{ID: GroupSetup, Title: "Set up:"},
	)
	root.SetHelpCommandGroupID(GroupSetup)
	root.SetCompletionCommandGroupID(GroupSetup)
	root.AddCommand(commands...)
	return root
}

// Execute runs a command line, prints its error if any, and returns the exit code.
func Execute(ctx context.Context, root *cobra.Command, args []string) int {
	// Cobra's errors have no type, but all of them come before a command runs.
	code := ExitUsage
	root.InitDefaultCompletionCmd(args...)
	readNumbers(root)
	onRun(root, func() { code = ExitFailure })
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		code = exit.code
		if exit.err == nil {
			return code
		}
	}
	root.PrintErr("evalbroker: ")
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		root.PrintErrln(terminal.Clean(strings.ReplaceAll(line, "\t", "  ")))
	}
	if code == ExitUsage {
		root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

// onRun has every command call started before it runs. It also makes a command
// that only groups others refuse an unknown one, where cobra would exit 0.
func onRun(cmd *cobra.Command, started func()) {
	if cmd.HasParent() && !cmd.Runnable() {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started()
			return run(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onRun(child, started)
	}
}

// CutResult is what every command says about a result that the broker keeps only in part.
const CutResult = "only the start of the result is kept (limits.result_bytes); 'evalbroker logs ID' shows more, " +
	"and a job can leave large data in $EVALBROKER_OUTPUT for 'evalbroker fetch'"
