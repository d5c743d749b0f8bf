// Package runner runs a command for each job of a worker. It turns a job into an order for
// package keeper, and the command's end into an outcome. It knows nothing of the broker.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/sandbox"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// Config says how every job is run.
type Config struct {
	Command []string
	Env     []string         // [Inherited], or [Clean] with a sandbox
	GPUs    []string         // if set, what CUDA calls each of the gpu units 0, 1 and so on
	Scratch bool             // every job starts in a fresh directory
	Sandbox *sandbox.Sandbox // nil for none; it needs [worker.Config.MountsReadOnly]

	Defaults, Ceilings protocol.Limits
	Cgroup             string        // empty for none
	KillGrace          time.Duration // for a job that names none
}

// A Runner runs one command, for any number of jobs at once.
type Runner struct {
	config   Config
	program  *program
	keepers  *keeper.Pool
	shutdown shutdown

	namesBroker bool
}

// New finds the program of a command, as a shell would.
func New(config Config) (*Runner, error) {
	program, err := findProgram(config.Command)
	if err != nil {
		return nil, fmt.Errorf("cannot run the command: %w", err)
	}
	return &Runner{config: config, program: program, keepers: keeper.NewPool(Inherited()), namesBroker: config.namesBroker()}, nil
}

// Close ends the keepers. No job may be running.
func (r *Runner) Close() { r.keepers.Close() }

// EndGrace has every job that is cancelled, now or later, killed at once.
func (r *Runner) EndGrace() { r.keepers.EndGrace() }

// Handle is a [worker.Handler].
func (r *Runner) Handle(ctx context.Context, job *worker.Job) (string, error) {
	site, err := r.program.find()
	if err != nil {
		return "", worker.Trouble(err)
	}
	place, err := r.makePlace(job)
	defer place.remove()
	if err != nil {
		return "", err
	}
	order, err := r.order(job, site, place)
	if err != nil {
		return "", worker.Trouble(err)
	}
	if slices.ContainsFunc(slices.Concat(job.Payload, order.Env), func(text string) bool { return strings.Contains(text, "\x00") }) {
		return "", errors.New("the job's ID or payload has a NUL byte, which a command cannot be given")
	}
	// The byte past the limit shows the worker that the result was cut.
	result := head{limit: job.ResultBytes + 1}
	end := &ending{limits: order.Limits, asked: job.Limits, untrusted: r.config.Sandbox != nil}
	end.Exit, err = r.keepers.Run(ctx, order, keeper.Output{
		Stdout: io.MultiWriter(&result, job.Stdout()), Stderr: io.MultiWriter(&end.stderr, job.Stderr()),
		Progress: func(line string) {
			step := parseStep(line)
			job.Progress(step[0], step[1:]...)
		},
	})
	if err != nil {
		return "", worker.Trouble(err)
	}
	job.SetUsage(end.usage())
	failure := end.failure()
	if failure == nil {
		// Only Linux lets a keeper find every process.
		if keeper.EnforcesLimits && !end.Survivors && ctx.Err() == nil {
			job.ReuseFolders()
		}
		// A job that obeys SIGTERM may exit 0 with half of its work done.
		return string(result.kept), ctx.Err()
	}
	if fault := r.excuse(ctx, site, end); fault != nil {
		return "", worker.Trouble(fmt.Errorf("%w; the job ended with: %w", fault, failure))
	}
	return string(result.kept), failure
}

// order says how a job's command is started.
func (r *Runner) order(job *worker.Job, s site, p *place) (keeper.Order, error) {
	o := keeper.Order{
		Path: s.path, Args: slices.Concat(r.config.Command, job.Payload), Dir: s.dir, Env: r.variables(job, p), Stdin: job.Stdin(),
		Limits: r.limitsOf(job.Limits), Cgroup: r.config.Cgroup, Grace: r.config.KillGrace,
	}
	if job.KillGrace != 0 {
		o.Grace = job.KillGrace
	}
	if o.Limits.Disk != 0 {
		o.Folders = p.writable()
	}
	if p.work == "" {
		return o, nil
	}
	command, files, err := r.program.anchor(s, r.config.Command)
	if err != nil {
		return o, err
	}
	o.Path, o.Args, o.Dir = command[0], slices.Concat(command, job.Payload), p.work
	if r.config.Sandbox == nil {
		return o, nil
	}
	binds, err := p.binds(job.Mounts())
	r.confine(&o, sandbox.Job{Programs: files, Binds: binds, Dir: p.seen(p.work)})
	return o, err
}

// excuse returns the fault of the worker's surroundings that made a command fail, or nil.
func (r *Runner) excuse(ctx context.Context, site site, end *ending) error {
	if end.Errno == syscall.ENOEXEC {
		r.program.noteBroken(site)
	}
	if end.Errno != 0 || end.Limit != "" || ctx.Err() != nil {
		return nil // The failure itself says whose fault it is.
	}
	if r.shutdown.explains(ctx, end) {
		return errors.New("a signal reached both the worker and its job, as in a shutdown")
	}
	if err := r.program.disturbance(site); err != nil {
		return err
	}
	if end.NoSandbox {
		return r.Check(ctx)
	}
	if exhaustion.Match(end.stderr.kept) {
		return r.keepers.TryProcess(ctx)
	}
	return nil
}

// Check is a [worker.Config.Check]. It says why no job could run now.
func (r *Runner) Check(ctx context.Context) error {
	if err := r.program.check(); err != nil {
		return err
	}
	if r.config.Sandbox != nil || r.config.Cgroup != "" {
		if err := r.tryConfinement(ctx); err != nil {
			return err
		}
	}
	return r.keepers.TryProcess(ctx)
}

// parseStep keeps a line as one step, unless it is a ReCodEx TASK NAME STATE.
func parseStep(line string) []string {
	if words := strings.Fields(line); len(words) >= 3 && words[0] == "TASK" {
		last := len(words) - 1
		return []string{"TASK", strings.Join(words[1:last], " "), words[last]}
	}
	return []string{line}
}
