package connect

import (
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// DefaultTimeout is how long a command tries for its first connection.
const DefaultTimeout = 10 * time.Second

// ClientFlags say how a command reaches the broker's clients port.
type ClientFlags struct {
	port     Flags
	timeout  time.Duration
	Detached bool // inside a job, submit as if outside it
}

// Register adds the flags to a command.
func (f *ClientFlags) Register(cmd *cobra.Command) {
	f.port.Register(cmd, ClientsPort)
	timeout := DefaultTimeout
	if os.Getenv("EVALBROKER_JOB_ID") != "" {
		timeout = 0 // A broker's restart must not fail the job that this runs in.
	}
	cmd.Flags().DurationVar(&f.timeout, "connect-timeout", timeout,
		"how long to try for the first connection; 0, the default inside a job, is for ever")
}

// Open returns a client, which the caller closes.
func (f *ClientFlags) Open(cmd *cobra.Command) (*client.Client, error) {
	addresses, curve, err := f.port.Resolve()
	if err != nil {
		return nil, cli.Exit(cli.ExitUsage, err)
	}
	c, err := client.New(client.Config{
		Brokers: addresses, Curve: curve, ConnectTimeout: f.timeout, Detached: f.Detached, Unreachable: OutageNotice(cmd),
	})
	if err != nil {
		return nil, cli.Exit(cli.ExitUsage, err)
	}
	return c, nil
}

// OutageNotice returns a function that says that the command is waiting for a broker. It
// prints once for each outage, however often it is called.
func OutageNotice(cmd *cobra.Command) func(error) {
	var mu sync.Mutex
	var last time.Time
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(last) > 30*time.Second {
			cmd.PrintErrln("evalbroker: waiting for a broker:", terminal.Clean(err.Error()))
		}
		last = time.Now()
	}
}
