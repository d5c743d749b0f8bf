package resident

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
	"github.com/evalbroker/evalbroker/protocol"
)

// Terms are how a job is watched, and where its streams go.
type Terms struct {
	keeper.Watch
	Grace          time.Duration // from SIGTERM to SIGKILL, if the job is stopped
	ResultBytes    int64         // the rest of a result is dropped
	Stdout, Stderr io.Writer
	Progress       func(step []string)
}

// An Outcome is how a job has ended. It has a Status, a Breach or an Exit.
type Outcome struct {
	Status          protocol.Status
	Message, Result string
	Breach          error        // the process broke the protocol, and was killed
	Exit            *keeper.Exit // the process ended, or was killed

	CPU        time.Duration
	PeakMemory int64
}

// ErrNotTaken says that a process had ended or gone wrong before it read anything of a job.
var ErrNotTaken = errors.New("the resident process ended without reading its job")

// Serve has the process run a job. When ctx ends, the process is stopped. An error is no fault
// of the job's.
func (p *Process) Serve(ctx context.Context, job *Job, terms Terms) (end Outcome, err error) {
	if !p.isQuiet() {
		p.command.Kill()
		return end, p.notTaken()
	}
	watched := terms.Limits != (protocol.Limits{}) || p.pool.config.RecycleMemory != 0
	if watched {
		p.command.Watch(terms.Watch)
	}
	p.redirect(terms.Stdout, terms.Stderr)
	defer p.redirect(p.launch.Idle, p.launch.Idle)
	undisturbed := context.AfterFunc(ctx, func() { p.command.Stop(terms.Grace) })
	done, err := p.exchange(job, terms)
	end = Outcome{Status: done.Status, Message: done.Message, Result: done.result}
	cpu, memory := p.gauge.Read()
	if err == nil {
		end.CPU, end.PeakMemory, p.cpu = max(cpu-p.cpu, 0), memory, cpu
	}
	var reading keeper.Reading
	if watched && err == nil {
		reading = p.command.Read()
		end.CPU, end.PeakMemory = max(end.CPU, reading.CPU), max(memory, reading.PeakMemory)
	}
	if stopped := !undisturbed(); stopped {
		<-p.ended
	} else if err == nil && reading.Limit == "" && (!watched || len(reading.Processes) > 0 || !keeper.EnforcesLimits) {
		p.drain()
		p.served++
		p.spent = done.Retire || p.pool.wornOut(p, reading.Memory)
		return end, nil
	}
	return p.lose(end, err, reading.Limit, watched)
}

// exchange sends a job, and reads up to its done.
func (p *Process) exchange(job *Job, terms Terms) (message, error) {
	p.sent.bytes = 0
	if err := job.writeTo(p.jobs); err != nil {
		return message{}, err
	}
	for {
		switch m, err := readMessage(p.replies, terms.ResultBytes); {
		case err != nil:
			return message{}, err
		case m.Type == typeDone:
			return m, nil
		case m.Type == typeProgress && len(m.Step) > 0:
			terms.Progress(m.Step)
		}
	}
}

// lose completes the outcome of a job that has cost its process.
func (p *Process) lose(end Outcome, fault error, limit string, watched bool) (Outcome, error) {
	if errors.As(fault, new(breach)) {
		p.command.Kill()
		end.Breach = fault
	}
	exit, err := p.finish()
	switch {
	case err != nil:
		return end, err
	case end.Breach != nil:
		return end, nil
	case fault != nil && unread(p.jobFD) >= p.sent.bytes:
		return end, p.notTaken()
	case fault == nil && limit == "" && exit.Limit == "":
		return end, nil // The job was done before the process ended.
	}
	ofTheJob := *exit
	if limit != "" {
		ofTheJob.Limit = limit
	}
	switch {
	case fault == nil:
	case watched:
		end.CPU, end.PeakMemory = exit.CPU, exit.PeakMemory
	default:
		end.CPU, end.PeakMemory = max(exit.CPU-p.cpu, 0), exit.PeakMemory
	}
	end.Status, end.Exit = "", &ofTheJob
	return end, nil
}

func (p *Process) notTaken() error {
	p.spent, p.failedIdle = true, p.served == 0
	return ErrNotTaken
}

// IsNew says whether the process has yet to finish a job.
func (p *Process) IsNew() bool { return p.served == 0 }

func (p *Process) redirect(stdout, stderr io.Writer) {
	p.outputs[0].redirect(stdout)
	p.outputs[1].redirect(stderr)
}

// drain passes on what the process has printed, and says whether descriptor 4 has more to read.
func (p *Process) drain() (more bool) {
	for {
		if _, err := unix.Poll(p.polled[:], 0); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	for i := range p.outputs {
		if p.polled[i].Revents != 0 {
			p.outputs[i].drain()
		}
	}
	return p.polled[2].Revents != 0 || p.replies.Buffered() > 0
}

// isQuiet clears away what the process has written since its last job. It is false if the
// process has ended, or has written something that the next job would take for its own.
func (p *Process) isQuiet() bool {
	if !p.drain() {
		return true
	}
	defer time.AfterFunc(lastWords, p.command.Kill).Stop()
	for more := true; more; more = p.drain() {
		if next, _ := p.replies.Peek(1); len(next) == 1 && (next[0] == '\n' || next[0] == '\r') {
			_, _ = p.replies.Discard(1)
			continue
		}
		m, err := readMessage(p.replies, 0)
		if err == nil && m.Type == typeDone {
			err = breach{"it said done with no job"}
		}
		if errors.As(err, new(breach)) {
			p.pool.config.Log.Warn().Err(err).Msg("replacing a resident process")
		}
		if err != nil {
			return false
		}
	}
	return true
}
