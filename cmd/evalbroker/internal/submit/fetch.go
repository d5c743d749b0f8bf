package submit

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/batch"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/connect"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/operator"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func fetchCommand() *cobra.Command {
	var f connect.ClientFlags
	var name string
	var remote func(func(context.Context, *api.Client) error) error
	cmd := &cobra.Command{
		Use:     "fetch {ID | --batch NAME} DIR",
		Short:   "Download the files that a job or a batch left",
		GroupID: cli.GroupJobs,
		Long: `Download what a job wrote under $EVALBROKER_OUTPUT, from a worker that holds it.

DIR is created if need be. Nothing in it is overwritten, and nothing appears there
until the checksum is verified.

With --batch, each job that left files gets a folder in DIR: the job NAME/7 gets DIR/7.
A folder that is there already is left as it is. The batch is listed over HTTP (--url).`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flag("batch").Changed {
				return cobra.ExactArgs(1)(cmd, args)
			}
			return cobra.ExactArgs(2)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "") || len(args) == 1 && name == "" {
				return cli.UsageError("neither ID nor DIR may be empty")
			}
			c, err := f.Open(cmd)
			if err != nil {
				return err
			}
			defer c.Close()
			if name != "" {
				return remote(func(ctx context.Context, lister *api.Client) error {
					return batch.Fetch(ctx, lister, c, name, args[0], cmd.ErrOrStderr())
				})
			}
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
	remote = operator.Remote(cmd)
	cmd.Flags().StringVar(&name, "batch", "", "download the files of every job of this `batch`")
	return cmd
}
