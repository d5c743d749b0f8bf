package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Job is a request to run a payload on a worker that has the headers.
type Job struct {
	ID      string   // empty for a new, random one
	Headers []string // key=value
	Payload []string
	Options protocol.Options
}

// Validate says why a broker would find the job malformed.
func (j Job) Validate() error {
	_, err := j.eval("")
	return err
}

func (j Job) eval(parent string) (protocol.Eval, error) {
	m := protocol.Eval{ID: j.ID, Headers: slices.Concat(j.Headers, j.Options.Headers()), Payload: j.Payload}
	if m.ID == "" {
		m.ID = "job-" + strings.ToLower(rand.Text()[:20]) // 100 bits
	}
	options, err := protocol.ParseOptions(m.Headers)
	if err != nil {
		return m, err
	}
	if options.Parent == "" {
		m.Headers = append(m.Headers, protocol.Options{Parent: parent}.Headers()...)
	}
	return m, m.Validate()
}

// A RejectedError says that the broker refused a job, and has not stored it.
type RejectedError struct{ ID, Reason string }

func (e *RejectedError) Error() string {
	return fmt.Sprintf("job %s was rejected: %s", e.ID, e.Reason)
}

// ErrUnconfirmed marks a job that the broker may or may not have accepted.
var ErrUnconfirmed = errors.New("unconfirmed")

// window is how many jobs await their verdicts at once. Two replies for each
// stay far below the broker's default limits.send_queue.
const window = 1000

// Submit returns the job's ID, and no error once the broker has stored the job.
// A refusal is a [*RejectedError].
//
// When the connection is lost before the verdict, Submit asks what became of the
// ID before it sends the job again, because a finished ID would start a new run.
// If that ID has finished and Submit did not generate it, the outcome might be an
// earlier run's, and the error is [ErrUnconfirmed]. Only a job that finishes
// between the question and the second sending runs twice. If ctx ends first, the
// job may have been accepted too.
func (c *Client) Submit(ctx context.Context, job Job) (id string, err error) {
	b := c.newBatch([]Job{job}, func(_ int, _ string, verdict error) { err = verdict })
	if failure := b.submit(ctx); failure != nil {
		err = failure
	}
	return b.evals[0].ID, err
}

// SubmitAll submits jobs in order, with many in flight at once. It calls verdict
// for each in turn with what [Client.Submit] would return, and goes on after a
// rejection. If any job is malformed, none is sent. After an error, the jobs that
// have had no verdict may or may not have been accepted.
func (c *Client) SubmitAll(ctx context.Context, jobs []Job, verdict func(i int, id string, err error)) error {
	return c.newBatch(jobs, verdict).submit(ctx)
}

// A batch is jobs on their way to the broker. Those before next have their verdicts.
type batch struct {
	client    *Client
	jobs      []Job
	evals     []protocol.Eval
	malformed error
	verdict   func(int, string, error)
	next      int
}

func (c *Client) newBatch(jobs []Job, verdict func(int, string, error)) *batch {
	b := &batch{client: c, jobs: jobs, evals: make([]protocol.Eval, len(jobs)), verdict: verdict}
	for i, job := range jobs {
		var err error
		if b.evals[i], err = job.eval(c.parent); err != nil {
			b.malformed = fmt.Errorf("job %s: %w", b.evals[i].ID, err)
			break
		}
	}
	return b
}

func (b *batch) submit(ctx context.Context) error {
	for refusals := 0; b.malformed == nil && b.next < len(b.evals); {
		inDoubt, err := b.stream(ctx)
		if turnedAway(err) {
			// The jobs are rejected once each address has had its turn.
			for refusals++; refusals >= b.client.addresses && b.next < len(b.evals); {
				b.conclude(protocol.Reject{Reason: err.Error()})
			}
			continue
		}
		if !errors.Is(err, errLost) {
			return err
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

// stream submits the rest of the batch on one connection. If that fails, it says
// how many jobs were sent and got no verdict.
func (b *batch) stream(ctx context.Context) (inDoubt int, err error) {
	s, err := b.client.connect(ctx)
	if err != nil {
		return 0, err
	}
	var flight []reply
	for b.next < len(b.evals) {
		for len(flight) < window && b.next+len(flight) < len(b.evals) {
			flight = append(flight, s.request(b.evals[b.next+len(flight)], subject{kind: aboutVerdict}))
		}
		answer, err := s.await(ctx, flight[0])
		if err != nil {
			return len(flight), err
		}
		flight = flight[1:]
		b.conclude(answer)
	}
	return 0, nil
}

// settle gets a verdict for the next job, which the broker may have already.
func (b *batch) settle(ctx context.Context) error {
	eval := b.evals[b.next]
	resent := 0
	err := retry(func() error {
		s, err := b.client.connect(ctx)
		if err != nil {
			return err
		}
		answer, err := s.finished(ctx, eval.ID)
		if err == nil && answer == nil {
			resent++
			answer, err = s.await(ctx, s.request(eval, subject{kind: aboutVerdict}))
		}
		if err == nil {
			b.conclude(answer)
		}
		return err
	})
	if errors.Is(err, errLost) && resent == tries {
		b.report(fmt.Errorf("job %s is %w: the broker hangs up on it, as it does on a frame above its limits.frame_bytes", eval.ID, ErrUnconfirmed))
		return nil
	}
	return err
}

// finished returns the state of a job that has an outcome, and otherwise nil. The ReCodEx
// broker ignores the question, so a request for statistics marks the end of the answers.
func (s *session) finished(ctx context.Context, id string) (protocol.Message, error) {
	about := subject{aboutState, id}
	state := s.request(protocol.GetState{ID: id}, about)
	if _, err := s.await(ctx, s.request(protocol.GetStats{}, subject{kind: aboutStats})); err != nil {
		return nil, err
	}
	if len(state) == 0 {
		s.forget(about, state)
		return nil, nil
	}
	switch m := (<-state).(protocol.JobState); m.State {
	case protocol.Queued, protocol.Running, protocol.Unknown:
		return nil, nil
	default:
		return m, nil
	}
}

func (b *batch) conclude(answer protocol.Message) {
	var err error
	switch m := answer.(type) {
	case protocol.Reject:
		err = &RejectedError{b.evals[b.next].ID, m.Reason}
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
