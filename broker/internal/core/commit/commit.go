// Package commit gathers the core's changes into batches, and holds back whatever must not
// leave the broker before its batch is stored. It does not know what the records mean.
//
// At most one batch is being written. Meanwhile the next one is open, and takes every change.
package commit

import (
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

const (
	// retryPause is the wait after a failed commit.
	retryPause = 250 * time.Millisecond
	// fullBatch is the size in bytes at which a batch should get no more jobs. A commit of
	// that much takes a small part of store.max_lag, also on a slow disk.
	fullBatch = 1 << 20
)

// A Batcher owns the open batch, the one being written, and the counter of keys.
type Batcher struct {
	// Encoder is for whoever needs a record's stored form before saving it.
	Encoder records.Encoder

	clock  *clock.Clock
	log    zerolog.Logger
	maxLag time.Duration
	key    uint64

	open, writing *batch
	busy          bool          // the store has the writing batch
	busySince     time.Duration // since when
	failure       error         // of the last commit
	retryAt       time.Duration
	registrations int

	queues  [stages]queue
	sequels *Queue[func()]
	answers *Queue[func(error)]
}

// New returns a batcher with nothing to store. Keys start from the time in microseconds,
// which keeps them apart from those of an earlier start whose records are gone.
func New(c *clock.Clock, maxLag time.Duration, log zerolog.Logger) *Batcher {
	b := &Batcher{clock: c, log: log, maxLag: maxLag, key: uint64(c.Wall().UnixMicro()), open: new(batch), writing: new(batch)}
	b.sequels = NewQueue(b, sequels, func(sequel func()) { sequel() })
	b.answers = NewQueue(b, answers, func(answer func(error)) { answer(nil) })
	return b
}

// NewKey returns a number above all earlier ones, for a record, a token or an ask.
func (b *Batcher) NewKey() uint64 {
	b.key++
	return b.key
}

// LastKey returns the latest number that was given out.
func (b *Batcher) LastKey() uint64 { return b.key }

// SawKey makes sure that a number from the store is never given out again.
func (b *Batcher) SawKey(key uint64) { b.key = max(b.key, key) }

// Save puts a record in the open batch.
func (b *Batcher) Save(key uint64, r records.Record) {
	kind, value := b.Encoder.Encode(r)
	b.open.put(kind, key, value)
}

// SaveEncoded is [Batcher.Save] for a record that is kept in its stored form.
func (b *Batcher) SaveEncoded(kind store.Kind, key uint64, value string) {
	b.open.put(kind, key, value)
}

// Delete puts the deletion of a record in the open batch.
func (b *Batcher) Delete(kind store.Kind, key uint64) { b.open.put(kind, key, "") }

// OnceStored runs a sequel when all changes so far are stored, however long that takes.
func (b *Batcher) OnceStored(sequel func()) { b.sequels.Add(sequel) }

// Answer calls answer when all changes so far are stored, or with an error when their commit
// fails or is late. They then stay in force, and are stored as soon as that is possible.
func (b *Batcher) Answer(answer func(error)) {
	if err := b.Trouble(); err != nil {
		answer(notStored(err))
	} else {
		b.answers.Add(answer)
	}
}

// AnswerNow gives every waiting [Batcher.Answer] its error.
func (b *Batcher) AnswerNow(why error) {
	for _, answer := range b.answers.TakeAll() {
		answer(notStored(why))
	}
}

func notStored(cause error) error {
	return refusal.New(refusal.ErrUnavailable, "The change is in force, but would not outlast a crash yet. %v", cause)
}

// Ready says whether a commit can begin.
func (b *Batcher) Ready() bool {
	return !b.busy && len(b.open.records) > 0 && b.clock.Now() >= b.retryAt
}

// Begin closes the open batch, and returns its records for the store.
func (b *Batcher) Begin() []store.Record {
	b.open, b.writing = b.writing, b.open
	b.busy, b.busySince = true, b.clock.Now()
	for _, q := range b.queues {
		q.close()
	}
	return b.writing.records
}

// Succeeded ends the commit, and lets go all that waited for it.
func (b *Batcher) Succeeded() {
	if b.failure != nil {
		b.log.Info().Msg("the store works again")
	}
	b.failure, b.registrations = nil, 0
	b.release()
}

func (b *Batcher) release() {
	b.busy = false
	b.writing.reset()
	for _, q := range b.queues {
		q.release()
	}
}

// Failed ends the commit. Its records and all that waits for them go back to the open batch.
func (b *Batcher) Failed(err error) {
	if b.failure == nil {
		b.log.Error().Err(err).Msg("the store cannot commit; new jobs are rejected until it can")
	}
	b.failure, b.retryAt, b.busy = err, b.clock.Now()+retryPause, false
	b.open, b.writing = b.writing, b.open
	for _, later := range b.writing.records {
		b.open.put(later.Kind, later.Key, later.Value)
	}
	b.writing.reset()
	for _, q := range b.queues {
		q.reopen()
	}
}

// Abandon treats all changes as failed, with no line in the log, since this broker no longer leads.
func (b *Batcher) Abandon() {
	if !b.busy {
		b.Begin()
	}
	b.failure = store.ErrDeposed
	b.Failed(store.ErrDeposed)
}

// Unstored returns the records of the open batch.
func (b *Batcher) Unstored() []store.Record { return b.open.records }

// ReleaseIfNothingToStore lets go what only waited for its turn.
func (b *Batcher) ReleaseIfNothingToStore() {
	if !b.busy && len(b.open.records) == 0 && slices.ContainsFunc(b.queues[:], queue.waiting) {
		b.Begin()
		b.release()
	}
}

// RetryNow ends the pause after a failed commit.
func (b *Batcher) RetryNow() { b.retryAt = 0 }

// Due returns when the batcher next needs a round.
func (b *Batcher) Due() time.Duration {
	switch {
	case !b.busy && len(b.open.records) > 0:
		return b.retryAt
	case b.busy && b.Full(): // jobs that wait outside are rejected when the commit is late
		return b.busySince + b.maxLag
	}
	return clock.Forever
}

// Full says whether new jobs should wait for the next batch. They should not while the
// store is in trouble, so that they are rejected in time.
func (b *Batcher) Full() bool { return b.open.bytes >= fullBatch && b.Trouble() == nil }

// Failing says whether the last commit failed.
func (b *Batcher) Failing() bool { return b.failure != nil }

// Trouble says why a new job could not be stored in time, or is nil.
func (b *Batcher) Trouble() error {
	switch {
	case b.failure != nil:
		return refusal.New(refusal.ErrUnavailable, "The broker cannot store jobs: %v", b.failure)
	case b.busy && b.clock.Now()-b.busySince >= b.maxLag:
		return b.TooSlow()
	}
	return nil
}

// TooSlow returns the refusal for a commit that is late.
func (b *Batcher) TooSlow() error {
	return refusal.New(refusal.ErrUnavailable, "The broker's store is too slow: a commit has taken over %v (store.max_lag).", b.maxLag)
}

// CountRegistration notes a record that a registering worker has caused. Workers are not
// refused when the store is in trouble, so this count is what bounds the batch then.
func (b *Batcher) CountRegistration() { b.registrations++ }

// Registrations returns that count, since the last commit that worked.
func (b *Batcher) Registrations() int { return b.registrations }
