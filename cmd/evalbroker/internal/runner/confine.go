package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cgroup"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/sandbox"
	"github.com/evalbroker/evalbroker/protocol"
)

// limitsOf fills in the worker's defaults, and holds a job to its ceilings.
func (r *Runner) limitsOf(asked protocol.Limits) protocol.Limits {
	usual, most := r.config.Defaults, r.config.Ceilings
	return protocol.Limits{
		Memory:    tighter(cmp.Or(asked.Memory, usual.Memory), most.Memory),
		CPU:       tighter(cmp.Or(asked.CPU, usual.CPU), most.CPU),
		Processes: tighter(cmp.Or(asked.Processes, usual.Processes), most.Processes),
		Disk:      tighter(cmp.Or(asked.Disk, usual.Disk), most.Disk),
	}
}

// tighter returns the lower of two limits, where zero is none.
func tighter[N ~int | ~int64](a, b N) N { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// confine has bubblewrap run an order's command.
func (r *Runner) confine(o *keeper.Order, job sandbox.Job) {
	// A job that fills a tmpfs must be seen to have gone over its limit.
	if size := tighter(o.Limits.Memory, o.Limits.Disk); size != 0 {
		job.TmpfsBytes = size + int64(os.Getpagesize())
	}
	job.Command = o.Args
	o.Path, o.Args = r.config.Sandbox.Command(job)
	o.Dir, o.Sandbox = "/", &keeper.Sandbox{Env: r.config.Env, Tmpfs: sandbox.Tmpfs}
}

// tryConfinement makes a cgroup and a sandbox as for a job, and loads the command without running it.
func (r *Runner) tryConfinement(ctx context.Context) error {
	if r.config.Cgroup != "" {
		group, err := cgroup.Create(r.config.Cgroup, 1<<30, 1)
		if err != nil {
			return fmt.Errorf("making a cgroup: %w", err)
		}
		group.Remove()
	}
	if r.config.Sandbox == nil {
		return nil
	}
	site, err := r.program.find()
	if err != nil {
		return err
	}
	command, files, err := r.program.anchor(site, r.config.Command)
	if err != nil {
		return err
	}
	order, end := keeper.Order{Args: command}, &ending{}
	r.confine(&order, sandbox.Job{Programs: files, Dir: "/"})
	order.Sandbox.Trial = true
	end.Exit, err = r.keepers.Run(ctx, order, keeper.Output{Stderr: &end.stderr})
	switch {
	case err != nil:
		return fmt.Errorf("the sandbox cannot be set up: %w", err)
	case end.Errno != 0:
		return fmt.Errorf("the sandbox cannot be set up: starting bubblewrap under ptrace: %w", end.Errno)
	case end.NoSandbox:
		return end.failure()
	}
	return nil
}
