//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	clients      = 4
	window       = 64  // submissions of one client that await their verdict
	freshClients = 32  // connections at once with -fresh
	unfinished   = 512 // jobs in the system under a steady load
)

// startWorkers connects the workers. Each holds its first job until the gate, if any, is closed.
func (t *trial) startWorkers(ctx context.Context, gate <-chan struct{}) error {
	defer t.watchdog(patience)()
	for range t.workers {
		w, err := t.broker.worker(ctx)
		if err != nil {
			return err
		}
		t.spawn(ctx, func() (err error) {
			for err = t.work(ctx, w, gate); err == nil; {
				err = t.work(ctx, w, nil)
			}
			return err
		})
	}
	return nil
}

// work takes one job.
func (t *trial) work(ctx context.Context, w worker, gate <-chan struct{}) error {
	id, err := w.next()
	if err != nil {
		return err
	}
	if err := t.handedOut.record(id, t.issued.Load()); err != nil {
		return fmt.Errorf("at a worker: %w", err)
	}
	if gate != nil && !take(ctx, gate) {
		return ctx.Err()
	}
	if !t.reports {
		t.complete()
	}
	return nil
}

// take reports whether the channel gave something before the context ended.
func take(ctx context.Context, c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-ctx.Done():
		return false
	}
}

func tokens(n int) chan struct{} {
	c := make(chan struct{}, n)
	refill(c, n)
	return c
}

func refill(c chan<- struct{}, n int) {
	for range n {
		c <- struct{}{}
	}
}

// startClients submits one job for each token, until feeding ends. The
// connections last as long as ctx.
func (t *trial) startClients(ctx, feeding context.Context, jobs <-chan struct{}) error {
	if t.fresh {
		t.startFreshClients(ctx, feeding, jobs, freshClients)
		return nil
	}
	defer t.watchdog(patience)()
	for range clients {
		c, err := t.broker.client(ctx)
		if err != nil {
			return err
		}
		room := tokens(window)
		t.spawn(ctx, func() error { return t.feed(feeding, c, room, jobs) })
		t.spawn(ctx, func() error {
			for {
				if err := c.awaitAccept(); err != nil {
					return err
				}
				t.accepted.Add(1)
				room <- struct{}{}
			}
		})
	}
	return nil
}

// feed fills the write buffer for as long as it does not have to wait.
func (t *trial) feed(feeding context.Context, c client, room, jobs <-chan struct{}) error {
	for feeding.Err() == nil {
		for _, needed := range [...]<-chan struct{}{room, jobs} {
			select {
			case <-needed:
			default:
				if err := c.flush(); err != nil || !take(feeding, needed) {
					return err
				}
			}
		}
		c.submit(t.nextID())
	}
	return c.flush()
}

func (t *trial) startFreshClients(ctx, feeding context.Context, jobs <-chan struct{}, n int) {
	for range n {
		t.spawn(ctx, func() error {
			for feeding.Err() == nil && take(feeding, jobs) {
				c, err := t.broker.client(ctx)
				if err != nil {
					return err
				}
				if err := t.submitOne(c); err != nil {
					return err
				}
				c.close()
			}
			return nil
		})
	}
}

func (t *trial) submitOne(c client) error {
	c.submit(t.nextID())
	if err := errors.Join(c.flush(), c.awaitAccept()); err != nil {
		return err
	}
	t.accepted.Add(1)
	return nil
}

// startIdlers connects workers of another hardware group, which ping once a second.
func (t *trial) startIdlers(ctx context.Context, n int) error {
	defer t.watchdog(patience)()
	idlers := make([]*zeromqWorker, n)
	for i := range idlers {
		var err error
		if idlers[i], err = t.zeromq.register(ctx, idleGroup, 0); err != nil {
			return err
		}
	}
	for i, w := range idlers {
		t.spawn(ctx, func() (err error) {
			for wait := time.Second * time.Duration(i) / time.Duration(n); err == nil && pause(ctx, wait); wait = time.Second {
				_, err = w.ask("ping", "pong")
			}
			return err
		})
	}
	return nil
}
