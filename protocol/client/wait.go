package client

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evalbroker/evalbroker/protocol"
)

var errNoID = errors.New("no job ID is given")

// Wait returns a job's outcome as soon as it has one, which may have been long
// ago. A failed job is no error: look at the State, which is [protocol.Unknown]
// if the broker has no record of the ID.
func (c *Client) Wait(ctx context.Context, id string) (protocol.Outcome, error) {
	if id == "" {
		return protocol.Outcome{}, errNoID
	}
	return c.wait(ctx, id, sentWait{})
}

// WaitAll is [Client.Wait] for many jobs. It calls outcome for each as it ends, one call at a
// time. It waits for the first 2000 unfinished ones at once, or for half of the broker's
// limits.waiters if that is fewer.
func (c *Client) WaitAll(ctx context.Context, ids []string, outcome func(i int, o protocol.Outcome)) error {
	if slices.Contains(ids, "") {
		return errNoID
	}
	var l limits
	err := retry(func() error {
		s, err := c.connect(ctx)
		if err == nil {
			l, err = s.hello(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	var calls sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(l.waitsAtOnce())
	for i, id := range ids {
		group.Go(func() error {
			o, err := c.waitForRoom(ctx, id, sentWait{})
			if err == nil {
				calls.Lock()
				defer calls.Unlock()
				outcome(i, o)
			}
			return err
		})
	}
	return group.Wait()
}

// State says where a job stands now. It is [protocol.Unknown] if the broker has no record of the ID.
func (c *Client) State(ctx context.Context, id string) (state protocol.State, err error) {
	if id == "" {
		return protocol.Unknown, errNoID
	}
	err = retry(func() error {
		s, err := c.connect(ctx)
		if err == nil {
			state, err = s.state(ctx, id)
		}
		return err
	})
	return state, err
}

// wait goes on with a wait that has been sent, or sends one if that is the zero value.
func (c *Client) wait(ctx context.Context, id string, sent sentWait) (protocol.Outcome, error) {
	for {
		if sent.session == nil {
			s, err := c.connect(ctx)
			if err != nil {
				return protocol.Outcome{}, err
			}
			sent = c.sendWait(s, id)
		}
		outcome, err := sent.await(ctx, c.waitInterval)
		if !errors.Is(err, errLost) && !turnedAway(err) {
			return outcome, err
		}
		sent = sentWait{}
	}
}

// A sentWait is a request for an outcome on one session.
type sentWait struct {
	session *session
	request protocol.Wait
	outcome reply
}

func (c *Client) sendWait(s *session, id string) sentWait {
	m := protocol.Wait{ID: id, Parent: c.parent}
	return sentWait{s, m, s.request(m, subject{aboutOutcome, id})}
}

func (w sentWait) forget() {
	if w.session != nil {
		w.session.forget(subject{aboutOutcome, w.request.ID}, w.outcome)
	}
}

// await renews the request, which the broker forgets after ten seconds.
func (w sentWait) await(ctx context.Context, interval time.Duration) (protocol.Outcome, error) {
	defer w.forget()
	for {
		select {
		case answer := <-w.outcome:
			return answer.(protocol.Outcome), nil
		case <-time.After(interval):
			w.session.renew(w.request)
		case <-w.session.ended:
			if len(w.outcome) == 0 {
				return protocol.Outcome{}, w.session.whyEnded()
			}
		case <-ctx.Done():
			return protocol.Outcome{}, ctx.Err()
		}
	}
}

// renew repeats a wait, unless renewals have piled up behind a stalled broker.
func (s *session) renew(m protocol.Wait) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.held) < stride+len(s.pending) && s.pace.mayRenew() {
		s.enqueue(protocol.Renewal{Wait: m, Number: s.renewal})
	}
}

// askAgain asks for an outcome that should have come before m: the broker had forgotten the
// wait, or has dropped its answer. Renewals that went out before this ask for nothing more.
func (s *session) askAgain(m protocol.Ended) {
	about := subject{aboutOutcome, m.ID}
	if len(s.pending[about]) > 0 && m.Number > s.askedAgain[about] {
		s.askedAgain[about] = s.renewal
		s.renewal++
		s.enqueue(protocol.Wait{ID: m.ID})
	}
}
