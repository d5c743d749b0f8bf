// Package submit holds the commands that use the broker's clients port: submit, with its
// job files, put and fetch.
package submit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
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
	connect    connect.ClientFlags
	spec       specFlags
	from       string
	wait, json bool
}

// Commands returns submit, put and fetch.
func Commands() []*cobra.Command {
	return []*cobra.Command{submitCommand(), putCommand(), fetchCommand()}
}

func submitCommand() *cobra.Command {
	var f submitFlags
	cmd := &cobra.Command{
		Use:     "submit [flags] [--] PAYLOAD...",
		Short:   "Submit a job, or a file of jobs",
		GroupID: cli.GroupJobs,
		Long: `Submit a job and print its ID, or with --wait its result.

` + fileHelp() + `

Inside a job, what is submitted is nested in that job, which lends its slot while
it waits.

The exit code is 1 if a job failed or the broker could not be reached, 2 for bad
input, and 4 if a job was rejected.`,
		Example: `  evalbroker submit --header env=c --wait -- solution.c
  evalbroker submit --file main.c --stdin 1.in --limit memory=64MiB,cpu=1s --wait -- grade
  evalbroker submit --id score --after test-1 --after test-2 -- score
  echo '{"id": "a", "headers": ["env=c"], "payload": ["a.c"]}' | evalbroker submit --from -`,
		RunE: f.run,
	}
	f.connect.Register(cmd)
	f.spec.register(cmd.Flags(), options)
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "", "JSON Lines `file` of jobs, or - for standard input")
	flags.BoolVar(&f.wait, "wait", false, "wait for the outcome, and print the result")
	flags.BoolVar(&f.json, "json", false, "print one JSON object for each job")
	flags.BoolVar(&f.connect.Detached, "detach", false, "inside a job, submit as if outside it")
	return cmd
}

// fileHelp is the paragraph about --from, which lists the keys of a job file.
func fileHelp() string {
	text := "--from reads one JSON object a line, with the keys " + strings.Join(keysOf(options), ", ") +
		". Paths are relative to the file. Flags give defaults for every line. " +
		"The whole file is checked before anything is sent, and its lines may be in any order. "
	return strings.TrimSpace(regexp.MustCompile(`(.{1,82}) `).ReplaceAllString(text, "$1\n")) // wraps the lines
}

func (f *submitFlags) run(cmd *cobra.Command, args []string) error {
	local := newLocalFiles()
	defer local.close()
	jobs, err := f.jobs(cmd, args, local)
	if err != nil {
		return cli.Exit(cli.ExitUsage, err)
	}
	c, err := f.connect.Open(cmd)
	if err != nil {
		return err
	}
	defer c.Close()
	files := &uploader{store: c, local: local, stdin: cmd.InOrStdin(), log: cmd.ErrOrStderr()}
	if f.from != "" || f.json {
		bulk := bulkSubmission{client: c, files: files, out: cmd.OutOrStdout(), log: cmd.ErrOrStderr(), wait: f.wait, json: f.json}
		return bulk.run(cmd.Context(), jobs)
	}
	id, err := submitOne(cmd.Context(), c, files, jobs[0])
	if err != nil {
		return err
	}
	if f.wait {
		return printOutcome(cmd, c, id)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), terminal.Clean(id))
	return err
}

// jobs reads and checks the jobs, and adds the files that they name to local.
func (f *submitFlags) jobs(cmd *cobra.Command, payload []string, local *localFiles) ([]client.Job, error) {
	if cmd.Flags().Changed("id") && f.spec.id == "" {
		return nil, errors.New("--id is empty; leave it out for a generated ID")
	}
	if cmd.Flags().Changed("from") && f.from == "" {
		return nil, errors.New("--from is empty; name a file, or - for standard input")
	}
	defaults, err := f.spec.read(cmd.Flags(), payload, local)
	if err == nil {
		err = f.spec.check(defaults)
	}
	if err != nil {
		return nil, err
	}
	job, err := defaults.job()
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
func printOutcome(cmd *cobra.Command, c *client.Client, id string) error {
	outcome, err := c.Wait(cmd.Context(), id)
	if err != nil {
		return fmt.Errorf("stopped waiting for job %s, which goes on: %w", id, err)
	}
	text := terminal.NewText(cmd.OutOrStdout())
	_, err = io.WriteString(text, outcome.Result)
	err = errors.Join(err, text.EndLine())
	if outcome.Cut {
		noteCut(cmd.ErrOrStderr(), id)
	}
	return errors.Join(err, outcomeError(outcome))
}

func noteCut(log io.Writer, id string) {
	fmt.Fprintf(log, "evalbroker: job %s: %s\n", terminal.Clean(id), cli.CutResult)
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
