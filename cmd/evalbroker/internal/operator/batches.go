package operator

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/batch"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var batchListing = listing[api.Batch]{
	"batches", []string{"BATCH", "AGE", "TOTAL", "QUEUED", "RUNNING", "SUCCEEDED", "FAILED", "CANCELLED", "FORGOTTEN", "LEFT"},
	func(b api.Batch) []any {
		return []any{b.Name, roughly(time.Since(b.SubmittedAt)), b.Total, b.Queued, b.Running, b.Succeeded, b.Failed, b.Cancelled, b.Forgotten, orDash(timeLeft(b))}
	},
}

func timeLeft(b api.Batch) string {
	if b.SecondsLeft == 0 {
		return ""
	}
	return roughSeconds(b.SecondsLeft)
}

func batchesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "batches", Short: "List batches, those with live jobs first"}
	limit := cmd.Flags().Uint("limit", 100, "show at most this many; 0 shows all")
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		return batchListing.print(o, o.client.Batches(ctx), int(*limit))
	})
}

func completeBatches(ctx context.Context, c *api.Client, _ string) iter.Seq[string] {
	return namesOf(c.Batches(ctx), func(b api.Batch) string { return b.Name })
}

func batchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "batch NAME",
		Short: "Show a batch's progress, or wait for its end",
		Long: `Show a batch's counts, and its failures grouped by their message.

With --wait, follow it until no job is queued or running, also through a restart of the
broker. The exit code is then 1 if any job failed or was cancelled. Interrupting the wait
leaves the jobs running.`,
		Example: "  evalbroker batch sweep --wait && evalbroker results --batch sweep --csv > sweep.csv",
		Args:    cobra.ExactArgs(1),
	}
	wait := cmd.Flags().Bool("wait", false, "wait until every job has an outcome")
	return operate(cmd, completeBatches, func(ctx context.Context, o *operator, args []string) (err error) {
		var b api.Batch
		if *wait {
			b, err = batch.Follow(ctx, o.client, args[0], o.errOut)
		} else {
			b, err = o.client.Batch(ctx, args[0])
		}
		if err == nil {
			err = printBatch(ctx, o, b)
		}
		if err == nil && *wait && b.Succeeded < b.Total {
			return cli.Exit(cli.ExitFailure, nil)
		}
		return err
	})
}

func printBatch(ctx context.Context, o *operator, b api.Batch) error {
	if o.json {
		return o.printJSON(b)
	}
	s := newSheet(o.out)
	s.field("Batch", b.Name)
	s.field("Tenant", b.Tenant)
	s.field("Jobs", fmt.Sprintf("%d: %s", b.Total, batch.Progress(b)))
	if b.Forgotten > 0 {
		s.field("Forgotten", strconv.Itoa(b.Forgotten)+" of them, whose records the history no longer has")
	}
	s.field("Submitted", moment(b.SubmittedAt))
	s.field("Finished", moment(b.FinishedAt))
	if err := s.Flush(); err != nil || b.Failed+b.Cancelled == 0 {
		return err
	}
	summary, err := o.client.BatchSummary(ctx, b.Name)
	if err != nil {
		return err
	}
	fmt.Fprintln(o.out)
	table := terminal.NewTable(o.out, "JOBS", "STATE", "SUCH AS", "MESSAGE")
	others := summary.OtherFailures
	for i, g := range summary.Failures {
		if i < 10 {
			table.Row(g.Jobs, g.State, cmp.Or(g.Examples...), inCell(strings.TrimSpace(g.Message)))
		} else {
			others += g.Jobs
		}
	}
	if others > 0 {
		table.Row(others, "-", "-", "(other messages)")
	}
	return table.Flush()
}
