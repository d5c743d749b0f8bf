package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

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
	return refusal.Status == http.StatusNotFound || refusal.Status == http.StatusGone || refusal.Status == http.StatusConflict
}

func (o *operator) sayJob(job api.Job, err error) error {
	if err != nil {
		return err
	}
	return o.say(job, "%s is %s", job.ID, job.State)
}

func dryRunFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("dry-run", false, "change nothing, and say how many would be changed")
}

// A verb says what a change does to many jobs or reports, in a dry run and in a real one.
type verb struct{ would, did string }

func (o *operator) sayTally(tally api.Tally, v verb, noun string) error {
	action, skipped := v.did, "skipped"
	if tally.DryRun {
		action, skipped = "would "+v.would, "would skip"
	}
	if err := o.say(tally, "%s %s", action, counted(tally.Count, noun)); err != nil {
		return err
	}
	if o.noteFallout(tally); tally.Skipped > 0 {
		return cli.Exit(exitConflict, fmt.Errorf("%s %d; the first because: %s", skipped, tally.Skipped, tally.Reason))
	}
	return nil
}

// sayJobTally fails for a batch that does not exist, so that a misspelt name does not pass for a finished batch.
func (o *operator) sayJobTally(ctx context.Context, f *api.Filter, tally api.Tally, v verb) error {
	if tally.Count == 0 && f.Batch != "" {
		if _, err := o.client.Batch(ctx, f.Batch); err != nil {
			return err
		}
	}
	return o.sayTally(tally, v, "job")
}

// noteFallout tells of the other jobs that a cancel ends.
func (o *operator) noteFallout(tally api.Tally) {
	fails, cancels := "also failed", "also cancelled"
	if tally.DryRun {
		fails, cancels = "would also fail", "would also cancel"
	}
	if tally.AlsoCancelled > 0 {
		o.notice("that %s %s", cancels, counted(tally.AlsoCancelled, "nested job"))
	}
	if tally.AlsoFailed > 0 {
		o.notice("that %s %s", fails, counted(tally.AlsoFailed, "dependant"))
	}
}

// cancelOne counts first, since the answer to a cancel by ID is only the job.
func (o *operator) cancelOne(ctx context.Context, id, reason string) error {
	fallout, err := o.client.CancelJobs(ctx, api.CancelRequest{IDs: []string{id}, DryRun: true})
	// An older broker refuses to count.
	if refusal, ok := errors.AsType[*api.Error](err); err == nil || ok && refusal.Status == http.StatusBadRequest {
		err = o.sayJob(o.client.Cancel(ctx, id, reason))
	}
	if fallout.DryRun = false; err == nil {
		o.noteFallout(fallout)
	}
	return err
}

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel [ID...]",
		Short: "Cancel jobs, by ID or by a filter",
		Long: `Cancel queued and running jobs. The frontend gets FAILED, with the reason.

Their nested jobs are cancelled too, and the jobs that come after them fail. The command says
how many those are.`,
		Example: "  evalbroker cancel student_42 --reason 'wrong exercise'\n  evalbroker cancel --state queued --id 'reference_*'\n  evalbroker cancel --batch sweep --dry-run",
	}
	filter := filterFlags(cmd, "queued", "running")
	reason := cmd.Flags().String("reason", "", "the `text` that the frontend gets")
	dryRun := dryRunFlag(cmd)
	cmd.Args = idsOrFilter(filter)
	return operate(cmd, completeJobs(protocol.Running, protocol.Queued), func(ctx context.Context, o *operator, ids []string) error {
		if len(ids) > 0 && !*dryRun {
			return eachOf(ids, func(id string) error { return o.cancelOne(ctx, id, *reason) })
		}
		tally, err := o.client.CancelJobs(ctx, api.CancelRequest{Filter: *filter, IDs: ids, Reason: *reason, DryRun: *dryRun})
		if err != nil {
			return err
		}
		return o.sayJobTally(ctx, filter, tally, verb{"cancel", "cancelled"})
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
	dryRun := dryRunFlag(cmd)
	cmd.Args = idsOrFilter(filter)
	return operate(cmd, completeJobs(protocol.Failed, protocol.Cancelled), func(ctx context.Context, o *operator, ids []string) error {
		request := api.RetryRequest{Filter: *filter, IDs: ids, Dependants: *dependants, DryRun: *dryRun}
		if cmd.Flag("priority").Changed {
			request.Priority = priority
		} else if len(ids) > 0 && !*dependants && !*dryRun {
			return eachOf(ids, func(id string) error { return o.sayJob(o.client.Retry(ctx, id)) })
		}
		tally, err := o.client.RetryJobs(ctx, request)
		if err != nil {
			return err
		}
		return o.sayJobTally(ctx, filter, tally, verb{"retry", "retried"})
	})
}

func priorityCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "priority [ID] N",
		Short:   "Change the priority of queued jobs, by ID or by a filter; higher goes first",
		Example: "  evalbroker priority student_42 10\n  evalbroker priority --batch sweep -- -10",
	}
	filter := filterFlags(cmd, "queued")
	dryRun := dryRunFlag(cmd)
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
		if len(args) == 2 && *dryRun {
			return cli.UsageError("--dry-run goes with a filter, such as --batch NAME")
		}
		if len(args) == 1 {
			tally, err := o.client.PrioritizeJobs(ctx, api.PriorityRequest{Filter: *filter, Priority: priority, DryRun: *dryRun})
			if err != nil {
				return err
			}
			to := fmt.Sprintf(" priority %d to", priority)
			return o.sayJobTally(ctx, filter, tally, verb{"give" + to, "gave" + to})
		}
		job, err := o.client.SetPriority(ctx, args[0], priority)
		if err != nil {
			return err
		}
		return o.say(job, "%s has priority %d", job.ID, job.Priority)
	})
}
