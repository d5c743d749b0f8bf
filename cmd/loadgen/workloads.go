//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"
)

var workloads = map[string]func(*trial) (figures, error){
	"steady":    (*trial).steady,
	"backlog":   (*trial).backlog,
	"fleet":     (*trial).fleet,
	"latency":   (*trial).latency,
	"restart":   (*trial).restart,
	"dashboard": (*trial).dashboard,
	"mixed":     (*trial).mixed,

	"commands":   (*trial).commands,
	"calls":      (*trial).calls,
	"round-trip": (*trial).calls,
}

// steady keeps a short queue full, then checks that every job was completed.
func (t *trial) steady() (figures, error) {
	feeding, stop := context.WithCancel(t.ctx)
	defer stop()
	if err := t.startSteady(feeding); err != nil {
		return nil, err
	}
	f, err := t.rate(never)
	if err != nil {
		return nil, err
	}
	stop()
	if err := t.drain(); err != nil {
		return nil, err
	}
	if t.progress {
		// A broker may drop progress under load, so the rate is worth only as much as this.
		sent := t.completed.Load() * int64(len(steps))
		err = t.await(time.Second, func() bool { return t.monitored.Load() >= sent })
		f["progress_delivered"] = float64(t.monitored.Load()) / float64(sent)
	}
	return f, err
}

// startSteady returns when the load has warmed up.
func (t *trial) startSteady(feeding context.Context) error {
	refill(t.finished, unfinished)
	if err := t.startWorkers(t.ctx, nil); err != nil {
		return err
	}
	if err := t.startClients(t.ctx, feeding, t.finished); err != nil {
		return err
	}
	return t.await(min(t.duration, time.Second/2), never)
}

func (t *trial) drain() error {
	var left int64
	err := t.await(time.Minute, func() bool {
		left = t.issued.Load() - t.completed.Load()
		return left <= 0
	})
	if err == nil && left > 0 {
		err = fmt.Errorf("%d jobs were never completed", left)
	}
	return err
}

// rate measures completed jobs until done holds, or else for the trial's
// duration, and longer if none is completed by then.
func (t *trial) rate(done func() bool) (figures, error) {
	start, before, cpu := time.Now(), t.completed.Load(), t.server.cpu()
	err := t.await(t.duration+time.Minute, func() bool {
		return done() || time.Since(start) >= t.duration && t.completed.Load() > before
	})
	jobs := float64(t.completed.Load() - before)
	if err == nil && jobs == 0 {
		err = errors.New("no job was completed")
	}
	return figures{
		"jobs_per_s":     jobs / time.Since(start).Seconds(),
		"cpu_us_per_job": float64((t.server.cpu() - cpu).Microseconds()) / jobs,
	}, err
}

// fill queues many jobs behind workers that hold theirs until the gate is closed.
func (t *trial) fill(ctx context.Context, gate <-chan struct{}) (figures, error) {
	if err := t.startWorkers(ctx, gate); err != nil {
		return nil, err
	}
	jobs, queued := tokens(t.queued), float64(t.queued)
	start, empty := time.Now(), t.server.residentBytes()
	if err := t.startClients(ctx, ctx, jobs); err != nil {
		return nil, err
	}
	full := func() bool { return t.accepted.Load() == int64(t.queued) }
	err := t.await(patience, full)
	if err == nil && !full() {
		err = fmt.Errorf("only %d of %d jobs were accepted in %s", t.accepted.Load(), t.queued, patience)
	}
	took := time.Since(start).Seconds()
	return figures{
		"queued": queued, "fill_s": took, "accepts_per_s": queued / took,
		"bytes_per_job": (t.server.residentBytes() - empty) / queued,
	}, err
}

// backlog measures how fast a long queue drains, and the memory that it takes.
func (t *trial) backlog() (figures, error) {
	gate := make(chan struct{})
	f, err := t.fill(t.ctx, gate)
	if err != nil {
		return nil, err
	}
	// Opening the gate from the first poll keeps every job within the measurement.
	open := sync.OnceFunc(func() { close(gate) })
	drained, err := t.rate(func() bool {
		open()
		return t.completed.Load() == int64(t.queued)
	})
	maps.Copy(f, drained)
	return f, err
}

// fleet is steady beside many idle workers.
func (t *trial) fleet() (figures, error) {
	if err := t.startIdlers(t.ctx, t.idle); err != nil {
		return nil, err
	}
	return t.steady()
}

// restart kills a broker with a long queue, and times the next until it says that it has every job.
func (t *trial) restart() (figures, error) {
	connections, hangUp := context.WithCancel(t.ctx)
	defer hangUp()
	f, err := t.fill(connections, make(chan struct{}))
	if err != nil {
		return nil, err
	}
	hangUp()
	t.server.kill()
	defer t.watchdog(patience)()
	start := time.Now()
	if err := t.startServer(); err != nil {
		return nil, err
	}
	live, err := t.zeromq.stat(t.ctx, "queued-jobs", "jobs-in-progress")
	if err == nil && live != t.queued {
		err = fmt.Errorf("%d jobs were accepted, and there are %d after the restart", t.queued, live)
	}
	f["restart_s"] = time.Since(start).Seconds()
	return f, err
}
