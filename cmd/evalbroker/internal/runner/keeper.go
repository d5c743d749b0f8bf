package runner

import (
	"encoding/gob"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// keeperName is a keeper's argv[0]. It does not hold the program's name, so that
// killing workers by name leaves the keepers to clean up.
const keeperName = "job-keeper"

// An order has a keeper run one command.
type order struct {
	Path        string
	Dir         string // empty for the keeper's own
	Args, Env   []string
	StdoutBytes int64
}

// A notice is one of the things that a keeper tells its worker, in this order.
type notice struct {
	Group    int // the process group of the command that has started
	Progress string
	Exit     *exit
}

type exit struct {
	Errno           syscall.Errno // why the command did not start
	Status          syscall.WaitStatus
	Stdout, Stderr  string
	KeeperSignalled bool // by one of shutdownSignals, while the command ran
	Survivors       bool // processes of another user, which cannot be killed
}

// A keeper is the worker's end of a keeper process.
type keeper struct {
	process *exec.Cmd
	leash   io.Closer
	orders  *gob.Encoder
	notices *gob.Decoder
}

func startKeeper(env []string) (*keeper, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	// A session of its own keeps the keeper and its jobs from the terminal's signals.
	process := &exec.Cmd{Path: path, Args: []string{keeperName}, Env: env, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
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
func (k *keeper) await(progress func(line string)) (*exit, error) {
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
		case n.Group != 0:
			group = n.Group
		default:
			progress(n.Progress)
		}
	}
}

// dismiss has the keeper kill its job and exit, exactly as the worker's death would.
func (k *keeper) dismiss() { _ = k.leash.Close() }

func (k *keeper) close() {
	k.dismiss()
	_ = k.process.Wait()
}
