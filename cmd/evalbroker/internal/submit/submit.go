// Package submit holds the commands that use the broker's clients port: submit, with its
// job files, arrays and tables, put and fetch.
package submit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/connect"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// exitRejected tells a script that the broker refused a job, which never ran.
const exitRejected = 4

// A submitter is the part of a [client.Client] that sends jobs.
type submitter interface {
	Submit(ctx context.Context, job client.Job) (id string, err error)
	SubmitAll(ctx context.Context, jobs []client.Job, verdict func(int, string, error)) error
	SubmitAndWait(ctx context.Context, jobs []client.Job, verdict func(int, string, error), outcome func(int, protocol.Outcome)) error
}

type submitFlags struct {
	connect           connect.ClientFlags
	spec              specFlags
	from, array, each string
	wait, json        bool
}

// Commands returns submit, put and fetch.
func Commands() []*cobra.Command {
	return []*cobra.Command{submitCommand(), putCommand(), fetchCommand()}
}

func submitCommand() *cobra.Command {
	var f submitFlags
	cmd := &cobra.Command{
		Use:     "submit [flags] [--] PAYLOAD...",
		Short:   "Submit a job, or many from an array, a table or a file",
		GroupID: cli.GroupJobs,
		Long: `Submit a job and print its ID, or with --wait its result.

--array and --each make a batch, with one job NAME/N for each number or row. An
argument that is exactly {i} or {COLUMN} is replaced, and so is such a value of a flag,
as in --file main.c={path} or --tenant {student}. The same command, run again,
completes the batch and repeats no job.

` + fileHelp() + `

Inside a job, what is submitted is nested in that job, which lends its slot while
it waits.

The exit code is 1 if a job failed or the broker could not be reached, 2 for bad
input, and 4 if a job was rejected.`,
		Example: `  evalbroker submit --header env=c --wait -- solution.c
  evalbroker submit --file main.c --stdin 1.in --limit memory=64MiB,cpu=1s --wait -- grade
  evalbroker submit --batch eval --array 0-163 --retries 2 -- score {i}
  evalbroker submit --batch hw1 --each class.csv --file main.c={path} --wait -- grade {student}
  evalbroker submit --id score --after test-1 --after test-2 -- score
  echo '{"id": "a", "headers": ["env=c"], "payload": ["a.c"]}' | evalbroker submit --from -`,
		RunE: f.run,
	}
	f.connect.Register(cmd)
	f.spec.register(cmd.Flags(), options)
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "JSON Lines `file` of jobs, or - for standard input")
	flags.StringVar(&f.array, "array", "", "one job for each of these `NUMBERS`, such as 0-163 or 1,5,10-20:2")
	flags.StringVar(&f.each, "each", "", "one job for each row of this CSV or JSON Lines `FILE`, or - for standard input")
	flags.BoolVar(&f.wait, "wait", false, "wait for the outcome, and print the result")
	flags.BoolVar(&f.json, "json", false, "print one JSON object for each job")
	flags.BoolVar(&f.connect.Detached, "detach", false, "inside a job, submit as if outside it")
	cmd.SetUsageFunc(printUsage)
	return cmd
}

func (f *submitFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.checkTogether(cmd); err != nil {
		return cli.Exit(cli.ExitUsage, err)
	}
	local, lines := newLocalFiles(), newPrinter(cmd.OutOrStdout(), cmd.ErrOrStderr(), f.json)
	defer local.close()
	var jobs []client.Job
	var many *sweep
	var err error
	if f.array != "" || f.each != "" {
		many, err = f.sweep(cmd, args, local, lines.warn)
		defer many.close()
		jobs = []client.Job{many.base}
	} else {
		jobs, err = f.jobs(cmd, args, local)
	}
	if err != nil && cmd.Context().Err() != nil {
		return errors.New("interrupted; nothing was submitted")
	} else if err != nil {
		return cli.Exit(cli.ExitUsage, err)
	}
	warnOfSlips(lines.warn, jobs...)
	if many == nil && slices.ContainsFunc(jobs, func(job client.Job) bool { return job.Options.Once && job.ID == "" }) {
		lines.warn("once has no effect on a job with no ID of its own, since each submission then gets a new ID")
	}
	if many == nil && f.from == "" {
		f.warnOfReuse(cmd.Context(), jobs[0], lines.warn)
	}
	c, err := f.connect.Open(cmd)
	if err != nil {
		return err
	}
	defer c.Close()
	files := &uploader{store: c, local: local, stdin: cmd.InOrStdin(), log: cmd.ErrOrStderr()}
	switch {
	case many != nil:
		return (&sweepSubmission{client: c, files: files, sweep: many, wait: f.wait, printer: lines}).run(cmd.Context())
	case f.from != "" || f.json:
		return (&bulkSubmission{client: c, files: files, wait: f.wait, printer: lines}).run(cmd.Context(), jobs)
	}
	id, err := submitOne(cmd.Context(), c, files, jobs[0])
	if err != nil {
		return err
	}
	if f.wait {
		return printOutcome(cmd.Context(), c, id, lines)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), terminal.Clean(id))
	return err
}

