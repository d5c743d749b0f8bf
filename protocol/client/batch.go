package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// A batch is jobs on their way to the broker. Those before next have their verdicts.
type batch struct {
	client    *Client
	jobs      []Job
	evals     []protocol.Eval
	malformed error
	verdict   func(int, string, error)
	next      int

	greets    bool            // it waits for the answer to a hello, for the limits in it
	unsent    map[string]bool // the IDs of jobs that were refused here
	collector *collector      // nil unless outcomes are wanted
}

func (c *Client) newBatch(jobs []Job, verdict func(int, string, error)) *batch {
	b := &batch{client: c, jobs: jobs, evals: make([]protocol.Eval, len(jobs)), verdict: verdict}
	var bytes int64
	for i, job := range jobs {
		var err error
		if b.evals[i], err = job.eval(c.parent); err != nil {
			b.malformed = fmt.Errorf("job %s: %w", b.evals[i].ID, err)
			break
		}
		bytes += sizeOfJob(b.evals[i])
	}
	b.greets = bytes > largeBytes
	return b
}

func (b *batch) submit(ctx context.Context) error {
	for refusals, unanswered := 0, 0; b.malformed == nil && b.next < len(b.evals); {
		inDoubt, err := b.stream(ctx)
		if err == nil {
			continue
		}
		if b.collector != nil {
			b.collector.disconnected()
		}
		if turnedAway(err) {
			// The jobs are rejected once each address has had its turn.
			for refusals++; refusals >= b.client.addresses && b.next < len(b.evals); {
				b.conclude(protocol.Reject{Reason: err.Error(), Code: protocol.RejectUnavailable})
			}
			continue
		}
		if !errors.Is(err, errLost) {
			return err
		}
		if inDoubt > 0 {
			unanswered = 0
		} else if unanswered++; unanswered == tries {
			return errNeverAnswers
		}
		// One at a time, so that a job that makes the broker hang up is found out.
		for range inDoubt {
			if err := b.settle(ctx); err != nil {
				return err
			}
		}
	}
	return b.malformed
}

// connect returns a session, and the broker's limits if the batch needs them.
func (b *batch) connect(ctx context.Context) (s *session, l limits, err error) {
	s, err = b.client.connect(ctx)
	if err != nil || !b.greets {
		return s, l, err
	}
	l, err = s.hello(ctx)
	if err == nil && b.collector != nil {
		b.collector.keepTo(l)
	}
	return s, l, err
}

