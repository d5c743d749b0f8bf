// Package work is the worker command: its flags, its folder and its signals. Package runner
// runs the jobs, and protocol/worker talks to the broker.
package work

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/connect"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/logging"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/runner"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

type workerFlags struct {
	connect   connect.Flags
	capacity  capacityFlags
	jobs      jobFlags
	resident  residentFlags
	cacheSize string
	config    worker.Config
	logLevel  string
}

// Command returns the worker command.
func Command() *cobra.Command {
	var f workerFlags
	cmd := &cobra.Command{
		Use:     "worker [flags] -- COMMAND [ARG...]",
		Short:   "Run a command for each job",
		GroupID: cli.GroupRun,
		Long: `Run a command for each job, with the job's payload as further arguments and no shell between.

Standard output is the job's result, and each line on descriptor 3 is progress. Exit status 0
is success, 75 has the job tried again, and any other fails it. The command sees
EVALBROKER_JOB_ID, EVALBROKER_ATTEMPT, EVALBROKER_INPUTS, EVALBROKER_OUTPUT,
EVALBROKER_UNITS_<NAME> and, for nested jobs, EVALBROKER_BROKER.

With --resident, one process of the command stays for each slot and is sent job after job, so
that an interpreter or a model is loaded once. docs/resident.md has the protocol.

A job can do whatever the worker can, unless you give --sandbox. It then has no network, a
clean environment, and read-only system folders, and sees nothing else of the machine. Its exit
status 75 is a failure like any other.

On SIGTERM or SIGINT the worker finishes its jobs and leaves. A second signal kills them.`,
		Example: `  evalbroker worker --header env=c --slots 4 -- ./grade.sh
  evalbroker worker --slots 8 --resource cpu=8 --units gpu=0,1 -- python3 train.py
  evalbroker worker --resident --slots 4 -- python3 -m evalbroker
  evalbroker worker --sandbox --limit memory=256MiB --max-limit cpu=10s -- ./grade.sh`,
		RunE: f.run,
	}
	f.connect.Register(cmd, connect.WorkersPort)
	f.capacity.register(cmd)
	f.jobs.register(cmd)
	f.resident.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false) // What follows COMMAND is its own, even with no --.
	flags.StringVar(&f.config.Name, "name", "", "`name` that is unique in the fleet (default: the host's, with a lasting suffix)")
	flags.StringVar(&f.config.HWGroup, "hwgroup", "default", "hardware `group`")
	flags.StringArrayVar(&f.config.Headers, "header", nil, "`key=value` that jobs can ask for; repeatable")
	flags.StringVar(&f.config.WorkDir, "work-dir", "", "`folder` for jobs' files and outputs (default: one in the user's state directory)")
	flags.StringVar(&f.config.TransferBind, "transfer-bind", "", "`host[:port]` at which to serve outputs (default: the local address that reaches the broker)")
	flags.StringVar(&f.config.TransferAddress, "transfer-address", "", "`host[:port]` at which others reach that listener, if it differs")
	flags.StringVar(&f.cacheSize, "cache-size", "10GiB", "`size` of the files and inputs that are kept for later jobs")
	flags.DurationVar(&f.config.IdleTimeout, "idle-timeout", 0, "leave after this `time` with no job (default: never)")
	flags.StringVar(&f.logLevel, "log-level", "info", "`level`: debug, info, warn, err or off")
	return cmd
}

