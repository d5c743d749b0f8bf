// Package setup holds the commands that need no running broker: config, store and keygen.
// It also has the --config flag, which serve shares.
package setup

import (
	"github.com/spf13/cobra"
)

// Commands returns config, store and keygen.
func Commands() []*cobra.Command {
	return []*cobra.Command{configCommand(), storeCommand(), keygenCommand()}
}
