package runner

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// A program is the worker's command and the directory in which it runs. A deploy may
// replace either at any time, so both are looked up for each job.
type program struct {
	name     string   // as it was given
	path     string   // where it was at the start
	script   string   // its first operand, if that was a file, as in `python3 train.py`
	scriptAt int      // its place in the command
	dirs     []string // the worker's directory at the start, without and with symbolic links

	mu     sync.Mutex
	broken os.FileInfo // a file that the system could not execute
}

// A site is where one job's command is, and where it runs.
type site struct {
	path    string
	dir     string // empty for the directory that the worker itself is in
	dirInfo os.FileInfo
}

func findProgram(command []string) (*program, error) {
	path, err := exec.LookPath(command[0])
	if err != nil {
		return nil, err
	}
	p := &program{name: command[0], path: path}
	for _, getwd := range []func() (string, error){syscall.Getwd, os.Getwd} {
		if dir, err := getwd(); err == nil {
			p.dirs = append(p.dirs, dir)
		}
	}
	for i, arg := range command[1:] {
		if arg == "-m" && strings.HasPrefix(filepath.Base(p.name), "python") {
			break // What follows is a module, even if a file has its name, as ./evalbroker may.
		}
		if strings.HasPrefix(arg, "-") {
			continue
		}
		if info, err := os.Stat(arg); err == nil && info.Mode().IsRegular() {
			p.script, p.scriptAt = arg, i+1
		}
		break
	}
	return p, nil
}

// find says where the command can run now.
func (p *program) find() (s site, err error) {
	if s.dir, s.dirInfo, err = p.findDir(); err != nil {
		return s, err
	}
	s.path = p.path
	if _, err := os.Stat(s.resolve(s.path)); err != nil {
		if s.path, err = exec.LookPath(s.resolveName(p.name)); err != nil {
			return s, fmt.Errorf("the worker's command has gone: %w", err)
		}
	}
	return s, nil
}

func (p *program) findDir() (string, os.FileInfo, error) {
	for _, dir := range p.dirs {
		// The dot makes this fail on a directory that the worker may not enter.
		if info, err := os.Stat(dir + "/."); err == nil {
			return dir, info, nil
		}
	}
	if _, err := syscall.Getwd(); err != nil && len(p.dirs) > 0 {
		return "", nil, fmt.Errorf("the worker's directory, %s, has gone", p.dirs[len(p.dirs)-1])
	}
	return "", nil, nil
}

// resolve returns the worker's way to a path that is relative to the job's directory.
func (s site) resolve(path string) string {
	if s.dir == "" || strings.HasPrefix(path, "/") {
		return path
	}
	return s.dir + "/" + path
}

// resolveName leaves a name with no slash for the search of PATH.
func (s site) resolveName(name string) string {
	if !strings.Contains(name, "/") {
		return name
	}
	return s.resolve(name)
}

// anchor returns the command as it must be for a job that starts in another directory, and
// the files that it names: the program, and then its script.
func (p *program) anchor(s site, command []string) (anchored, files []string, err error) {
	anchored = slices.Clone(command)
	for _, name := range []string{s.path, p.script} {
		if name == "" {
			continue
		}
		path, err := filepath.Abs(s.resolve(name))
		if err != nil {
			return nil, nil, err
		}
		files = append(files, path)
	}
	if anchored[0] = files[0]; p.script != "" {
		anchored[p.scriptAt] = files[1]
	}
	return anchored, files, nil
}

// disturbance says what has happened to the site of a job that failed, if anything has.
func (p *program) disturbance(before site) error {
	now, err := p.find()
	if err != nil {
		return err
	}
	if before.dirInfo != nil && now.dirInfo != nil && !os.SameFile(before.dirInfo, now.dirInfo) {
		return fmt.Errorf("the worker's directory, %s, was replaced while the job ran", before.dir)
	}
	return p.checkScript(now)
}

func (p *program) checkScript(s site) error {
	if p.script == "" {
		return nil
	}
	if _, err := os.Stat(s.resolve(p.script)); err != nil {
		return fmt.Errorf("the script of the worker's command has gone: %w", err)
	}
	return nil
}

// noteBroken remembers a file of no known format, which check cannot recognise by itself.
func (p *program) noteBroken(s site) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.broken, _ = os.Stat(s.resolve(s.path))
}

// check says why the command could not start now, as far as that shows without starting it.
func (p *program) check() error {
	s, err := p.find()
	if err != nil {
		return err
	}
	path := s.resolve(s.path)
	if _, err := exec.LookPath(path); err != nil {
		return fmt.Errorf("cannot run the worker's command: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if now, err := os.Stat(path); err == nil && os.SameFile(now, p.broken) && now.ModTime().Equal(p.broken.ModTime()) && now.Size() == p.broken.Size() {
		return startError(syscall.ENOEXEC)
	}
	if interpreter := interpreterOf(path); interpreter != "" {
		if _, err := os.Stat(s.resolve(interpreter)); err != nil {
			return startError(syscall.ENOENT)
		}
	}
	return p.checkScript(s)
}

var shebang = regexp.MustCompile(`^#![ \t]*([^ \t\n]+)`)

// interpreterOf is empty unless the file is a script.
func interpreterOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	line, _ := bufio.NewReader(io.LimitReader(file, 256)).ReadString('\n')
	if match := shebang.FindStringSubmatch(line); match != nil {
		return match[1]
	}
	return ""
}

func startError(errno syscall.Errno) error {
	if errno == syscall.ENOENT || errno == syscall.ENOEXEC {
		return fmt.Errorf("starting the command: %w; a script needs a first line of #! and an installed program, with no BOM or CRLF", errno)
	}
	return fmt.Errorf("starting the command: %w", errno)
}

// exhaustion matches what shells and the C library print when the machine has run out.
// It is only a reason to try a process: a job cannot get itself excused by printing it.
var exhaustion = regexp.MustCompile(`(?i)fork|temporarily unavailable|cannot allocate memory|too many open files`)
