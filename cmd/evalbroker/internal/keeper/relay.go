package keeper

import (
	"errors"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// quickTime is how long a keeper's main thread waits for something by itself. Most commands
	// that are over by then cost no other thread a wake-up, and their worker only one.
	quickTime = 20 * time.Millisecond
	// pipeBytes is the most that a pipe can be made to hold without privileges.
	pipeBytes = 1 << 20
)

// The places in [relay.polled]. The first three are the command's descriptors 1, 2 and 3.
const (
	atStdout = iota
	atStderr
	atProgress
	atRequests
	atEnd
)

// A relay passes a command's streams to the worker, and the worker's requests to the command.
type relay struct {
	*keeping
	command *command
	polled  [atEnd + 1]unix.PollFd // a place that is not in use has -1
	sinks   []int                  // the command's ends of its pipes
	lines   lineCutter

	stopped chan struct{} // nil without a goroutine
}

// newRelay returns a relay that must be closed.
func (k *keeping) newRelay(c *command) *relay {
	r := &relay{keeping: k, command: c}
	for i := range r.polled {
		r.polled[i] = unix.PollFd{Fd: -1, Events: unix.POLLIN}
	}
	r.polled[atRequests].Fd = int32(syscall.Stdin)
	return r
}

// openStreams makes the pipes. The keeper holds their sinks open too, so that a command that
// exits wakes it once, and not for each pipe.
func (r *relay) openStreams() error {
	for i := range atRequests {
		ends, err := newPipe()
		if err != nil {
			return err
		}
		r.polled[i].Fd, r.sinks = int32(ends[0]), append(r.sinks, ends[1])
		// Through /proc, a command can take back what it wrote between a poll and its read.
		if _, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK); err != nil {
			return err
		}
	}
	return nil
}

// begin relays on this thread for a short while, if ended is a descriptor that shows the command's
// end. Unless that comes, a goroutine takes over.
func (r *relay) begin(ended int) {
	if ended >= 0 && r.relayBriefly(ended) {
		return
	}
	r.polled[atEnd].Fd, r.stopped = int32(r.wake[0]), make(chan struct{})
	go func() {
		defer close(r.stopped)
		for r.polled[atEnd].Revents = 0; r.polled[atEnd].Revents == 0; r.passOn() {
			r.flush()
			r.obeyBuffered()
			r.check(unix.Poll(r.polled[:], -1))
		}
	}()
}

func (r *relay) relayBriefly(ended int) (over bool) {
	r.polled[atEnd].Fd = int32(ended)
	for deadline := time.Now().Add(quickTime); r.requests.Buffered() == 0; r.passOn() {
		left := time.Until(deadline)
		if left <= 0 {
			break
		}
		r.check(pollBriefly(r.polled[:], left))
		if r.polled[atRequests].Revents != 0 {
			break // The processes of a stopped command may write after its first has ended.
		}
		if r.polled[atEnd].Revents != 0 {
			return true
		}
	}
	return false
}

// check forgets the events of a poll that has failed, as when a signal came.
func (r *relay) check(_ int, err error) {
	for i := range r.polled {
		if err != nil {
			r.polled[i].Revents = 0
		}
	}
}

// passOn acts on the latest poll, and says whether a stream had anything.
func (r *relay) passOn() (flowing bool) {
	for i, p := range r.polled[:atRequests] {
		if p.Revents == 0 {
			continue
		}
		n, _ := syscall.Read(int(p.Fd), r.chunk[:])
		if n <= 0 {
			continue
		}
		switch flowing = true; i {
		case atStdout:
			r.tell(notice{Stdout: r.chunk[:n]})
		case atStderr:
			r.tell(notice{Stderr: r.chunk[:n]})
		case atProgress:
			r.lines.write(r.chunk[:n], r.tellProgress)
		}
	}
	if r.polled[atRequests].Revents != 0 {
		r.obey()
	}
	return flowing
}

func (r *relay) tellProgress(line string) { r.tell(notice{Progress: line}) }

func (r *relay) obeyBuffered() {
	for r.polled[atRequests].Fd >= 0 && r.requests.Buffered() > 0 {
		r.obey()
	}
}

// obey reads one request. Their end means that the worker has died, or dismissed the keeper.
func (r *relay) obey() {
	var req request
	switch err := r.decoder.Decode(&req); {
	case err != nil:
		r.polled[atRequests].Fd = -1
		r.command.kill()
	case req.Watch != nil:
		r.watch.begin(r.command, *req.Watch)
	case req.Read:
		reading, _ := r.watch.end()
		r.tell(notice{Reading: &reading})
		r.flush()
	default:
		r.command.stop(req.Grace)
	}
}

// close passes on what the pipes hold now. It ends even if some process that could not be killed
// goes on writing.
func (r *relay) close() {
	if r.stopped != nil {
		_, _ = syscall.Write(r.wake[1], []byte{0})
		<-r.stopped
		_, _ = syscall.Read(r.wake[0], r.chunk[:1])
	}
	r.polled[atRequests].Revents = 0
	for range pipeBytes / len(r.chunk) {
		_, err := unix.Poll(r.polled[:atRequests], 0)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(r.polled[:atRequests], 0)
		}
		if err != nil || !r.passOn() {
			break
		}
	}
	r.lines.end(r.tellProgress)
	for i, sink := range r.sinks {
		_, _ = syscall.Close(sink), syscall.Close(int(r.polled[i].Fd))
	}
}
