package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/demo"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/operator"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/setup"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/submit"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/watch"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/work"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "evalbroker",
		Short:   "A durable ZeroMQ job broker that speaks the ReCodEx protocol",
		Version: buildVersion(),
	}
	commands := slices.Concat(
		[]*cobra.Command{serveCommand(), versionCommand(), work.Command(), watch.Command(), demo.Command()},
		submit.Commands(), operator.Commands(), setup.Commands(),
	)
	return serving(cli.NewRoot(root, commands...))
}
