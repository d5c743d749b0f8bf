package keeper

import (
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// eachRlimit gives the rlimits, which bound what can happen between two measurements. Each lies
// just past its limit, so that a command that reaches it is seen to have gone over.
//
// Memory has none: RLIMIT_AS counts addresses, of which Java, Go, CUDA and sanitizers reserve
// far more than they use.
func (l *limiter) eachRlimit(set func(resource int, value uint64)) {
	limits, sandboxed := l.limits, l.command.Sandbox != nil
	if limits.CPU != 0 {
		set(unix.RLIMIT_CPU, uint64(limits.CPU/time.Second)+2)
	}
	if limits.Disk != 0 {
		set(unix.RLIMIT_FSIZE, uint64(l.disk.largestFile+limits.Disk+1))
	}
	if sandboxed {
		set(unix.RLIMIT_CORE, 0)
	}
	if sandboxed && limits.Processes != 0 && l.group == nil && countsProcessesBySandbox() {
		set(unix.RLIMIT_NPROC, uint64(limits.Processes)+2) // PID 1 counts too.
	}
}

// setRlimits is for a sandbox's program, which is stopped before its first instruction.
func (l *limiter) setRlimits(pid int) {
	l.eachRlimit(func(resource int, value uint64) {
		// This fails if the process has ended, or has a lower limit already.
		_ = unix.Prlimit(pid, resource, &unix.Rlimit{Cur: value, Max: value}, nil)
	})
}

// lendRlimits lowers the keeper's own rlimits until restore is called, so that a command outside
// a sandbox inherits them. Only the soft ones can be raised again. Stopping the command with
// ptrace would allow hard ones, but would take a setuid program's rights away.
//
// The keeper comes to no harm meanwhile: it writes no file, and Go ignores SIGXCPU.
func (l *limiter) lendRlimits() (restore func()) {
	if l.command.Sandbox != nil {
		return func() {}
	}
	own := map[int]unix.Rlimit{}
	l.eachRlimit(func(resource int, value uint64) {
		var old unix.Rlimit
		if unix.Getrlimit(resource, &old) == nil && value < old.Cur {
			own[resource] = old
			_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: value, Max: old.Max}) // Lowering is always allowed.
		}
	})
	return func() {
		for resource, old := range own {
			_ = unix.Setrlimit(resource, &old)
		}
	}
}

// countsProcessesBySandbox says whether RLIMIT_NPROC is about one user namespace. Before
// Linux 5.14 it is about all of the user's processes.
var countsProcessesBySandbox = sync.OnceValue(func() bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > 5 || major == 5 && minor >= 14
})
