package work

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cgroup"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/runner"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/sandbox"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// jobFlags say where jobs run, and within what limits.
type jobFlags struct {
	scratch, sandboxed bool
	sandbox            sandbox.Config
	variables          []string
	defaults, ceilings []string
	killGrace          time.Duration
}

func (f *jobFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.scratch, "scratch", false, "start every job in a fresh directory")
	flags.BoolVar(&f.sandboxed, "sandbox", false, "run every job in a sandbox of its own, with bubblewrap")
	flags.StringArrayVar(&f.sandbox.Read, "sandbox-read", nil, "`path` that jobs in the sandbox may read; repeatable")
	flags.StringArrayVar(&f.sandbox.Hide, "sandbox-hide", nil, "`path` to keep from them, though it lies in a folder that they may read; repeatable")
	flags.StringArrayVar(&f.variables, "sandbox-env", nil, "variable for them as `name[=value]`, by default with the worker's value; repeatable")
	flags.StringArrayVar(&f.sandbox.Devices, "sandbox-device", nil, "`path` or pattern of devices for them, such as '/dev/nvidia*'; repeatable")
	flags.BoolVar(&f.sandbox.Network, "sandbox-network", false, "let them use the machine's network")
	flags.StringSliceVar(&f.defaults, "limit", nil, "`name=value` for jobs that set none: memory=64MiB, cpu=1s, processes=8 or disk=1GB; repeatable")
	flags.StringSliceVar(&f.ceilings, "max-limit", nil, "`name=value` that no job may exceed, whatever it sets; repeatable")
	flags.DurationVar(&f.killGrace, "kill-grace", 5*time.Second, "`time` from SIGTERM to SIGKILL for jobs that set none")
}

// read leaves the sandbox and the cgroup to be set up.
func (f *jobFlags) read() (c runner.Config, err error) {
	c = runner.Config{Scratch: f.scratch, KillGrace: f.killGrace, Env: runner.Inherited()}
	if f.killGrace < 0 {
		return c, fmt.Errorf("--kill-grace %v: want a time such as 5s, or 0 for none", f.killGrace)
	}
	if c.Defaults, err = readLimits("--limit", f.defaults); err != nil {
		return c, err
	}
	if c.Ceilings, err = readLimits("--max-limit", f.ceilings); err != nil {
		return c, err
	}
	if name := firstAbove(c.Defaults, c.Ceilings); name != "" {
		return c, fmt.Errorf("--limit %s is above --max-limit %[1]s", name)
	}
	if f.sandboxed {
		c.Env, err = f.readSandbox()
	} else if f.sandbox.Network || len(slices.Concat(f.sandbox.Read, f.sandbox.Hide, f.sandbox.Devices, f.variables)) > 0 {
		err = errors.New("the --sandbox-* flags need --sandbox; without it, jobs can do all that the worker can")
	}
	return c, err
}

func readLimits(flag string, texts []string) (limits protocol.Limits, err error) {
	for _, text := range texts {
		if err := limits.Set(strings.TrimSpace(text)); err != nil {
			return limits, fmt.Errorf("%s %q: %w", flag, text, err)
		}
		if !keeper.EnforcesLimits {
			return limits, fmt.Errorf("%s needs Linux", flag)
		}
	}
	return limits, nil
}

// firstAbove names a limit that is above its ceiling, if there is one.
func firstAbove(limits, ceilings protocol.Limits) string {
	switch {
	case ceilings.Memory != 0 && limits.Memory > ceilings.Memory:
		return protocol.LimitMemory
	case ceilings.CPU != 0 && limits.CPU > ceilings.CPU:
		return protocol.LimitCPU
	case ceilings.Processes != 0 && limits.Processes > ceilings.Processes:
		return protocol.LimitProcesses
	case ceilings.Disk != 0 && limits.Disk > ceilings.Disk:
		return protocol.LimitDisk
	}
	return ""
}

func parseSize(text string) (int64, error) {
	amount, err := protocol.ParseAmount(text)
	if err != nil || amount < protocol.One {
		return 0, errors.New("want a size above 0, such as 500MB or 10GiB")
	}
	return int64(amount / protocol.One), nil
}

