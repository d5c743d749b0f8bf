package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// A Pool has a keeper for each command that runs at the same time. It is safe for concurrent use.
type Pool struct {
	env     []string
	killing context.Context
	kill    context.CancelFunc

	mu   sync.Mutex
	idle []*keeper
}

// NewPool returns a pool whose commands have this environment.
func NewPool(env []string) *Pool {
	p := &Pool{env: env}
	p.killing, p.kill = context.WithCancel(context.Background())
	return p
}

// Run carries out an order. When ctx ends, the command's processes get SIGTERM, and SIGKILL
// after the order's grace. An error is a fault of the machine, and not of the command.
func (p *Pool) Run(ctx context.Context, o Order, out Output) (*Exit, error) {
	k, err := p.hire(o)
	if err != nil {
		return nil, fmt.Errorf("starting the job's keeper: %w", err)
	}
	ended := make(chan struct{})
	defer close(ended)
	undisturbed := context.AfterFunc(ctx, func() {
		k.stop(o.Grace)
		select {
		case <-p.killing.Done():
			k.dismiss()
		case <-ended:
		}
	})
	end, err := k.await(out)
	if undisturbed() && err == nil && !end.Survivors {
		p.mu.Lock()
		p.idle = append(p.idle, k)
		p.mu.Unlock()
	} else {
		k.close()
	}
	if err == nil && end.Fault != "" {
		return nil, errors.New(end.Fault)
	}
	return end, err
}

// EndGrace has every command that is stopped, now or later, killed at once.
func (p *Pool) EndGrace() { p.kill() }

// TryProcess has a keeper start another, which has no orders and exits at once. That takes
// the descriptors, processes and memory that starting a command does.
func (p *Pool) TryProcess(ctx context.Context) error {
	path, err := executable()
	if err != nil {
		return err
	}
	end, err := p.Run(ctx, Order{Path: path, Args: []string{keeperName}}, Output{})
	switch {
	case err != nil:
		return err
	case end.Errno != 0:
		return fmt.Errorf("starting a process: %w", end.Errno)
	case end.Status != 0:
		return errors.New("starting a process: it died at once; the machine may be out of memory or threads")
	}
	return nil
}

// Close ends the keepers. No command may be running.
func (p *Pool) Close() {
	for k := p.takeIdle(); k != nil; k = p.takeIdle() {
		k.close()
	}
}

// hire gives an order to an idle keeper that is still alive, or else to a new one.
func (p *Pool) hire(o Order) (*keeper, error) {
	for k := p.takeIdle(); k != nil; k = p.takeIdle() {
		if k.requests.Encode(request{Order: &o}) == nil {
			return k, nil
		}
		k.close()
	}
	k, err := startKeeper(p.env)
	if err != nil {
		return nil, err
	}
	if err := k.requests.Encode(request{Order: &o}); err != nil {
		k.close()
		return nil, err
	}
	return k, nil
}

func (p *Pool) takeIdle() *keeper {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	k := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return k
}
