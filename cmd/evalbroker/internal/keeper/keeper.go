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
	Group          int // the process group of the command that has started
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
}

func startKeeper(env []string, files ...*os.File) (*keeper, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	// A session of its own keeps the keeper and its jobs from the terminal's signals.
	process := &exec.Cmd{
		Path: path, Args: []string{keeperName}, Env: append([]string{}, env...), // A nil Env would be the worker's.
		Stderr: os.Stderr, ExtraFiles: files, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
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
	return &keeper{process, in, gob.NewEncoder(in), gob.NewDecoder(out)}, process.Start()
}

// await follows the keeper's order to its end.
func (k *keeper) await(out Output) (*Exit, error) {
	group := 0
	for {
		var n notice
		switch err := k.notices.Decode(&n); {
		case err != nil:
			if group != 0 {
				_ = syscall.Kill(-group, syscall.SIGKILL)
			}
			return nil, fmt.Errorf("the job's keeper process has died: %w", err)
		case n.Exit != nil:
			return n.Exit, nil
		case n.Reading != nil:
			out.reading(*n.Reading)
		case n.Group != 0:
			group = n.Group
		case n.Stdout != nil && out.Stdout != nil:
			_, _ = out.Stdout.Write(n.Stdout)
		case n.Stderr != nil && out.Stderr != nil:
			_, _ = out.Stderr.Write(n.Stderr)
		case n.Progress != "" && out.Progress != nil:
			out.Progress(n.Progress)
		}
	}
}

// stop has the keeper end its command. If the keeper is dead, await says so.
func (k *keeper) stop(grace time.Duration) { _ = k.requests.Encode(request{Grace: grace}) }

// dismiss has the keeper kill its command and exit, exactly as the worker's death would.
func (k *keeper) dismiss() { _ = k.leash.Close() }

func (k *keeper) close() {
	k.dismiss()
	_ = k.process.Wait()
}
