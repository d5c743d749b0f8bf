package operator

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var workerListing = listing[api.Worker]{
	"workers", []string{"NAME", "STATE", "JOBS", "HWGROUP", "RESOURCES", "LAST SEEN", "ADDRESS", "NOTE"},
	func(w api.Worker) []any {
		seen := "-"
		if !w.SeenAt.IsZero() {
			seen = roughly(time.Since(w.SeenAt)) + " ago"
		}
		note := orDash(w.Reason)
		if q := w.Quarantine; q != nil && !w.Drained {
			note = fmt.Sprintf("failed %s: %s", counted(q.Failures, "attempt"), inCell(q.Error))
		}
		if w.SoleOutputs > 0 {
			note = handover(w)
		}
		return []any{w.Name, w.State, slotUse(w), orDash(w.HWGroup), orDash(strings.Join(resourceUse(w), " ")), seen, orDash(w.Address), note}
	},
}

func handover(w api.Worker) string {
	if w.NoHandover != "" {
		return "cannot hand over " + counted(w.SoleOutputs, "output") + ": " + w.NoHandover
	}
	return "handing over " + counted(w.SoleOutputs, "output")
}

func slotUse(w api.Worker) string {
	if w.Slots == 0 {
		return fmt.Sprintf("%d/?", len(w.Running))
	}
	return fmt.Sprintf("%d/%d", len(w.Running), w.Slots)
}

func resourceUse(w api.Worker) []string {
	return sortedPairs(w.Resources, func(name string, total protocol.Amount) string {
		return fmt.Sprintf("%s=%v/%v", name, w.Used[name], total)
	})
}

func workersCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workers [NAME]", Short: "List workers, the departed too, or show one", Args: cobra.MaximumNArgs(1)}
	var state api.WorkerState
	choiceFlag(cmd, &state, "state", "list only workers in this `state`", workerStateNames...)
	return operate(cmd, completeWorkers, func(ctx context.Context, o *operator, args []string) error {
		if len(args) == 0 {
			return workerListing.print(o, o.client.Workers(ctx, state), 0)
		}
		if state != "" {
			return cli.UsageError("give either a worker's name or --state")
		}
		workers, err := o.client.WorkersNamed(ctx, args[0])
		if err != nil || o.json {
			return workerListing.print(o, listed(workers, err), 0)
		}
		s := newSheet(o.out)
		for i, w := range workers {
			if i > 0 {
				s.Row()
			}
			describeWorker(s, w)
		}
		return s.Flush()
	})
}

func describeWorker(s sheet, w api.Worker) {
	s.field("Name", w.Name)
	s.field("State", string(w.State))
	s.field("Reason", w.Reason)
	if q := w.Quarantine; q != nil {
		s.field("Quarantined", moment(q.Since))
		s.field("Failed in a row", counted(q.Failures, "attempt"))
		s.field("Last error", strings.Split(q.Error, "\n")...)
		s.field("Succeeded elsewhere", q.Jobs...)
	}
	s.field("Until", moment(w.Until))
	s.field("Protocol", w.Protocol)
	s.field("Address", w.Address)
	s.field("Features", strings.Join(w.Features, ", "))
	s.field("Hardware group", w.HWGroup)
	s.field("Headers", w.Headers...)
	s.field("Slots", slotUse(w))
	s.field("Running", w.Running...)
	if w.SoleOutputs > 0 {
		s.field("To hand over", counted(w.SoleOutputs, "output"))
		s.field("Cannot, because", w.NoHandover)
	}
	s.field("Resources", resourceUse(w)...)
	if w.Load > 0 {
		s.field("Load", fmt.Sprintf("%.2f", w.Load))
	}
	s.field("Reservations", w.Reservations...)
	s.field("Joined", moment(w.JoinedAt))
	s.field("Last seen", moment(w.SeenAt))
	s.field("Departed", moment(w.DepartedAt))
}

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "drain NAME",
		Short:   "Let a worker finish its jobs, and give it no more",
		Long:    "Drain the workers with a name. The drain outlasts their restarts and the broker's, until resume NAME.",
		Example: "  evalbroker drain lab-3 --wait --timeout 10m && ssh lab-3 reboot",
		Args:    cobra.ExactArgs(1),
	}
	wait := cmd.Flags().Bool("wait", false, "return only when the worker runs no job, and has handed over the outputs that only it holds")
	return operate(cmd, completeWorkers, func(ctx context.Context, o *operator, args []string) error {
		workers, err := o.client.DrainWorkers(ctx, args[0])
		if err == nil && *wait {
			workers, err = o.awaitDrained(ctx, args[0])
		}
		return workerListing.print(o, listed(workers, err), 0)
	})
}

