// Package keeper runs commands so that none of their processes outlives them, holds them
// to limits, and measures what they use. It knows nothing of jobs or of the broker.
//
// Every command is started by a keeper: a copy of this program that outlives a killed
// worker just long enough to kill all that the command has started. A keeper serves one
// command after another, so a command costs only its own process.
//
// This file, pool.go and resident.go are the worker's side. The rest runs in a keeper, from keep.go on.
package keeper

import (
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// keeperName is a keeper's argv[0]. It does not hold the program's name, so that
// killing workers by name leaves the keepers to clean up.
const keeperName = "job-keeper"

// ShutdownSignals are those with which a machine or a terminal asks programs to end.
var ShutdownSignals = []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}

// An Order has a keeper run one command.
type Order struct {
	Path  string
	Args  []string
	Env   []string // laid over the pool's
	Dir   string   // empty for the keeper's own
	Stdin string   // a file; empty for no input

	Limits  protocol.Limits
	Cgroup  string        // where to make a cgroup for the limits; empty to do without
	Folders []string      // their growth counts against the disk limit
	Grace   time.Duration // from SIGTERM to SIGKILL, if the command is stopped

	Sandbox *Sandbox // set if Path is bubblewrap
}

// A Sandbox says that a command is bubblewrap with a PID namespace. The limits and the
// [Exit] are then about the program that it runs.
type Sandbox struct {
	Env   []string // takes the place of the pool's, which the keeper itself may need
	Tmpfs []string // writable folders in it that take memory
	Trial bool     // the program is loaded, and killed before it runs
}

// Output is where a command's streams go. Each may be nil.
type Output struct {
	Stdout, Stderr io.Writer
	Progress       func(line string) // descriptor 3

	reading func(Reading)
}

// An Exit is how a command has ended.
type Exit struct {
	Errno     syscall.Errno // why the command did not start
	NoSandbox bool          // bubblewrap did not start its program, and says why on standard error
	Status    syscall.WaitStatus

	CPU        time.Duration
	PeakMemory int64
	Limit      string // the one that it went over, such as [protocol.LimitMemory]

	KeeperSignalled bool   // by one of [ShutdownSignals], while the command ran
	Survivors       bool   // processes of another user, which cannot be killed
	Fault           string // what kept the keeper from doing its part
}

// A request is what a worker tells a keeper. With nothing set, it stops the latest command.
type request struct {
	Order    *Order
	Resident bool // with Order
	Watch    *Watch
	Read     bool          // ends the watch
	Grace    time.Duration // of a stop
}

// A notice is one of the things that a keeper tells its worker. Exit comes last.
type notice struct {
	Stdout, Stderr []byte
	Progress       string
	Reading        *Reading
	Exit           *Exit
}

// A keeper is the worker's end of a keeper process.
type keeper struct {
	process  *exec.Cmd
	leash    io.Closer
	requests *gob.Encoder
	notices  *gob.Decoder
	// group is a pipe that holds the process group of the command that runs. It is read only if the
	// keeper dies, so that the start of a command need not wake the worker.
	group *os.File
}

func startKeeper(env []string, files ...*os.File) (_ *keeper, err error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	group, groupSink, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() {
		if _ = groupSink.Close(); err != nil {
			_ = group.Close()
		}
	}()
	// A session of its own keeps the keeper and its jobs from the terminal's signals.
	process := &exec.Cmd{
		Path: path, Args: []string{keeperName}, Env: append([]string{}, env...), // A nil Env would be the worker's.
		Stderr: os.Stderr, ExtraFiles: append([]*os.File{group, groupSink}, files...), SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	in, err := process.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := process.StdoutPipe()
	if err != nil {
		_ = in.Close()
		return nil, err
	}
	return &keeper{process, in, gob.NewEncoder(in), gob.NewDecoder(out), group}, process.Start()
}

// await follows the keeper's order to its end.
func (k *keeper) await(out Output) (*Exit, error) {
	for {
		var n notice
		switch err := k.notices.Decode(&n); {
		case err != nil:
			k.killGroup()
			return nil, fmt.Errorf("the job's keeper process has died: %w", err)
		case n.Exit != nil:
			return n.Exit, nil
		case n.Reading != nil:
			out.reading(*n.Reading)
		case n.Stdout != nil && out.Stdout != nil:
			_, _ = out.Stdout.Write(n.Stdout)
		case n.Stderr != nil && out.Stderr != nil:
			_, _ = out.Stderr.Write(n.Stderr)
		case n.Progress != "" && out.Progress != nil:
			out.Progress(n.Progress)
		}
	}
}

// killGroup does what it can for a keeper that has died.
func (k *keeper) killGroup() {
	_ = k.process.Process.Kill() // Its end of the pipe must be closed, or the read could wait.
	var group uint32
	if binary.Read(k.group, binary.NativeEndian, &group) == nil {
		_ = syscall.Kill(-int(group), syscall.SIGKILL)
	}
}

// stop has the keeper end its command. If the keeper is dead, await says so.
func (k *keeper) stop(grace time.Duration) { _ = k.requests.Encode(request{Grace: grace}) }

// dismiss has the keeper kill its command and exit, exactly as the worker's death would.
func (k *keeper) dismiss() { _ = k.leash.Close() }

func (k *keeper) close() {
	k.dismiss()
	_ = k.process.Wait()
	_ = k.group.Close()
}
