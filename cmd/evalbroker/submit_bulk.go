package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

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
}

type submitLine struct {
	ID      string         `json:"id"`
	State   protocol.State `json:"state"`
	Message string         `json:"message,omitempty"`
	Result  string         `json:"result,omitempty"`
}

func (b *bulkSubmission) run(ctx context.Context, jobs []client.Job) error {
	b.counts = map[protocol.State]int{}
	accepted, err := b.submit(ctx, jobs)
	if err == nil && b.wait {
		err = b.await(ctx, accepted)
	}
	if err = errors.Join(err, b.printErr); err != nil {
		return err
	}
	switch total := len(jobs); {
	case b.counts[submitAccepted]+b.counts[protocol.Succeeded] == total:
		return nil
	case b.counts[submitRejected] > 0:
		return exitError{exitRejected, errors.New(b.summary())}
	}
	return errors.New(b.summary())
}

func (b *bulkSubmission) submit(ctx context.Context, jobs []client.Job) (accepted []string, err error) {
	b.bar = terminal.NewProgress(b.log, "submitting", len(jobs))
	defer b.bar.Close()
	answered := 0
	err = b.client.SubmitAll(ctx, jobs, func(_ int, id string, err error) {
		rejection, rejected := errors.AsType[*client.RejectedError](err)
		switch {
		case rejected:
			b.print(submitLine{ID: id, State: submitRejected, Message: rejection.Reason})
		case err != nil:
			b.print(submitLine{ID: id, State: submitUnconfirmed, Message: err.Error()})
		case b.wait:
			accepted = append(accepted, id)
		default:
			b.print(submitLine{ID: id, State: submitAccepted})
		}
		answered++
		b.bar.Add(1)
	})
	if err != nil {
		for _, id := range accepted { // There will be no waiting, and these IDs must not be lost.
			b.print(submitLine{ID: id, State: submitAccepted})
		}
		err = fmt.Errorf("stopped with verdicts on %d of %d jobs: %w", answered, len(jobs), err)
	}
	return accepted, err
}

// await prints the outcomes in order. It waits for many jobs at once, but not for
// so many that their results fill the memory or the broker's queue for this peer.
func (b *bulkSubmission) await(ctx context.Context, ids []string) error {
	const atOnce = 256
	type waited struct {
		protocol.Outcome
		err error
	}
	b.bar = terminal.NewProgress(b.log, "waiting", len(ids))
	defer b.bar.Close()
	var window []chan waited
	for done := range ids {
		for len(window) < atOnce && done+len(window) < len(ids) {
			id, answer := ids[done+len(window)], make(chan waited, 1)
			window = append(window, answer)
			go func() {
				outcome, err := b.client.Wait(ctx, id)
				answer <- waited{outcome, err}
			}()
		}
		w := <-window[0]
		if window = window[1:]; w.err != nil {
			return fmt.Errorf("stopped waiting after %d of %d jobs, and the rest go on: %w", done, len(ids), w.err)
		}
		b.print(submitLine(w.Outcome))
		b.bar.Add(1)
	}
	return nil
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
		b.printErr = printJSONLine(b.out, line)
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
