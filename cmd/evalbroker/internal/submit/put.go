package submit

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/connect"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
)

func putCommand() *cobra.Command {
	var f connect.ClientFlags
	cmd := &cobra.Command{
		Use:     "put PATH",
		Short:   "Upload a file or a folder for jobs, and print its checksum",
		GroupID: cli.GroupJobs,
		Long: `Upload a file or a folder to the broker, and print sha256:HEX. The PATH - is
standard input. Content that the broker has already is not sent again.

Jobs name it with --file NAME=sha256:HEX or --stdin sha256:HEX. The broker deletes
it after a while unless a job refers to it.`,
		Example: `  data=$(evalbroker put data/)
  evalbroker submit --file "data=$data" -- score data`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if _, err := newLocalFiles().add(path); err != nil {
				return cli.Exit(cli.ExitUsage, err)
			}
			c, err := f.Open(cmd)
			if err != nil {
				return err
			}
			defer c.Close()
			var sum string
			if path == "-" {
				sum, err = putUntilDone(cmd.Context(), c, cmd.InOrStdin())
			} else {
				bar := terminal.NewProgress(cmd.ErrOrStderr(), "uploading", 1)
				sum, err = c.Put(cmd.Context(), path)
				bar.Close()
			}
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), protocol.SumPrefix+sum)
			return err
		},
	}
	f.Register(cmd)
	return cmd
}
