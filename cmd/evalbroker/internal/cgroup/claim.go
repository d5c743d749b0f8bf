package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const mountPoint = "/sys/fs/cgroup"

// Claim prepares this process's cgroup for the groups of jobs, and returns its folder. The
// error says why there is none to be had. Call it once, before any child is started.
//
// A cgroup that has limits for its children may hold no process itself, so this one moves to
// a child named worker.
func Claim() (string, error) {
	folder, err := findDelegated()
	if err != nil {
		return "", err
	}
	leaf := filepath.Join(folder, "worker")
	if err := os.Mkdir(leaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if err := write(leaf, "cgroup.procs", strconv.Itoa(os.Getpid())); err != nil {
		return "", err
	}
	return folder, write(folder, "cgroup.subtree_control", "+memory +pids")
}

// findDelegated changes nothing.
func findDelegated() (string, error) {
	name, unified := strings.CutPrefix(read("/proc/self", "cgroup"), "0::")
	if !unified {
		return "", errors.New("this machine does not use cgroup v2 alone")
	}
	folder := filepath.Join(mountPoint, name)
	controllers := strings.Fields(read(folder, "cgroup.controllers"))
	_, noKill := os.Stat(filepath.Join(folder, "cgroup.kill"))
	switch {
	case !isDelegated(folder):
		return "", fmt.Errorf("the cgroup %s is not delegated to the worker, as with systemd's Delegate=yes", name)
	case read(folder, "cgroup.procs") != strconv.Itoa(os.Getpid()):
		return "", fmt.Errorf("the worker shares the cgroup %s with other processes", name)
	case !slices.Contains(controllers, "memory") || !slices.Contains(controllers, "pids"):
		return "", fmt.Errorf("the cgroup %s lacks the memory or the pids controller", name)
	case noKill != nil:
		return "", errors.New("cgroups for jobs need Linux 5.14")
	}
	return folder, nil
}

// isDelegated says whether a cgroup was handed over. An ordinary user then owns it. Root owns
// them all, so it needs systemd's mark, or to be at the top of a container's hierarchy.
func isDelegated(folder string) bool {
	info, err := os.Stat(filepath.Join(folder, "cgroup.subtree_control"))
	switch {
	case err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return false
	case os.Geteuid() != 0:
		return true
	case folder == mountPoint:
		return read(folder, "cgroup.type") != "" // The machine's own top has no such file.
	}
	return hasMark(folder, "user.delegate") || hasMark(folder, "trusted.delegate")
}
