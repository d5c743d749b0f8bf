package main

import (
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/client"
)

const defaultConnectTimeout = 10 * time.Second

// clientFlags say how a command reaches the broker's clients port.
type clientFlags struct {
	connect  connectFlags
	timeout  time.Duration
	detached bool
}

func (f *clientFlags) register(cmd *cobra.Command) {
	f.connect.register(cmd, clientsPort)
	timeout := defaultConnectTimeout
	if os.Getenv("EVALBROKER_JOB_ID") != "" {
		timeout = 0 // A broker's restart must not fail the job that this runs in.
	}
	cmd.Flags().DurationVar(&f.timeout, "connect-timeout", timeout,
		"how long to try for the first connection; 0, the default inside a job, is for ever")
}

func (f *clientFlags) open(cmd *cobra.Command) (*client.Client, error) {
	addresses, curve, err := f.connect.resolve()
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	c, err := client.New(client.Config{
		Brokers: addresses, Curve: curve, ConnectTimeout: f.timeout, Detached: f.detached, Unreachable: outageNotice(cmd),
	})
	if err != nil {
		return nil, exitError{exitUsage, err}
	}
	return c, nil
}

// outageNotice tells the user why nothing happens, once for each outage.
func outageNotice(cmd *cobra.Command) func(error) {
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
