package keeper

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// EnforcesLimits says whether an [Order] may have limits on this system.
const EnforcesLimits = true

const (
	maxrssUnit = 1 << 10
	clockTick  = 10 * time.Millisecond // USER_HZ, the unit of times in /proc
)

// executable is this very program, even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }

// adoptOrphans makes this process the parent of every descendant that loses its
// own, so that none gets away by leaving its group or its session.
func adoptOrphans() error {
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0) // It would be listed as exe.
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

func commandAttributes(sandboxed bool) (*syscall.SysProcAttr, error) {
	if sandboxed && os.Geteuid() == 0 {
		if err := protectDevices(); err != nil {
			return nil, fmt.Errorf("making /dev read-only for root's sandbox: %w; run the worker as an ordinary user", err)
		}
	}
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL, Ptrace: sandboxed}, nil
}

// protectDevices makes /dev read-only for this thread and its commands. Devices still work.
// A sandbox that root starts has no capabilities, but it owns the machine's /dev/null, and
// could change its permissions.
var protectDevices = sync.OnceValue(func() error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	return unix.Mount("", "/dev", "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID, "")
})

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// descendants lists parents before their children. So a process that ends meanwhile may be
// missed, but its CPU time is never counted both in itself and in its parent.
func descendants(ancestor int) (found []process) {
	childrenOf := childLister()
	for queue := childrenOf(ancestor); len(queue) > 0; queue = queue[1:] {
		if p, ok := readProcess(queue[0]); ok {
			found = append(found, p)
			queue = append(queue, childrenOf(p.pid)...)
		}
	}
	return found
}

func children(parent int) []int { return childLister()(parent) }

var kernelListsChildren = sync.OnceValue(func() bool { return unix.Access("/proc/thread-self/children", unix.R_OK) == nil })

// childLister reads every process's parent, if the kernel does not list a parent's children.
func childLister() func(parent int) []int {
	if kernelListsChildren() {
		return listedChildren
	}
	byParent := map[int][]int{}
	for _, pid := range numberedEntries("/proc") {
		if p, ok := readProcess(pid); ok {
			byParent[p.parent] = append(byParent[p.parent], pid)
		}
	}
	return func(parent int) []int { return byParent[parent] }
}

func listedChildren(parent int) (pids []int) {
	for _, thread := range numberedEntries(procPath(parent, "task")) {
		list, _ := os.ReadFile(procPath(parent, "task/"+strconv.Itoa(thread)+"/children"))
		pids = append(pids, numbers(strings.Fields(string(list)))...)
	}
	slices.Sort(pids)
	return slices.Compact(pids) // A child moves to another thread when its own ends.
}

func numberedEntries(dir string) []int {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0)
	return numbers(names)
}

func numbers(words []string) (found []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			found = append(found, n)
		}
	}
	return found
}

func readProcess(pid int) (p process, ok bool) {
	stat, _ := os.ReadFile(procPath(pid, "stat"))
	return parseProcess(pid, stat)
}

// parseProcess reads /proc/PID/stat, which is PID (NAME) STATE PARENT and so on.
func parseProcess(pid int, stat []byte) (p process, ok bool) {
	var field [25]int // as proc_pid_stat(5) numbers them
	number, zombie := 3, false
	for text := range bytes.FieldsSeq(stat[bytes.LastIndexByte(stat, ')')+1:]) {
		if number == len(field) {
			break
		}
		zombie = zombie || number == 3 && text[0] == 'Z'
		for _, digit := range text {
			field[number] = 10*field[number] + int(digit-'0') // Those that are used have no sign.
		}
		number++
	}
	childrens := time.Duration(field[16]+field[17]) * clockTick
	return process{
		pid: pid, parent: field[4], group: field[5], threads: field[20], ended: zombie && field[20] <= 1,
		cpu: time.Duration(field[14]+field[15])*clockTick + childrens, childrensCPU: childrens,
		resident: int64(field[24]) * int64(os.Getpagesize()),
	}, number == len(field)
}

// sizeField returns the bytes of a line such as "Pss:  12 kB".
func sizeField(text []byte, name string) (size int64, found bool) {
	_, rest, found := bytes.Cut(text, []byte("\n"+name+":"))
	digits, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
	size, _ = strconv.ParseInt(string(digits), 10, 64)
	return size << 10, found
}
