package core

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// Advance starts a round.
func (c *Core) Advance(now time.Time) {
	if stall := c.env.Clock.Advance(now); stall > 0 {
		c.env.Log.Warn().Dur("pause", stall).Msg("the broker was not running; no deadline counts that time")
	}
	c.queue.SetTime()
}

// Settle does what the round's events and the time have made due.
func (c *Core) Settle() {
	if c.env.Clock.Now() >= c.verdicts.Due() {
		c.env.Log.Warn().Msg("commits lag behind; new jobs are rejected until they catch up")
		c.giveUpWaiting(c.env.Commit.TooSlow())
	}
	c.history.Settle()
	timely, placed := c.env.Clock.Run(), c.place()
	c.behind = !timely || !placed || c.history.MustAsk()
	c.env.Out.Archive = c.history.ChunkReady()
	c.env.Commit.ReleaseIfNothingToStore()
}

// tick is the periodic work, such as finding silent workers.
func (c *Core) tick() {
	c.env.Clock.After(c.env.Clock.Beat(), c.tick)
	c.queue.Charge()
	c.removeSilent()
	c.fleet.Tick()
	c.outputs.Tick()
	c.queue.Sweep()
	c.specs.Tick()
	c.history.Prune()
	c.retries.Tick()
}

// Idle returns how long the core can wait for an event before its next round.
func (c *Core) Idle() time.Duration {
	if c.behind || c.reservations.Due() && c.env.Mode.Placing() {
		return 0
	}
	return max(min(c.env.Clock.Due(), c.env.Commit.Due(), c.verdicts.Due())-c.env.Clock.Now(), 0)
}

// Output returns what has gathered. Call its Reset once it is sent.
func (c *Core) Output() *Output { return c.env.Out }

// Batch returns the next records to commit, or nil. They are the caller's to read
// until it calls [Core.Committed], and until then no other batch is given.
func (c *Core) Batch() []store.Record {
	if !c.env.Commit.Ready() {
		return nil
	}
	c.history.Prune() // its deletions need no commit of their own
	return c.env.Commit.Begin()
}

// BatchFull says whether new jobs should wait, because the next commit is full or the archive is behind.
func (c *Core) BatchFull() bool { return c.env.Commit.Full() || c.history.Behind() }

// Committed tells the result of the commit of the last batch. A success releases what waited for
// it, in this order: [Core.accept], [Core.announce], the reports, and [Core.send]. After a failure,
// the jobs that are not yet accepted are rejected, and every other change stays for the next try.
func (c *Core) Committed(err error) {
	if err == nil {
		c.env.Commit.Succeeded()
		return
	}
	c.env.Commit.Failed(err)
	c.giveUpWaiting(c.env.Commit.Trouble())
}

// giveUpWaiting answers every client and operator that waits for a commit.
func (c *Core) giveUpWaiting(why error) {
	c.env.Commit.AnswerNow(why)
	c.verdicts.RejectUnstored(why)
}

// AfterCommit answers when all changes so far are stored, or when a commit of them
// fails. They then stay in force, and are stored as soon as that is possible.
func (c *Core) AfterCommit(answer func(error)) { c.env.Commit.Answer(answer) }

// RetryNow ends the pause after a failed commit.
func (c *Core) RetryNow() { c.env.Commit.RetryNow() }

// Reported tells that the frontend or a callback has taken a report, or that it is parked, and why.
func (c *Core) Reported(seq uint64, parked bool, reason string) {
	if parked {
		c.reports.Park(seq, reason)
	} else {
		c.reports.Taken(seq)
	}
}

// ReportFailed tells why a try to deliver a report has failed. It will be tried again.
func (c *Core) ReportFailed(seq uint64, reason string) { c.reports.Failed(seq, reason) }

// Probed tells the answer to the check of the frontend that [Output] asked for.
func (c *Core) Probed(up bool) { c.retries.Probed(up) }

// FileStored tells that the file store has a new file.
func (c *Core) FileStored(sum string) { c.outputs.Stored(sum) }
