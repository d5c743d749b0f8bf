package core

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// commitRetry is the pause after a failed commit.
const commitRetry = 250 * time.Millisecond

// fullBatch is the size in bytes at which a batch should get no more jobs. A commit of
// that much takes a small part of store.max_lag, also on a slow disk.
const fullBatch = 1 << 20

// The journal gathers changes in one batch while the store writes the one before.
type journal struct {
	open     *batch
	writing  *batch // nil while the writer is free
	spare    *batch
	owed     map[string]int // the held verdicts of each client
	storeErr error          // of the last commit
	retryAt  time.Duration
	novel    int  // profiles and found jobs since the last commit that worked
	stopping bool // see [Core.WindDown]
}

// A batch is records, and all that may happen only once they are stored.
type batch struct {
	records []store.Record
	index   map[recordKey]int
	bytes   int           // of all values that were put, also those that were replaced
	since   time.Duration // when it went to the writer

	verdicts   []verdict
	outcomes   []*task
	reports    []*report
	sequels    []func()
	dispatches []*attempt
	answers    []func(error)
}

// A recordKey is a kind above a key. Keys count from the time in microseconds, and
// so stay below 1<<56 for two thousand years.
type recordKey uint64

// put stores a record in the open batch. An empty value deletes it.
func (j *journal) put(kind store.Kind, key uint64, value string) {
	b, which := j.open, recordKey(uint64(kind)<<56|key)
	b.bytes += len(value)
	if i, again := b.index[which]; again {
		b.records[i].Value = value
		return
	}
	if b.index == nil {
		b.index = map[recordKey]int{}
	}
	b.index[which] = len(b.records)
	b.records = append(b.records, store.Record{Kind: kind, Key: key, Value: value})
}

// onceStored runs a sequel when all changes so far are stored, however long that takes.
func (j *journal) onceStored(sequel func()) { j.open.sequels = append(j.open.sequels, sequel) }

// AfterCommit answers when all changes so far are stored, or when a commit of them
// fails. They then stay in force, and are stored as soon as that is possible.
func (c *Core) AfterCommit(answer func(error)) {
	if err := c.storeTrouble(); err != nil {
		answer(notStored(err))
	} else {
		c.open.answers = append(c.open.answers, answer)
	}
}

func notStored(cause error) error {
	return refuse(ErrUnavailable, "The change is in force, but would not outlast a crash yet. %v", cause)
}

// Batch returns the next records to commit, or nil. They are the caller's to read
// until it calls [Core.Committed], and until then no other batch is given.
func (c *Core) Batch() []store.Record {
	if c.writing != nil || len(c.open.records) == 0 || c.now < c.retryAt {
		return nil
	}
	c.pruneHistory() // its deletions need no commit of their own
	c.writing, c.open, c.spare = c.open, c.spare, nil
	if c.open == nil {
		c.open = new(batch)
	}
	c.writing.since = c.now
	return c.writing.records
}

// BatchFull says whether new jobs should wait for the next batch. They should not while
// the store is in trouble, so that they are rejected in time.
func (c *Core) BatchFull() bool { return c.open.bytes >= fullBatch && c.storeTrouble() == nil }

// RetryNow ends the pause after a failed commit.
func (c *Core) RetryNow() { c.retryAt = 0 }

// Committed tells the result of the commit of the last batch.
func (c *Core) Committed(err error) {
	if err != nil {
		c.commitFailed(err)
		return
	}
	if c.storeErr != nil {
		c.log.Info().Msg("the store works again")
	}
	b := c.writing
	c.writing, c.storeErr, c.novel = nil, nil, 0
	c.release(b)
}

// commitFailed refuses the jobs that are not yet accepted, and keeps every other
// change for the next try.
func (c *Core) commitFailed(err error) {
	if c.storeErr == nil {
		c.log.Error().Err(err).Msg("the store cannot commit; new jobs are rejected until it can")
	}
	c.storeErr, c.retryAt = err, c.now+commitRetry
	c.refuseUnstored(c.storeTrouble())
	failed, later := c.writing, c.open
	c.writing, c.open = nil, failed
	for _, r := range later.records {
		c.put(r.Kind, r.Key, r.Value)
	}
	failed.outcomes = append(failed.outcomes, later.outcomes...)
	failed.reports = append(failed.reports, later.reports...)
	failed.sequels = append(failed.sequels, later.sequels...)
	failed.dispatches = append(failed.dispatches, later.dispatches...)
}

