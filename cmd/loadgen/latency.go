//go:build linux

package main

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	ackInterval = 2 * time.Millisecond
	acksAtOnce  = 1000
)

// latency times one job at a time, from submission until it is both accepted and completed.
func (t *trial) latency() (figures, error) {
	if err := t.startWorkers(t.ctx, nil); err != nil {
		return nil, err
	}
	defer t.watchdog(t.duration + time.Minute)()
	var c client
	var samples []float64
	for first := time.Now(); len(samples) == 0 || time.Since(first) < t.duration; time.Sleep(time.Millisecond) {
		start := time.Now()
		if c == nil {
			var err error
			if c, err = t.broker.client(t.ctx); err != nil {
				return nil, err
			}
		}
		if !t.failOn(t.submitOne(c)) || !take(t.ctx, t.finished) {
			return nil, context.Cause(t.ctx)
		}
		samples = append(samples, float64(time.Since(start).Microseconds()))
		if t.fresh {
			c.close()
			c = nil
		}
	}
	return percentiles("", samples), nil
}

// dashboard times ack while a long queue is being looked at. Submissions keep to
// a timetable and are timed from it: if each waited for the one before, a long
// stall would count as a single slow sample.
func (t *trial) dashboard() (figures, error) {
	if _, err := t.fill(t.ctx, make(chan struct{})); err != nil {
		return nil, err
	}
	defer t.watchdog(t.duration + patience)()
	if err := t.openDashboard(t.ctx); err != nil {
		return nil, err
	}
	var submissions sync.WaitGroup
	samples, room, start := make([]float64, t.duration/ackInterval+1), tokens(acksAtOnce), time.Now()
	for i := range samples {
		due := start.Add(time.Duration(i) * ackInterval)
		if !pause(t.ctx, time.Until(due)) || !take(t.ctx, room) {
			break
		}
		submissions.Go(func() {
			acked, err := t.submitAsAPI()
			t.failOn(err)
			samples[i] = float64(acked.Sub(due).Microseconds())
			room <- struct{}{}
		})
	}
	submissions.Wait()
	return percentiles("ack_", samples), nil
}

// submitAsAPI submits one job on a new connection.
func (t *trial) submitAsAPI() (acked time.Time, err error) {
	conn, err := dialZMTP(t.ctx, t.zeromq.clientPort)
	if err != nil {
		return acked, err
	}
	defer conn.close()
	c := zeromqClient{zmtp: conn}
	c.submit(t.nextID())
	if err := conn.flush(); err != nil {
		return acked, err
	}
	if _, err := conn.expect("ack"); err != nil {
		return acked, err
	}
	acked = time.Now()
	_, err = conn.expect("accept")
	return acked, err
}

func percentiles(prefix string, microseconds []float64) figures {
	slices.Sort(microseconds)
	n := len(microseconds)
	return figures{
		prefix + "p50_us": microseconds[n/2],
		prefix + "p99_us": microseconds[n*99/100],
		prefix + "max_us": microseconds[n-1],
		"samples":         float64(n),
	}
}
