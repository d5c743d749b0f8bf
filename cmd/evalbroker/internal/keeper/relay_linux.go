package keeper

import (
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func newPipe() (ends [2]int, err error) {
	err = syscall.Pipe2(ends[:], syscall.O_CLOEXEC)
	return ends, err
}

// pollBriefly does not tell Go's scheduler that it waits. The scheduler would wake two threads to
// look for other work, which costs more than all else that a keeper does for a short command.
func pollBriefly(fds []unix.PollFd, limit time.Duration) (int, error) {
	timeout := unix.NsecToTimespec(int64(limit))
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&timeout)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// openEnd returns a descriptor that is readable once a child has ended, or -1 before Linux 5.3.
func openEnd(pid int) int {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return -1
	}
	return fd
}
