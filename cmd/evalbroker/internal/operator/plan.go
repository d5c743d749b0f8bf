package operator

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "plan", Short: "Replay a past period on other fleets, to find how many workers it needs",
		Long: "Replay the jobs that arrived in a period through the scheduler, on fleets of other sizes, and show how long they would have waited.\n" +
			"No job runs. With --wait, the exit code is 1 if no fleet can meet it.",
		Example: "  evalbroker plan --since \"2030-06-01 09:00\" --until \"2030-06-01 12:00\" --wait 30s\n  evalbroker plan --batch sweep --workers 2,4,8",
	}
	period := addPeriodFlags(cmd, "arrived")
	sizes := cmd.Flags().StringSlice("workers", nil, "the `SIZES` to try, such as 2,4,8 (default some around the recorded one)")
	wait := cmd.Flags().Duration("wait", 0, "find the smallest fleet on which 95% of the jobs wait no longer than this")
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		request := api.PlanRequest{Period: *period, Wait: *wait}
		if cmd.Flags().Changed("wait") && *wait <= 0 {
			return cli.UsageError("--wait: want a duration above 0, such as 30s")
		}
		for _, text := range *sizes {
			size, err := strconv.Atoi(strings.TrimSpace(text))
			if err != nil {
				return cli.UsageError("--workers: want sizes such as 2,4,8, not %q", text)
			}
			request.Workers = append(request.Workers, size)
		}
		p, err := o.client.Plan(ctx, request)
		if err != nil {
			return err
		}
		if err := o.printPlan(p); err != nil {
			return err
		}
		switch {
		case p.Jobs == 0:
			return cli.Exit(exitNotFound, errors.New("the history has no job that arrived in this period and ran"))
		case p.Target != nil && p.Target.Workers == 0:
			return fmt.Errorf("no fleet meets a wait of %v. %s", *wait, p.Target.Reason)
		}
		return nil
	})
}

func (o *operator) printPlan(p api.Plan) error {
	if o.json {
		return o.printJSON(p)
	}
	defer o.notices(p.Notes)
	if p.Jobs == 0 {
		return nil
	}
	s := newSheet(o.out)
	s.field("Jobs", fmt.Sprintf("%d, which arrived from %s to %s", p.Jobs, p.Since.Local().Format(time.DateTime), p.Until.Local().Format(time.DateTime)))
	s.field("A worker", describeProfiles(p)...)
	s.field("Gap", time.Duration(p.GapSeconds*float64(time.Second)).Round(10*time.Microsecond).String()+" from one job's end to the next one's start")
	if err := s.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(o.out)
	if err := o.printFleets(p); err != nil {
		return err
	}
	var lines []string
	for _, f := range p.Fleets {
		lines = append(lines, describeStranded(f)...)
	}
	if t := p.Target; t != nil && t.Workers > 0 {
		wait := time.Duration(t.WaitSeconds * float64(time.Second)).Round(time.Microsecond)
		lines = append(lines, fmt.Sprintf("The smallest fleet on which 95%% of the jobs wait at most %v has %s.", wait, counted(t.Workers, "worker")))
	}
	if len(lines) > 0 {
		fmt.Fprintln(o.out)
	}
	for _, line := range lines {
		fmt.Fprintln(o.out, terminal.Clean(line))
	}
	return nil
}

// shownProfiles keeps a fleet in which every host is different from filling the screen.
const shownProfiles = 8

func describeProfiles(p api.Plan) (lines []string) {
	for i, profile := range p.Profiles[:min(len(p.Profiles), shownProfiles)] {
		has := append([]string{counted(profile.Slots, "slot")}, profile.Headers...)
		for _, name := range slices.Sorted(maps.Keys(profile.Resources)) {
			has = append(has, fmt.Sprint(name, "=", profile.Resources[name]))
		}
		line := fmt.Sprintf("%s, like %s", strings.Join(has, ", "), profile.Example)
		if profile.Inferred {
			line += " (inferred)"
		}
		if len(p.Profiles) > 1 {
			line = fmt.Sprintf("%c: %s", 'A'+i, line)
		}
		lines = append(lines, line)
	}
	if more := len(p.Profiles) - shownProfiles; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which --json lists", more))
	}
	return lines
}

func describeMix(mix []int) string {
	var parts []string
	others := 0
	for i, workers := range mix {
		if i >= shownProfiles {
			others += workers
		} else if workers > 0 {
			parts = append(parts, fmt.Sprintf("%d%c", workers, 'A'+i))
		}
	}
	if others > 0 {
		parts = append(parts, counted(others, "other"))
	}
	return strings.Join(parts, " + ")
}

func (o *operator) printFleets(p api.Plan) error {
	headings := []string{"WORKERS", "SLOTS", "MEDIAN WAIT", "P95 WAIT", "LONGEST WAIT", "ALL DONE IN", "BUSY", "MIX"}
	if len(p.Profiles) == 1 {
		headings = headings[:len(headings)-1]
	}
	table := terminal.NewTable(o.out, headings...)
	row := func(f api.PlanFleet, remark string) {
		w, waited := f.Waits, f.Waits.Jobs > 0
		table.Row([]any{
			strconv.Itoa(f.Workers) + remark, f.Slots, finelyIf(waited, w.MedianSeconds), finelyIf(waited, w.P95Seconds), finelyIf(waited, w.MaxSeconds),
			finelyIf(f.Unrun == 0, f.Seconds), fmt.Sprintf("%.0f%%", 100*f.Busy), describeMix(f.Mix),
		}[:len(headings)]...)
	}
	row(p.Recorded, " (recorded)")
	for _, f := range p.Fleets {
		row(f, "")
	}
	return table.Flush()
}

func describeStranded(f api.PlanFleet) (lines []string) {
	if f.Unrun == 0 {
		return nil
	}
	lines = append(lines, fmt.Sprintf("On %s, %s cannot run, and the waits leave them out:", counted(f.Workers, "worker"), counted(f.Unrun, "job")))
	unlisted := f.Unrun
	for _, s := range f.Stranded {
		lines = append(lines, fmt.Sprintf("  %d like %s: %s", s.Jobs, s.Example, s.Reason))
		unlisted -= s.Jobs
	}
	if unlisted > 0 {
		lines = append(lines, fmt.Sprintf("  %d for other reasons", unlisted))
	}
	return lines
}
