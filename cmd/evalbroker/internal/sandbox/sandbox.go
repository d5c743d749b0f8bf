// Package sandbox says what a job may see of the machine, as a command line of bubblewrap.
// It starts no process.
package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Tmpfs lists the writable folders of every sandbox. They take memory.
var Tmpfs = []string{"/tmp", "/dev/shm"}

// ownFolders cannot be replaced by the machine's.
var ownFolders = append([]string{"/", "/proc", "/dev", "/job"}, Tmpfs...)

// These are visible where they exist. Of /etc there is only what compilers and runtimes need,
// since the rest holds the machine's secrets.
var (
	systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}
	systemFiles   = []string{
		"/etc/alternatives", "/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/hosts",
		"/etc/fonts", "/etc/java*", "/etc/mono", "/etc/php", "/etc/R",
	}
	networkFiles = []string{
		"/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/services", "/etc/ssl/certs", "/etc/ssl/cert.pem",
		"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/ca-certificates/extracted",
	}
	// Programs that are installed by hand keep their settings and state here.
	hiddenFolders = []string{"/usr/local/etc", "/usr/local/var"}
)

// Config is what a worker adds to the sandbox, and what it keeps out.
type Config struct {
	Read    []string // files and folders, read-only, at their own paths
	Devices []string
	Network bool
	Hide    []string // kept out even if they lie in a folder that is visible
}

// A Sandbox makes the command line for each job. It is safe for concurrent use.
type Sandbox struct {
	bubblewrap string
	fixed      []string // the arguments that are the same for every job
	network    bool
	visible    []string // parents first
	hidden     []string
	devices    []string
}

// A Bind puts a file or folder of the machine into one sandbox.
type Bind struct {
	Source, Target string
	Writable       bool
}

// A Job is what differs from one sandbox to the next.
type Job struct {
	Command    []string // the program's absolute path, and its arguments
	Programs   []string // files that must be visible at their own paths
	Binds      []Bind   // parents first
	Dir        string
	TmpfsBytes int64 // of each of [Tmpfs]; 0 for the kernel's default
}

// New finds bubblewrap. Only starting a command shows whether it works.
func New(config Config) (*Sandbox, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("the sandbox needs Linux")
	}
	bubblewrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, fmt.Errorf("install bubblewrap 0.8 or later: %w", err)
	}
	s := &Sandbox{network: config.Network, fixed: []string{
		"bwrap", "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "--uid", "65534", "--gid", "65534",
		"--hostname", "localhost", "--new-session", "--die-with-parent", "--proc", "/proc", "--dev", "/dev",
	}}
	if os.Geteuid() == 0 { // Root may change the kernel's settings with no capability.
		s.fixed = append(s.fixed, "--remount-ro", "/proc")
	}
	patterns := systemFiles
	if config.Network {
		s.fixed, patterns = append(s.fixed, "--share-net"), slices.Concat(patterns, networkFiles)
	}
	for _, folder := range systemFolders {
		if target, err := os.Readlink(folder); err == nil {
			s.fixed = append(s.fixed, "--symlink", target, folder)
		} else {
			s.visible = append(s.visible, folder)
		}
	}
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		s.visible = append(s.visible, matches...)
	}
	s.visible = slices.DeleteFunc(s.visible, func(path string) bool { return resolve(path) == "" })
	return s, s.add(bubblewrap, config)
}

func (s *Sandbox) add(bubblewrap string, config Config) (err error) {
	absolute := func(path string) string {
		path, fault := filepath.Abs(path)
		err = errors.Join(err, fault)
		return path
	}
	s.bubblewrap = absolute(bubblewrap)
	for _, device := range config.Devices {
		s.devices = append(s.devices, absolute(device))
	}
	for _, path := range config.Read {
		s.visible = append(s.visible, absolute(path))
	}
	for _, path := range slices.Concat(s.visible, s.devices) {
		if slices.Contains(ownFolders, path) {
			return fmt.Errorf("it has a %s of its own; add only the files or folders in there that jobs need", path)
		}
	}
	for _, path := range slices.Concat(hiddenFolders, config.Hide) {
		s.hidden = append(s.hidden, absolute(path))
	}
	slices.Sort(s.visible)
	s.visible = slices.Compact(s.visible)
	return err
}

// HasNetwork says whether jobs share the machine's network.
func (s *Sandbox) HasNetwork() bool { return s.network }

// Command returns the program and the arguments that run a job in the sandbox. Bubblewrap
// hands its environment on.
func (s *Sandbox) Command(job Job) (path string, args []string) {
	v := view{args: slices.Clone(s.fixed)}
	for _, folder := range Tmpfs {
		if job.TmpfsBytes != 0 {
			v.add("--size", strconv.FormatInt(job.TmpfsBytes, 10))
		}
		v.add("--tmpfs", folder)
	}
	v.hide(s.hidden)
	for _, path := range s.visible {
		v.show(path)
	}
	for _, path := range job.Programs {
		v.showProgram(path)
	}
	for _, device := range s.devices {
		v.add("--dev-bind", device, device)
	}
	for _, bind := range job.Binds {
		if bind.Writable {
			v.add("--bind", bind.Source, bind.Target)
		} else {
			v.add("--ro-bind", bind.Source, bind.Target)
		}
	}
	for _, folder := range append(v.masks, "/dev", "/") {
		v.add("--remount-ro", folder)
	}
	return s.bubblewrap, slices.Concat(v.args, []string{"--chdir", job.Dir, "--"}, job.Command)
}

// resolve follows all links. It is empty for a path that does not exist.
func resolve(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}

// within says whether a path is a folder, or lies under it.
func within(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, "/")+"/")
}
