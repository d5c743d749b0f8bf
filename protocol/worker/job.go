package worker

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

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
	ID          string // in a rebuild, that of the job whose output is rebuilt
	Payload     []string
	Units       map[string][]string // this job's alone, by resource name
	ResultBytes int64               // the broker's limit, past which a result is cut
	// Brokers are the addresses for a client that submits nested jobs: the hosts of
	// [Config.Brokers], with the broker's clients port. A port that needs CURVE is left out.
	Brokers []string
	// Reservation is set only for a worker that has [protocol.FeatureReservations].
	Reservation Reservation

	Number    int               // of this attempt, from 1; 0 from a broker that does not say
	Index     string            // the job's number in an array or a table, if it has one
	Row       string            // its row of a table, as a JSON object
	Endings   []protocol.Ending // of the jobs that it comes after whatever their outcome
	Limits    protocol.Limits   // for a handler that has [protocol.FeatureLimits] to enforce
	KillGrace time.Duration     // from SIGTERM to SIGKILL; 0 is the handler's default, and below 0 is none

	runID   string // what the broker calls this run, which differs from ID in a rebuild
	ctx     context.Context
	broker  *broker
	limiter *rate.Limiter
	files   jobFiles
	log     attemptLog
	usage   atomic.Pointer[protocol.Usage]
	cut     atomic.Bool
}

// Progress tells monitors of a step, such as "compiled", or "TASK", name,
// "COMPLETED". A step is dropped while the broker is away or the link
// to it is jammed, past 200 a second
// after the first 1000 (500 and 2000 for all jobs together), or if it is the
// worker's to send: STARTED, FAILED, ABORTED or FINISHED.
func (j *Job) Progress(step string, details ...string) {
	reserved := slices.Contains([]string{"", stepStarted, stepFailed, stepAborted, stepFinished}, step)
	if !reserved && j.ctx.Err() == nil && j.limiter.Allow() && j.broker.allowStep() {
		j.broker.sendIfRoom(protocol.Progress{ID: j.runID, Step: append([]string{step}, details...)})
	}
}

// Stdout returns the standard output of the attempt's log, which users can read while the job
// runs and afterwards. A write never waits or fails. A long log keeps its start and its end.
// The log is apart from the result.
func (j *Job) Stdout() io.Writer { return logWriter{&j.log, 0} }

// Stderr is like [Job.Stdout], for the standard error.
func (j *Job) Stderr() io.Writer { return logWriter{&j.log, 1} }

// SetUsage records how the attempt's process ended and what it used, whatever the handler
// then returns.
func (j *Job) SetUsage(usage protocol.Usage) { j.usage.Store(&usage) }

// MarkCut says that the result is only the start of what the job gave. A result that is
// longer than ResultBytes is cut and marked without it.
func (j *Job) MarkCut() { j.cut.Store(true) }