func (f *workerFlags) run(cmd *cobra.Command, command []string) (err error) {
	if len(command) == 0 {
		return cli.UsageError("give the command to run for each job, as in: evalbroker worker -- ./grade.sh")
	}
	if f.config.Brokers, f.config.Curve, err = f.connect.Resolve(); err != nil {
		return cli.UsageError("%w", err)
	}
	if f.config.Capacity, err = f.capacity.read(); err != nil {
		return cli.UsageError("%w", err)
	}
	if f.config.CacheBytes, err = parseSize(f.cacheSize); err != nil {
		return cli.UsageError("--cache-size %q: %w", f.cacheSize, err)
	}
	if err := f.resident.read(cmd); err != nil {
		return cli.UsageError("%w", err)
	}
	if f.config.IdleTimeout < 0 {
		return cli.UsageError("--idle-timeout %v: want a time such as 10m", f.config.IdleTimeout)
	}
	log, flush, err := logging.New(config.Logger{Level: f.logLevel}, config.Default().Limits.LogLines, cmd.ErrOrStderr())
	if err != nil {
		return cli.UsageError("--log-level: %q is not debug, info, warn, err or off", f.logLevel)
	}
	defer flush()
	f.config.Log = log
	jobs, err := f.newRunner(cmd, command)
	if err != nil {
		return err
	}
	defer jobs.Close()

	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	if f.capacity.file != "" || !signal.Ignored(syscall.SIGHUP) { // Under nohup, it stays ignored.
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)
	if f.config.WorkDir != "" {
		return f.serve(cmd.Context(), jobs, signals)
	}
	for n := 1; ; n++ { // Like workers on one machine each take the first folder that is free.
		f.config.WorkDir = f.defaultWorkDir(n)
		if err := f.serve(cmd.Context(), jobs, signals); !errors.Is(err, worker.ErrWorkDirInUse) {
			return err
		}
	}
}

// defaultWorkDir depends on what the worker is, so that a restart finds its own
// name and outputs again. It is empty, for a temporary one, if none can be made.
func (f *workerFlags) defaultWorkDir(n int) string {
	kind := cmp.Or(f.config.Name, fmt.Sprintf("%q %q", f.config.HWGroup, slices.Sorted(slices.Values(f.config.Headers))))
	if state := config.Default().Store.Path; state != "" {
		sum := sha256.Sum256([]byte(kind))
		dir := filepath.Join(state, "workers", fmt.Sprintf("%x-%d", sum[:4], n))
		if os.MkdirAll(dir, 0o700) == nil {
			return dir
		}
	}
	f.config.Log.Warn().Msg("this user has no state directory, so outputs will not outlast the worker; set --work-dir")
	return ""
}

// serve runs a worker, which leaves gracefully when leave ends.
func (f *workerFlags) serve(leave context.Context, jobs *runner.Runner, signals <-chan os.Signal) error {
	w, err := f.newMember(jobs)
	defer w.close()
	if err != nil {
		return cli.UsageError("%w", err)
	}
	defer context.AfterFunc(leave, w.Stop)()
	ctx, kill := context.WithCancel(context.WithoutCancel(leave))
	var watcher sync.WaitGroup
	watcher.Go(func() { f.obey(ctx, signals, w, jobs, kill) })
	err = w.Run(ctx)
	kill()
	watcher.Wait()
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (f *workerFlags) obey(ctx context.Context, signals <-chan os.Signal, w *member, jobs *runner.Runner, kill func()) {
	for stopping := false; ; {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			reloads := received == syscall.SIGHUP && f.capacity.file != ""
			jobs.Signalled(!reloads)
			switch {
			case reloads:
				f.reload(w)
			case received == syscall.SIGHUP: // A shutdown may send it beside SIGTERM, so it never counts as a second signal.
				w.Stop()
			case stopping:
				f.config.Log.Warn().Msg("killing any running jobs, which the broker will run again")
				jobs.EndGrace()
				kill()
			default:
				stopping = true
				w.Stop()
			}
		}
	}
}

func (f *workerFlags) reload(w *member) {
	capacity, err := f.capacity.read()
	if err == nil {
		err = w.setCapacity(capacity)
	}
	if err != nil {
		f.config.Log.Error().Err(err).Msg("the resources stay as they were")
		return
	}
	f.config.Log.Info().Str("file", f.capacity.file).Msg("resources read again")
}
