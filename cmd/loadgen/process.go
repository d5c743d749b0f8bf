//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// A process is the server under test. Its figures come from /proc, and are 0
// once it has died, which fails the trial.
type process struct {
	cmd    *exec.Cmd
	killed atomic.Bool
	exited chan struct{}
}

// startProcess calls died if the server ends before it is killed.
func startProcess(dir, bin string, args []string, died func(error)) (*process, error) {
	if err := raiseDescriptorLimit(); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "output"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &process{cmd: exec.Command(bin, args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.cmd.Env = plainEnvironment()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		if err := p.cmd.Wait(); !p.killed.Load() {
			died(errors.Join(errors.New("the server exited"), err))
		}
	}()
	return p, nil
}

// plainEnvironment leaves out the settings that are meant for a real broker, and that would
// point a program at that one, or at its store or frontend.
func plainEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "EVALBROKER_") })
}

// raiseDescriptorLimit sets the limit explicitly, or Go would lower it for children.
func raiseDescriptorLimit() error {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	files.Cur = files.Max
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files)
}

func (p *process) kill() {
	p.killed.Store(true)
	_ = p.cmd.Process.Kill() // fails if it has died
	<-p.exited
}

// lastWords returns the end of what the server printed.
func (p *process) lastWords() string { return endOf(filepath.Join(p.cmd.Dir, "output")) }

func endOf(file string) string {
	text, _ := os.ReadFile(file)
	return strings.TrimSpace(string(text[max(0, len(text)-4000):]))
}

func (p *process) path(file string) string {
	return fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, file)
}

// field returns a number from a file, counting from after the command's name if it has one.
func (p *process) field(file string, i int) float64 {
	data, _ := os.ReadFile(p.path(file))
	text := string(data)
	fields := strings.Fields(text[strings.LastIndexByte(text, ')')+1:])
	if i >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseFloat(fields[i], 64)
	return n
}

// cpu is the user and system time of all its threads so far.
func (p *process) cpu() time.Duration {
	const user, system, tick = 11, 12, 10 * time.Millisecond
	return time.Duration(p.field("stat", user)+p.field("stat", system)) * tick
}

func (p *process) residentBytes() float64 { return p.field("statm", 1) * float64(os.Getpagesize()) }

func (p *process) descriptors() float64 {
	entries, _ := os.ReadDir(p.path("fd"))
	return float64(len(entries))
}
