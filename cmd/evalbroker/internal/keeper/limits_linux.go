package keeper

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cgroup"
	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// A limiter measures this often, unless that would take more than its share of a core.
	watchInterval = 10 * time.Millisecond
	watchShare    = 10 // one part in so many
	longestPause  = time.Second

	bubblewrapProcesses = 2
)

// A limiter holds one command to its limits, and reports what it has used. A command with
// no limits is not watched, and has no cgroup.
type limiter struct {
	command *command
	limits  protocol.Limits
	group   *cgroup.Group // nil without one
	setUp   time.Duration // CPU time that does not count: bubblewrap's in the cgroup, or all before a [Watch]
	disk    diskMeter
	done    chan struct{}
	watcher sync.WaitGroup

	cpu    time.Duration
	memory int64 // the most that was seen

	mu       sync.Mutex
	exceeded string // the first limit that the command went over
}

// newLimiter arranges for the command to start in its cgroup, if it is to have one.
func newLimiter(c *command, attributes *syscall.SysProcAttr) (l *limiter, err error) {
	l = &limiter{command: c, limits: c.Limits, done: make(chan struct{})}
	if c.Limits.Disk != 0 {
		l.disk = newDiskMeter(c.Folders)
	}
	if c.Cgroup == "" || c.Limits == (protocol.Limits{}) {
		return l, nil
	}
	processes := c.Limits.Processes
	if processes != 0 && c.Sandbox != nil {
		processes += bubblewrapProcesses
	}
	if l.group, err = cgroup.Create(c.Cgroup, c.Limits.Memory, processes); err != nil {
		return nil, fmt.Errorf("making the job's cgroup: %w", err)
	}
	attributes.UseCgroupFD, attributes.CgroupFD = true, l.group.Descriptor()
	return l, nil
}

// begin is given the command's first process. In a sandbox, that has not run yet.
func (l *limiter) begin(pid int) {
	if l.command.Sandbox != nil {
		l.setRlimits(pid)
		if l.group != nil {
			l.setUp = l.group.Usage().CPU
		}
	}
	l.startWatchers()
}

func (l *limiter) startWatchers() {
	if l.limits.Disk != 0 {
		l.watcher.Go(func() { l.watch(l.measureDisk) })
	}
	if l.limits != (protocol.Limits{}) {
		l.watcher.Go(func() { l.watch(func() { l.measure(0) }) })
	}
}

func (l *limiter) watch(measure func()) {
	for pause := watchInterval; ; {
		select {
		case <-l.done:
			return
		case <-time.After(pause):
		}
		start := time.Now()
		measure()
		pause = min(max(watchInterval, watchShare*time.Since(start)), longestPause)
	}
}

// exceed kills the command.
func (l *limiter) exceed(limit string) {
	l.mu.Lock()
	l.exceeded = cmp.Or(l.exceeded, limit)
	l.mu.Unlock()
	l.command.kill()
}

// note records a measurement of CPU time and memory.
func (l *limiter) note(cpu time.Duration, memory int64) {
	l.cpu, l.memory = max(l.cpu, cpu), max(l.memory, memory)
	limits := l.limits
	if limits.Memory != 0 && l.group == nil && l.memory > limits.Memory {
		l.exceed(protocol.LimitMemory)
	}
	if limits.CPU != 0 && l.cpu > limits.CPU {
		l.exceed(protocol.LimitCPU)
	}
}

// measure looks at the command's processes. ended is the number of them that ran beside
// those until a moment ago.
func (l *limiter) measure(ended int) {
	if l.group != nil {
		l.measureGroup()
		return
	}
	ancestor, reaped := l.command.state()
	processes := descendants(ancestor)
	cpu, threads, resident := reaped.cpu, ended, int64(0)
	for _, p := range processes {
		cpu, threads, resident = cpu+p.cpu, threads+p.threads, resident+p.resident
	}
	if most := l.limits.Processes; most != 0 && threads > most {
		l.exceed(protocol.LimitProcesses)
	}
	var inFiles int64
	if l.limits.Memory != 0 {
		inFiles = l.tmpfsBytes()
	}
	memory := resident + inFiles
	if memory > l.memory && (len(processes) > 1 || inFiles > 0) {
		memory = sharedOut(processes, inFiles)
	}
	l.note(cpu-l.setUp, memory)
}

func (l *limiter) measureGroup() {
	used := l.group.Usage()
	if used.OutOfMemory {
		l.exceed(protocol.LimitMemory)
	}
	if used.OutOfProcesses {
		l.exceed(protocol.LimitProcesses)
	}
	l.note(used.CPU-l.setUp, used.PeakMemory)
}

func (l *limiter) measureDisk() {
	if l.disk.growth()+l.tmpfsBytes() > l.limits.Disk {
		l.exceed(protocol.LimitDisk)
	}
}

// tmpfsBytes is the size of the files that a sandbox keeps in memory.
func (l *limiter) tmpfsBytes() (size int64) {
	ancestor, _ := l.command.state()
	if ancestor == os.Getpid() {
		return 0
	}
	for _, folder := range l.command.Sandbox.Tmpfs {
		var fs unix.Statfs_t
		if unix.Statfs(procPath(ancestor, "root"+folder), &fs) == nil {
			size += int64(fs.Blocks-fs.Bfree) * int64(os.Getpagesize())
		}
	}
	return size
}

// finish takes a last look, when the first process has ended and before the others are killed.
func (l *limiter) finish() {
	close(l.done)
	l.watcher.Wait()
	// What still runs in a sandbox dies with it, and is never waited for.
	if l.limits != (protocol.Limits{}) || l.command.Sandbox != nil {
		l.measure(1)
	}
	if l.limits.Disk != 0 && l.command.Sandbox != nil { // Its tmpfs goes with it.
		l.measureDisk()
	}
}

// close reports on a command whose processes are gone. One that went over a limit between
// two measurements has gone over it all the same.
func (l *limiter) close(end *Exit) {
	_, reaped := l.command.state()
	if l.group != nil {
		l.group.Remove()
	}
	if l.limits.Disk != 0 {
		l.measureDisk()
		if end.Status.Signaled() && end.Status.Signal() == syscall.SIGXFSZ { // The file may lie in any folder.
			l.exceed(protocol.LimitDisk)
		}
	}
	// A process starts as a copy of the keeper, and the kernel's peak for it includes that.
	inherited := l.command.Sandbox == nil && withinKeeperMemory(reaped.memory)
	if inherited || l.group != nil && l.memory != 0 {
		reaped.memory = 0
	}
	l.note(reaped.cpu, reaped.memory)
	end.CPU, end.PeakMemory, end.Limit = l.cpu, l.memory, l.exceeded
}
