package keeper

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// sharedOut is the memory of some processes and of their files in tmpfs. A page that several
// of them share counts once. It costs far more to read than their resident sizes.
func sharedOut(processes []process, inFiles int64) int64 {
	var private, shared int64
	for _, p := range processes {
		if sameMemory(p.pid, p.parent) {
			continue
		}
		rollup, err := os.ReadFile(procPath(p.pid, "smaps_rollup"))
		total, found := sizeField(rollup, "Pss")
		if !found && os.IsPermission(err) {
			total = p.resident
		}
		mapped, _ := sizeField(rollup, "Pss_Shmem")
		private, shared = private+total-mapped, shared+mapped
	}
	return private + max(shared, inFiles) // The shared pages may be those very files.
}

// sameMemory is true of a parent and its child between vfork and exec.
func sameMemory(a, b int) bool {
	const kcmpVM = 1
	order, _, errno := syscall.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}

// keeperPeak is the most that this process had held when it last looked. Only the main thread uses it.
var keeperPeak int64

// withinKeeperMemory says whether a size may be no more than this process has held. It reads
// /proc only for a size above the last reading, so a small command costs nothing.
func withinKeeperMemory(size int64) bool {
	const slack = 1 << 20 // The kernel's counts are not exact.
	if size > keeperPeak+slack {
		status, _ := os.ReadFile("/proc/self/status")
		peak, _ := sizeField(status, "VmHWM")
		keeperPeak = max(keeperPeak, peak)
	}
	return size <= keeperPeak+slack
}
