// Package runner runs a command for each job of a worker. It owns the job's
// processes, environment and descriptors, and knows nothing of the broker.
//
// Every command is started by a keeper: a copy of this program that outlives a
// killed worker just long enough to kill all that the job has started. A keeper
// serves one job after another, so a job costs only its own process.
package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/evalbroker/evalbroker/protocol/worker"
)

const (
	exitInternal = 75 // EX_TEMPFAIL
	unitsPrefix  = "EVALBROKER_UNITS_"
)

// A Runner runs one command, for any number of jobs at once.
type Runner struct {
	program  *program
	command  []string
	shutdown shutdown

	mu   sync.Mutex
	idle []*keeper
}

// New finds the program of a command, as a shell would.
func New(command []string) (*Runner, error) {
	program, err := findProgram(command)
	if err != nil {
		return nil, fmt.Errorf("cannot run the command: %w", err)
	}
	return &Runner{program: program, command: command}, nil
}

// Close ends the keepers. No job may be running.
func (r *Runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, k := range r.idle {
		k.close()
	}
	r.idle = nil
}

// Handle is a [worker.Handler].
func (r *Runner) Handle(ctx context.Context, job *worker.Job) (string, error) {
	site, err := r.program.find()
	if err != nil {
		return "", worker.Trouble(err)
	}
	inputs, err := job.InputDir()
	if err != nil {
		return "", err
	}
	output, err := job.OutputDir()
	if err != nil {
		return "", err
	}
	env := []string{"EVALBROKER_JOB_ID=" + job.ID, "EVALBROKER_INPUTS=" + inputs, "EVALBROKER_OUTPUT=" + output}
	for name, units := range job.Units {
		env = append(env, unitsPrefix+strings.ToUpper(name)+"="+strings.Join(units, ","))
	}
	// With a server key, the job would speak CURVE, which this port does not.
	if len(job.Brokers) > 0 && os.Getenv("EVALBROKER_BROKER") == "" && os.Getenv("EVALBROKER_SERVER_KEY") == "" {
		env = append(env, "EVALBROKER_BROKER="+strings.Join(job.Brokers, ","))
	}
	// The byte past the limit shows the worker that the result was cut.
	order := order{Path: site.path, Dir: site.dir, Args: slices.Concat(r.command, job.Payload), Env: env, StdoutBytes: job.ResultBytes + 1}
	if slices.ContainsFunc(slices.Concat(job.Payload, env), func(text string) bool { return strings.Contains(text, "\x00") }) {
		return "", errors.New("the job's ID or payload has a NUL byte, which a command cannot be given")
	}
	end, err := r.run(ctx, order, func(line string) {
		step := parseStep(line)
		job.Progress(step[0], step[1:]...)
	})
	if err != nil {
		return "", worker.Trouble(err)
	}
	failure := end.failure()
	if failure == nil {
		return end.Stdout, nil
	}
	if fault := r.excuse(ctx, site, end); fault != nil {
		return "", worker.Trouble(fmt.Errorf("%w; the job ended with: %w", fault, failure))
	}
	return end.Stdout, failure
}

// excuse returns the fault of the worker's surroundings that made a command fail, or nil.
func (r *Runner) excuse(ctx context.Context, site site, end *exit) error {
	if end.Errno == syscall.ENOEXEC {
		r.program.noteBroken(site)
	}
	if end.Errno != 0 || ctx.Err() != nil {
		return nil // The failure itself says whose fault it is.
	}
	if r.shutdown.explains(ctx, end) {
		return errors.New("a signal reached both the worker and its job, as in a shutdown")
	}
	if err := r.program.disturbance(site); err != nil {
		return err
	}
	if exhaustion.MatchString(end.Stderr) {
		return r.tryProcess(ctx)
	}
	return nil
}

func (r *Runner) run(ctx context.Context, o order, progress func(line string)) (*exit, error) {
	k, err := r.hire(o)
	if err != nil {
		return nil, fmt.Errorf("starting the job's keeper: %w", err)
	}
	keep := context.AfterFunc(ctx, k.dismiss)
	end, err := k.await(progress)
	if keep() && err == nil && !end.Survivors {
		r.mu.Lock()
		r.idle = append(r.idle, k)
		r.mu.Unlock()
	} else {
		k.close()
	}
	return end, err
}

// hire gives an order to an idle keeper that is still alive, or else to a new one.
func (r *Runner) hire(o order) (*keeper, error) {
	for k := r.takeIdle(); k != nil; k = r.takeIdle() {
		if k.orders.Encode(o) == nil {
			return k, nil
		}
		k.close()
	}
	k, err := startKeeper(inherited())
	if err != nil {
		return nil, err
	}
	if err := k.orders.Encode(o); err != nil {
		k.close()
		return nil, err
	}
	return k, nil
}

func (r *Runner) takeIdle() *keeper {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.idle) == 0 {
		return nil
	}
	k := r.idle[len(r.idle)-1]
	r.idle = r.idle[:len(r.idle)-1]
	return k
}

// inherited leaves out what describes another job, as when a worker runs inside one.
func inherited() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.HasPrefix(name, unitsPrefix) || name == "EVALBROKER_JOB_ID" || name == "EVALBROKER_INPUTS" || name == "EVALBROKER_OUTPUT" ||
			variable == "EVALBROKER_BROKER=" // it would hide the one that Handle adds
	})
}

// parseStep keeps a line as one step, unless it is a ReCodEx TASK NAME STATE.
func parseStep(line string) []string {
	if words := strings.Fields(line); len(words) >= 3 && words[0] == "TASK" {
		last := len(words) - 1
		return []string{"TASK", strings.Join(words[1:last], " "), words[last]}
	}
	return []string{line}
}

func (e *exit) failure() error {
	switch {
	case e.Errno == syscall.E2BIG:
		return errors.New("the payload is too long for this system's command line; pass large data as a file")
	case e.Errno != 0:
		return worker.Trouble(startError(e.Errno))
	case e.Status.Exited() && e.Status.ExitStatus() == 0:
		return nil
	}
	message := fmt.Sprintf("exit status %d", e.Status.ExitStatus())
	if e.Status.Signaled() {
		message = fmt.Sprintf("killed by signal %d (%v)", e.Status.Signal(), e.Status.Signal())
	}
	if tail := strings.TrimSpace(strings.ToValidUTF8(e.Stderr, "\ufffd")); tail != "" {
		message += ": " + tail
	}
	if e.Status.ExitStatus() == exitInternal {
		return worker.Internal(errors.New(message))
	}
	return errors.New(message)
}
