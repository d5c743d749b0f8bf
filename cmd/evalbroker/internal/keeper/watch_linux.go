package keeper

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// beginWatch measures a command that runs already. The CPU time that it has used so far is free.
func beginWatch(c *command, terms Watch) *limiter {
	l := &limiter{command: c, limits: terms.Limits, done: make(chan struct{})}
	if l.limits.Disk != 0 {
		l.disk = newDiskMeter(terms.Folders)
		l.disk.before += l.tmpfsBytes()
	}
	ancestor, reaped := c.state()
	l.setUp = reaped.cpu
	for _, p := range descendants(ancestor) {
		l.setUp += p.cpu
	}
	l.startWatchers()
	return l
}

func (l *limiter) endWatch() Reading {
	close(l.done)
	l.watcher.Wait()
	if l.measure(0); l.limits.Disk != 0 {
		l.measureDisk()
	}
	r := Reading{CPU: l.cpu, PeakMemory: l.memory, Limit: l.exceeded}
	ancestor, _ := l.command.state()
	processes, inFiles := descendants(ancestor), l.tmpfsBytes()
	for _, p := range processes {
		r.Processes, r.Memory = append(r.Processes, p.pid), r.Memory+p.resident
	}
	if len(processes) > 1 || inFiles > 0 {
		r.Memory = sharedOut(processes, inFiles)
	}
	return r
}

// mostGauged bounds the descriptors and the time that a [Gauge] takes.
const mostGauged = 16

// A Gauge lets the worker itself read what some processes use. That takes a few microseconds,
// where a [Watch] takes hundreds, but it does not see their running children.
type Gauge struct {
	processes []gauged
	readAt    time.Time // when the files were last read
	buffer    [1024]byte
}

type gauged struct {
	process
	stat *os.File
	gone bool
}

// gaugeRest is how long figures from /proc are used again. Reading them takes as long as a very
// short job, and the times there come in ticks of 10 ms anyway.
const gaugeRest = 2 * time.Millisecond

// NewGauge returns a gauge of the first few of these processes. It must be closed.
func NewGauge(pids []int) *Gauge {
	g := &Gauge{}
	for _, pid := range pids[:min(len(pids), mostGauged)] {
		if stat, err := os.Open(procPath(pid, "stat")); err == nil {
			g.processes = append(g.processes, gauged{process: process{pid: pid}, stat: stat})
		}
	}
	return g
}

// Read returns the CPU time of the processes and of their ended children, and the memory of
// the largest.
func (g *Gauge) Read() (cpu time.Duration, memory int64) {
	if time.Since(g.readAt) >= gaugeRest {
		g.readFiles()
	}
	for _, p := range g.processes {
		if p.gone {
			continue
		}
		// This is clock_getcpuclockid(3), which is exact.
		var own unix.Timespec
		_ = unix.ClockGettime(^int32(p.pid)<<3|2, &own)
		cpu, memory = cpu+time.Duration(own.Nano())+p.childrensCPU, max(memory, p.resident)
	}
	return cpu, memory
}

func (g *Gauge) readFiles() {
	g.readAt = time.Now()
	for i := range g.processes {
		p := &g.processes[i]
		if n, err := unix.Pread(int(p.stat.Fd()), g.buffer[:], 0); err == nil {
			p.process, _ = parseProcess(p.pid, g.buffer[:n])
		} else {
			p.gone = true
		}
	}
}

// Close frees the gauge's descriptors.
func (g *Gauge) Close() {
	for _, p := range g.processes {
		_ = p.stat.Close()
	}
}
