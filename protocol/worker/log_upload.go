package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

const (
	// uploadInterval is the time between two chunks of a running job's stream.
	uploadInterval = 250 * time.Millisecond
	// slowInterval takes its place after a failure, and while a job writes faster than it is sent.
	slowInterval = time.Second

	// The logs of ended jobs are tried for so long, and may hold so much memory together.
	overdueTime  = 5 * time.Minute
	overdueBytes = 128 << 20
	// uploadBytes is what an upload is taken to cost besides its log.
	uploadBytes = 128 << 10
	// leavingWait is how long a worker that leaves waits for them.
	leavingWait = 5 * time.Second
)

// An uploader sends the attempts' logs to the file store. It is safe for concurrent use.
type uploader struct {
	broker *broker
	log    zerolog.Logger

	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	overdue atomic.Int64 // bytes held for jobs that have ended
}

func newUploader(broker *broker, log zerolog.Logger) *uploader {
	u := &uploader{broker: broker, log: log}
	u.ctx, u.cancel = context.WithCancelCause(context.Background())
	return u
}

// close gives the logs that are still on their way a little more time.
func (u *uploader) close() {
	giveUp := func() { u.cancel(errors.New("the worker is leaving")) }
	defer time.AfterFunc(leavingWait, giveUp).Stop()
	u.running.Wait()
	giveUp()
}

// An upload is the sending of one log. Its goroutine owns all below the blank line.
type upload struct {
	log     *attemptLog
	ctx     context.Context
	cancel  context.CancelCauseFunc // with a nil cause, the log is not missed
	written chan struct{}           // rings when there is more to send
	ended   chan struct{}           // closed when the job has ended
	settled chan bool               // whether the first try after that sent all

	store *transfer.Store
	sent  [len(streamNames)]int64
	final [len(streamNames)]bool
}

func (u *uploader) start(l *attemptLog) *upload {
	up := &upload{log: l, written: make(chan struct{}, 1), ended: make(chan struct{}), settled: make(chan bool, 1)}
	up.ctx, up.cancel = context.WithCancelCause(u.ctx)
	u.running.Go(func() {
		defer up.cancel(nil)
		up.follow()
		err := up.flush()
		if why := context.Cause(up.ctx); err != nil && !errors.Is(why, context.Canceled) {
			u.log.Warn().Str("job", l.attempt.ID).Err(err).Msgf("the end of a job's log is lost: %v", why)
		}
	})
	return up
}

// keepTrying bounds an upload that goes on after its job's done.
func (u *uploader) keepTrying(up *upload) {
	size := int64(uploadBytes)
	for _, s := range up.log.streams {
		size += int64(len(s.head) + len(s.ring))
	}
	if before := u.overdue.Add(size) - size; before > overdueBytes {
		up.cancel(errors.New("too many logs wait for the file store"))
	}
	timer := time.AfterFunc(overdueTime, func() { up.cancel(errors.New("the file store did not take it in time")) })
	context.AfterFunc(up.ctx, func() {
		timer.Stop()
		u.overdue.Add(-size)
	})
}

// finish says whether the whole log has reached the store. It gives up at the first failure.
func (up *upload) finish(ctx context.Context) bool {
	close(up.ended)
	select {
	case whole := <-up.settled:
		return whole
	case <-ctx.Done():
		return false
	}
}

// follow sends the log at a bounded rate, until the job ends.
func (up *upload) follow() {
	for {
		behind, err := up.sendChunks()
		interval := uploadInterval
		if err != nil || behind == lapped {
			interval = slowInterval
		}
		select {
		case <-time.After(interval):
		case <-up.ended:
			return
		}
		if err != nil || behind != level {
			continue
		}
		select {
		case <-up.written:
		case <-time.After(slowInterval): // A new store wants the log even if the job is silent.
		case <-up.ended:
			return
		}
	}
}

// flush sends the rest of an ended job's log, with no pause but after a failure.
func (up *upload) flush() error {
	settle := sync.OnceFunc(func() { up.settled <- false })
	var failure error
	for up.ctx.Err() == nil {
		_, err := up.sendChunks()
		switch {
		case err == nil && up.final == [...]bool{true, true}:
			if failure == nil {
				up.settled <- true
			}
			return nil
		case err != nil:
			if failure == nil || up.ctx.Err() == nil {
				failure = err
			}
			settle()
			pause(up.ctx, slowInterval)
		}
	}
	return errors.Join(failure, up.ctx.Err())
}

// A lag is how far an upload is behind its job.
type lag int

const (
	level   lag = iota
	lagging     // more is waiting
	lapped      // bytes were dropped before their turn
)

// sendChunks sends one chunk of each stream that has something new. A store that is not the
// last one gets all again, since a standby may not have what the former leader was sent.
func (up *upload) sendChunks() (behind lag, err error) {
	broker := up.log.uploader.broker
	if store := broker.store.Load(); store != up.store {
		up.store = store
		clear(up.sent[:])
		clear(up.final[:])
	}
	for i, name := range streamNames {
		at, chunk, more, final := up.log.read(i, up.sent[i], transfer.LogChunkBytes)
		if final && at == 0 && len(chunk) == 0 { // The store need not hear of an empty stream.
			up.final[i] = true
		}
		if up.final[i] || len(chunk) == 0 && !final {
			continue
		}
		if err := up.store.AppendLog(up.ctx, up.log.attempt.Token, name, at, chunk, final); err != nil {
			if errors.Is(err, transfer.ErrStoreAway) {
				broker.doubtStore()
			}
			return lagging, err
		}
		if at > up.sent[i] {
			behind = lapped
		} else if more {
			behind = max(behind, lagging)
		}
		up.sent[i], up.final[i] = at+int64(len(chunk)), final
	}
	return behind, nil
}
