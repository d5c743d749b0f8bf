package client

import (
	"context"
	"errors"
	"time"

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
	for {
		s, err := c.connect(ctx)
		if err != nil {
			return protocol.Outcome{}, err
		}
		outcome, err := s.wait(ctx, protocol.Wait{ID: id, Parent: c.parent}, c.waitInterval)
		if !errors.Is(err, errLost) && !turnedAway(err) {
			return outcome, err
		}
	}
}

// wait repeats the request, which the broker forgets after ten seconds.
func (s *session) wait(ctx context.Context, m protocol.Wait, interval time.Duration) (protocol.Outcome, error) {
	about := subject{aboutOutcome, m.ID}
	outcome := s.request(m, about)
	defer s.forget(about, outcome)
	for {
		select {
		case answer := <-outcome:
			return answer.(protocol.Outcome), nil
		case <-time.After(interval):
			s.repeat(m)
		case <-s.ended:
			if len(outcome) == 0 {
				return protocol.Outcome{}, s.whyEnded()
			}
		case <-ctx.Done():
			return protocol.Outcome{}, ctx.Err()
		}
	}
}
