package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/resident"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/sandbox"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// Residents gives jobs to processes of a runner's command that stay from one job to the next.
type Residents struct {
	runner *Runner
	pool   *resident.Pool
	log    zerolog.Logger
	dir    string // where sandboxed processes have their homes
}

// Residents fills in the config's keepers, launch and explanations. It starts no process.
func (r *Runner) Residents(config resident.Config) *Residents {
	rs := &Residents{runner: r, log: config.Log}
	config.Keepers, config.Launch, config.Explain = r.keepers, rs.launch, rs.explain
	rs.pool = resident.NewPool(config)
	return rs
}

// SetUp starts a process for each slot, and waits until all are ready. The folder is the one that
// holds the jobs' folders.
func (rs *Residents) SetUp(ctx context.Context, dir string, slots int) error {
	rs.dir = dir
	rs.pool.Resize(slots)
	return rs.pool.Await(ctx)
}

// Resize follows a change in the number of slots.
func (rs *Residents) Resize(slots int) { rs.pool.Resize(slots) }

// Check is a [worker.Config.Check].
func (rs *Residents) Check(ctx context.Context) error {
	if err := rs.runner.Check(ctx); err != nil {
		return err
	}
	return rs.pool.Await(ctx)
}

// Close ends the processes. No job may be running.
func (rs *Residents) Close() { rs.pool.Close() }

func (rs *Residents) launch(slot int) (l resident.Launch, err error) {
	r := rs.runner
	site, err := r.program.find()
	if err != nil {
		return l, err
	}
	most := r.config.Ceilings
	l.Order = keeper.Order{
		Path: site.path, Args: r.config.Command, Dir: site.dir, Env: []string{prefix + "RESIDENT=1", prefix + "SLOT=" + strconv.Itoa(slot)},
		Limits: protocol.Limits{Memory: most.Memory, Processes: most.Processes}, Cgroup: r.config.Cgroup, Grace: r.config.KillGrace,
	}
	l.Idle, l.Gone = &idleOutput{log: rs.log.With().Int("slot", slot).Logger()}, func() {}
	if r.config.Sandbox == nil {
		return l, nil
	}
	command, files, err := r.program.anchor(site, r.config.Command)
	if err != nil {
		return l, err
	}
	h, err := makeHome(rs.dir)
	if err != nil {
		return l, fmt.Errorf("making the resident process's folder: %w", err)
	}
	l.Order.Args, l.Home, l.Gone = command, string(h), h.remove
	r.confine(&l.Order, sandbox.Job{Programs: files, Binds: h.binds(), Dir: "/tmp"})
	return l, nil
}

// explain adds how a process ended during its set-up, and the last that it printed.
func (rs *Residents) explain(err error) error {
	failed, ok := errors.AsType[resident.SetUpError](err)
	if !ok {
		return err
	}
	end := &ending{Exit: failed.Exit, limits: failed.Launch.Order.Limits, stderr: failed.Launch.Idle.(*idleOutput).last()}
	how := cmp.Or(end.failure(), end.explain(`exit status 0, without writing {"type":"ready"} to descriptor 4`))
	return fmt.Errorf("%w: %s", err, how.Error())
}

// Handle is a [worker.Handler].
func (rs *Residents) Handle(ctx context.Context, job *worker.Job) (string, error) {
	for {
		process, err := rs.pool.Take(ctx, resident.Reservation{Ended: job.Reservation.Ended})
		if err != nil {
			return "", worker.Trouble(err)
		}
		result, err := rs.serve(ctx, job, process)
		again := errors.Is(err, resident.ErrNotTaken) && !process.IsNew() && ctx.Err() == nil
		if rs.pool.Give(process); !again {
			return result, err
		}
	}
}

func (rs *Residents) serve(ctx context.Context, job *worker.Job, process *resident.Process) (string, error) {
	r := rs.runner
	v, err := r.beginVisit(job, home(process.Home()))
	if err != nil {
		return "", errors.Join(err, v.end())
	}
	end := &ending{limits: r.limitsOf(job.Limits), asked: job.Limits}
	terms := resident.Terms{
		Watch: keeper.Watch{Limits: end.limits}, Grace: cmp.Or(job.KillGrace, r.config.KillGrace),
		// The byte past the limit shows the worker that the result was cut.
		ResultBytes: job.ResultBytes + 1, Stdout: job.Stdout(), Stderr: io.MultiWriter(&end.stderr, job.Stderr()),
		Progress: func(step []string) { job.Progress(step[0], step[1:]...) },
	}
	if end.limits.Disk != 0 {
		terms.Folders = v.writable()
	}
	outcome, err := process.Serve(ctx, v.describe(r), terms)
	if fault := v.end(); fault != nil {
		process.Retire()
		err = cmp.Or(err, fault)
	}
	if err != nil {
		return "", worker.Trouble(err)
	}
	return outcome.Result, rs.judge(ctx, job, outcome, end)
}

// judge records what a job has used, and returns why it failed.
func (rs *Residents) judge(ctx context.Context, job *worker.Job, outcome resident.Outcome, end *ending) error {
	usage := protocol.Usage{Measured: true, CPU: outcome.CPU, PeakMemory: outcome.PeakMemory}
	var failure error
	switch {
	case outcome.Breach != nil:
		return outcome.Breach
	case outcome.Exit != nil:
		end.Exit = outcome.Exit
		end.CPU, end.PeakMemory = outcome.CPU, outcome.PeakMemory
		usage, failure = end.usage(), rs.judgeExit(ctx, end)
	case outcome.Status == protocol.StatusFailed:
		usage.ExitCode, failure = 1, errors.New(cmp.Or(outcome.Message, "the job failed, and gave no message"))
	case outcome.Status == protocol.StatusInternalError:
		usage.ExitCode, failure = exitInternal, worker.Internal(errors.New(cmp.Or(outcome.Message, "the job asked to be tried again")))
	}
	job.SetUsage(usage)
	// A job that obeys SIGTERM may say OK with half of its work done.
	return cmp.Or(failure, ctx.Err())
}

// judgeExit returns the failure of a job whose process has ended.
func (rs *Residents) judgeExit(ctx context.Context, end *ending) error {
	failure := cmp.Or(end.failure(), end.explain("exit status 0"))
	if end.Limit != "" {
		return failure
	}
	failure = fmt.Errorf("the resident process ended during the job: %w", failure)
	if fault := rs.runner.excuse(ctx, site{}, end); fault != nil {
		return worker.Trouble(fmt.Errorf("%w; %w", fault, failure))
	}
	return failure
}

// An idleOutput puts what a process prints outside its jobs into the worker's log.
type idleOutput struct {
	log zerolog.Logger

	mu   sync.Mutex
	tail tail
}

func (o *idleOutput) Write(p []byte) (int, error) {
	for line := range strings.Lines(string(p)) {
		if line = strings.TrimRight(line, " \r\n"); line != "" {
			o.log.Info().Str("text", line[:min(len(line), tailBytes)]).Msg("resident process printed")
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.tail.Write(p)
}

func (o *idleOutput) last() tail {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.tail
}
