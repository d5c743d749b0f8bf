// Package cgroup makes a cgroup (version 2) for each job that has limits. It touches only a
// part of the hierarchy that has been delegated to this process.
package cgroup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A Group is the cgroup of one job.
type Group struct {
	path   string
	folder *os.File
}

// Usage is what a group's processes have used, and whether the kernel has refused them more.
type Usage struct {
	CPU                         time.Duration
	PeakMemory                  int64 // 0 before Linux 5.19
	OutOfMemory, OutOfProcesses bool
}

// Create makes a group under the folder that [Claim] has returned. A limit of 0 is none.
func Create(parent string, memory int64, processes int) (*Group, error) {
	path, err := os.MkdirTemp(parent, "job-")
	if err != nil {
		return nil, err
	}
	g := &Group{path: path}
	if err = g.limit(memory, processes); err == nil {
		g.folder, err = os.Open(path)
	}
	if err != nil {
		g.Remove()
		return nil, err
	}
	return g, nil
}

func (g *Group) limit(memory int64, processes int) error {
	if processes != 0 {
		if err := write(g.path, "pids.max", strconv.Itoa(processes)); err != nil {
			return err
		}
	}
	if memory == 0 {
		return nil
	}
	err := write(g.path, "memory.swap.max", "0")
	if errors.Is(err, fs.ErrNotExist) { // The kernel has no swap.
		err = nil
	}
	return errors.Join(err, write(g.path, "memory.max", strconv.FormatInt(memory, 10)))
}

// Descriptor is for starting a process in the group.
func (g *Group) Descriptor() int { return int(g.folder.Fd()) }

// Usage reads the group's counters.
func (g *Group) Usage() Usage {
	peak, _ := strconv.ParseInt(read(g.path, "memory.peak"), 10, 64)
	return Usage{
		CPU:            time.Duration(g.counter("cpu.stat", "usage_usec")) * time.Microsecond,
		PeakMemory:     peak,
		OutOfMemory:    g.counter("memory.events", "oom") > 0,
		OutOfProcesses: g.counter("pids.events", "max") > 0,
	}
}

func (g *Group) counter(file, name string) int64 {
	for line := range strings.SplitSeq(read(g.path, file), "\n") {
		if value, found := strings.CutPrefix(line, name+" "); found {
			n, _ := strconv.ParseInt(value, 10, 64)
			return n
		}
	}
	return 0
}

// Remove deletes the group. If it still has processes, as another user's, they are killed.
func (g *Group) Remove() {
	const tries, pause = 100, 10 * time.Millisecond
	_ = g.folder.Close()
	for range tries {
		if err := os.Remove(g.path); err == nil || write(g.path, "cgroup.kill", "1") != nil {
			return
		}
		time.Sleep(pause)
	}
}

func read(folder, name string) string {
	text, _ := os.ReadFile(filepath.Join(folder, name))
	return strings.TrimSpace(string(text))
}

func write(folder, name, value string) error {
	file, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}
