// Evalbroker is a ZeroMQ job broker, with the commands that submit jobs to it,
// run them, and operate it. Run evalbroker --help for the list.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// The first signal asks a command to finish. A second one ends the process.
	context.AfterFunc(ctx, stop)
	go paceCollector(ctx)
	os.Exit(cli.Execute(ctx, rootCommand(), os.Args[1:]))
}
