package operator

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/protocol/api"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show the broker's state in numbers"}
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		v, err := o.client.Overview(ctx)
		if err != nil {
			return err
		}
		if o.json {
			return o.printJSON(v)
		}
		s := newSheet(o.out)
		s.field("State", brokerCondition(v))
		s.field("Store error", v.StoreError)
		s.field("Report error", v.ReportError)
		s.field("Queued", fmt.Sprintf("%d (%s)", v.Queued, humanize.IBytes(uint64(v.QueuedBytes))))
		if v.OldestSeconds > 0 {
			s.field("Longest wait", roughSeconds(v.OldestSeconds))
		}
		s.field("Running", strconv.Itoa(v.Running))
		s.field("Workers", fleetSummary(v.Workers))
		s.field("Reports", fmt.Sprintf("%d undelivered, %d parked", v.Reports, v.Parked))
		s.field("Reservations", strconv.Itoa(v.Reservations))
		s.field("Leading since", moment(v.StartedAt))
		t := v.Totals
		s.field("Submissions", fmt.Sprintf("%d accepted, %d rejected since then", t.Accepted, t.Rejected))
		s.field("Outcomes", fmt.Sprintf("%d succeeded, %d failed, %d cancelled since then", t.Succeeded, t.Failed, t.Cancelled))
		s.field("Retries", fmt.Sprintf("%d since then", t.Retries))
		return s.Flush()
	})
}

func brokerCondition(v api.Overview) string {
	intake, dispatch := "accepting jobs", "dispatching"
	if v.Frozen {
		intake = "frozen (rejecting jobs)"
	}
	if v.Paused {
		dispatch = "paused (dispatching none)"
	}
	if v.StoreError != "" {
		intake, dispatch = "rejecting jobs", dispatch+"; the store is failing"
	}
	if v.FrontendDown {
		dispatch += "; the frontend is down"
	}
	return intake + ", " + dispatch
}

var workerStateNames = []string{"idle", "busy", "draining", "quarantined", "away", "dead", "left"}

func fleetSummary(counts map[api.WorkerState]int) string {
	var parts []string
	for _, state := range workerStateNames {
		if n := counts[api.WorkerState(state)]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	if parts == nil {
		return "none"
	}
	return strings.Join(parts, ", ")
}

func classesCommand() *cobra.Command {
	classes := listing[api.Class]{"classes", []string{"CLASS", "QUEUED", "RUNNING", "WORKERS", "TYPICAL RUN"}, func(c api.Class) []any {
		typical := "-"
		if c.TypicalSeconds > 0 {
			typical = roughSeconds(c.TypicalSeconds)
		}
		workers := strconv.Itoa(c.Workers)
		if c.Available < c.Workers {
			workers = fmt.Sprintf("%d of %d", c.Available, c.Workers)
		}
		return []any{orDash(c.Class), c.Queued, c.Running, workers, typical}
	}}
	cmd := &cobra.Command{Use: "classes", Short: "List the longest queues by the headers that their jobs ask for"}
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		return classes.print(o, listed(o.client.Classes(ctx)), 0)
	})
}

func tenantsCommand() *cobra.Command {
	capped := func(n, most int) string {
		if most == 0 {
			return strconv.Itoa(n)
		}
		return fmt.Sprintf("%d/%d", n, most)
	}
	tenants := listing[api.Tenant]{"tenants", []string{"TENANT", "WEIGHT", "QUEUED", "RUNNING", "WORKER TIME"}, func(t api.Tenant) []any {
		return []any{orDash(t.Name), t.Weight, capped(t.Queued, t.MaxQueued), capped(t.Running, t.MaxRunning), roughSeconds(t.UsedSeconds)}
	}}
	cmd := &cobra.Command{Use: "tenants", Short: "List the longest queues by tenant"}
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		return tenants.print(o, listed(o.client.Tenants(ctx)), 0)
	})
}

// setSwitch is an operation that pauses or freezes the broker, or undoes that.
func setSwitch(set func(*api.Client, context.Context) (api.Overview, error)) operation {
	return func(ctx context.Context, o *operator, _ []string) error {
		v, err := set(o.client, ctx)
		if err != nil {
			return err
		}
		return o.say(v, "%s", brokerCondition(v))
	}
}

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "pause", Short: "Accept jobs but dispatch none, until resume"}
	return operate(cmd, nil, setSwitch((*api.Client).Pause))
}

func freezeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "freeze", Short: "Reject new jobs but run the queued ones, until unfreeze"}
	return operate(cmd, nil, setSwitch((*api.Client).Freeze))
}

func unfreezeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "unfreeze", Short: "Accept new jobs again"}
	return operate(cmd, nil, setSwitch((*api.Client).Unfreeze))
}