// stream submits jobs on one connection, until all are sent or the collector holds the rest
// back. If that fails, it says how many jobs were sent and got no verdict.
func (b *batch) stream(ctx context.Context) (inDoubt int, err error) {
	s, l, err := b.connect(ctx)
	if err != nil {
		return 0, err
	}
	var flight []reply
	var bytes int64
	for b.next < len(b.evals) {
		for i := b.next + len(flight); len(flight) < window && bytes < windowBytes && b.maySend(i); i++ {
			flight = append(flight, b.send(s, l, i))
			bytes += sizeOfJob(b.evals[i])
			if b.collector != nil {
				b.collector.sent(i, b.evals[i].ID, s)
			}
		}
		if len(flight) == 0 {
			select {
			case <-b.collector.room:
				return 0, nil // The session may have ended meanwhile.
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		answer, err := s.await(ctx, flight[0])
		if err != nil {
			return len(flight), err
		}
		flight, bytes = flight[1:], bytes-sizeOfJob(b.evals[b.next])
		b.conclude(answer)
	}
	return 0, nil
}

func (b *batch) maySend(i int) bool {
	return i < len(b.evals) && (b.collector == nil || b.collector.hasRoom(i))
}

// send returns a reply that holds a reject already, if the job is not worth sending.
func (b *batch) send(s *session, l limits, i int) reply {
	eval := b.evals[i]
	if reject := b.refusal(eval, l); reject.Reason != "" {
		if b.unsent == nil {
			b.unsent = map[string]bool{}
		}
		b.unsent[eval.ID] = true
		r := make(reply, 1)
		r <- reject
		return r
	}
	s.greet()
	return s.request(eval, subject{kind: aboutVerdict})
}

// refusal also covers the jobs that depend on a refused one. The broker has not seen that,
// and would let them run after an earlier run of its ID.
func (b *batch) refusal(eval protocol.Eval, l limits) protocol.Reject {
	if size := largestFrame(eval); l.frameBytes > 0 && size > l.frameBytes {
		reason := fmt.Sprintf("The job has a frame of %d bytes, and the broker takes at most %d (limits.frame_bytes).", size, l.frameBytes)
		return protocol.Reject{Reason: reason, Code: protocol.RejectLimit}
	}
	if len(b.unsent) == 0 {
		return protocol.Reject{}
	}
	options, _ := knownOptions(eval.Headers) // The job is valid.
	for _, id := range slices.Concat(options.After, options.AfterAny) {
		if b.unsent[id] {
			return protocol.Reject{Reason: fmt.Sprintf("The job comes after %q, which was rejected.", id), Code: protocol.RejectConflict}
		}
	}
	return protocol.Reject{}
}

func largestFrame(eval protocol.Eval) int {
	size := len(eval.ID)
	for _, frames := range [][]string{eval.Headers, eval.Payload} {
		for _, frame := range frames {
			size = max(size, len(frame))
		}
	}
	return size
}

// settle gets a verdict for the next job, which the broker may have already.
func (b *batch) settle(ctx context.Context) error {
	eval := b.evals[b.next]
	options, _ := knownOptions(eval.Headers) // The job is valid.
	resent, hangUps := 0, 0
	err := retry(func() error {
		s, l, err := b.connect(ctx)
		if err != nil {
			return err
		}
		var answer protocol.Message
		if !b.unsent[eval.ID] && !options.Once { // With once, sending it again is safe.
			answer, err = s.finished(ctx, eval.ID)
		}
		if err == nil && answer == nil {
			resent++
			answer, err = s.await(ctx, b.send(s, l, b.next))
			if err != nil && !s.fellSilent() && l.frameBytes == 0 {
				hangUps++
			}
		}
		if err == nil {
			b.conclude(answer)
		}
		return err
	})
	if !errors.Is(err, errLost) || resent != tries {
		return err
	}
	why := fmt.Sprintf("the connection was lost or fell silent before its verdict, %d times in a row", tries+1)
	// No broker hangs up on a frame that is as small as a handshake.
	if size := largestFrame(eval); hangUps == tries && size > 1024 {
		why = fmt.Sprintf("the broker hangs up on it, as it does if a frame of %d bytes is above its limits.frame_bytes", size)
	}
	b.report(fmt.Errorf("job %s is %w: %s", eval.ID, ErrUnconfirmed, why))
	return nil
}

// finished returns the state of a job that has an outcome, and otherwise nil.
func (s *session) finished(ctx context.Context, id string) (protocol.Message, error) {
	state, err := s.state(ctx, id)
	if state == protocol.Queued || state == protocol.Running || state == protocol.Unknown {
		return nil, err
	}
	return protocol.JobState{ID: id, State: state}, nil
}

// state asks for a job's state. The ReCodEx broker ignores the question, so a request for
// statistics marks the end of the answers.
func (s *session) state(ctx context.Context, id string) (protocol.State, error) {
	about := subject{aboutState, id}
	state := s.request(protocol.GetState{ID: id}, about)
	if _, err := s.await(ctx, s.request(protocol.GetStats{}, subject{kind: aboutStats})); err != nil {
		return protocol.Unknown, err
	}
	if len(state) == 0 {
		s.forget(about, state)
		return protocol.Unknown, nil
	}
	return (<-state).(protocol.JobState).State, nil
}

func (b *batch) conclude(answer protocol.Message) {
	var err error
	switch m := answer.(type) {
	case protocol.Reject:
		err = &RejectedError{b.evals[b.next].ID, m.Reason, m.Code}
	case protocol.JobState:
		if b.jobs[b.next].ID != "" {
			err = fmt.Errorf("job %s is %w: its verdict was lost, and the broker's %s job with that ID may be an earlier run",
				m.ID, ErrUnconfirmed, m.State)
		}
	}
	b.report(err)
}

func (b *batch) report(err error) {
	b.verdict(b.next, b.evals[b.next].ID, err)
	b.next++
}
