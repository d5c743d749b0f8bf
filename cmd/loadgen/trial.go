//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// patience bounds each wait for the server, so that every trial ends by itself.
const patience = 5 * time.Minute

// figures are the results of a trial, by name.
type figures map[string]float64

// A trial is one workload against one running server.
type trial struct {
	options
	ctx    context.Context // ends every connection and goroutine
	fail   context.CancelCauseFunc
	notes  io.Writer
	home   string // the server's directory
	broker broker
	zeromq *zeromqServer // the same broker, or nil
	server *process

	issued, accepted    atomic.Int64
	completed           atomic.Int64 // at a worker, or with -reports at the frontend
	monitored           atomic.Int64 // steps of progress
	handedOut, reported ledger
	finished            chan struct{} // gets a token for each completed job, while it has room
}

// measure runs one trial, and leaves nothing behind.
func measure(ctx context.Context, o options, notes io.Writer) (f figures, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if o.workload == "mixed" {
		o.reports, o.progress = true, true
	}
	t := &trial{options: o, notes: notes, finished: make(chan struct{}, unfinished)}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer func() { err = errors.Join(err, t.tearDown()) }()
	if err = t.setUp(); err == nil {
		f, err = workloads[o.workload](t)
	}
	// The first failure is the cause, and others follow from it.
	t.failOn(err)
	if err = context.Cause(t.ctx); err != nil && t.server != nil {
		t.server.kill()
		err = errors.New(strings.TrimSpace(err.Error() + "\n" + t.server.lastWords()))
	}
	return f, err
}

func (t *trial) setUp() (err error) {
	parent, err := filepath.Abs(t.dir)
	if err != nil {
		return err
	}
	if t.home, err = os.MkdirTemp(parent, "loadgen"); err != nil || slices.Contains(runners, t.kind) {
		return err
	}
	if t.broker, err = newBroker(t.options); err != nil {
		return err
	}
	if t.zeromq, _ = t.broker.(*zeromqServer); t.zeromq != nil {
		if err := errors.Join(t.serveMonitor(), t.serveFrontend()); err != nil {
			return err
		}
	}
	if t.postgres != "" {
		if t.zeromq.database, err = createDatabase(t.ctx, t.postgres); err != nil {
			return err
		}
	}
	return t.startServer()
}

func (t *trial) startServer() error {
	bin, err := t.executable()
	if err != nil {
		return err
	}
	args, err := t.broker.command(t.home)
	if err != nil {
		return err
	}
	if t.server, err = startProcess(t.home, bin, args, t.fail); err != nil {
		return err
	}
	return t.broker.prepare(t.ctx)
}

func (t *trial) tearDown() (err error) {
	t.fail(nil)
	if t.server != nil {
		t.server.kill()
	}
	if t.zeromq != nil && t.zeromq.database != nil {
		err = t.zeromq.database.drop()
	}
	return errors.Join(err, os.RemoveAll(t.home))
}

func (t *trial) failOn(err error) (ok bool) {
	if err != nil {
		t.fail(err)
	}
	return err == nil
}

// spawn runs a part of the load. Its error fails the trial, unless its context has ended.
func (t *trial) spawn(ctx context.Context, part func() error) {
	go func() {
		if err := part(); ctx.Err() == nil {
			t.failOn(err)
		}
	}()
}

// watchdog fails the trial if it is not stopped in time, which ends any blocked read.
func (t *trial) watchdog(limit time.Duration) (stop func() bool) {
	return time.AfterFunc(limit, func() { t.fail(errors.New("the server stopped answering")) }).Stop
}

// await polls until done holds, the limit passes or the trial fails.
func (t *trial) await(limit time.Duration, done func() bool) error {
	for deadline := time.Now().Add(limit); !done() && time.Now().Before(deadline); {
		if !pause(t.ctx, 2*time.Millisecond) {
			break
		}
	}
	return context.Cause(t.ctx)
}

func never() bool { return false }

func (t *trial) nextID() string {
	n := strconv.FormatInt(t.issued.Add(1), 10)
	return idPrefix + strings.Repeat("0", idDigits-len(n)) + n
}

func (t *trial) complete() {
	select {
	case t.finished <- struct{}{}:
	default:
	}
	t.completed.Add(1)
}

// A ledger holds a bit for each job, to catch a broker that is fast by being wrong.
type ledger struct {
	mu   sync.Mutex
	bits []uint64
}

func (l *ledger) record(id string, issued int64) error {
	n, err := strconv.ParseInt(strings.TrimPrefix(id, idPrefix), 10, 64)
	if err != nil || n < 1 || n > issued {
		return fmt.Errorf("job %q was never submitted", id)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for int(n/64) >= len(l.bits) {
		l.bits = append(l.bits, 0)
	}
	if l.bits[n/64]&(1<<(n%64)) != 0 {
		return fmt.Errorf("job %q came twice", id)
	}
	l.bits[n/64] |= 1 << (n % 64)
	return nil
}
