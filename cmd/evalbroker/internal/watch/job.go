package watch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/connect"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
	"github.com/evalbroker/evalbroker/protocol/monitor"
)

const (
	eventsLag    = time.Second // how long a job's last events may trail its outcome
	askingPeriod = time.Second // how often to ask about an ID that the broker does not know
)

// A jobInquiry asks the clients port for an outcome whose event the watcher may
// have missed, before it subscribed or while it reconnected.
type jobInquiry struct {
	cmd      *cobra.Command
	id       string
	absent   atomic.Bool // the job is not known to have been live when the watch began
	rejected atomic.Bool // a submission with the ID has been rejected since then
	outcome  protocol.Outcome
}

// followJob prints the events of one job until it ends.
func (f *watchFlags) followJob(cmd *cobra.Command, m *monitor.Monitor, id string) error {
	c, err := f.openClient(cmd)
	if err != nil {
		return cli.Exit(cli.ExitUsage, err)
	}
	ctx, stop := context.WithCancel(cmd.Context())
	inquiry := &jobInquiry{cmd: cmd, id: id}
	var asking sync.WaitGroup
	inquiry.absent.Store(c == nil)
	if c != nil {
		defer c.Close()
		asking.Go(func() { inquiry.ask(ctx, c, stop) })
	}
	live := false
	last, err := f.printUntil(ctx, cmd.OutOrStdout(), m, func(e protocol.Event) bool {
		if e.Type == protocol.JobRejected { // If the job is live, what was rejected is a second job with its ID.
			inquiry.rejected.Store(true)
			return !live && inquiry.absent.Load()
		}
		// The broker also publishes progress for a rejected job, so that is no sign of a live one.
		live = live || e.Job != "" && (e.Type != protocol.JobProgress || !inquiry.rejected.Load())
		return e.Type == protocol.JobFinished
	})
	stop()
	asking.Wait()
	if o := inquiry.outcome; errors.Is(err, context.Canceled) {
		if o.State == "" {
			return fmt.Errorf("interrupted before job %s ended", id)
		}
		if o.State == protocol.Unknown {
			return cli.Exit(cli.ExitFailure, nil) // its rejection is printed
		}
		last = protocol.Event{Type: protocol.JobFinished, Time: time.Now().UTC(), Job: id, State: o.State, Message: o.Message}
		err = f.print(cmd.OutOrStdout(), last)
	}
	if err == nil && last.State != protocol.Succeeded {
		return cli.Exit(cli.ExitFailure, nil)
	}
	return err
}

// openClient returns nil if only the events port is named, since the default
// clients port may then be another broker's.
func (f *watchFlags) openClient(cmd *cobra.Command) (*client.Client, error) {
	if connect.EventsPort.Given(cmd) && !connect.ClientsPort.Given(cmd) {
		return nil, nil
	}
	clients := f.connect
	clients.Addresses = f.clients
	addresses, curve, err := clients.Resolve()
	if err != nil {
		return nil, err
	}
	return client.New(client.Config{Brokers: addresses, Curve: curve, ConnectTimeout: f.timeout, Detached: true})
}

// ask waits for the outcome, leaves time for the job's last events, and then calls ended.
func (q *jobInquiry) ask(ctx context.Context, c *client.Client, ended func()) {
	for ctx.Err() == nil {
		outcome, err := c.Wait(ctx, q.id)
		switch {
		case ctx.Err() != nil:
		case err != nil:
			q.giveNotice("cannot tell whether the job has finished already: " + err.Error())
			return
		case outcome.State == protocol.Unknown:
			q.giveNotice("waiting for the job: " + outcome.Message)
			if q.rejected.Load() {
				q.outcome = outcome // the rejection came before the first answer
				ended()
			}
			rest(ctx, askingPeriod)
		default:
			q.outcome = outcome
			rest(ctx, eventsLag)
			ended()
		}
	}
}

func (q *jobInquiry) giveNotice(text string) {
	if !q.absent.Swap(true) {
		q.cmd.PrintErrln("evalbroker:", terminal.Clean(text))
	}
}

func rest(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
