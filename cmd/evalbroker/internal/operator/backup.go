package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent copy of a running broker's store",
		Long:  "Save a consistent copy of the store. FILE appears only when it is complete; - is standard output.",
		Args:  cobra.ExactArgs(1),
	}
	force := cmd.Flags().Bool("force", false, "replace FILE if it exists")
	return operate(cmd, nil, func(ctx context.Context, o *operator, args []string) error {
		path := args[0]
		if path == "-" {
			if terminal.Is(o.out) {
				return cli.UsageError("a backup is binary: redirect standard output, or name a file")
			}
			_, err := o.client.Backup(ctx, o.out)
			return err
		}
		if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
			return cli.UsageError("%s is not a regular file; name a new one, or - for standard output", path)
		} else if err == nil && !*force {
			return fmt.Errorf("%s exists; --force replaces it", path)
		}
		size, err := saveBackup(ctx, o.client, path)
		if err != nil {
			return err
		}
		return o.say(map[string]any{"file": path, "bytes": size}, "saved %s to %s", humanize.IBytes(uint64(size)), path)
	})
}

// saveBackup leaves path as it was unless the whole backup is on the disk.
func saveBackup(ctx context.Context, c *api.Client, path string) (int64, error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return 0, err
	}
	defer dir.Close()
	file, err := os.CreateTemp(dir.Name(), "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	size, err := c.Backup(ctx, file)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return 0, err
	}
	return size, dir.Sync()
}
