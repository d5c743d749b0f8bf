package transport

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	zmq "github.com/pebbe/zmq4"
	"golang.org/x/sys/unix"
)

// A socket is a ZeroMQ socket and what is known of its input.
//
// libzmq's descriptor shows that the socket has news, not that it has input, and
// any call on the socket may consume that news. So it is safe to sleep on the
// descriptor only if the last call found no input. Tracking that here saves the
// system calls that zmq_poll makes for every socket each time.
type socket struct {
	*zmq.Socket
	handle      unsafe.Pointer
	out         outbox
	bundlers    []*bundler   // those that may have messages for out
	connections *connections // nil but for the ROUTER of a listener

	paused bool // its input ends no Wait
	ready  bool // it may have input
	unsure bool // it has sent since it was last asked for input
	quiet  bool // Wait found no input, and no one has acted on that yet
}

// worthReading trusts the verdict of Wait once, so Receive also works without it.
func (s *socket) worthReading() bool {
	quiet := s.quiet
	s.quiet = false
	return !quiet
}

// The states of the goroutine that calls Wait.
const (
	working int32 = iota
	sleeping
	woken
)

// A poller sleeps until one of its sockets has news, or it is woken.
type poller struct {
	sockets []*socket
	fds     []unix.PollFd // the bell's, then one for each socket
	state   atomic.Int32
	// A byte in this pipe ends a sleep. An os.File may be written to after it is closed.
	bell, ring *os.File
}

func newPoller() (*poller, error) {
	bell, ring, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	return &poller{bell: bell, ring: ring, fds: []unix.PollFd{{Fd: int32(bell.Fd()), Events: unix.POLLIN}}}, nil
}

// add takes over a socket, which it closes on failure too.
func (p *poller) add(z *zmq.Socket) (*socket, error) {
	fd, err := z.GetFd()
	if err != nil {
		return nil, errors.Join(err, z.Close())
	}
	handle, err := handleOf(z, "soc")
	if err != nil {
		return nil, errors.Join(err, z.Close())
	}
	s := &socket{Socket: z, handle: handle, unsure: true}
	p.sockets = append(p.sockets, s)
	p.fds = append(p.fds, unix.PollFd{Fd: int32(fd), Events: unix.POLLIN})
	return s, nil
}

func (p *poller) close() {
	for _, s := range p.sockets {
		// With no one to read its news of connections, libzmq's I/O thread would block.
		_ = s.Monitor("", 0)
	}
	for _, s := range p.sockets {
		_ = s.Close() // fails only for a socket that is not one
	}
	_, _ = p.bell.Close(), p.ring.Close()
}

// Wait returns when there may be input, after Wake, or when the timeout, rounded
// up to a millisecond, has passed. It may return sooner, and does not block if
// the timeout is 0 or less.
func (s *Sockets) Wait(timeout time.Duration) error {
	if s.closed {
		return os.ErrClosed
	}
	if err := s.poller.wait(timeout); err != nil {
		return fmt.Errorf("waiting for ZeroMQ messages: %w", err)
	}
	s.events.serve()
	s.readNews()
	if s.monitor != nil && s.monitor.ready {
		s.inbox.receive(s.monitor, plain, func(string, []string, string) {})
	}
	return nil
}

// Pause makes Wait ignore the input of one side, or heed it again. The caller then does
// not Receive, and libzmq holds the messages: receiveQueue for each peer, before TCP does.
func (s *Sockets) Pause(side Side, paused bool) {
	for _, router := range s.sides[side] {
		if router != nil {
			router.paused = paused
		}
	}
}

// Wake ends the current Wait, or else the next. Any goroutine may call it, also
// after Close, and it makes a system call only to end a sleep.
func (s *Sockets) Wake() {
	if s.poller.state.Swap(woken) == sleeping {
		_, _ = s.poller.ring.Write([]byte{0}) // fails only after Close
	}
}

func (p *poller) wait(timeout time.Duration) error {
	ready, err := p.anyReady()
	if err != nil {
		return err
	}
	if ready || timeout <= 0 || !p.state.CompareAndSwap(working, sleeping) {
		timeout = 0
	}
	for i, s := range p.sockets {
		p.fds[i+1].Events = unix.POLLIN
		if s.paused {
			p.fds[i+1].Events = 0
		}
	}
	_, err = unix.Poll(p.fds, milliseconds(timeout))
	p.state.Store(working)
	interrupted := errors.Is(err, unix.EINTR)
	if err != nil && !interrupted {
		return err
	}
	for i, s := range p.sockets {
		s.ready = s.ready || interrupted || p.fds[i+1].Revents != 0
		s.quiet = !s.ready
	}
	if interrupted || p.fds[0].Revents == 0 {
		return nil
	}
	var rings [16]byte
	_, err = p.bell.Read(rings[:])
	return err
}

func (p *poller) anyReady() (ready bool, err error) {
	for _, s := range p.sockets {
		if s.unsure && !s.ready {
			state, err := s.GetEvents()
			if err != nil {
				return false, err
			}
			s.ready = state&zmq.POLLIN != 0
		}
		s.unsure = false
		ready = ready || s.ready && !s.paused
	}
	return ready, nil
}

func milliseconds(d time.Duration) int {
	d = min(d, math.MaxInt32*time.Millisecond)
	return int((d + time.Millisecond - 1) / time.Millisecond)
}
