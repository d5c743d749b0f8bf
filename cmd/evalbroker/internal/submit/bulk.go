package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A bulkSubmission submits the jobs of a file and prints one line for each.
type bulkSubmission struct {
	client submitter
	files  *uploader
	wait   bool
	*printer

	total, answered int // jobs, and those with a final verdict

	// A job that the broker rejects for a missing file gets a second round, as do the
	// rejected jobs that come after it.
	round     []client.Job
	lastRound bool
	again     []client.Job
	againIDs  map[string]bool

	outcomes inOrder // with --wait
}

func (b *bulkSubmission) run(ctx context.Context, jobs []client.Job) error {
	b.againIDs, b.total = map[string]bool{}, len(jobs)
	err := b.submit(ctx, jobs)
	if err == nil && len(b.again) > 0 {
		b.lastRound = true
		err = b.submit(ctx, b.again)
	}
	if err != nil {
		return errors.Join(err, b.err)
	}
	return b.result(b.total)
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
	b.round, b.outcomes = jobs, inOrder{printer: b.printer}
	defer b.outcomes.early.close()
	if b.wait {
		b.bar = terminal.NewProgress(b.log, "waiting", len(jobs))
		err = b.client.SubmitAndWait(ctx, ready, b.verdict, b.outcomes.outcome)
	} else {
		b.bar = terminal.NewProgress(b.log, "submitting", len(jobs))
		err = b.client.SubmitAll(ctx, ready, b.verdict)
	}
	defer b.bar.Close()
	if err != nil {
		return b.stopped(plainly(ctx, err))
	}
	return nil
}

// stopped prints what is known of the jobs after an error, and adds to the error how far they got.
func (b *bulkSubmission) stopped(err error) error {
	var unfinished []string
	b.outcomes.flush(func(id string) {
		unfinished = append(unfinished, id)
		if b.answered < b.total { // Some jobs were not accepted, so the user needs to know which were.
			b.print(submitLine{ID: id, State: submitAccepted})
		}
	})
	if len(unfinished) > 0 {
		err = fmt.Errorf("%w\n%s", err, b.howToReturn(unfinished))
	}
	if b.answered < b.total {
		if !slices.ContainsFunc(b.round, func(job client.Job) bool { return job.ID == "" }) {
			err = fmt.Errorf("%w\nTo submit the rest and repeat no job, run the command again with --once", err)
		}
		return fmt.Errorf("stopped with verdicts on %d of %d jobs, and the accepted ones go on: %w", b.answered, b.total, err)
	}
	accepted := b.total - b.counts[submitRejected] - b.counts[submitUnconfirmed]
	return fmt.Errorf("stopped waiting after %d of %d jobs, and the rest go on: %w", accepted-len(unfinished), accepted, err)
}

func (b *bulkSubmission) howToReturn(unfinished []string) string {
	batch := b.round[0].Options.Batch
	if slices.ContainsFunc(b.round, func(job client.Job) bool { return job.Options.Batch != batch }) {
		batch = ""
	}
	advice := howToReturn(batch, unfinished[0])
	if batch == "" && len(unfinished) > 1 {
		advice += fmt.Sprintf("\nThat is the first of %d unfinished jobs. Those of one --batch can be followed and cancelled together.", len(unfinished))
	}
	return advice
}

func (b *bulkSubmission) verdict(place int, id string, err error) {
	_, rejected := errors.AsType[*client.RejectedError](err)
	if job := b.round[place]; rejected && b.deservesSecondRound(job, err) {
		job.ID = id
		b.again, b.againIDs[id] = append(b.again, job), true
		b.bar.Add(1)
		return
	}
	b.answered++
	if err == nil && b.wait {
		b.outcomes.expect(place, id)
		return
	}
	b.print(verdictLine(id, err))
	b.bar.Add(1)
}

func (b *bulkSubmission) deservesSecondRound(job client.Job, rejection error) bool {
	if b.lastRound {
		return false
	}
	return b.files.canMend(job, rejection) || slices.ContainsFunc(dependencies(job), func(id string) bool { return b.againIDs[id] })
}
