//go:build !linux

package keeper

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/protocol"
)

// These systems do not hand orphans to a keeper, so only a command's process group is
// killed. They have no limits and no sandbox.

// EnforcesLimits says whether an [Order] may have limits on this system.
const EnforcesLimits = false

var maxrssUnit = map[bool]int64{true: 1, false: 1 << 10}[runtime.GOOS == "darwin"]

func executable() (string, error) { return os.Executable() }
func adoptOrphans() error         { return nil }
func descendants(int) []process   { return nil }
func children(int) []int          { return nil }

func commandAttributes(bool) (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{Setpgid: true}, nil
}

func (c *command) trace(int, func(int)) (syscall.WaitStatus, bool, error) {
	return 0, true, errors.ErrUnsupported
}

// A limiter only reports what the command has used.
type limiter struct{ command *command }

func newLimiter(c *command, _ *syscall.SysProcAttr) (*limiter, error) {
	if c.Limits != (protocol.Limits{}) || c.Sandbox != nil {
		return nil, errors.New("limits and the sandbox need Linux")
	}
	return &limiter{c}, nil
}

func (l *limiter) lendRlimits() (restore func()) { return func() {} }

func (l *limiter) begin(int) {}
func (l *limiter) finish()   {}

func (l *limiter) close(end *Exit) {
	_, used := l.command.state()
	end.CPU, end.PeakMemory = used.cpu, used.memory
}

func beginWatch(c *command, _ Watch) *limiter { return &limiter{c} }
func (l *limiter) endWatch() Reading          { return Reading{} }

// A Gauge reads nothing on this system.
type Gauge struct{}

// NewGauge returns a gauge.
func NewGauge([]int) *Gauge { return &Gauge{} }

// Read returns zeros.
func (*Gauge) Read() (cpu time.Duration, memory int64) { return 0, 0 }

// Close does nothing.
func (*Gauge) Close() {}

// newPipe needs no lock against a fork, since a keeper does both on one thread.
func newPipe() (ends [2]int, err error) {
	if err = syscall.Pipe(ends[:]); err == nil {
		syscall.CloseOnExec(ends[0])
		syscall.CloseOnExec(ends[1])
	}
	return ends, err
}

func pollBriefly(fds []unix.PollFd, limit time.Duration) (int, error) {
	return unix.Poll(fds, int(limit.Milliseconds()))
}

func openEnd(int) int { return -1 }
