package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	zmq "github.com/pebbe/zmq4"
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
)

func keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen NAME",
		Short: "Make a CURVE key pair",
		Long: `Keygen writes a new secret key to NAME.key, which only its owner can read, and
the public key to NAME.pub. Each file holds one Z85 key on one line. It prints
the public key, and never replaces a file.`,
		Example: "  evalbroker keygen /etc/evalbroker/broker\n  evalbroker keygen worker1 >> workers.keys",
		GroupID: cli.GroupSetup,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimSuffix(args[0], ".key")
			if name == "" || os.IsPathSeparator(name[len(name)-1]) {
				return cli.UsageError("%q has no file name; add one, such as broker", args[0])
			}
			public, err := writeKeyPair(name)
			if err != nil {
				return err
			}
			cmd.PrintErrf("Wrote %[1]s.key (keep it secret) and %[1]s.pub.\n", terminal.Clean(name))
			_, err = fmt.Fprintln(cmd.OutOrStdout(), public)
			return err
		},
	}
}

// writeKeyPair leaves both files or neither.
func writeKeyPair(name string) (public string, err error) {
	public, secret, err := zmq.NewCurveKeypair()
	if err != nil {
		return "", fmt.Errorf("this libzmq cannot make CURVE keys: %w", err)
	}
	if err := createKeyFile(name+".key", secret, 0o600); err != nil {
		return "", err
	}
	if err := createKeyFile(name+".pub", public, 0o644); err != nil {
		return "", errors.Join(err, os.Remove(name+".key"))
	}
	return public, nil
}

func createKeyFile(path, key string, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it, or choose another name", path)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, key)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
