package worker

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Handler runs one attempt at a job, on a goroutine of its own. It must return
// soon after ctx ends, which means that the job is cancelled or has timed out.
//
// An error fails the job for good, unless it comes from [Internal] or [Trouble].
// A panic is an internal error. The result is kept with a failure too.
type Handler func(ctx context.Context, job *Job) (result string, err error)

// Internal marks an error as the worker's fault, so that the job is tried again.
func Internal(err error) error {
	if err == nil {
		return nil
	}
	return internalError{err}
}

type internalError struct{ error }

func (e internalError) Unwrap() error { return e.error }

// Progress is bounded so that it cannot hold up pings and outcomes, or fill the
// broker's receive queue, which libzmq may not survive (zeromq/libzmq#3937). One
// job gets only a part, so that it cannot silence the others.
const (
	jobBurst, jobRate       = 1000, 200
	workerBurst, workerRate = 2000, 500
)

// The steps that the worker sends for every job.
const (
	stepStarted  = "STARTED"
	stepFailed   = "FAILED"
	stepAborted  = "ABORTED"
	stepFinished = "FINISHED"
)

// A Job is what a [Handler] is given. Its methods are safe for concurrent use
// until the handler returns.
type Job struct {
	ID          string
	Payload     []string
	Units       map[string][]string // this job's alone, by resource name
	ResultBytes int64               // the broker's limit, past which a result is cut
	// Brokers are the addresses for a client that submits nested jobs: the hosts of
	// [Config.Brokers], with the broker's clients port. A port that needs CURVE is left out.
	Brokers []string

	ctx     context.Context
	broker  *broker
	limiter *rate.Limiter
	inputs  folder
	output  folder
}

// Progress tells monitors of a step, such as "compiled", or "TASK", name,
// "COMPLETED". A step is dropped while the broker is away or the link
// to it is jammed, past 200 a second
// after the first 1000 (500 and 2000 for all jobs together), or if it is the
// worker's to send: STARTED, FAILED, ABORTED or FINISHED.
func (j *Job) Progress(step string, details ...string) {
	reserved := slices.Contains([]string{"", stepStarted, stepFailed, stepAborted, stepFinished}, step)
	if !reserved && j.ctx.Err() == nil && j.limiter.Allow() && j.broker.allowStep() {
		j.broker.sendIfRoom(protocol.Progress{ID: j.ID, Step: append([]string{step}, details...)})
	}
}

// InputDir returns the folder with the outputs of the jobs that this one comes
// after. Each is in a folder named for its job's ID, in which a slash, a percent
// sign, a control character, and the dots of . and .. are written as %XX.
func (j *Job) InputDir() (string, error) { return j.inputs.create() }

// OutputDir returns an empty folder. If the job succeeds, what it has left there
// is kept for the jobs that come after it.
func (j *Job) OutputDir() (string, error) { return j.output.create() }

// A folder is created on first use, so a job that needs no files touches no disk.
type folder struct {
	path    string
	scratch *scratch

	mu      sync.Mutex
	created bool
}

func (f *folder) create() (string, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.created {
		if err := f.scratch.create(f); err != nil {
			return "", Trouble(err)
		}
		f.created = true
	}
	return f.path, nil
}

func (f *folder) exists() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.created
}
