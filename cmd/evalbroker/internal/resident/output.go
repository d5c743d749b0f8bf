package resident

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
)

// pipeBytes is the most that a pipe can be made to hold without privileges.
const pipeBytes = 1 << 20

// An output is a process's standard output or error. What arrives goes to the writer of the
// moment. It is safe for concurrent use.
type output struct {
	pipe *os.File
	fd   int // the pipe's, which does not block

	mu     sync.Mutex
	to     io.Writer
	buffer [32 << 10]byte
	closed bool
}

// follow passes on what arrives, until the pipe ends or is closed.
func (o *output) follow() {
	if raw, err := o.pipe.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) (ended bool) {
			for more := true; more; {
				more, ended = o.pass()
			}
			return ended
		})
	}
}

// pass reads once. It holds the lock meanwhile, so that bytes are never on their way to one
// writer when [output.redirect] names the next.
func (o *output) pass() (more, ended bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false, true
	}
	n, err := syscall.Read(o.fd, o.buffer[:])
	if n > 0 {
		_, _ = o.to.Write(o.buffer[:n])
	}
	more = n > 0 || errors.Is(err, syscall.EINTR)
	return more, !more && !errors.Is(err, syscall.EAGAIN)
}

// drain passes on what the pipe holds now. It ends even if the process goes on writing.
func (o *output) drain() {
	for range pipeBytes / len(o.buffer) {
		if more, _ := o.pass(); !more {
			return
		}
	}
}

func (o *output) redirect(to io.Writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.to = to
}

func (o *output) close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	_ = o.pipe.Close()
}
