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
		Example: "  evalbroker jobs --state failed --id 'student_*' --header env=java\n  evalbroker jobs --ended-by timeout",
	}
	filter := filterFlags(cmd, "queued", "running", "succeeded", "failed", "cancelled")
	limit := cmd.Flags().Uint("limit", 100, "show at most this many; 0 shows all")
	return operate(cmd, nil, func(ctx context.Context, o *operator, _ []string) error {
		return jobListing.print(o, o.client.Jobs(ctx, *filter), int(*limit))
	})
}

// idsOrFilter wants either IDs or a filter. It refuses an empty flag, so that a script's
// unset variable does not mean every job.
func idsOrFilter(f *api.Filter) cobra.PositionalArgs {
	return func(cmd *cobra.Command, ids []string) error {
		for _, name := range []string{"id", "tenant", "class", "worker"} {
			if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty; leave it out to match any value", name)
			}
		}
		if reflect.ValueOf(*f).IsZero() == (len(ids) == 0) {
			return errors.New("give either job IDs or a filter, such as --tenant NAME or --id '*'")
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
		Use:     "retry [ID...]",
		Short:   "Run finished jobs again, by ID or by a filter",
		Long:    "Start a new run of finished jobs. A filter takes succeeded jobs only with --state succeeded.",
		Example: "  evalbroker retry --state failed --worker lab-3",
	}
	filter := filterFlags(cmd, "failed", "cancelled", "succeeded")
	cmd.Args = idsOrFilter(filter)
	return operate(cmd, completeJobs(protocol.Failed, protocol.Cancelled), func(ctx context.Context, o *operator, ids []string) error {
		if len(ids) > 0 {
			return eachOf(ids, func(id string) error { return o.sayJob(o.client.Retry(ctx, id)) })
		}
		tally, err := o.client.RetryAll(ctx, *filter)
		if err != nil {
			return err
		}
		return o.sayTally(tally, "retried", "job")
	})
}

func priorityCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "priority ID N",
		Short:   "Change a queued job's priority; higher goes first",
		Example: "  evalbroker priority student_42 10\n  evalbroker priority reference_7 -- -10",
		Args:    cobra.ExactArgs(2),
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w (a negative priority goes after --)", err)
	})
	return operate(cmd, completeJobs(protocol.Queued), func(ctx context.Context, o *operator, args []string) error {
		priority, err := strconv.Atoi(args[1])
		if err != nil {
			return cli.UsageError("the priority %q is not a whole number", args[1])
		}
		job, err := o.client.SetPriority(ctx, args[0], priority)
		if err != nil {
			return err
		}
		return o.say(job, "%s has priority %d", job.ID, job.Priority)
	})
}
