package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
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
		note := j.Message
		if j.Waiting != nil {
			note = j.Waiting.Reason
		}
		return []any{j.ID, j.State, roughly(time.Since(j.SubmittedAt)), j.Priority, orDash(j.Tenant), len(j.Attempts), orDash(j.Worker), inCell(note)}
	},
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

func idsOrFilter(f *api.Filter) cobra.PositionalArgs {
	return func(cmd *cobra.Command, ids []string) error {
		if err := noEmptyFilter(cmd); err != nil {
			return err
		}
		if reflect.ValueOf(*f).IsZero() == (len(ids) == 0) {
			return errors.New("give either job IDs or a filter, such as --batch NAME, --tenant NAME or --id '*'")
		}
		return nil
	}
}

// eachOf calls do for each name. It goes on past a name that is unknown or in the wrong
// state, and stops at any other error.
func eachOf(names []string, do func(name string) error) error {
	var errs []error
	for _, name := range names {
		err := do(name)
		errs = append(errs, err)
		if refusal, ok := errors.AsType[*api.Error](err); err != nil && (!ok || !aboutOneName(refusal)) {
			break
		}
	}
	return errors.Join(errs...)
}

func aboutOneName(refusal *api.Error) bool {
	return refusal.Status == http.StatusNotFound || refusal.Status == http.StatusConflict
}

func (o *operator) sayJob(job api.Job, err error) error {
	if err != nil {
		return err
	}
	return o.say(job, "%s is %s", job.ID, job.State)
}

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cancel [ID...]",
		Short:   "Cancel jobs, by ID or by a filter",
		Long:    "Cancel queued and running jobs. The frontend gets FAILED, with the reason.",
		Example: "  evalbroker cancel student_42 --reason 'wrong exercise'\n  evalbroker cancel --state queued --id 'reference_*'",
	}
	filter := filterFlags(cmd, "queued", "running")
	reason := cmd.Flags().String("reason", "", "the `text` that the frontend gets")
	cmd.Args = idsOrFilter(filter)
	return operate(cmd, completeJobs(protocol.Running, protocol.Queued), func(ctx context.Context, o *operator, ids []string) error {
		if len(ids) > 0 {
			return eachOf(ids, func(id string) error { return o.sayJob(o.client.Cancel(ctx, id, *reason)) })
		}
		tally, err := o.client.CancelAll(ctx, *filter, *reason)
		if err != nil {
			return err
		}
		return o.sayTally(tally, "cancelled", "job")
	})
}

func retryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry [ID...]",
		Short: "Run finished jobs again, by ID or by a filter",
		Long: `Start a new run of finished jobs. A filter takes succeeded jobs only with --state succeeded.

A new run keeps a priority that an operator gave the last one. With --dependants, the
finished jobs that come after those run again too, each after its predecessors.`,
		Example: "  evalbroker retry --state failed --worker lab-3\n  evalbroker retry --batch sweep --priority 10\n  evalbroker retry build --dependants",
	}
	filter := filterFlags(cmd, "failed", "cancelled", "succeeded")
	priority := cmd.Flags().Int("priority", 0, "give the new runs this priority")
	dependants := cmd.Flags().Bool("dependants", false, "also retry the jobs that come after them, directly or not")
	cmd.Args = idsOrFilter(filter)
	return operate(cmd, completeJobs(protocol.Failed, protocol.Cancelled), func(ctx context.Context, o *operator, ids []string) error {
		request := api.RetryRequest{Filter: *filter, IDs: ids, Dependants: *dependants}
		if cmd.Flag("priority").Changed {
			request.Priority = priority
		} else if len(ids) > 0 && !*dependants {
			return eachOf(ids, func(id string) error { return o.sayJob(o.client.Retry(ctx, id)) })
		}
		tally, err := o.client.RetryJobs(ctx, request)
		if err != nil {
			return err
		}
		return o.sayTally(tally, "retried", "job")
	})
}

func priorityCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "priority [ID] N",
		Short:   "Change the priority of queued jobs, by ID or by a filter; higher goes first",
		Example: "  evalbroker priority student_42 10\n  evalbroker priority --batch sweep -- -10",
	}
	filter := filterFlags(cmd, "queued")
	cmd.Args = cobra.MatchAll(cobra.RangeArgs(1, 2), func(cmd *cobra.Command, args []string) error {
		return idsOrFilter(filter)(cmd, args[:len(args)-1])
	})
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w (a negative priority goes after --)", err)
	})
	return operate(cmd, completeJobs(protocol.Queued), func(ctx context.Context, o *operator, args []string) error {
		priority, err := strconv.Atoi(args[len(args)-1])
		if err != nil {
			return cli.UsageError("the priority %q is not a whole number", args[len(args)-1])
		}
		if len(args) == 1 {
			tally, err := o.client.SetPriorityAll(ctx, *filter, priority)
			if err != nil {
				return err
			}
			return o.sayTally(tally, fmt.Sprintf("gave priority %d to", priority), "job")
		}
		job, err := o.client.SetPriority(ctx, args[0], priority)
		if err != nil {
			return err
		}
		return o.say(job, "%s has priority %d", job.ID, job.Priority)
	})
}
