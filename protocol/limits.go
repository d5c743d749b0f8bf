package protocol

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// FeatureLimits says that a worker enforces a job's [Limits] and its kill grace.
const FeatureLimits = "limits"

// The names of the limits, as in [Usage].
const (
	LimitMemory    = "memory"
	LimitCPU       = "cpu"
	LimitProcesses = "processes"
	LimitDisk      = "disk"
	LimitTimeout   = "timeout" // the option timeout, which the broker enforces
)

// Limits bound all the processes of one attempt together. Zero is no limit.
type Limits struct {
	Memory    int64         // bytes
	CPU       time.Duration // user and system time
	Processes int           // at once, counting threads
	Disk      int64         // bytes written to its folders
}

// Set reads one limit, such as memory=64MiB, cpu=1s, processes=8 or disk=1GB.
func (l *Limits) Set(text string) (err error) {
	const mostProcesses = 4 << 20 // Linux has no more process IDs
	name, value, _ := strings.Cut(text, "=")
	switch strings.ToLower(name) {
	case LimitMemory:
		l.Memory, err = parseSize(value)
	case LimitDisk:
		l.Disk, err = parseSize(value)
	case LimitProcesses:
		l.Processes, err = parseBetween(value, 1, mostProcesses)
	case LimitCPU:
		if l.CPU, err = parseDuration(value); err != nil || l.CPU == 0 {
			err = errors.New("want a CPU time above 0, such as 500ms or 2s")
		}
	default:
		err = errors.New("want memory=SIZE, cpu=DURATION, processes=N or disk=SIZE")
	}
	return err
}

// Values returns the limits that are set, as [Limits.Set] reads them.
func (l Limits) Values() []string {
	values := appendField(nil, LimitMemory, Amount(l.Memory)*One)
	values = appendField(values, LimitCPU, l.CPU)
	values = appendField(values, LimitProcesses, l.Processes)
	return appendField(values, LimitDisk, Amount(l.Disk)*One)
}

func parseSize(text string) (int64, error) {
	amount, err := ParseAmount(text)
	if err != nil || amount < One {
		return 0, errors.New("want a size above 0, such as 64MiB or 1GB")
	}
	return int64(amount / One), nil
}

// Usage is how an attempt's process ended, and what all its processes used.
type Usage struct {
	Measured   bool // the other fields count only with it
	ExitCode   int  // only if Signal is 0
	Signal     int
	CPU        time.Duration
	PeakMemory int64  // bytes
	Limit      string // the one that ended it, such as [LimitMemory]
}

func (u Usage) appendFields(frames []string) []string {
	if !u.Measured {
		return frames
	}
	frames = appendField(append(frames, "exit="+strconv.Itoa(u.ExitCode)), "signal", u.Signal)
	frames = appendField(frames, "cpu_ns", int64(u.CPU))
	frames = appendField(frames, "peak_memory", u.PeakMemory)
	return appendField(frames, "limit", u.Limit)
}

func (u *Usage) read(key, value string) (err error) {
	switch key {
	case "exit":
		u.Measured = true
		u.ExitCode, err = parseCount[int](value)
	case "signal":
		u.Signal, err = parseCount[int](value)
	case "cpu_ns":
		var ns int64
		ns, err = parseCount[int64](value)
		u.CPU = time.Duration(ns)
	case "peak_memory":
		u.PeakMemory, err = parseCount[int64](value)
	case "limit":
		u.Limit = value
	}
	return err
}
