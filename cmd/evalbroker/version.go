package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	zmq "github.com/pebbe/zmq4"
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
)

// version is set by the linker where the build has no Git history to read.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of evalbroker, libzmq and Go",
		GroupID: cli.GroupSetup,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			major, minor, patch := zmq.Version()
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "evalbroker %s (libzmq %d.%d.%d, %s, %s/%s)\n",
				buildVersion(), major, minor, patch, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
