package setup

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
)

// runCommand runs a command line in this process.
func runCommand(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	root := cli.NewRoot(&cobra.Command{Use: "evalbroker"}, Commands()...)
	root.SetOut(&out)
	root.SetErr(&errOut)
	return cli.Execute(t.Context(), root, args), out.String(), errOut.String()
}
