package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
)

// The headings of the help, as values of [cobra.Command.GroupID].
const (
	groupRun     = "run"
	groupJobs    = "jobs"
	groupOperate = "operate"
	groupSetup   = "setup"
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		serveCommand(),
		configCommand(),
		storeCommand(),
		keygenCommand(),
		demoCommand(),
		submitCommand(),
		watchCommand(),
		fetchCommand(),
		workerCommand(),
		versionCommand(),

		statusCommand(), classesCommand(), tenantsCommand(), eventsCommand(),
		jobsCommand(), jobCommand(), cancelCommand(), retryCommand(), priorityCommand(),
		workersCommand(), drainCommand(), resumeCommand(),
		pauseCommand(), freezeCommand(), unfreezeCommand(),
		reportsCommand(), replayCommand(), discardCommand(),
		reservationsCommand(), reserveCommand(), renewCommand(), releaseCommand(),
		backupCommand(),
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "evalbroker",
		Short:         "A durable ZeroMQ job broker that speaks the ReCodEx protocol",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddGroup(
		&cobra.Group{ID: groupRun, Title: "Run:"},
		&cobra.Group{ID: groupJobs, Title: "Submit and follow jobs:"},
		&cobra.Group{ID: groupOperate, Title: "Operate a broker:"},
		&cobra.Group{ID: groupSetup, Title: "Set up:"},
	)
	root.SetHelpCommandGroupID(groupSetup)
	root.SetCompletionCommandGroupID(groupSetup)
	root.AddCommand(commands()...)
	return serving(root)
}

// The exit codes that every command shares.
const (
	exitFailure = 1
	exitUsage   = 2
)

// An exitError ends the program with a code of its own. With no err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// usageError is for a command line that cobra takes but the command cannot.
func usageError(format string, args ...any) error {
	return exitError{code: exitUsage, err: fmt.Errorf(format, args...)}
}

// execute runs a command line, prints its error if any, and returns the exit code.
func execute(ctx context.Context, root *cobra.Command, args []string) int {
	// Cobra's errors have no type, but all of them come before a command runs.
	code := exitUsage
	root.InitDefaultCompletionCmd(args...)
	readDecimal(root)
	onRun(root, func() { code = exitFailure })
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		if code = exit.code; exit.err == nil {
			return code
		}
	}
	root.PrintErr("evalbroker: ")
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		root.PrintErrln(terminal.Clean(strings.ReplaceAll(line, "\t", "  ")))
	}
	if code == exitUsage {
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
