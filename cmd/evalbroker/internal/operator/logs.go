package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func logsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs {ID | FILTER}",
		Short: "Print what jobs have printed, or follow one",
		Long: `Print the standard output of a job's latest attempt, or its standard error.
With a filter, print that of each matching job that has started, under its ID.

--follow waits for the job to start, and goes on until it ends: across a restart of
the broker, and from one attempt to the next unless --attempt names one.

A pipe gets the exact bytes, and a terminal gets control characters escaped. The exit
code is 0 whatever the job's outcome.`,
		Example: "  evalbroker logs student_42 --follow\n  evalbroker logs student_42 --stderr --attempt 1\n  evalbroker logs --batch build-7 --state failed",
	}
	filter := filterFlags(cmd, "running", "succeeded", "failed", "cancelled")
	cmd.Args = cobra.MatchAll(cobra.MaximumNArgs(1), idsOrFilter(filter))
	var query api.LogQuery
	flags := cmd.Flags()
	flags.IntVar(&query.Attempt, "attempt", 0, "the attempt's `number`, from 1 (default the latest)")
	flags.BoolVar(&query.Stderr, "stderr", false, "print standard error in place of standard output")
	follow := flags.BoolP("follow", "f", false, "go on until the job ends")
	operate(cmd, completeJobs(""), func(ctx context.Context, o *operator, args []string) error {
		switch {
		case o.json:
			return cli.UsageError("a log is text, and has no --json form")
		case flags.Changed("attempt") && query.Attempt < 1:
			return cli.UsageError("--attempt: attempts count from 1")
		case len(args) == 0 && *follow:
			return cli.UsageError("--follow takes one job's ID, and no filter")
		case len(args) == 0:
			return printLogs(ctx, o, *filter, query)
		}
		text := terminal.NewText(o.out)
		defer func() { _ = text.EndLine() }()
		if *follow {
			return (&follower{operator: o, id: args[0], query: query, onlyOne: query.Attempt > 0, text: text}).run(ctx)
		}
		return copyLog(ctx, o, text, args[0], query)
	})
	cmd.GroupID, cmd.Flag("json").Hidden = cli.GroupJobs, true
	return cmd
}

const unsentNotice = "job %s has no log of attempt %d: a ReCodEx worker or an older evalbroker sends none"

func copyLog(ctx context.Context, o *operator, to io.Writer, id string, query api.LogQuery) error {
	log, err := o.client.Log(ctx, id, query)
	if err != nil {
		return err
	}
	defer log.Close()
	if log.Unsent {
		o.notice(unsentNotice, id, log.Attempt)
	}
	if _, err := io.Copy(to, log); err != nil {
		return fmt.Errorf("%w: %w", errBrokenOff, err)
	}
	return nil
}

// printLogs prints the logs of the jobs that match, the oldest job first. It goes on past a log that is gone.
func printLogs(ctx context.Context, o *operator, filter api.Filter, query api.LogQuery) error {
	var ids []string
	for job, err := range o.client.Jobs(ctx, filter) {
		if err != nil {
			return err
		}
		if n := len(job.Attempts); n > 0 && job.Attempts[n-1].Number >= query.Attempt {
			ids = append(ids, job.ID)
		}
	}
	if filter.State != protocol.Running { // Only running jobs are listed with the oldest first.
		slices.Reverse(ids)
	}
	gap := "" // It also ends the last line of the log before.
	return eachOf(ids, func(id string) error {
		if _, err := fmt.Fprintf(o.out, "%s==> %s <==\n", gap, terminal.Clean(id)); err != nil {
			return err
		}
		gap = "\n"
		text := terminal.NewText(o.out)
		if err := cmp.Or(copyLog(ctx, o, text, id, query), text.EndLine()); err != nil {
			return fmt.Errorf("job %s: %w", id, err)
		}
		return nil
	})
}

// A follower prints a job's log until the job ends. It asks for one piece at a time, and
// prints only whole pieces, so that it knows where to go on after an outage.
type follower struct {
	*operator
	id      string
	onlyOne bool // the user named an attempt
	text    *terminal.Text

	query     api.LogQuery // for the next piece; its Attempt is 0 until the job has one
	printed   bool         // all of that attempt's log
	submitted time.Time    // of the run; zero until the broker has answered
	said      string       // the latest notice
}

// errBrokenOff marks an answer that did not arrive whole.
var errBrokenOff = errors.New("the log broke off")

