package submit

import (
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/connect"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
)

func fetchCommand() *cobra.Command {
	var f connect.ClientFlags
	cmd := &cobra.Command{
		Use:     "fetch ID DIR",
		Short:   "Download the files that a job left",
		GroupID: cli.GroupJobs,
		Long: `Download what a job wrote under $EVALBROKER_OUTPUT, from a worker that holds it.

DIR is created if need be. Nothing in it is overwritten, and nothing appears there
until the checksum is verified.`,
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" || args[1] == "" {
				return cli.UsageError("neither ID nor DIR may be empty")
			}
			c, err := f.Open(cmd)
			if err != nil {
				return err
			}
			defer c.Close()
			var bar *terminal.Progress
			shown := 0
			err = c.Fetch(cmd.Context(), args[0], args[1], func(done, total int64) {
				if bar == nil {
					bar = terminal.NewProgress(cmd.ErrOrStderr(), "fetching KiB", int(total>>10)+1)
				}
				bar.Add(int(done>>10) - shown)
				shown = int(done >> 10)
			})
			if bar != nil {
				bar.Close()
			}
			return err
		},
	}
	f.Register(cmd)
	return cmd
}
