package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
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
	client     submitter
	files      *uploader
	out, log   io.Writer
	wait, json bool

	bar      *terminal.Progress
	counts   map[protocol.State]int
	printErr error

	total, answered int // jobs, and those with a final verdict

	// A job that the broker rejects for a missing file gets a second round, as do the
	// rejected jobs that come after it.
	round     []client.Job
	lastRound bool
	again     []client.Job
	againIDs  map[string]bool

	// With --wait, outcomes are printed in the order of the jobs.
	awaited []awaitedJob // accepted, and not yet printed
	early   backlog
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
	b.counts, b.againIDs, b.total = map[protocol.State]int{}, map[string]bool{}, len(jobs)
	err := b.submit(ctx, jobs)
	if err == nil && len(b.again) > 0 {
		b.lastRound = true
		err = b.submit(ctx, b.again)
	}
	if err = errors.Join(err, b.printErr); err != nil {
		return err
	}
	switch {
	case b.counts[submitAccepted]+b.counts[protocol.Succeeded] == b.total:
		return nil
	case b.counts[submitRejected] > 0:
		return cli.Exit(exitRejected, errors.New(b.summary()))
	}
	return errors.New(b.summary())
}

// submit is one round: it uploads the jobs' files, and then sends the jobs.
func (b *bulkSubmission) submit(ctx context.Context, jobs []client.Job) error {
	ready, err := b.files.upload(ctx, jobs)
	if err != nil && !b.lastRound {
		return fmt.Errorf("%w\nnothing was submitted", err)
	} else if err != nil {
		for _, job := range jobs {
			b.print(submitLine{ID: job.ID, State: submitRejected, Message: "the broker lacks a file, and sending it again failed: " + err.Error()})
		}
		return nil
	}
	b.round, b.early = jobs, backlog{}
	defer b.early.close()
	if b.wait {
		b.bar = terminal.NewProgress(b.log, "waiting", len(jobs))
		err = b.client.SubmitAndWait(ctx, ready, b.verdict, b.outcome)
	} else {
		b.bar = terminal.NewProgress(b.log, "submitting", len(jobs))
		err = b.client.SubmitAll(ctx, ready, b.verdict)
	}
	defer b.bar.Close()
	if err != nil {
		return b.stopped(err)
	}
	return nil
}

// stopped prints what is known of the jobs after an error, and adds to the error how far they got.
func (b *bulkSubmission) stopped(err error) error {
	unfinished := 0
	for _, job := range b.awaited {
		if b.printOutcome(job) {
			continue
		}
		unfinished++
		if b.answered < b.total { // Some jobs were not accepted, so the user needs to know which were.
			b.print(submitLine{ID: job.id, State: submitAccepted})
		}
	}
	if b.answered < b.total {
		return fmt.Errorf("stopped with verdicts on %d of %d jobs: %w", b.answered, b.total, err)
	}
	accepted := b.total - b.counts[submitRejected] - b.counts[submitUnconfirmed]
	return fmt.Errorf("stopped waiting after %d of %d jobs, and the rest go on: %w", accepted-unfinished, accepted, err)
}

func (b *bulkSubmission) verdict(place int, id string, err error) {
	rejection, rejected := errors.AsType[*client.RejectedError](err)
	if job := b.round[place]; rejected && b.deservesSecondRound(job, err) {
		job.ID = id
		b.again, b.againIDs[id] = append(b.again, job), true
		b.bar.Add(1)
		return
	}
	b.answered++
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

func (b *bulkSubmission) deservesSecondRound(job client.Job, rejection error) bool {
	if b.lastRound {
		return false
	}
	return b.files.canMend(job, rejection) || slices.ContainsFunc(dependencies(job), func(id string) bool { return b.againIDs[id] })
}

func (b *bulkSubmission) outcome(place int, o protocol.Outcome) {
	b.early.put(place, submitLine{ID: o.ID, State: o.State, Message: o.Message, Result: o.Result, Cut: o.Cut})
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
	if line.Cut {
		b.bar.Clear()
		defer noteCut(b.log, line.ID)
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