func (f *follower) run(ctx context.Context) error {
	poll := time.NewTicker(200 * time.Millisecond)
	defer poll.Stop()
	for {
		done, err := f.step(ctx)
		switch {
		case errors.Is(ctx.Err(), context.Canceled):
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("job %s goes on", f.id)
		case isPassing(err) && !f.submitted.IsZero():
			f.sayOnce("waiting for the broker, to go on with the log")
		case err != nil || done:
			return err
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
		}
	}
}

// isPassing says whether a request may well succeed if it is repeated.
func isPassing(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Status == http.StatusServiceUnavailable || refusal.Status == http.StatusTooManyRequests
	}
	_, unreachable := errors.AsType[*url.Error](err)
	return unreachable || errors.Is(err, errBrokenOff)
}

// step prints all that there is to print now, and says whether more can come.
func (f *follower) step(ctx context.Context) (done bool, err error) {
	job, err := f.client.Job(ctx, f.id)
	if err != nil {
		return false, err
	}
	f.noteRun(job)
	for _, attempt := range f.attemptsLeft(job.Attempts) {
		if attempt.Number != f.query.Attempt {
			f.moveTo(attempt)
		}
		if err := f.printPiece(ctx, !attempt.EndedAt.IsZero()); err != nil || !f.printed {
			return false, err
		}
		if f.onlyOne {
			return true, nil
		}
	}
	live := job.State == protocol.Queued || job.State == protocol.Running
	switch {
	case f.onlyOne && (!live || len(job.Attempts) > 0 && job.Attempts[0].Number > f.query.Attempt):
		return true, cli.Exit(exitNotFound, fmt.Errorf("job %s has no attempt %d", f.id, f.query.Attempt))
	case !live && f.query.Attempt == 0:
		f.sayOnce("job %s is %s, and never started", f.id, job.State)
	case job.State == protocol.Queued:
		f.sayOnce("job %s is queued; waiting for it to start", f.id)
	}
	return !live, nil
}

// noteRun starts at the latest attempt, and starts over if the ID has been retried or
// submitted again since the last step.
func (f *follower) noteRun(job api.Job) {
	const storedPrecision = time.Microsecond
	switch {
	case f.submitted.IsZero():
		if len(job.Attempts) > 0 && !f.onlyOne {
			f.query.Attempt = job.Attempts[len(job.Attempts)-1].Number
		}
	case job.SubmittedAt.Sub(f.submitted).Abs() > storedPrecision:
		f.sayOnce("job %s has ended, and its ID runs again; following the new run", f.id)
		f.query.Offset, f.printed = 0, false
		if !f.onlyOne {
			f.query.Attempt = 0
		}
	}
	f.submitted = job.SubmittedAt
}

// attemptsLeft returns the attempts that are yet to be printed in full.
func (f *follower) attemptsLeft(all []api.Attempt) []api.Attempt {
	return slices.DeleteFunc(slices.Clone(all), func(a api.Attempt) bool {
		if a.Number == f.query.Attempt {
			return f.printed
		}
		return a.Number < f.query.Attempt || f.onlyOne
	})
}

func (f *follower) moveTo(attempt api.Attempt) {
	if f.query.Attempt != 0 {
		f.sayOnce("attempt %d has ended; following attempt %d, on %s", f.query.Attempt, attempt.Number, attempt.Worker)
	}
	f.query.Attempt, f.query.Offset, f.printed = attempt.Number, 0, false
}

// printPiece prints what is new in the attempt's log. Of an attempt that has ended, it then
// waits for the last lines, which a job may print while it is being stopped.
func (f *follower) printPiece(ctx context.Context, ended bool) error {
	f.query.Follow = false
	err := f.copyPiece(ctx)
	if err == nil && ended {
		f.query.Follow = true
		err = f.copyPiece(ctx)
		f.printed = err == nil
	}
	return err
}

func (f *follower) copyPiece(ctx context.Context) error {
	log, err := f.client.Log(ctx, f.id, f.query)
	if err != nil {
		return err
	}
	defer log.Close()
	piece, err := io.ReadAll(log) // The broker's logs.max_bytes bounds it.
	if err != nil {
		return fmt.Errorf("%w: %w", errBrokenOff, err)
	}
	if log.Unsent {
		f.sayOnce(unsentNotice, f.id, log.Attempt)
		return nil
	}
	f.query.Offset, f.said = log.Next, ""
	if len(piece) > 0 {
		_, err = f.text.Write(piece)
	}
	return err
}

// sayOnce gives a notice, unless it was the last thing that happened.
func (f *follower) sayOnce(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); notice != f.said {
		_ = f.text.EndLine()
		f.notice("%s", notice)
		f.said = notice
	}
}