// readSandbox checks the paths, expands the devices, and returns the jobs' environment.
func (f *jobFlags) readSandbox() (env []string, err error) {
	for _, path := range f.sandbox.Read {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("--sandbox-read: %w", err)
		}
	}
	var devices []string
	for _, pattern := range f.sandbox.Devices {
		matches, _ := filepath.Glob(pattern)
		if len(matches) == 0 {
			return nil, fmt.Errorf("--sandbox-device %q: there is no such device", pattern)
		}
		devices = append(devices, matches...)
	}
	f.sandbox.Devices = devices
	for _, variable := range f.variables {
		name, _, hasValue := strings.Cut(variable, "=")
		value, isSet := os.LookupEnv(name)
		if !hasValue {
			variable = name + "=" + value
		}
		switch {
		case name == "" || !hasValue && !isSet:
			return nil, fmt.Errorf("--sandbox-env %q: want NAME=VALUE, or the name of a variable that the worker has", name)
		case runner.IsSecret(variable):
			return nil, fmt.Errorf("--sandbox-env %s: that is a secret of the broker's, which no job may have", name)
		}
		env = append(env, variable)
	}
	return runner.Clean(env), nil
}

// newRunner sets up all that jobs need, and completes the worker's configuration to match.
func (f *workerFlags) newRunner(cmd *cobra.Command, command []string) (*runner.Runner, error) {
	c, err := f.jobs.read()
	if err != nil {
		return nil, cli.UsageError("%w", err)
	}
	c.Command, c.GPUs = command, runner.GPUs(f.config.Capacity.Units["gpu"])
	if name := runner.TokenIn(c.Env); name != "" {
		f.config.Log.Warn().Str("variable", name).Msg("jobs will inherit the HTTP token, with which they can operate the broker; unset the variable unless they need it")
	}
	if f.jobs.sandboxed {
		f.jobs.sandbox.Hide = append(f.jobs.sandbox.Hide, f.privatePaths(cmd)...)
		if c.Sandbox, err = sandbox.New(f.jobs.sandbox); err != nil {
			return nil, fmt.Errorf("the sandbox cannot be set up: %w", err)
		}
	}
	c.Cgroup = f.claimCgroup()
	jobs, err := runner.New(c)
	if err != nil {
		return nil, err
	}
	f.config.Check, f.config.MountsReadOnly = jobs.Check, f.jobs.sandboxed
	if !f.jobs.sandboxed {
		return jobs, nil
	}
	if err := jobs.Check(cmd.Context()); err != nil {
		jobs.Close()
		return nil, err
	}
	f.config.Log.Info().Bool("network", f.jobs.sandbox.Network).Msg("jobs run in a sandbox")
	return jobs, nil
}

// claimCgroup says how limits are enforced. It returns "" if that is without a cgroup.
func (f *workerFlags) claimCgroup() string {
	if !keeper.EnforcesLimits {
		f.config.Log.Info().Msg("limits need Linux, so this worker gets no job that has any")
		return ""
	}
	f.config.Features = []string{protocol.FeatureLimits}
	folder, err := cgroup.Claim()
	if err != nil {
		f.config.Log.Info().Str("reason", err.Error()).Msg("limits are enforced by rlimits and the keeper, not by cgroups")
		return ""
	}
	f.config.Log.Info().Str("cgroup", folder).Msg("limits are enforced by cgroup v2")
	return folder
}

// privatePaths lists the keys, stores and work directories that this worker knows of.
func (f *workerFlags) privatePaths(cmd *cobra.Command) []string {
	state := config.Default().Store.Path
	paths := []string{
		cmd.Flag("secret-key-file").Value.String(), f.config.WorkDir, state, os.Getenv("EVALBROKER_STORE_PATH"),
		os.Getenv("CREDENTIALS_DIRECTORY"), "/etc/evalbroker", "/etc/evalbroker-worker", "/var/lib/evalbroker",
	}
	if f.config.WorkDir == "" && (state == "" || os.MkdirAll(state, 0o700) != nil) {
		paths = append(paths, os.TempDir()) // The work directory will be there.
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "EVALBROKER_") && (strings.HasSuffix(name, "_FILE") || strings.HasSuffix(name, "_TLS_KEY")) {
			paths = append(paths, value)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}
