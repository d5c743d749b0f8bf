package runner

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// executable is this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of every descendant that loses its
// own, so that none gets away by leaving its group or its session.
func adoptOrphans() error {
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0) // It would be listed as exe.
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func commandAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// killDescendants kills one generation after another, as each is adopted, and
// says whether all are gone.
func killDescendants() bool {
	for {
		switch pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); {
		case errors.Is(err, syscall.ECHILD):
			return true
		case pid != 0:
			continue
		}
		killed := false
		for _, pid := range children() {
			killed = syscall.Kill(pid, syscall.SIGKILL) == nil || killed
		}
		if !killed {
			return false
		}
		_, _ = syscall.Wait4(-1, nil, 0, nil)
	}
}

// children reads every process's parent, since not all kernels list a parent's children.
func children() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	self := strconv.Itoa(os.Getpid())
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // PID (NAME) STATE PARENT ...
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}
