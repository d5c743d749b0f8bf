// Package demo is the demo command, which runs a broker and workers as processes of this
// binary. It uses them only through their ports, as any client would.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/watch"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
	"github.com/evalbroker/evalbroker/protocol/monitor"
)

// Command returns the demo command.
func Command() *cobra.Command {
	var serve bool
	var port uint16
	cmd := &cobra.Command{
		Use:     "demo",
		Short:   "Run a broker and workers on this machine, and kill a worker in mid-job",
		GroupID: cli.GroupRun,
		Long: `Start a broker and workers as real processes, on free loopback ports and a temporary
store. Run some jobs, kill a worker in the middle of one, check every outcome, and
clean up.

With --serve, keep a busy fleet running behind the dashboard until interrupted.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, cancel := context.WithCancelCause(cmd.Context())
			defer cancel(nil)
			fleet, err := newFleet(cancel)
			if err != nil {
				return err
			}
			if err = fleet.startBroker(ctx, port); err == nil && serve {
				err = serveDemo(ctx, fleet, cmd.OutOrStdout())
			} else if err == nil {
				err = runTour(ctx, fleet, cmd.OutOrStdout())
			}
			switch {
			case cmd.Context().Err() != nil && serve:
				err = nil
			case ctx.Err() != nil:
				err = context.Cause(ctx)
			}
			return errors.Join(err, fleet.close())
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "keep running, with a dashboard to look at")
	cmd.Flags().Uint16Var(&port, "port", 0, "the dashboard's `port` (default a free one)")
	cmd.AddCommand(taskCommand())
	return cmd
}

// A tour shows the broker's events as it goes, and checks what it claims.
type tour struct {
	*localFleet
	out    io.Writer
	events *monitor.Monitor
}

// A tourCase is a job, and the outcome that it must have.
type tourCase struct {
	job   client.Job
	state protocol.State
	by    string // what its result must end in
}

func runTour(ctx context.Context, fleet *localFleet, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	d := tour{localFleet: fleet, out: out}
	if d.events, err = monitor.Subscribe(ctx, monitor.Config{Brokers: []string{fleet.events}}); err != nil {
		return err
	}
	defer d.events.Close()
	for _, step := range []func(context.Context) error{d.assemble, d.match, d.refuse, d.survive} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	d.say("Every outcome is as it should be. `evalbroker demo --serve` shows the dashboard.")
	return nil
}

func (d tour) assemble(ctx context.Context) error {
	d.say("A broker takes jobs at %s. Three worker processes join it.", d.clients)
	err := errors.Join(d.startWorker("c-1", "--header", "env=c"), d.startWorker("c-2", "--header", "env=c"),
		d.startWorker("python-1", "--header", "env=python"))
	if err != nil {
		return err
	}
	_, err = d.showUntil(ctx, func(e protocol.Event) bool { return len(e.Workers) == 3 })
	return err
}

func (d tour) match(ctx context.Context) error {
	d.say("Each job goes to a worker with its headers. One fails by its own fault, which is final.")
	cases := []tourCase{
		{newJob("hello.py", "python", taskGrade, 100*time.Millisecond), protocol.Succeeded, "python-1"},
		{newJob("sort.c", "c", taskGrade, 100*time.Millisecond), protocol.Succeeded, ""},
		{newJob("crash.c", "c", taskFail, 100*time.Millisecond), protocol.Failed, ""},
	}
	for _, c := range cases {
		if _, err := d.client.Submit(ctx, c.job); err != nil {
			return err
		}
	}
	return d.check(ctx, cases...)
}

func (d tour) refuse(ctx context.Context) error {
	d.say("A job that no worker could run is rejected at once.")
	_, err := d.client.Submit(ctx, newJob("payroll.cbl", "cobol", taskGrade, 0))
	rejection, rejected := errors.AsType[*client.RejectedError](err)
	if !rejected {
		return errors.Join(errors.New("the COBOL job was not rejected"), err)
	}
	fmt.Fprintln(d.out, "  "+rejection.Error())
	return nil
}

func (d tour) survive(ctx context.Context) error {
	d.say("Now a long job starts.")
	// The job cannot end before the gate exists, however slow this process is.
	gate := filepath.Join(d.dir, "gate")
	job := newJob("exam.c", "c", taskGrade, 600*time.Millisecond)
	job.Payload = append(job.Payload, gate)
	if _, err := d.client.Submit(ctx, job); err != nil {
		return err
	}
	started, err := d.showUntil(ctx, func(e protocol.Event) bool { return e.Job == job.ID && e.Type == protocol.JobStarted })
	if err != nil {
		return err
	}
	if _, err := d.showUntil(ctx, func(e protocol.Event) bool { return e.Job == job.ID && len(e.Step) > 1 }); err != nil {
		return err
	}
	d.say("kill -9 %s, in the middle of %s. The broker misses its pings, and moves the job.", started.Worker, job.ID)
	d.kill(started.Worker)
	if err := os.WriteFile(gate, nil, 0o600); err != nil {
		return err
	}
	survivor := map[string]string{"c-1": "c-2", "c-2": "c-1"}[started.Worker]
	return d.check(ctx, tourCase{job, protocol.Succeeded, survivor})
}

// check shows the events until the jobs have finished, and then asks for their outcomes.
func (d tour) check(ctx context.Context, cases ...tourCase) error {
	for range cases {
		if _, err := d.showUntil(ctx, func(e protocol.Event) bool { return e.Type == protocol.JobFinished }); err != nil {
			return err
		}
	}
	for _, c := range cases {
		outcome, err := d.client.Wait(ctx, c.job.ID)
		if err != nil {
			return err
		}
		result := strings.TrimSpace(outcome.Result)
		if outcome.State != c.state || !strings.HasSuffix(result, c.by) {
			return fmt.Errorf("job %s: got %s with the result %q, want %s on %q", c.job.ID, outcome.State, result, c.state, c.by)
		}
		fmt.Fprintf(d.out, "  checked: %s %s, %q\n", c.job.ID, outcome.State, result)
	}
	return nil
}

func (d tour) showUntil(ctx context.Context, wanted func(protocol.Event) bool) (protocol.Event, error) {
	for {
		e, err := d.events.Next(ctx)
		if err != nil {
			return e, fmt.Errorf("waiting for the broker's events: %w", err)
		}
		minor := e.Type == protocol.WorkerHeartbeat || e.Type == protocol.JobRejected ||
			e.Type == protocol.JobProgress && (e.Job != "exam.c" || len(e.Step) == 1)
		if !minor {
			fmt.Fprintln(d.out, " ", watch.Line(e))
		}
		if wanted(e) {
			return e, nil
		}
	}
}

func (d tour) say(format string, args ...any) { fmt.Fprintf(d.out, "\n"+format+"\n", args...) }