// checkTogether refuses flags that are empty, as from an unset variable, or that exclude each other.
func (f *submitFlags) checkTogether(cmd *cobra.Command) error {
	const nameAFile = "name a file, or - for standard input"
	for _, flag := range [][2]string{
		{"id", "leave it out for a generated ID"}, {"batch", "give a name, or leave it out"},
		{"at", "give a time, or leave it out"}, {"concurrency", "write it as in deploy=1, or leave it out"},
		{"from", nameAFile}, {"each", nameAFile}, {"array", "write it as in 0-163 or 1,5,10-20:2"},
	} {
		if given := cmd.Flags().Lookup(flag[0]); given.Changed && given.Value.String() == "" {
			return fmt.Errorf("--%s is empty; %s", flag[0], flag[1])
		}
	}
	switch sources := len(without("", []string{f.from, f.array, f.each})); {
	case sources > 1:
		return errors.New("give only one of --array, --each and --from")
	case sources == 1 && f.from == "" && f.spec.id != "":
		return errors.New("with --array and --each, the IDs are NAME/N: give --batch NAME in place of --id")
	}
	return nil
}

// jobs reads and checks one job or a file of them, and adds the files that they name to local.
func (f *submitFlags) jobs(cmd *cobra.Command, payload []string, local *localFiles) ([]client.Job, error) {
	defaults, err := f.spec.specOf(f.spec.typed(cmd.Flags()), payload, local)
	if err != nil {
		return nil, err
	}
	job, err := f.spec.jobOf(defaults)
	switch {
	case err != nil || f.from == "":
		return []client.Job{job}, err
	case job.ID != "" || len(payload) > 0:
		return nil, errors.New("with --from, each line gives its own ID and payload")
	}
	jobs, err := loadJobs(f.from, cmd.InOrStdin(), defaults)
	if f.from == "-" && local.usesStandardInput() {
		return nil, errors.New("--from - takes standard input, so no job can have - as a file or as its own input")
	}
	return jobs, err
}

// submitOne tries a second time if the broker has lost one of the job's files since its upload.
func submitOne(ctx context.Context, c submitter, files *uploader, job client.Job) (id string, err error) {
	for range 2 {
		ready, uploadErr := files.upload(ctx, []client.Job{job})
		if uploadErr != nil {
			return "", fmt.Errorf("%w\nnothing was submitted", uploadErr)
		}
		id, err = c.Submit(ctx, ready[0])
		if !files.canMend(job, err) {
			break
		}
	}
	if _, rejected := errors.AsType[*client.RejectedError](err); rejected {
		return id, cli.Exit(exitRejected, err)
	}
	if err != nil && ctx.Err() != nil {
		return id, fmt.Errorf("interrupted before the verdict on job %s", id)
	}
	return id, err
}

// printOutcome waits for a job, and prints its result. The error says how it failed.
func printOutcome(ctx context.Context, c *client.Client, id string, p *printer) error {
	outcome, err := c.Wait(ctx, id)
	if err != nil {
		return fmt.Errorf("stopped waiting for job %s, which goes on: %w\n%s", id, plainly(ctx, err), howToReturn("", id))
	}
	text := terminal.NewText(p.out)
	_, err = io.WriteString(text, outcome.Result)
	err = errors.Join(err, text.EndLine())
	if outcome.Cut {
		p.note("job %s: %s", id, whyCut(outcome.Result, outcome.Message))
	}
	return errors.Join(err, outcomeError(outcome))
}

func outcomeError(o protocol.Outcome) error {
	what := "failed"
	switch o.State {
	case protocol.Succeeded:
		return nil
	case protocol.Cancelled:
		what = "was cancelled"
	case protocol.Unknown:
		what = "has no known outcome"
	}
	return errors.New(strings.TrimSuffix(fmt.Sprintf("job %s %s: %s", o.ID, what, o.Message), ": "))
}
