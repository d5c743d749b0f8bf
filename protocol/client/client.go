// Package client uploads files to a broker, submits jobs, waits for their outcomes and
// fetches their outputs. It speaks only to the broker's clients port, and to the file store
// and the workers that the broker names.
//
// A [Client] connects at its first call and reconnects by itself, so a call
// outlasts a broker's restart or a takeover by a standby. Its context bounds it.
package client

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/link"
)

// Config describes a [Client].
type Config struct {
	// Brokers are the clients ports of a broker and its standbys, as tcp://HOST:PORT.
	Brokers []string
	Curve   protocol.Curve

	// ConnectTimeout bounds the wait for the first connection, so that a wrong
	// address fails soon while a later outage is waited out. Zero is no bound.
	ConnectTimeout time.Duration
	// Unreachable, if set, hears of each round of Brokers in which none answered.
	Unreachable func(error)

	// Parent is the running job for which this client acts: what it submits is
	// nested in that job, which lends its slot during a [Client.Wait]. The default
	// is $EVALBROKER_JOB_ID, which a worker sets.
	Parent string
	// Detached makes the client act for no job, whatever the environment says.
	Detached bool
}

// ErrClosed is the error of each call that a closed [Client] could not finish.
var ErrClosed = errors.New("the client is closed")

// errLost stands for a connection that ended before its answer came.
var errLost = errors.New("the broker hung up or did not answer")

// tries is how many connections one request may cost before it takes the blame.
const tries = 3

var errNeverAnswers = fmt.Errorf("%w, %d times in a row: check that the address is its clients port", errLost, tries)

// A Client is safe for concurrent use, and its calls share one connection.
type Client struct {
	dialer         *link.Dialer
	addresses      int
	parent         string
	connectTimeout time.Duration
	answerTimeout  time.Duration
	waitInterval   time.Duration
	connected      atomic.Bool // at least once

	closed  context.Context
	close   context.CancelFunc
	turn    chan struct{} // a lock on session that a context can give up on
	session *session
}

// New checks the configuration and returns a client. It connects to nothing yet.
func New(config Config) (*Client, error) {
	dialer, err := link.NewDialer(config.Brokers, config.Curve)
	if err != nil {
		return nil, err
	}
	dialer.Failed = config.Unreachable
	c := &Client{
		dialer: dialer, addresses: len(config.Brokers), parent: config.Parent, connectTimeout: config.ConnectTimeout,
		answerTimeout: 10 * time.Second, waitInterval: 3 * time.Second, turn: make(chan struct{}, 1),
	}
	if config.Detached {
		c.parent = ""
	} else if c.parent == "" {
		c.parent = os.Getenv("EVALBROKER_JOB_ID")
	}
	c.closed, c.close = context.WithCancel(context.Background())
	return c, nil
}

// Close ends the calls in progress with [ErrClosed]. Accepted jobs run on.
func (c *Client) Close() {
	c.close()
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.session != nil {
		c.session.close()
	}
}

// Stats returns the broker's counters.
func (c *Client) Stats(ctx context.Context) (protocol.Stats, error) {
	answer, err := c.ask(ctx, protocol.GetStats{}, subject{kind: aboutStats})
	stats, _ := answer.(protocol.Stats)
	return stats, err
}

// Freeze makes the broker reject new jobs. Queued ones still run.
func (c *Client) Freeze(ctx context.Context) error { return c.command(ctx, protocol.Freeze{}) }

// Unfreeze undoes [Client.Freeze].
func (c *Client) Unfreeze(ctx context.Context) error { return c.command(ctx, protocol.Unfreeze{}) }

// command has a connection to itself, since its ack looks like that of an eval.
func (c *Client) command(ctx context.Context, m protocol.Message) error {
	var s *session
	return retry(func() (err error) {
		if s, err = c.redial(ctx, s); err != nil {
			return err
		}
		defer s.close()
		defer context.AfterFunc(c.closed, s.close)()
		answer, err := s.await(ctx, s.request(m, subject{kind: aboutCommand}))
		if reject, ok := answer.(protocol.Reject); ok {
			return errors.New("the broker refused: " + reject.Reason)
		}
		return err
	})
}

// ask is for requests that are harmless to repeat.
func (c *Client) ask(ctx context.Context, m protocol.Message, about subject) (answer protocol.Message, err error) {
	err = retry(func() error {
		s, err := c.connect(ctx)
		if err == nil {
			answer, err = s.await(ctx, s.request(m, about))
		}
		return err
	})
	return answer, err
}

func retry(attempt func() error) error {
	for lost := 0; lost < tries; {
		switch err := attempt(); {
		case errors.Is(err, errLost):
			lost++
		case !turnedAway(err):
			return err
		}
	}
	return errNeverAnswers
}

// connect returns the shared session, which is a new one if the last has ended.
func (c *Client) connect(ctx context.Context) (*session, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.session == nil || c.session.conn.Err() != nil {
		s, err := c.redial(ctx, c.session)
		if err != nil {
			return nil, err
		}
		c.session = s
	}
	return c.session, ctx.Err()
}

// redial counts a broker that turned the last session away as one that did not answer.
func (c *Client) redial(ctx context.Context, last *session) (*session, error) {
	const pause = 100 * time.Millisecond
	if last == nil || last.refusal.Load() == nil {
		return c.dial(ctx)
	}
	refusal := last.refusal.Load()
	if c.dialer.Failed != nil {
		c.dialer.Failed(refusal)
	}
	select {
	case <-time.After(time.Until(refusal.at.Add(pause))):
		return c.dial(ctx)
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %s", ctx.Err(), refusal.reason)
	}
}

func (c *Client) dial(ctx context.Context) (*session, error) {
	if c.closed.Err() != nil {
		return nil, ErrClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.closed, cancel)()
	if c.connectTimeout > 0 && !c.connected.Load() {
		ctx, cancel = context.WithTimeout(ctx, c.connectTimeout)
		defer cancel()
	}
	conn, err := c.dialer.Dial(ctx)
	if err != nil {
		if c.closed.Err() != nil {
			return nil, ErrClosed
		}
		return nil, err
	}
	c.connected.Store(true)
	return newSession(conn, c.answerTimeout), nil
}
