package report

import (
	"context"
	"sync"
	"time"
)

// closeGrace is how long close waits for requests in flight. The frontend may
// have acted on one that is cut off, and would repeat its e-mails after a restart.
const closeGrace = 2 * time.Second

// A courier delivers the reports of one destination, when its schedule says so.
type courier struct {
	Listener
	name string // of the destination, for the log
	post func(context.Context, Report) answer

	changed chan struct{}   // the schedule may have something to start
	closing context.Context // ends when close is called
	cutOff  context.Context // ends when its grace is over
	stop    func()
	cut     func()
	running sync.WaitGroup

	mu       sync.Mutex
	schedule *schedule
}

func startCourier(name string, post func(context.Context, Report) answer, concurrency int, l Listener, p policy) *courier {
	concurrency = max(concurrency, 1)
	c := &courier{Listener: l, name: name, post: post, changed: make(chan struct{}, 1), schedule: newSchedule(p, concurrency)}
	c.closing, c.stop = context.WithCancel(context.Background())
	c.cutOff, c.cut = context.WithCancel(context.Background())
	started := make(chan *delivery, concurrency)
	c.running.Go(func() { c.dispatch(started) })
	for range concurrency {
		c.running.Go(func() {
			for d := range started {
				c.try(d)
			}
		})
	}
	return c
}

// Send queues a report and never blocks. Reports may pass each other, so the
// caller holds a job's next report back until the one before has its [Result].
func (c *courier) Send(r Report) {
	c.mu.Lock()
	c.schedule.add(r)
	c.mu.Unlock()
	c.signal()
}

func (c *courier) close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	grace := time.AfterFunc(closeGrace, c.cut)
	c.running.Wait()
	grace.Stop()
	c.cut()
}

func (c *courier) signal() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

// dispatch starts each delivery when the schedule says so.
func (c *courier) dispatch(started chan<- *delivery) {
	defer close(started)
	for c.closing.Err() == nil {
		c.mu.Lock()
		d, wait := c.schedule.next(time.Now())
		c.mu.Unlock()
		if d != nil {
			started <- d
			continue
		}
		var due <-chan time.Time
		if wait > 0 {
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-c.changed:
		case <-c.closing.Done():
		}
	}
}

func (c *courier) try(d *delivery) {
	r := d.Report
	a := c.post(c.cutOff, r)
	if a.verdict == unavailable && c.cutOff.Err() != nil {
		return
	}
	c.mu.Lock()
	wasDown, first := c.schedule.down(), d.failures == 0
	ended := c.schedule.settle(d, a.verdict, time.Now())
	down := c.schedule.down()
	c.mu.Unlock()

	switch {
	case down && !wasDown:
		c.Log.Warn().Str("reason", a.reason).Msg("the " + c.name + " takes no reports: they are kept, and tried at a trickle")
	case wasDown && !down:
		c.Log.Info().Msg("the " + c.name + " takes reports again")
	case !ended && first && !down:
		c.Log.Warn().Str("job", r.JobID).Str("reason", a.reason).Msg("a report failed, and will be tried again")
	}
	if !ended {
		c.Failed(r.Seq, a.reason)
	}
	if ended {
		c.Done(Result{Seq: r.Seq, Parked: a.verdict != taken, Reason: a.reason})
		c.mu.Lock()
		c.schedule.release()
		c.mu.Unlock()
	}
	c.signal()
}
