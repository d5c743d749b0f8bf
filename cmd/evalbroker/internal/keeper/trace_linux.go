package keeper

import (
	"encoding/binary"
	"errors"
	"fmt"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	traceOptions = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL
	syscallStop  = syscall.SIGTRAP | 0x80
	programPID   = 2 // as the sandbox sees it
)

// A tracer follows bubblewrap with ptrace, to learn how the program in the sandbox ends.
//
// Bubblewrap is three processes: a monitor outside, which forks the sandbox's PID 1, which
// forks the program. It reports death by SIGSEGV, exit(139) and its own failures all as exit
// codes. So the tracer reads the true status where PID 1 gets it, from its call of wait4. A
// helper of ours inside the sandbox would cost more to start than the sandbox does.
//
// The program itself is let go before its first instruction, so debuggers and sanitizers work.
type tracer struct {
	command                *command
	monitor, init, program int
	prepare                func(program int) // called before the program is loaded

	forked   bool          // PID 1 has forked the program
	loaded   bool          // the program has replaced bubblewrap's code
	setUp    time.Duration // the CPU time that PID 1 had used by the fork
	statusAt uintptr       // where PID 1's wait4 will put a status; 0 in another call
}

// trace returns when the program or bubblewrap has ended. It leaves PID 1 stopped, so that
// what else runs in the sandbox can still be measured.
func (c *command) trace(monitor int, prepare func(program int)) (status syscall.WaitStatus, noSandbox bool, err error) {
	t := &tracer{command: c, monitor: monitor, prepare: prepare}
	for ended := false; !ended; {
		var used syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, 0, &used)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil:
		case !status.Stopped():
			ended = pid == t.monitor || pid == t.init
			t.forget(pid)
		case pid == t.monitor:
			err = t.stepMonitor(status)
		case pid == t.init || t.init == 0:
			ended, err = t.stepInit(pid, &status, usageOf(&used))
		default:
			err = t.stepProgram(pid, status)
		}
		if err != nil && !errors.Is(err, syscall.ESRCH) { // A killed process shows in the next round.
			return 0, false, fmt.Errorf("following bubblewrap with ptrace, which needs Linux 5.3: %w", err)
		}
	}
	return status, !t.loaded, nil
}

// forget keeps the command from signalling PID 1 once its number is free.
func (t *tracer) forget(pid int) {
	t.command.mu.Lock()
	defer t.command.mu.Unlock()
	if pid == t.command.init {
		t.command.init = 0
	}
}

func (t *tracer) stepMonitor(status syscall.WaitStatus) error {
	switch {
	case status.TrapCause() == unix.PTRACE_EVENT_FORK:
		return syscall.PtraceDetach(t.monitor)
	case status.StopSignal() == syscall.SIGTRAP: // It has just been loaded.
		if err := syscall.PtraceSetOptions(t.monitor, traceOptions); err != nil {
			return err
		}
		return syscall.PtraceCont(t.monitor, 0)
	}
	return syscall.PtraceCont(t.monitor, int(status.StopSignal()))
}

// stepInit replaces status with the program's, once that has ended. Like any PID 1, this one
// is given no signals.
func (t *tracer) stepInit(pid int, status *syscall.WaitStatus, used usage) (ended bool, err error) {
	t.init = pid
	if status.TrapCause() == unix.PTRACE_EVENT_FORK {
		t.forked, t.setUp = true, used.cpu
	}
	if !t.forked {
		return false, syscall.PtraceCont(pid, 0)
	}
	t.command.mu.Lock()
	t.command.reaped = usage{used.cpu - t.setUp, used.memory} // The kernel adds the children that it has waited for.
	t.command.mu.Unlock()
	if status.StopSignal() == syscallStop {
		if ended, err = t.readCall(status); ended || err != nil {
			return err == nil, err
		}
	}
	return false, syscall.PtraceSyscall(pid, 0)
}

// syscallInfo is struct ptrace_syscall_info of ptrace(2).
type syscallInfo struct {
	op     uint8
	_      [23]byte
	number uint64 // on the way out, the result
	args   [6]uint64
}

// readCall looks at a system call of PID 1's, on its way in or out.
func (t *tracer) readCall(status *syscall.WaitStatus) (ended bool, err error) {
	var call syscallInfo
	_, _, errno := syscall.Syscall6(syscall.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(t.init), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	switch {
	case errno != 0:
		return false, errno
	case call.op == unix.PTRACE_SYSCALL_INFO_ENTRY && call.number == syscall.SYS_WAIT4:
		t.statusAt = uintptr(call.args[1])
	case call.op == unix.PTRACE_SYSCALL_INFO_EXIT && t.statusAt != 0 && call.number == programPID:
		var raw [4]byte
		_, err = syscall.PtracePeekData(t.init, t.statusAt, raw[:])
		*status = syscall.WaitStatus(binary.NativeEndian.Uint32(raw[:]))
		return true, err
	default:
		t.statusAt = 0
	}
	return false, nil
}

func (t *tracer) stepProgram(pid int, status syscall.WaitStatus) error {
	c := t.command
	switch {
	case t.program == 0: // It has just been forked.
		t.program = pid
		c.mu.Lock()
		c.init = t.init
		c.mu.Unlock()
		t.prepare(pid)
		return syscall.PtraceCont(pid, 0)
	case status.TrapCause() != unix.PTRACE_EVENT_EXEC:
		return syscall.PtraceCont(pid, int(status.StopSignal()))
	}
	if t.loaded = true; c.Sandbox.Trial {
		return syscall.Kill(pid, syscall.SIGKILL)
	}
	return syscall.PtraceDetach(pid)
}
