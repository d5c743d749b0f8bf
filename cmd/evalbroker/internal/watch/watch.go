// Package watch is the watch command, which prints what the broker's events port publishes.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/connect"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/monitor"
)

type watchFlags struct {
	connect                         connect.Flags
	clients                         []string
	timeout                         time.Duration
	json, jobs, workers, heartbeats bool
}

// Command returns the watch command.
func Command() *cobra.Command {
	var f watchFlags
	cmd := &cobra.Command{
		Use:     "watch [ID]",
		Short:   "Print the events of one job, or of all jobs and workers",
		GroupID: cli.GroupJobs,
		Long: `Print events as they happen, until interrupted.

With an ID, watch ends when that job does, and exits with 1 unless it succeeded.
Events are not stored, so it also asks the clients port, which knows the outcome
of a job that has finished already. With --events, that needs --broker too.`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	f.connect.Register(cmd, connect.EventsPort)
	connect.ClientsPort.Register(cmd, &f.clients)
	flags := cmd.Flags()
	flags.DurationVar(&f.timeout, "connect-timeout", connect.DefaultTimeout, "how long to try for the first connection; 0 is for ever")
	flags.BoolVar(&f.json, "json", false, "print each event as a line of JSON")
	flags.BoolVar(&f.jobs, "jobs", false, "show the events of jobs, and not those of workers")
	flags.BoolVar(&f.workers, "workers", false, "show the events of workers, and of no job but ID")
	flags.BoolVar(&f.heartbeats, "heartbeats", false, "show the fleet's heartbeats too")
	return cmd
}

func (f *watchFlags) run(cmd *cobra.Command, args []string) error {
	if slices.Contains(args, "") {
		return cli.UsageError("the job ID is empty")
	}
	m, err := f.subscribe(cmd, f.topics(args))
	if err != nil {
		return err
	}
	defer m.Close()
	if len(args) == 1 {
		return f.followJob(cmd, m, args[0])
	}
	_, err = f.printUntil(cmd.Context(), cmd.OutOrStdout(), m, func(protocol.Event) bool { return false })
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (f *watchFlags) printUntil(ctx context.Context, out io.Writer, m *monitor.Monitor, last func(protocol.Event) bool) (protocol.Event, error) {
	for {
		event, err := m.Next(ctx)
		if err == nil && (event.Type != protocol.WorkerHeartbeat || f.heartbeats) {
			err = f.print(out, event)
		}
		if err != nil || last(event) {
			return event, err
		}
	}
}

func (f *watchFlags) topics(args []string) (topics []monitor.Topic) {
	everything := len(args) == 0 && !f.jobs && !f.workers
	if len(args) == 1 {
		topics = append(topics, monitor.Job(args[0]))
	} else if everything || f.jobs {
		topics = append(topics, monitor.AllJobs)
	}
	if everything || f.workers || f.heartbeats {
		topics = append(topics, monitor.AllWorkers)
	}
	return topics
}

func (f *watchFlags) subscribe(cmd *cobra.Command, topics []monitor.Topic) (*monitor.Monitor, error) {
	addresses, curve, err := f.connect.Resolve()
	if err != nil {
		return nil, cli.Exit(cli.ExitUsage, err)
	}
	ctx := cmd.Context()
	if f.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.timeout)
		defer cancel()
	}
	m, err := monitor.Subscribe(ctx, monitor.Config{Brokers: addresses, Curve: curve, Unreachable: connect.OutageNotice(cmd)}, topics...)
	if err != nil && ctx.Err() == nil {
		return nil, cli.Exit(cli.ExitUsage, err)
	}
	return m, err
}

func (f *watchFlags) print(out io.Writer, e protocol.Event) error {
	if f.json {
		return terminal.PrintJSON(out, e)
	}
	_, err := fmt.Fprintln(out, Line(e))
	return err
}

// Line returns an event as watch prints it: the time, and what happened.
func Line(e protocol.Event) string { return e.Time.Local().Format("15:04:05.000") + " " + describe(e) }

func describe(e protocol.Event) string {
	var words []string
	switch {
	case e.Job != "":
		words = []string{"job", e.Job, string(e.Type)}
		if e.State != "" {
			words[2] = string(e.State)
		}
		words = append(words, e.Step...)
		if e.Worker != "" {
			words = append(words, "on", e.Worker)
		}
	case e.Type == protocol.WorkerHeartbeat:
		running := 0
		for _, w := range e.Workers {
			running += w.Running
		}
		words = []string{fmt.Sprintf("heartbeat workers=%d running=%d", len(e.Workers), running)}
	default:
		words = []string{"worker", e.Worker, string(e.Type)}
	}
	for _, name := range slices.Sorted(maps.Keys(e.Resources)) {
		words = append(words, name+"="+e.Resources[name].String())
	}
	return terminal.Clean(strings.TrimSuffix(strings.Join(words, " ")+": "+e.Message, ": "))
}
