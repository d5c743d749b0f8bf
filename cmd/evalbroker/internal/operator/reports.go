package operator

import (
	"cmp"
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func reportsCommand() *cobra.Command {
	reports := listing[api.Report]{"reports", []string{"REPORT", "JOB", "STATUS", "AGE", "STATE", "TO", "NOTE"}, func(r api.Report) []any {
		state := "undelivered"
		if r.Parked {
			state = "parked"
		} else if r.Reason != "" {
			state = "waiting"
		} else if r.Error != "" {
			state = "failing"
		}
		return []any{r.ID, orDash(r.Job), r.Status, roughly(time.Since(r.CreatedAt)), state, cmp.Or(r.Callback, "frontend"), cmp.Or(r.Reason, r.Error, inCell(r.Message))}
	}}
	cmd := &cobra.Command{Use: "reports", Short: "List the reports that the frontend or a callback has not taken"}
	parked := cmd.Flags().Bool("parked", false, "only those that wait for replay or discard")
	limit := cmd.Flags().Uint("limit", 100, "show at most this many; 0 shows all")
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		return reports.print(o, o.client.Reports(ctx, *parked), int(*limit))
	})
}

func completeParked(ctx context.Context, c *api.Client, _ string) iter.Seq[string] {
	return namesOf(c.Reports(ctx, true), func(r api.Report) string { return strconv.FormatUint(r.ID, 10) })
}

func replayCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "replay [REPORT...]", Short: "Send parked reports again"}
	return settleCommand(cmd, verb{"replay", "replayed"}, "every parked report", (*api.Client).Replay, (*api.Client).ReplayReports)
}

func discardCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "discard [REPORT...]", Short: "Drop parked or waiting reports for good"}
	const all = "every parked report, and those for a frontend or a callback that the config lacks"
	return settleCommand(cmd, verb{"discard", "discarded"}, all, (*api.Client).Discard, (*api.Client).DiscardReports)
}

// settleCommand changes the reports that its arguments name, or all that it can.
func settleCommand(cmd *cobra.Command, v verb, allMeans string,
	one func(*api.Client, context.Context, uint64) (api.Tally, error),
	every func(*api.Client, context.Context, api.ReportsRequest) (api.Tally, error),
) *cobra.Command {
	cmd.Args = cobra.ArbitraryArgs
	all := cmd.Flags().Bool("all", false, v.would+" "+allMeans)
	dryRun := dryRunFlag(cmd)
	return operate(cmd, completeParked, func(ctx context.Context, o *operator, args []string) error {
		if *all == (len(args) > 0) {
			return cli.UsageError("give either the numbers of reports or --all")
		}
		if *dryRun && !*all {
			return cli.UsageError("--dry-run goes with --all")
		}
		if !*all {
			return changeReports(o, args, func(id uint64) (api.Tally, error) { return one(o.client, ctx, id) }, v.did)
		}
		tally, err := every(o.client, ctx, api.ReportsRequest{DryRun: *dryRun})
		if err != nil {
			return err
		}
		return o.sayTally(tally, v, "report")
	})
}

func changeReports(o *operator, args []string, change func(uint64) (api.Tally, error), done string) error {
	return eachOf(args, func(arg string) error {
		id, err := strconv.ParseUint(arg, 10, 64)
		if err != nil {
			return cli.UsageError("%q is not a report's number; the reports command lists them", arg)
		}
		tally, err := change(id)
		if err != nil {
			return err
		}
		return o.say(tally, "%s report %d", done, id)
	})
}
