package operator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func jobCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "job ID", Short: "Show a job: its attempts, its progress and why it waits", Args: cobra.ExactArgs(1)}
	return operate(cmd, completeJobs(""), func(ctx context.Context, o *operator, args []string) error {
		job, err := o.client.Job(ctx, args[0])
		if err != nil {
			return err
		}
		if o.json {
			return o.printJSON(job)
		}
		return cmp.Or(jobSheet(o, job).Flush(), printAttempts(o, job.Attempts), printUsage(o, job.Attempts), printSteps(o, job.Progress), printEarlier(o, job))
	})
}

func jobSheet(o *operator, job api.Job) sheet {
	s := newSheet(o.out)
	s.field("ID", job.ID)
	s.field("State", string(job.State))
	if job.Unclaimed {
		s.field("Not confirmed", "Its worker has not reconnected. If it does not within workers.grace, the job is queued again.")
	}
	s.field("Message", strings.Split(job.Message, "\n")...)
	if w := job.Waiting; w != nil {
		s.field("Waiting", w.Reason)
		if w.Position > 0 {
			s.field("Position", strconv.Itoa(w.Position))
		}
		if w.EstimatedStart != nil {
			s.field("Estimated start", moment(*w.EstimatedStart))
		}
		s.field("No estimate", w.NoEstimate)
		s.field("Workers", sortedPairs(w.Workers, func(why string, n int) string { return fmt.Sprintf("%d %s", n, why) })...)
	}
	s.field("Submitted", moment(job.SubmittedAt))
	s.field("Finished", moment(job.FinishedAt))
	s.field("Changes", changeLines(job)...)
	s.field("Priority", strconv.Itoa(job.Priority))
	s.field("Tenant", job.Tenant)
	s.field("Batch", job.Batch)
	s.field("Headers", job.Headers...)
	s.field("Payload", job.Payload...)
	s.field("Files", fileLines(job.Files)...)
	if job.State == protocol.Queued {
		s.field("Waits for", linkLines(job.After)...)
	} else {
		s.field("Comes after", linkLines(job.After)...)
	}
	s.field("Needed by", linkLines(job.Dependants)...)
	s.field("Parent", job.Parent)
	s.field("Nested jobs", linkLines(job.Awaits)...)
	if out := job.Output; out != nil {
		s.field("Output", humanize.IBytes(uint64(out.Size))+", SHA-256 "+out.Sum)
		s.field("Held by", job.Holders...)
	}
	s.field("Result", strings.Split(job.Result, "\n")...)
	s.field("Result gone", job.ResultGone)
	if job.ResultCut {
		s.field("Result cut", cli.CutResult)
	}
	return s
}

func changeLines(job api.Job) (lines []string) {
	for i, c := range job.Changes {
		action := c.Action
		if c.Priority != nil {
			action += fmt.Sprint(" ", *c.Priority)
		}
		lines = append(lines, fmt.Sprintf("%s by %s, %s", action, c.By, moment(c.Time)))
		if i == 0 && job.ChangesCut {
			lines = append(lines, "(some are left out)")
		}
	}
	return lines
}

func fileLines(files []protocol.File) (lines []string) {
	for _, file := range files {
		lines = append(lines, file.String())
	}
	return lines
}

func sortedPairs[V any](m map[string]V, show func(string, V) string) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		lines = append(lines, show(key, m[key]))
	}
	return lines
}

func linkLines(links []api.Link) (lines []string) {
	for _, link := range links {
		lines = append(lines, fmt.Sprintf("%s (%s)", link.ID, link.State))
	}
	return lines
}

func printAttempts(o *operator, attempts []api.Attempt) error {
	if len(attempts) == 0 {
		return nil
	}
	fmt.Fprintln(o.out)
	table := terminal.NewTable(o.out, "ATTEMPT", "WORKER", "STARTED", "TOOK", "STATUS", "COUNTED", "UNITS", "MESSAGE")
	for i, a := range attempts {
		counted := "no"
		if a.Counted {
			counted = "yes"
		}
		units := sortedPairs(a.Units, func(name string, units []string) string { return name + "=" + strings.Join(units, ",") })
		table.Row(cmp.Or(a.Number, i+1), orDash(a.Worker), a.StartedAt.Local().Format(time.DateTime), roughly(cmp.Or(a.EndedAt, time.Now()).Sub(a.StartedAt)),
			a.Status, counted, orDash(strings.Join(units, " ")), inCell(a.Message))
	}
	return table.Flush()
}

// printUsage shows how each attempt ended and what it used, if the broker knows that of any.
func printUsage(o *operator, attempts []api.Attempt) error {
	known := func(a api.Attempt) bool { return a.Address != "" || a.Limit != "" || exitOf(a) != "" }
	if !slices.ContainsFunc(attempts, known) {
		return nil
	}
	fmt.Fprintln(o.out)
	table := terminal.NewTable(o.out, "ATTEMPT", "EXIT", "LIMIT", "CPU TIME", "PEAK MEMORY", "ADDRESS")
	for i, a := range attempts {
		cpu, memory := "-", "-"
		if exitOf(a) != "" {
			cpu = time.Duration(a.CPUSeconds * float64(time.Second)).Round(time.Millisecond).String()
		}
		if a.PeakMemory > 0 {
			memory = humanize.IBytes(uint64(a.PeakMemory))
		}
		table.Row(cmp.Or(a.Number, i+1), orDash(exitOf(a)), orDash(a.Limit), cpu, memory, orDash(a.Address))
	}
	return table.Flush()
}

// exitOf is empty unless the attempt's worker said how its process ended.
func exitOf(a api.Attempt) string {
	switch {
	case a.Signal != 0:
		return fmt.Sprintf("signal %d (%s)", a.Signal, cmp.Or(unix.SignalName(syscall.Signal(a.Signal)), "no name"))
	case a.ExitCode != nil:
		return "code " + strconv.Itoa(*a.ExitCode)
	}
	return ""
}

func printSteps(o *operator, steps []api.Step) error {
	if len(steps) == 0 {
		return nil
	}
	fmt.Fprintln(o.out)
	table := terminal.NewTable(o.out, "TIME", "PROGRESS")
	for _, step := range steps {
		table.Row(step.Time.Local().Format(time.TimeOnly), strings.Join(step.Step, " "))
	}
	return table.Flush()
}

func printEarlier(o *operator, job api.Job) error {
	if job.HistoryError != "" {
		o.notice("its earlier runs and finished dependants could not be read: %s", job.HistoryError)
	}
	if len(job.Earlier) == 0 {
		return nil
	}
	fmt.Fprintln(o.out)
	table := terminal.NewTable(o.out, "EARLIER RUN", "WAITED", "FINISHED", "STATE", "ATTEMPTS", "MESSAGE")
	for _, r := range job.Earlier {
		started := r.FinishedAt
		if len(r.Attempts) > 0 {
			started = r.Attempts[0].StartedAt
		}
		table.Row(r.SubmittedAt.Local().Format(time.DateTime), roughly(started.Sub(r.SubmittedAt)), r.FinishedAt.Local().Format(time.DateTime),
			r.State, attemptCount(r.Attempts), inCell(r.Message))
	}
	if job.EarlierCut {
		defer o.notice("only the last %d earlier runs are shown", len(job.Earlier))
	}
	return table.Flush()
}
