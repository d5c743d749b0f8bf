package operator

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func filterFlags(cmd *cobra.Command, states ...string) *api.Filter {
	f := &api.Filter{}
	choiceFlag(cmd, &f.State, "state", "only jobs in this `state`", states...)
	flags := cmd.Flags()
	flags.StringVar(&f.ID, "id", "", "only IDs that match this `pattern`, in which * is any text")
	flags.StringVar(&f.Batch, "batch", "", "only the jobs of this `batch`")
	flags.Var(cli.Since(&f.Since), "since", "only jobs that ended since then, or are live and arrived since then, such as 2h or 2030-06-01")
	flags.Var(cli.Until(&f.Until), "until", "only jobs that ended, or are live and arrived, before then")
	flags.StringVar(&f.After, "after", "", "only jobs that come after the job with this `ID`")
	flags.StringVar(&f.Tenant, "tenant", "", "only this `tenant`'s jobs")
	flags.StringVar(&f.Class, "class", "", "only this `class`, as the classes command shows it")
	flags.StringVar(&f.Worker, "worker", "", "only jobs with an attempt on this `worker`")
	flags.StringArrayVar(&f.Headers, "header", nil, "only jobs with this `key=value`; repeatable")
	choiceFlag(cmd, &f.EndedBy, "ended-by", "only jobs whose latest attempt this `limit` ended",
		protocol.LimitTimeout, protocol.LimitMemory, protocol.LimitCPU, protocol.LimitProcesses, protocol.LimitDisk)
	flags.Func("exit-code", "only jobs whose latest attempt exited with this `code`", func(text string) error {
		code, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return errors.New("want a whole number from 0 to 255")
		}
		f.ExitCode = new(int(code))
		return nil
	})
	flags.Func("signal", "only jobs whose latest attempt this `signal` ended, such as 11 or SEGV", func(text string) (err error) {
		f.Signal, err = parseSignal(text)
		return err
	})
	return f
}

func parseSignal(text string) (int, error) {
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		return n, nil
	}
	if n := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")); n != 0 {
		return int(n), nil
	}
	return 0, errors.New("want a signal's number or name, such as 11 or SEGV")
}

var jobListing = listing[api.Job]{
	"jobs", []string{"ID", "STATE", "AGE", "PRIORITY", "TENANT", "ATTEMPTS", "WORKER", "NOTE"},
	func(j api.Job) []any {
		note := inCell(j.Message)
		if j.Waiting != nil {
			note = j.Waiting.Reason
		}
		return []any{j.ID, j.State, roughly(time.Since(j.SubmittedAt)), j.Priority, orDash(j.Tenant), attemptCount(j.Attempts), orDash(j.Worker), note}
	},
}

// attemptCount includes those that a long list has left out.
func attemptCount(attempts []api.Attempt) int {
	if len(attempts) == 0 {
		return 0
	}
	return max(len(attempts), attempts[len(attempts)-1].Number)
}

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "jobs",
		Short:   "List jobs",
		Long:    "List jobs, the newest first. With --state queued or running, the oldest is first.",
		Example: "  evalbroker jobs --state failed --id 'student_*' --header env=java\n  evalbroker jobs --ended-by timeout --since 2h --order outcome\n  evalbroker jobs --batch sweep --count",
	}
	filter := filterFlags(cmd, "queued", "running", "succeeded", "failed", "cancelled")
	limit := cmd.Flags().Uint("limit", 100, "show at most this many; 0 shows all")
	count := cmd.Flags().Bool("count", false, "print only their number")
	var order string
	choiceFlag(cmd, &order, "order", "list by the time of this `event`; outcome leaves out live jobs", "arrival", "outcome")
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		switch {
		case order != "" && order != "arrival" && order != "outcome":
			return cli.UsageError("--order: want arrival or outcome, not %q", order)
		case *count && order == "outcome":
			return cli.UsageError("--count takes no --order; give --state to count finished jobs")
		case *count:
			n, err := o.client.CountJobs(ctx, *filter)
			if err != nil {
				return err
			}
			return o.say(api.JobCount{Count: n}, "%d", n)
		case order == "outcome":
			return jobListing.print(o, o.client.JobsByOutcome(ctx, *filter), int(*limit))
		}
		return jobListing.print(o, o.client.Jobs(ctx, *filter), int(*limit))
	})
}

// noEmptyFilter refuses an empty flag, so that a script's unset variable does not mean every job.
func noEmptyFilter(cmd *cobra.Command) error {
	for _, name := range []string{"id", "tenant", "class", "worker", "batch", "after"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return fmt.Errorf("--%s is empty; leave it out to match any value", name)
		}
	}
	return nil
}
