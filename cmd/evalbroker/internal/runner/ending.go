package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

const (
	exitInternal = 75   // EX_TEMPFAIL
	tailBytes    = 2048 // of standard error, in a failure's message
)

// An ending is how a job's command has ended.
type ending struct {
	*keeper.Exit
	stderr        tail
	limits, asked protocol.Limits // those that it had, and those that the job had set
	untrusted     bool            // its exit status cannot put the blame on the worker
}

func (e *ending) usage() protocol.Usage {
	if e.Limit == "" && (e.Errno != 0 || e.NoSandbox) {
		return protocol.Usage{}
	}
	u := protocol.Usage{Measured: true, CPU: e.CPU, PeakMemory: e.PeakMemory, Limit: e.Limit}
	if e.Status.Signaled() {
		u.Signal = int(e.Status.Signal())
	} else {
		u.ExitCode = e.Status.ExitStatus()
	}
	return u
}

func (e *ending) failure() error {
	switch {
	case e.Limit != "":
		return e.explain(e.describeLimit())
	case e.Errno == syscall.E2BIG:
		return errors.New("the payload is too long for this system's command line; send large data as a file, with --file or --stdin")
	case e.Errno != 0:
		return worker.Trouble(startError(e.Errno))
	case e.NoSandbox:
		return worker.Internal(e.explain("the sandbox cannot be set up"))
	case e.Status.Signaled():
		return e.explain(fmt.Sprintf("killed by signal %d (%v)", e.Status.Signal(), e.Status.Signal()))
	case e.Status.ExitStatus() == 0:
		return nil
	}
	err := e.explain(fmt.Sprintf("exit status %d", e.Status.ExitStatus()))
	if e.Status.ExitStatus() == exitInternal && !e.untrusted {
		return worker.Internal(err)
	}
	return err
}

// explain adds the end of standard error to a message.
func (e *ending) explain(message string) error {
	if tail := strings.TrimSpace(strings.ToValidUTF8(string(e.stderr.kept), "\ufffd")); tail != "" {
		if e.stderr.cut {
			tail = "…" + tail
		}
		message += ": " + tail
	}
	return errors.New(message)
}

func (e *ending) describeLimit() string {
	message := fmt.Sprintf("over the %s limit of %s", e.Limit, limitValue(e.limits, e.Limit))
	isIt := func(text string) bool { return strings.HasPrefix(text, e.Limit+"=") }
	switch asked := slices.IndexFunc(e.asked.Values(), isIt); {
	case asked < 0:
		return message + ", which the worker sets"
	case !slices.Contains(e.limits.Values(), e.asked.Values()[asked]):
		return message + ", the most that the worker allows"
	}
	return message
}

// sizeAsTyped gives a limit of 100MB back as 100 MB, and not as 95 MiB.
func sizeAsTyped(bytes int64) string {
	if bytes%humanize.KByte == 0 && bytes%humanize.MiByte != 0 {
		return humanize.Bytes(uint64(bytes))
	}
	return humanize.IBytes(uint64(bytes))
}

func limitValue(limits protocol.Limits, name string) string {
	switch name {
	case protocol.LimitMemory:
		return sizeAsTyped(limits.Memory)
	case protocol.LimitDisk:
		return sizeAsTyped(limits.Disk)
	case protocol.LimitCPU:
		return limits.CPU.String()
	}
	return fmt.Sprint(limits.Processes)
}

// A head keeps the start of what is written to it.
type head struct {
	limit int64
	kept  []byte
}

func (h *head) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(int64(len(p)), h.limit-int64(len(h.kept)))]...)
	return len(p), nil
}

// A tail keeps the end of what is written to it.
type tail struct {
	kept []byte
	cut  bool // more was written
}

func (t *tail) Write(p []byte) (int, error) {
	t.cut = t.cut || len(t.kept)+len(p) > tailBytes
	t.kept = append(t.kept, p[max(0, len(p)-tailBytes):]...)
	t.kept = t.kept[max(0, len(t.kept)-tailBytes):]
	return len(p), nil
}
