package resident

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
)

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

// A Launch says how one process is started.
type Launch struct {
	Order keeper.Order
	// Idle takes what the process prints while it has no job. It must be safe for concurrent use.
	Idle io.Writer
	// Home is a folder that is the process's alone, or empty. Gone is called after its end.
	Home string
	Gone func()
}

// A Process is one resident process. One goroutine at a time may use it.
type Process struct {
	launch  Launch
	command *keeper.Resident
	ended   chan struct{} // closed when the command has ended

	jobPipe, replyPipe *os.File
	jobFD              int
	jobs               *bufio.Writer
	sent               counter
	replies            *bufio.Reader
	outputs            [2]output
	polled             [3]unix.PollFd // the outputs, and then the replies

	gauge  *keeper.Gauge
	cpu    time.Duration // by the gauge, after the last job
	served int
	spent  bool // it must take no further job

	seat
}

// A counter counts what is written through it.
type counter struct {
	to    io.Writer
	bytes int
}

func (c *counter) Write(p []byte) (int, error) {
	n, err := c.to.Write(p)
	c.bytes += n
	return n, err
}

// start returns a process that is setting up. It must be closed.
func start(keepers *keeper.Pool, launch Launch) (p *Process, err error) {
	var ours, theirs [4]*os.File // descriptors 1 to 4
	defer func() {
		for i := range ours {
			if _ = theirs[i].Close(); err != nil {
				_ = ours[i].Close()
			}
		}
	}()
	for i := range ours {
		if ours[i], theirs[i], err = os.Pipe(); err != nil {
			return nil, err
		}
	}
	ours[2], theirs[2] = theirs[2], ours[2]
	p = &Process{launch: launch, ended: make(chan struct{}), jobPipe: ours[2], replyPipe: ours[3], gauge: keeper.NewGauge(nil)}
	if p.command, err = keepers.Start(launch.Order, theirs); err != nil {
		return nil, err
	}
	p.jobFD, p.sent.to = descriptor(p.jobPipe), p.jobPipe
	p.jobs, p.replies = bufio.NewWriterSize(&p.sent, 64<<10), bufio.NewReaderSize(p.replyPipe, 64<<10)
	for i, pipe := range []*os.File{ours[0], ours[1], p.replyPipe} {
		p.polled[i] = unix.PollFd{Fd: int32(descriptor(pipe)), Events: unix.POLLIN}
	}
	for i := range p.outputs {
		o := &p.outputs[i]
		o.pipe, o.fd, o.to = ours[i], int(p.polled[i].Fd), launch.Idle
		go o.follow()
	}
	go p.awaitEnd()
	return p, nil
}

// descriptor is like [os.File.Fd], which would make the file block.
func descriptor(file *os.File) (number int) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { number = int(fd) })
	}
	return number
}

// awaitEnd frees whoever waits on the pipes, which a process that cannot be killed may hold open.
func (p *Process) awaitEnd() {
	_, _ = p.command.Wait()
	close(p.ended)
	_ = p.jobPipe.SetWriteDeadline(longAgo)
	_ = p.replyPipe.SetReadDeadline(time.Now().Add(lastWords))
}

// Home returns that of the process's [Launch].
func (p *Process) Home() string { return p.launch.Home }

// Retire has the process replaced when it is given back.
func (p *Process) Retire() { p.spent = true }

// A SetUpError says how a process ended before it was ready.
type SetUpError struct {
	Launch Launch
	Exit   *keeper.Exit
}

func (SetUpError) Error() string { return "the resident process ended during its set-up" }

// awaitReady kills the process if ctx ends first.
func (p *Process) awaitReady(ctx context.Context) error {
	defer context.AfterFunc(ctx, p.command.Kill)()
	for {
		m, err := readMessage(p.replies, 0)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.As(err, new(breach)):
			return err
		case err != nil:
			exit, err := p.finish()
			if err != nil {
				return err
			}
			return SetUpError{p.launch, exit}
		case m.Type == typeDone:
			return breach{"it said done before ready"}
		case m.Type == typeReady:
			p.command.Watch(keeper.Watch{})
			p.gauge = keeper.NewGauge(p.command.Read().Processes)
			p.cpu, _ = p.gauge.Read()
			return nil
		}
	}
}

// lastWords is how long a process has to exit after it has closed a pipe, or to finish a
// message that it began with no job.
const lastWords = 2 * time.Second

// finish waits for a process that can serve no more, and passes on the last that it printed.
func (p *Process) finish() (*keeper.Exit, error) {
	p.spent = true
	defer time.AfterFunc(lastWords+p.launch.Order.Grace, p.command.Kill).Stop()
	exit, err := p.command.Wait()
	for i := range p.outputs {
		p.outputs[i].drain()
	}
	return exit, err
}

// close asks the process to exit, and returns when it is gone. It has the order's grace for that.
func (p *Process) close() {
	_ = p.jobPipe.Close()
	select {
	case <-p.ended:
	case <-time.After(p.launch.Order.Grace):
		p.command.Stop(0)
	}
	for i := range p.outputs {
		p.outputs[i].drain()
		p.outputs[i].close()
	}
	_ = p.replyPipe.Close()
	p.gauge.Close()
	p.launch.Gone()
}
