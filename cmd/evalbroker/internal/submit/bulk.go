package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// The states that submit prints beside the outcomes.
const (
	submitAccepted    protocol.State = "accepted"
	submitRejected    protocol.State = "rejected"
	submitUnconfirmed protocol.State = "unconfirmed"
)

// A bulkSubmission submits many jobs and prints one line for each.
type bulkSubmission struct {
	client     *client.Client
	out, log   io.Writer
	wait, json bool

	bar      *terminal.Progress
	counts   map[protocol.State]int
	printErr error

	// With --wait, outcomes are printed in the order of the jobs.
	answered int
	awaited  []awaitedJob // accepted, and not yet printed
	early    backlog
}

type awaitedJob struct {
	place int
	id    string
}

type submitLine struct {
	ID      string         `json:"id"`
	State   protocol.State `json:"state"`
	Message string         `json:"message,omitempty"`
	Result  string         `json:"result,omitempty"`
	Cut     bool           `json:"result_cut,omitempty"`
}

func (b *bulkSubmission) run(ctx context.Context, jobs []client.Job) error {
	b.counts = map[protocol.State]int{}
	err := b.submit(ctx, jobs)
	if err = errors.Join(err, b.printErr); err != nil {
		return err
	}
	switch total := len(jobs); {
	case b.counts[submitAccepted]+b.counts[protocol.Succeeded] == total:
		return nil
	case b.counts[submitRejected] > 0:
		return cli.Exit(exitRejected, errors.New(b.summary()))
	}
	return errors.New(b.summary())
}

func (b *bulkSubmission) submit(ctx context.Context, jobs []client.Job) (err error) {
	defer b.early.close()
	if b.wait {
		b.bar = terminal.NewProgress(b.log, "waiting", len(jobs))
		err = b.client.SubmitAndWait(ctx, jobs, b.verdict, b.outcome)
	} else {
		b.bar = terminal.NewProgress(b.log, "submitting", len(jobs))
		err = b.client.SubmitAll(ctx, jobs, b.verdict)
	}
	defer b.bar.Close()
	if err == nil {
		return nil
	}
	unfinished := 0
	for _, job := range b.awaited {
		if b.printOutcome(job) {
			continue
		}
		unfinished++
		if b.answered < len(jobs) { // Only this tells which of the jobs were accepted.
			b.print(submitLine{ID: job.id, State: submitAccepted})
		}
	}
	if b.answered < len(jobs) {
		return fmt.Errorf("stopped with verdicts on %d of %d jobs: %w", b.answered, len(jobs), err)
	}
	accepted := len(jobs) - b.counts[submitRejected] - b.counts[submitUnconfirmed]
	return fmt.Errorf("stopped waiting after %d of %d jobs, and the rest go on: %w", accepted-unfinished, accepted, err)
}

func (b *bulkSubmission) verdict(place int, id string, err error) {
	b.answered++
	rejection, rejected := errors.AsType[*client.RejectedError](err)
	switch {
	case rejected:
		b.print(submitLine{ID: id, State: submitRejected, Message: rejection.Reason})
	case err != nil:
		b.print(submitLine{ID: id, State: submitUnconfirmed, Message: err.Error()})
	case b.wait:
		b.awaited = append(b.awaited, awaitedJob{place, id})
		return
	default:
		b.print(submitLine{ID: id, State: submitAccepted})
	}
	b.bar.Add(1)
}

func (b *bulkSubmission) outcome(place int, o protocol.Outcome) {
	b.early.put(place, submitLine{ID: o.ID, State: o.State, Message: o.Message, Result: o.Result})
	for len(b.awaited) > 0 && b.printOutcome(b.awaited[0]) {
		b.awaited = b.awaited[1:]
	}
	b.bar.Add(1)
}

// printOutcome prints a job's outcome if that has come, and says whether it has.
func (b *bulkSubmission) printOutcome(job awaitedJob) bool {
	line, found, err := b.early.take(job.place)
	b.printErr = cmp.Or(b.printErr, err)
	if found {
		b.print(line)
	}
	return found
}

func (b *bulkSubmission) print(line submitLine) {
	b.counts[line.State]++
	if b.printErr != nil {
		return
	}
	if terminal.Is(b.out) {
		b.bar.Clear()
	}
	if b.json {
		b.printErr = terminal.PrintJSON(b.out, line)
		return
	}
	detail := line.Message
	if line.State == protocol.Succeeded {
		detail = strings.TrimRight(line.Result, "\n")
	}
	text := terminal.Clean(line.ID) + "\t" + terminal.Clean(string(line.State)) + "\t" + terminal.Clean(detail)
	_, b.printErr = fmt.Fprintln(b.out, strings.TrimSuffix(text, "\t"))
}

func (b *bulkSubmission) summary() string {
	var parts []string
	for _, state := range []protocol.State{
		submitAccepted, protocol.Succeeded, protocol.Failed, protocol.Cancelled, protocol.Unknown, submitRejected, submitUnconfirmed,
	} {
		if n := b.counts[state]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return strings.Join(parts, ", ")
}
