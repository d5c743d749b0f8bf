package keeper

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"
)

// lingerInterval is how often a keeper looks whether a stopped command's processes have ended.
const lingerInterval = 10 * time.Millisecond

// A command is an order that a keeper is carrying out, with all its processes. The keeper's
// main thread runs it, while other goroutines may measure, stop or kill it.
type command struct {
	Order
	resident bool // it takes the files that the keeper has inherited

	mu       sync.Mutex
	leader   int  // the process that the keeper has started, and its group; 0 before and after
	init     int  // PID 1 of its sandbox, once the program in there runs
	stopping bool // it has had SIGTERM
	killed   bool
	reaped   usage // of the processes that have ended and been waited for
}

// usage is what some processes have used.
type usage struct {
	cpu    time.Duration
	memory int64 // the most that one of them held
}

func usageOf(r *syscall.Rusage) usage {
	return usage{time.Duration(r.Utime.Nano() + r.Stime.Nano()), int64(r.Maxrss) * maxrssUnit} //nolint:unconvert // It has 32 bits on some systems.
}

// run starts the command, and returns when all its processes are gone.
func (c *command) run(attributes *syscall.ProcAttr, started func(group int)) (end Exit, err error) {
	if attributes.Sys, err = commandAttributes(c.Sandbox != nil); err != nil {
		return end, err
	}
	limits, err := newLimiter(c, attributes.Sys)
	if err != nil {
		return end, err
	}
	defer limits.close(&end)
	restore := limits.lendRlimits()
	pid, err := c.start(attributes)
	restore()
	if err != nil {
		end.Errno = syscall.EIO
		errors.As(err, &end.Errno)
		limits.finish() // Its cgroup may have had too little memory.
		return end, nil
	}
	if c.Sandbox == nil {
		limits.begin(pid)
		started(pid)
		end.Status, err = c.wait(pid)
	} else {
		started(pid)
		end.Status, end.NoSandbox, err = c.trace(pid, limits.begin)
	}
	c.linger()
	limits.finish()
	end.Survivors = !c.clearUp()
	return end, err
}

func (c *command) start(attributes *syscall.ProcAttr) (pid int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killed {
		return 0, syscall.ECANCELED
	}
	c.leader, err = syscall.ForkExec(c.Path, c.Args, attributes)
	return c.leader, err
}

// wait reaps orphans until the command itself ends.
func (c *command) wait(pid int) (status syscall.WaitStatus, err error) {
	for reaped := 0; reaped != pid && (err == nil || errors.Is(err, syscall.EINTR)); {
		reaped, status, err = c.reap(0)
	}
	return status, err
}

// reap waits for any child, and counts what it has used. A sandbox is counted by [command.trace].
func (c *command) reap(options int) (pid int, status syscall.WaitStatus, err error) {
	var used syscall.Rusage
	if pid, err = syscall.Wait4(-1, &status, options, &used); pid > 0 && c.Sandbox == nil {
		u := usageOf(&used)
		c.mu.Lock()
		c.reaped = usage{c.reaped.cpu + u.cpu, max(c.reaped.memory, u.memory)}
		c.mu.Unlock()
	}
	return pid, status, err
}

// state returns the process that all of the command's descend from, and what the ended ones used.
func (c *command) state() (ancestor int, reaped usage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ancestor(), c.reaped
}

// ancestor needs mu.
func (c *command) ancestor() int {
	if c.init != 0 {
		return c.init
	}
	return os.Getpid()
}

// stop sends SIGTERM to every process, and SIGKILL after the grace.
func (c *command) stop(grace time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	group := c.leader
	if c.Sandbox != nil {
		group = c.init
	}
	if grace <= 0 || c.leader == 0 || group == 0 {
		c.killNow()
		return
	}
	c.stopping = true
	processes := descendants(c.ancestor())
	_ = syscall.Kill(-group, syscall.SIGTERM)
	for _, p := range processes {
		if p.group != group {
			_ = syscall.Kill(p.pid, syscall.SIGTERM)
		}
	}
	time.AfterFunc(grace, c.kill)
}

// kill ends the command. It may be called at any time, also before the start and after the end.
func (c *command) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killNow()
}

// killNow needs mu. It spares a sandbox's PID 1, which has yet to tell how the program ended.
func (c *command) killNow() {
	if c.killed = true; c.leader == 0 {
		return
	}
	if c.init == 0 {
		_ = syscall.Kill(-c.leader, syscall.SIGKILL)
		_ = syscall.Kill(c.leader, syscall.SIGKILL) // in case it has left its group
	}
	for _, p := range descendants(c.ancestor()) {
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
	}
}

// linger gives the rest of the grace to processes that outlast a stopped command, as the
// children of a shell do.
func (c *command) linger() {
	for c.isWindingDown() {
		time.Sleep(lingerInterval)
	}
}

func (c *command) isWindingDown() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.stopping || c.killed {
		return false
	}
	for _, p := range descendants(c.ancestor()) {
		if !p.ended {
			return true
		}
	}
	return false
}

// clearUp kills one generation after another, as each is adopted, and says whether all are gone.
func (c *command) clearUp() bool {
	c.mu.Lock()
	_ = syscall.Kill(-c.leader, syscall.SIGKILL)
	if c.init != 0 {
		_ = syscall.Kill(c.init, syscall.SIGKILL) // The kernel then kills everything in the sandbox.
	}
	sandboxKilled := c.init != 0
	c.leader, c.init = 0, 0
	c.mu.Unlock()
	for {
		options := syscall.WNOHANG
		if sandboxKilled {
			options = 0
		}
		switch pid, _, err := c.reap(options); {
		case errors.Is(err, syscall.ECHILD):
			return true
		case pid != 0:
			continue
		}
		killed := false
		for _, pid := range children(os.Getpid()) {
			killed = syscall.Kill(pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return false
		}
		_, _, _ = c.reap(0)
	}
}

// A process is one line of a look at the process table.
type process struct {
	pid, parent, group int
	ended              bool // but not yet waited for
	threads            int
	cpu                time.Duration // with that of the children that it has waited for
	childrensCPU       time.Duration // that part of it
	resident           int64         // bytes
}
