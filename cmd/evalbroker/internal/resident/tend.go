package resident

import (
	"context"
	"fmt"
	"time"
)

const (
	// spareTime is how long a process beyond the pool's size may be idle.
	spareTime = 30 * time.Second

	// quickSetUp is how long a job may as well wait for a process, rather than run elsewhere.
	quickSetUp = time.Second

	// The pause after a process that has served no job doubles from the first to the longest.
	firstPause, longestPause = 250 * time.Millisecond, 15 * time.Second
)

// tend follows one process from its start to its end, on a goroutine of its own.
func (p *Pool) tend(slot int) {
	began := time.Now()
	process, err := p.setUp(slot)
	if p.admit(process, time.Since(began), err); err == nil {
		p.follow(process)
		process.close()
	}
	p.rest(err != nil || process.failedIdle)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.slots[slot] = false
	p.leaving--
	p.settle()
}

func (p *Pool) setUp(slot int) (*Process, error) {
	launch, err := p.config.Launch(slot)
	if err != nil {
		return nil, err
	}
	process, err := start(p.config.Keepers, launch)
	if err != nil {
		launch.Gone()
		return nil, fmt.Errorf("starting the resident process: %w", err)
	}
	late := fmt.Errorf(`the resident process did not write {"type":"ready"} to descriptor 4 within %v (--setup-timeout)`, p.config.SetUpTimeout)
	ctx, cancel := context.WithTimeoutCause(p.ctx, p.config.SetUpTimeout, late)
	defer cancel()
	if err := process.awaitReady(ctx); err != nil {
		process.command.Kill()
		process.close()
		return nil, p.config.Explain(err)
	}
	return process, nil
}

// admit ends a set-up.
func (p *Pool) admit(process *Process, took time.Duration, fault error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.wake()
	p.quick = fault == nil && took < quickSetUp
	if p.starting--; fault != nil {
		p.leaving, p.failures, p.fault = p.leaving+1, p.failures+1, fault
		if p.ctx.Err() == nil {
			p.config.Log.Error().Err(fault).Msg("a resident process could not be set up")
		}
	} else {
		process.seat = seat{pool: p, idleSince: time.Now(), retired: make(chan struct{}), reserve: make(chan struct{}, 1)}
		p.ready, p.idle, p.fault = p.ready+1, append(p.idle, process), nil
	}
	p.settle()
}

// follow returns when a process has left the pool. While a job has it, [Pool.Give] decides.
func (p *Pool) follow(process *Process) {
	spare := time.NewTicker(spareTime)
	defer spare.Stop()
	ended, closing := process.ended, p.ctx.Done()
	var released <-chan struct{}
	for {
		due := true
		select {
		case <-process.retired:
			return
		case <-process.reserve:
			released, due = process.reservation.Ended, false
		case <-spare.C:
			due = false
		case <-released:
			released = nil
		case <-closing:
			closing = nil
		case <-ended:
			ended = nil
		}
		p.retireIfIdle(process, due)
	}
}

// retireIfIdle retires a process that is due for it, or that has long been one too many.
func (p *Pool) retireIfIdle(process *Process, due bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	spare := p.ready > p.size && process.reservation.Ended == nil && time.Since(process.idleSince) >= spareTime
	if process.busy || isClosed(process.retired) || !due && !spare {
		return
	}
	if isClosed(process.ended) {
		process.failedIdle = process.served == 0
		p.config.Log.Warn().Msg("a resident process has ended between two jobs")
	}
	p.retire(process)
	p.settle()
}

// rest keeps a command that cannot serve from being started in a tight loop.
func (p *Pool) rest(failed bool) {
	p.mu.Lock()
	pause := min(max(2*p.pause, firstPause), longestPause)
	if !failed {
		pause = 0
	}
	p.pause = pause
	p.mu.Unlock()
	select {
	case <-time.After(pause):
	case <-p.ctx.Done():
	}
}
