// Package submit holds the commands that use the broker's clients port: submit, with its
// job files, and fetch.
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

type submitFlags struct {
	connect    connect.ClientFlags
	spec       specFlags
	from       string
	wait, json bool
}

// Commands returns submit and fetch.
func Commands() []*cobra.Command { return []*cobra.Command{submitCommand(), fetchCommand()} }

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
	keys := []string{"id", "headers", "payload"}
	for _, o := range options {
		keys = append(keys, o.Name)
	}
	text := "--from reads one JSON object a line, with the keys " + strings.Join(keys, ", ") + ". Flags give defaults for every line. " +
		"The whole file is checked before anything is sent, and its lines may be in any order. "
	return strings.TrimSpace(regexp.MustCompile(`(.{1,82}) `).ReplaceAllString(text, "$1\n")) // wraps the lines
}

func (f *submitFlags) run(cmd *cobra.Command, args []string) error {
	jobs, err := f.jobs(cmd, args)
	if err != nil {
		return cli.Exit(cli.ExitUsage, err)
	}
	c, err := f.connect.Open(cmd)
	if err != nil {
		return err
	}
	defer c.Close()
	if f.from != "" || f.json {
		return (&bulkSubmission{client: c, out: cmd.OutOrStdout(), log: cmd.ErrOrStderr(), wait: f.wait, json: f.json}).run(cmd.Context(), jobs)
	}
	return f.submitOne(cmd.Context(), c, jobs[0], cmd.OutOrStdout())
}

func (f *submitFlags) jobs(cmd *cobra.Command, payload []string) ([]client.Job, error) {
	if cmd.Flags().Changed("id") && f.spec.id == "" {
		return nil, errors.New("--id is empty; leave it out for a generated ID")
	}
	if cmd.Flags().Changed("from") && f.from == "" {
		return nil, errors.New("--from is empty; name a file, or - for standard input")
	}
	defaults, err := f.spec.read(cmd.Flags(), payload)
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
	return loadJobs(f.from, cmd.InOrStdin(), defaults)
}

func (f *submitFlags) submitOne(ctx context.Context, c *client.Client, job client.Job, out io.Writer) error {
	id, err := c.Submit(ctx, job)
	if _, rejected := errors.AsType[*client.RejectedError](err); rejected {
		return cli.Exit(exitRejected, err)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("interrupted before the verdict on job %s", id)
	} else if err != nil {
		return err
	}
	if !f.wait {
		_, err = fmt.Fprintln(out, terminal.Clean(id))
		return err
	}
	outcome, err := c.Wait(ctx, id)
	if err != nil {
		return fmt.Errorf("stopped waiting for job %s, which goes on: %w", id, err)
	}
	return errors.Join(printResult(out, outcome.Result), outcomeError(outcome))
}

// printResult gives a pipe or a file the exact bytes, and a terminal only text.
func printResult(out io.Writer, result string) error {
	if terminal.Is(out) && result != "" {
		var clean strings.Builder
		for line := range strings.Lines(result) {
			cells := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
			for i := range cells {
				cells[i] = terminal.Clean(cells[i])
			}
			clean.WriteString(strings.Join(cells, "\t") + "\n")
		}
		result = clean.String()
	}
	_, err := io.WriteString(out, result)
	return err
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
