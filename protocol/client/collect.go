package client

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const (
	// mostWaits bounds the jobs that one call waits for at once, since each wait is renewed
	// every few seconds. Their outcomes stay well below the broker's default limits.send_queue.
	mostWaits = 2000

	// usualHistory is the default history.max_jobs, for a broker that does not tell its own.
	usualHistory = 100_000

	// waitersPause is the time between tries while the broker is at its limits.waiters.
	waitersPause = 250 * time.Millisecond
)

// SubmitAndWait is [Client.SubmitAll] that also calls outcome for each accepted job, as soon
// as it ends. It returns when all have ended. No two calls of verdict and outcome overlap.
//
// A broker forgets finished jobs, so a [Client.Wait] that starts late may find nothing. This
// waits for the oldest unfinished jobs from the moment that they are sent. It holds further
// jobs back if the broker's history might not keep their outcomes until their turn.
func (c *Client) SubmitAndWait(
	ctx context.Context, jobs []Job, verdict func(i int, id string, err error), outcome func(i int, o protocol.Outcome),
) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var calls sync.Mutex
	var waits sync.WaitGroup
	k := &collector{client: c, early: map[int]sentWait{}, room: make(chan struct{}, 1)}
	b := c.newBatch(jobs, func(i int, id string, err error) {
		calls.Lock()
		verdict(i, id, err)
		calls.Unlock()
		k.judged(i, err == nil)
	})
	b.collector, b.greets = k, true
	k.follow = func(i int, sent sentWait) {
		waits.Go(func() {
			o, err := c.waitForRoom(ctx, b.evals[i].ID, sent)
			if err != nil {
				cancel(err)
				return
			}
			calls.Lock()
			outcome(i, o)
			calls.Unlock()
			k.ended()
		})
	}
	err := b.submit(ctx)
	if err != nil {
		cancel(err)
	}
	waits.Wait()
	if err != nil && !errors.Is(err, context.Canceled) || k.open == 0 {
		return err
	}
	return context.Cause(ctx)
}

// waitForRoom is Wait that tries again for as long as the broker has too many waiters.
func (c *Client) waitForRoom(ctx context.Context, id string, sent sentWait) (protocol.Outcome, error) {
	for {
		o, err := c.wait(ctx, id, sent)
		if err != nil || o.Code != protocol.RejectLimit {
			return o, err
		}
		sent = sentWait{}
		select {
		case <-time.After(waitersPause):
		case <-ctx.Done():
			return o, ctx.Err()
		}
	}
}

// A collector decides which jobs of a batch are waited for, and how many more may be sent.
// A job is open from its sending to its outcome or rejection. Each open job has a wait, or
// is in line for one.
type collector struct {
	client *Client
	follow func(i int, sent sentWait) // starts the wait for an accepted job, which leads to ended
	room   chan struct{}              // rings when a job is no longer open

	mu       sync.Mutex
	admitted int // the jobs before this one have been sent
	open     int
	waits    int
	maxOpen  int
	maxWaits int
	early    map[int]sentWait // the jobs that have a wait and no verdict yet
	line     []int            // the accepted jobs that have no wait yet
}

// waitsAtOnce leaves half of the broker's waiters to other clients.
func (l limits) waitsAtOnce() int {
	if l == (limits{}) {
		return mostWaits
	}
	return min(cmp.Or(l.waiters/2, 1), mostWaits)
}

// keepTo sets the collector's bounds. While a job is in line, up to twice maxOpen others may
// end, and the history must have room for those.
func (k *collector) keepTo(l limits) {
	if l == (limits{}) {
		l = limits{waiters: 2 * mostWaits, historyJobs: usualHistory}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.maxWaits = l.waitsAtOnce()
	k.maxOpen = max(k.maxWaits, l.historyJobs/2)
}

// hasRoom says whether a job may be sent now.
func (k *collector) hasRoom(i int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return i < k.admitted || k.open < k.maxOpen
}

// sent notes that a job has gone out, and sends its wait right behind it if it is its turn.
// Waiting for the verdict first would give a quick job time to end and be forgotten.
func (k *collector) sent(i int, id string, s *session) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if i < k.admitted {
		return
	}
	if k.waits == k.open && k.waits < k.maxWaits {
		k.waits++
		k.early[i] = k.client.sendWait(s, id)
	}
	k.admitted, k.open = i+1, k.open+1
}

// disconnected drops the waits that went out with jobs whose verdicts are lost, since an
// answer to one may be about an earlier run.
func (k *collector) disconnected() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for i := range k.early {
		k.early[i] = sentWait{}
	}
}

func (k *collector) judged(i int, accepted bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	sent, hasWait := k.early[i]
	delete(k.early, i)
	switch {
	case i >= k.admitted: // It was rejected without being sent.
	case accepted && hasWait:
		k.follow(i, sent)
	case accepted:
		k.line = append(k.line, i)
	case hasWait:
		sent.forget()
		k.waits--
		k.open--
	default:
		k.open--
	}
	k.advance()
}

func (k *collector) ended() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.waits--
	k.open--
	k.advance()
}

func (k *collector) advance() {
	for len(k.line) > 0 && k.waits < k.maxWaits {
		k.waits++
		k.follow(k.line[0], sentWait{})
		k.line = k.line[1:]
	}
	select {
	case k.room <- struct{}{}:
	default:
	}
}
