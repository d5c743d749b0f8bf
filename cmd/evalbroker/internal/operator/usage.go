package operator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// addPeriodFlags gives a command the flags that pick finished runs. The verb says which of a job's times they bound.
func addPeriodFlags(cmd *cobra.Command, verb string) *api.Period {
	period, flags := new(api.Period), cmd.Flags()
	flags.Var(cli.Since(&period.Since), "since", "only jobs that "+verb+` since then, such as 2h, 7d, 2030-06-01 or "2030-06-01 09:00"`)
	flags.Var(cli.Until(&period.Until), "until", "only jobs that "+verb+" before then; a date alone includes that day")
	flags.StringVar(&period.Tenant, "tenant", "", "only the jobs of the tenant with this `NAME`")
	flags.StringVar(&period.Batch, "batch", "", "only the jobs of the batch with this `NAME`")
	flags.StringVar(&period.Class, "class", "", "only the jobs that ask for exactly these `HEADERS`, as 'usage --by class' shows them")
	return period
}

func usageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "usage", Short: "Account for finished jobs: outcomes, waits, slot time, CPU time and peak demand",
		Example: "  evalbroker usage --since 7d --by tenant\n  evalbroker usage --since 2030-06-01 --until 2030-06-30 --by batch --csv > june.csv",
	}
	period := addPeriodFlags(cmd, "finished")
	by := cmd.Flags().String("by", "", "one row for each `GROUP`: tenant, batch, class or worker")
	asCSV := cmd.Flags().Bool("csv", false, "print CSV that is safe to open in a spreadsheet")
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions([]string{"tenant", "batch", "class", "worker"}, cobra.ShellCompDirectiveNoFileComp))
	operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		u, err := o.client.Usage(ctx, *period, strings.ToLower(*by))
		if err != nil {
			return err
		}
		if o.json {
			return o.printJSON(u)
		}
		defer o.notices(u.Notes)
		switch {
		case *asCSV:
			return printUsageCSV(o, u)
		case u.Total.Jobs == 0:
			o.notice("the history has no job that finished in this period")
			return nil
		case u.By == "":
			return printTotalUsage(o, u.Total)
		}
		return printUsageTable(o, u)
	})
	cmd.MarkFlagsMutuallyExclusive("csv", "json")
	return cmd
}

func (o *operator) notices(notes []string) {
	for _, note := range notes {
		o.notice("%s", note)
	}
}

func printTotalUsage(o *operator, r api.UsageRow) error {
	s := newSheet(o.out)
	s.field("Jobs", fmt.Sprintf("%d, in %s", r.Jobs, counted(r.Attempts, "attempt")))
	s.field("Outcomes", fmt.Sprintf("%d succeeded, %d failed, %d cancelled", r.Succeeded, r.Failed, r.Cancelled))
	if w := r.Waits; w.Jobs > 0 {
		s.field("Waits", fmt.Sprintf("median %s, 95th percentile %s, longest %s", finely(w.MedianSeconds), finely(w.P95Seconds), finely(w.MaxSeconds)))
	}
	s.field("Slot time", finely(r.SlotSeconds))
	switch {
	case r.CPUAttempts == r.Attempts:
		s.field("CPU time", finely(r.CPUSeconds))
	case r.CPUAttempts > 0:
		s.field("CPU time", fmt.Sprintf("%s, in the %s whose workers measured it", finely(r.CPUSeconds), counted(r.CPUAttempts, "attempt")))
	}
	if r.PeakDemand > 0 {
		s.field("Peak demand", counted(r.PeakDemand, "job")+" at "+moment(r.PeakAt))
	}
	return s.Flush()
}

// groupsOf returns the rows of the groups, with a name for the one that several share.
func groupsOf(u api.Usage) []api.UsageRow {
	if u.Others == nil {
		return u.Groups
	}
	others := *u.Others
	others.Name = "(others)"
	return append(slices.Clip(u.Groups), others)
}

func printUsageTable(o *operator, u api.Usage) error {
	table := terminal.NewTable(o.out, strings.ToUpper(u.By), "JOBS", "SUCCEEDED", "FAILED", "CANCELLED", "MEDIAN WAIT", "P95 WAIT", "SLOT TIME", "CPU TIME", "PEAK DEMAND")
	u.Total.Name = "(total)"
	for _, r := range append(groupsOf(u), u.Total) {
		waited := r.Waits.Jobs > 0
		table.Row(orDash(r.Name), r.Jobs, r.Succeeded, r.Failed, r.Cancelled, finelyIf(waited, r.Waits.MedianSeconds), finelyIf(waited, r.Waits.P95Seconds),
			finely(r.SlotSeconds), finelyIf(r.CPUAttempts > 0, r.CPUSeconds), r.PeakDemand)
	}
	return table.Flush()
}

// printUsageCSV leaves out the total if there are groups, so that a column can be summed.
func printUsageCSV(o *operator, u api.Usage) error {
	rows, skipped := groupsOf(u), 0
	if u.By == "" {
		rows, skipped = []api.UsageRow{u.Total}, 1
	}
	out := terminal.NewCSV(o.out)
	err := out.Row([]string{
		u.By, "jobs", "succeeded", "failed", "cancelled", "attempts", "median_wait_seconds", "p95_wait_seconds", "max_wait_seconds",
		"slot_seconds", "cpu_seconds", "peak_demand", "peak_at",
	}[skipped:]...)
	seconds := func(known bool, seconds float64) string {
		if !known {
			return ""
		}
		return strconv.FormatFloat(seconds, 'f', -1, 64)
	}
	for _, r := range rows {
		waited, peakAt := r.Waits.Jobs > 0, ""
		if r.PeakDemand > 0 {
			peakAt = r.PeakAt.Format(time.RFC3339)
		}
		err = errors.Join(err, out.Row([]string{
			r.Name, strconv.Itoa(r.Jobs), strconv.Itoa(r.Succeeded), strconv.Itoa(r.Failed), strconv.Itoa(r.Cancelled), strconv.Itoa(r.Attempts),
			seconds(waited, r.Waits.MedianSeconds), seconds(waited, r.Waits.P95Seconds), seconds(waited, r.Waits.MaxSeconds),
			seconds(true, r.SlotSeconds), seconds(r.CPUAttempts > 0, r.CPUSeconds), strconv.Itoa(r.PeakDemand), peakAt,
		}[skipped:]...))
		if err != nil {
			return err
		}
	}
	return out.Flush()
}

// finely is like [roughSeconds], but keeps tenths below a minute, so that close figures can be told apart.
func finely(seconds float64) string {
	if d := time.Duration(seconds * float64(time.Second)); d >= time.Second && d < time.Minute {
		return d.Round(100 * time.Millisecond).String()
	}
	return roughSeconds(seconds)
}

func finelyIf(known bool, seconds float64) string {
	if !known {
		return "-"
	}
	return finely(seconds)
}