// awaitDrained returns no error only when the workers with a name are safe to stop, since a
// script will switch the machine off next.
func (o *operator) awaitDrained(ctx context.Context, name string) ([]api.Worker, error) {
	poll := time.NewTicker(200 * time.Millisecond)
	defer poll.Stop()
	for said := ""; ; {
		workers, obstacle, err := drainObstacle(ctx, o.client, name)
		if err != nil && ctx.Err() != nil && said != "" {
			return nil, fmt.Errorf("%s stays draining, and %s", name, said)
		}
		if err != nil || obstacle == "" {
			return workers, err
		}
		if obstacle != said {
			o.notice("waiting: %s %s", name, obstacle)
			said = obstacle
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
		}
	}
}

// drainObstacle says why the workers with a name cannot be stopped yet, or nothing if they can.
func drainObstacle(ctx context.Context, c *api.Client, name string) (workers []api.Worker, obstacle string, err error) {
	busy, err := hasRunningJob(ctx, c, name)
	if err != nil {
		return nil, "", err
	}
	if workers, err = c.WorkersNamed(ctx, name); err != nil {
		return nil, "", err
	}
	outputs, hopeless := 0, ""
	for _, w := range workers {
		if !w.Drained {
			return nil, "", cli.Exit(exitConflict, fmt.Errorf("%s was resumed before it had drained", name))
		}
		busy = busy || len(w.Running) > 0 // A ReCodEx worker goes on with a cancelled job.
		outputs += w.SoleOutputs
		if w.NoHandover != "" {
			hopeless = handover(w)
		}
	}
	switch {
	case busy:
		obstacle = "still runs a job"
	case hopeless != "":
		return nil, "", cli.Exit(exitConflict, fmt.Errorf("%s runs no job, but %s. Jobs that need its outputs must wait while it is stopped", name, hopeless))
	case outputs > 0:
		obstacle = "has yet to hand over " + counted(outputs, "output") + " that only it holds (its log says why if an upload fails)"
	}
	return workers, obstacle, nil
}

// hasRunningJob also finds the job of a worker that has not reconnected since the broker's restart.
func hasRunningJob(ctx context.Context, c *api.Client, worker string) (bool, error) {
	for job, err := range c.Jobs(ctx, api.Filter{State: protocol.Running, Worker: worker}) {
		if err != nil || job.Worker == worker {
			return true, err
		}
	}
	return false, nil
}

func resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume [NAME]",
		Short: "Undo pause, or lift a worker's drain or quarantine",
		Args:  cobra.MaximumNArgs(1),
	}
	return operate(cmd, completeWorkers, func(ctx context.Context, o *operator, args []string) error {
		if len(args) == 0 {
			return setSwitch((*api.Client).Resume)(ctx, o, nil)
		}
		workers, err := o.client.ResumeWorkers(ctx, args[0])
		if err == nil && len(workers) == 0 && !o.json {
			return o.say(nil, "%s is not connected, and takes jobs when it is", args[0])
		}
		return workerListing.print(o, listed(workers, err), 0)
	})
}
