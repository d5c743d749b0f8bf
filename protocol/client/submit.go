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
	options, err := knownOptions(m.Headers)
	if err != nil {
		return m, err
	}
	if options.Parent == "" {
		m.Headers = append(m.Headers, protocol.Options{Parent: parent}.Headers()...)
	}
	return m, m.Validate()
}

// knownOptions skips each header under [protocol.OptionPrefix] that this version cannot
// read. A later broker may know it, and any other says what is wrong.
func knownOptions(headers []string) (protocol.Options, error) {
	options, err := protocol.ParseOptions(headers)
	if err == nil {
		return options, nil
	}
	return protocol.ParseOptions(slices.DeleteFunc(slices.Clone(headers), func(header string) bool {
		_, err := protocol.ParseOptions([]string{header})
		return err != nil && strings.HasPrefix(header, protocol.OptionPrefix)
	}))
}

// A RejectedError says that the broker refused a job, and has not stored it.
type RejectedError struct {
	ID, Reason string
	Code       protocol.RejectCode // empty from a broker that gives none
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("job %s was rejected: %s", e.ID, e.Reason)
}

// ErrUnconfirmed marks a job that the broker may or may not have accepted.
var ErrUnconfirmed = errors.New("unconfirmed")

// window is how many jobs await their verdicts at once. Two replies for each
// stay far below the broker's default limits.send_queue.
const window = 1000

// windowBytes ends the window sooner for large jobs. It keeps a broker's commits busy, and
// bounds what the broker holds for this client and what a lost connection costs.
const windowBytes = 4 << 20

// Submit returns the job's ID, and no error once the broker has stored the job.
// A refusal is a [*RejectedError].
//
// When the connection is lost before the verdict, Submit asks what became of the
// ID before it sends the job again, because a finished ID would start a new run.
// If that ID has finished and Submit did not generate it, the outcome might be an
// earlier run's, and the error is [ErrUnconfirmed]. Only a job that finishes
// between the question and the second sending runs twice. If ctx ends first, the
// job may have been accepted too. A job with [protocol.Options.Once] is simply
// sent again, and never runs twice for it.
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