// releaseIfNothingToStore lets go what only waited for its turn.
func (c *Core) releaseIfNothingToStore() {
	b := c.open
	if c.writing == nil && len(b.records) == 0 && len(b.verdicts)+len(b.sequels)+len(b.answers) > 0 {
		c.open = new(batch)
		c.release(b)
	}
}

func (c *Core) release(b *batch) {
	for _, v := range b.verdicts {
		if v.fresh {
			c.accept(v)
		}
		c.deliver(v)
	}
	for _, t := range b.outcomes {
		c.announce(t)
	}
	for _, r := range b.reports {
		c.sendReport(r)
	}
	for _, sequel := range b.sequels {
		sequel()
	}
	for _, a := range b.dispatches {
		c.send(a)
	}
	for _, answer := range b.answers {
		answer(nil)
	}
	c.spare = b.reset()
}

func (b *batch) reset() *batch {
	if len(b.index) > 1024 { // clearing a map costs as much as it ever held
		b.index = nil
	}
	clear(b.index)
	*b = batch{
		records: emptied(b.records), index: b.index, verdicts: emptied(b.verdicts), outcomes: emptied(b.outcomes),
		reports: emptied(b.reports), sequels: emptied(b.sequels), dispatches: emptied(b.dispatches), answers: emptied(b.answers),
	}
	return b
}

// storeTrouble says why a new job could not be stored in time.
func (c *Core) storeTrouble() error {
	switch {
	case c.storeErr != nil:
		return refuse(ErrUnavailable, "The broker cannot store jobs: %v", c.storeErr)
	case c.writing != nil && c.now-c.writing.since >= c.cfg.Store.MaxLag:
		return c.tooSlow()
	}
	return nil
}

// glutted says whether workers have brought all the news that may wait for a store in
// trouble. A whole fleet can bring a profile and a job each.
func (c *Core) glutted() bool { return c.novel >= 2*c.cfg.Limits.Workers && c.storeTrouble() != nil }

func (c *Core) tooSlow() error {
	return refuse(ErrUnavailable, "The broker's store is too slow: a commit has taken over %v (store.max_lag).", c.cfg.Store.MaxLag)
}

// unstored returns the batches that are not committed, oldest first.
func (j *journal) unstored() []*batch {
	if j.writing == nil {
		return []*batch{j.open}
	}
	return []*batch{j.writing, j.open}
}

// verdictDue returns when the oldest held verdict will be late.
func (c *Core) verdictDue() time.Duration {
	for _, b := range c.unstored() {
		if len(b.verdicts) > 0 {
			return b.verdicts[0].since + c.cfg.Store.MaxLag
		}
	}
	return forever
}

func (c *Core) journalDue() time.Duration {
	switch {
	case c.writing == nil && len(c.open.records) > 0:
		return min(c.retryAt, c.verdictDue())
	case c.writing != nil && c.BatchFull(): // jobs that wait outside are rejected when the commit is late
		return min(c.writing.since+c.cfg.Store.MaxLag, c.verdictDue())
	}
	return c.verdictDue()
}

func (c *Core) checkLag() {
	if c.now >= c.verdictDue() {
		c.log.Warn().Msg("commits lag behind; new jobs are rejected until they catch up")
		c.refuseUnstored(c.tooSlow())
	}
}

// refuseUnstored gives every held verdict now. A job that waited for its commit
// is taken back, the newest first, since it may refer to older ones.
func (c *Core) refuseUnstored(why error) {
	var verdicts []verdict
	for _, b := range c.unstored() {
		verdicts, b.verdicts = append(verdicts, b.verdicts...), nil
		for _, answer := range b.answers {
			answer(notStored(why))
		}
		b.answers = nil
	}
	for _, v := range slices.Backward(verdicts) {
		if v.fresh {
			c.withdraw(v)
		}
	}
	for _, b := range c.unstored() {
		b.reports = slices.DeleteFunc(b.reports, c.dropIfWithdrawn)
	}
	for _, v := range verdicts {
		if v.task != nil && v.err == nil && !v.task.kept() {
			v.err = why
		}
		c.deliver(v)
	}
}
