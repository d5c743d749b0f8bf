package work

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/resident"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/runner"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// residentFlags say whether processes stay from one job to the next, and for how long.
type residentFlags struct {
	on            bool
	recycleMemory string
	config        resident.Config
}

func (f *residentFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&f.on, "resident", false, "keep one process of the command for each slot, and send it job after job on descriptor 3")
	flags.DurationVar(&f.config.SetUpTimeout, "setup-timeout", 10*time.Minute, "`time` that a resident process has to become ready")
	flags.IntVar(&f.config.RecycleJobs, "recycle-jobs", 0, "replace a resident process after this `number` of jobs (default: never)")
	flags.StringVar(&f.recycleMemory, "recycle-memory", "", "replace a resident process that holds more than this `size` after a job (default: never)")
}

func (f *residentFlags) read(cmd *cobra.Command) (err error) {
	for _, name := range []string{"setup-timeout", "recycle-jobs", "recycle-memory"} {
		if !f.on && cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s needs --resident; without it, every job has a process of its own", name)
		}
	}
	switch {
	case f.config.SetUpTimeout <= 0:
		return fmt.Errorf("--setup-timeout %v: want a time such as 10m", f.config.SetUpTimeout)
	case f.config.RecycleJobs < 0:
		return fmt.Errorf("--recycle-jobs %d: want a number such as 1000, or 0 for never", f.config.RecycleJobs)
	case f.recycleMemory == "":
		return nil
	case !keeper.EnforcesLimits:
		return errors.New("--recycle-memory needs Linux")
	}
	if f.config.RecycleMemory, err = parseSize(f.recycleMemory); err != nil {
		return fmt.Errorf("--recycle-memory %q: %w", f.recycleMemory, err)
	}
	return nil
}

// A member is a worker with what serves its jobs.
type member struct {
	*worker.Worker
	residents *runner.Residents // nil without --resident
}

// newMember returns a member that must be closed.
func (f *workerFlags) newMember(jobs *runner.Runner) (m *member, err error) {
	m = &member{}
	config, handler := f.config, jobs.Handle
	if f.resident.on {
		pool := f.resident.config
		pool.Log, pool.Lacking = config.Log, m.withhold
		config.Features = append(slices.Clip(config.Features), protocol.FeatureReservations)
		m.residents = jobs.Residents(pool)
		config.SetUp = func(ctx context.Context, dir string) error {
			return m.residents.SetUp(ctx, dir, max(config.Capacity.Slots, 1))
		}
		config.Check, handler = m.residents.Check, m.residents.Handle
	}
	m.Worker, err = worker.New(config, handler)
	return m, err
}

// withhold keeps jobs from the slots that have no process.
func (m *member) withhold(slots int, fault error) {
	reason := "its resident processes are setting up"
	if fault != nil {
		reason = fault.Error()
	}
	m.Withhold(slots, reason)
}

func (m *member) setCapacity(capacity worker.Capacity) error {
	err := m.SetCapacity(capacity)
	if err == nil && m.residents != nil {
		m.residents.Resize(max(capacity.Slots, 1))
	}
	return err
}

func (m *member) close() {
	if m.residents != nil {
		m.residents.Close()
	}
}
