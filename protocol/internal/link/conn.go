package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// ErrClosed is the error of a connection that its owner has closed.
var ErrClosed = errors.New("the connection is closed")

// ErrSilent is the error of a connection that was given up, and that the broker did not end.
var ErrSilent = fmt.Errorf("%w: the broker fell silent", errLost)

const (
	backlog = 4096 // received messages that wait for the reader
	batch   = 256  // messages read before the outbox gets a turn

	soon = 25 * time.Millisecond // the longest that [Conn.SendSoon] keeps a message
)

// A Conn is one connection to one broker. It is safe for concurrent use. It is
// lost when the broker hangs up, or when no bytes move for five seconds although it
// sends ZMTP pings. See also [Conn.SetUnanswered].
type Conn struct {
	address  string
	sockets  *sockets // only run uses them, except for wake
	lossy    bool
	received chan []string
	ready    chan struct{} // closed after the handshake
	kick     chan struct{} // interrupts a delivery, as sockets.wake does a poll
	done     chan struct{}

	receiving, sending gauge
	unanswered         atomic.Int64

	bundle *protocol.Bundle // nil until the broker has sent one; only run uses it

	mu     sync.Mutex
	outbox [][]string
	woken  bool        // run will look at the outbox
	timer  *time.Timer // wakes it for SendSoon
	err    error
}

func open(ctx context.Context, name string, to netip.AddrPort, curve protocol.Curve, topics []string) (*Conn, error) {
	s, err := newSockets(to, curve, topics)
	if err != nil {
		return nil, err
	}
	c := &Conn{
		address: name, sockets: s, lossy: topics != nil, received: make(chan []string, backlog),
		ready: make(chan struct{}), kick: make(chan struct{}, 1), done: make(chan struct{}),
	}
	c.receiving.at, c.sending.at = time.Now(), time.Now()
	c.timer = time.AfterFunc(soon, c.sendWaiting)
	go c.run()
	select {
	case <-c.ready:
		return c, nil
	case <-c.done:
		return nil, c.Err()
	case <-time.After(attemptTimeout):
	case <-ctx.Done():
	}
	c.Close()
	return nil, errNoAnswer
}

// Address returns the broker's address, as tcp://HOST:PORT.
func (c *Conn) Address() string { return c.address }

// Send queues a message and never blocks, so the caller bounds what it has in
// flight. Messages leave in order. The only error is that of [Conn.Err].
func (c *Conn) Send(m protocol.Message) error { return c.queue(m.Frames(), true) }

// SendSoon is [Conn.Send] for a message that can wait a few milliseconds for others. Messages
// that leave together wake each thread on their way only once.
func (c *Conn) SendSoon(m protocol.Message) error { return c.queue(m.Frames(), false) }

func (c *Conn) queue(frames []string, now bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.outbox = append(c.outbox, frames)
	if now {
		c.interrupt()
	} else if len(c.outbox) == 1 {
		c.timer.Reset(soon)
	}
	return nil
}

func (c *Conn) sendWaiting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil && len(c.outbox) > 0 {
		c.interrupt()
	}
}

// Received returns the frames of each message from the broker. The channel is
// closed after the last one, when the connection is lost or closed.
func (c *Conn) Received() <-chan []string { return c.received }

// Err says why the connection has ended. It is nil until then.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close gives what was sent up to a second to leave, and frees the sockets.
func (c *Conn) Close() {
	c.mu.Lock()
	if c.err == nil {
		c.err = ErrClosed
		c.interrupt()
	}
	c.mu.Unlock()
	<-c.done
}

// interrupt needs mu. The sockets are open for as long as err was nil under it.
func (c *Conn) interrupt() {
	if c.woken {
		return
	}
	c.woken = true
	c.sockets.wake()
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

func (c *Conn) run() {
	defer close(c.done)
	err := c.serve()
	c.mu.Lock()
	if c.err == nil {
		c.err = err
	}
	c.mu.Unlock()
	close(c.received)
	c.sockets.close(errors.Is(err, ErrClosed))
}

func (c *Conn) serve() error {
	var dog watchdog
	for {
		if err := errors.Join(c.sockets.poll(dog.next), c.flush()); err != nil {
			return err
		}
		greeted, lost := c.sockets.status()
		if greeted {
			close(c.ready)
		}
		if dog.expired(c.sockets, c.unanswered.Load()) && countsTraffic && lost == nil {
			lost = ErrSilent
		}
		// What arrived before a loss is delivered whole.
		for n := 0; n < batch || lost != nil; n++ {
			frames := c.sockets.receive()
			if frames == nil {
				break
			}
			if err := c.take(frames); err != nil {
				return err
			}
		}
		if lost != nil {
			return lost
		}
	}
}

// flush sends the outbox if it is due, and returns ErrClosed if that was the last of it. If it
// went with every arrival, each answer of the broker would bring it the next message alone.
func (c *Conn) flush() error {
	c.mu.Lock()
	if !c.woken {
		c.mu.Unlock()
		return nil
	}
	outbox, closed := c.outbox, c.err
	c.outbox, c.woken = nil, false
	c.timer.Stop()
	c.mu.Unlock()
	for _, frames := range outbox {
		if err := c.transmit(frames); err != nil {
			return err
		}
	}
	return cmp.Or(c.sendBundle(), closed)
}

// transmit puts a message in the bundle, or else sends the bundle and then the message.
func (c *Conn) transmit(frames []string) error {
	if c.bundle == nil {
		return c.sockets.send(frames)
	}
	if c.bundle.Add(frames) {
		return nil
	}
	if err := c.sendBundle(); err != nil || c.bundle.Add(frames) {
		return err
	}
	return c.sockets.send(frames)
}

func (c *Conn) sendBundle() error {
	if c.bundle == nil || c.bundle.Empty() {
		return nil
	}
	defer c.bundle.Reset()
	return c.sockets.send(c.bundle.Frames())
}

// take delivers a message, or each message of a bundle.
func (c *Conn) take(frames []string) (err error) {
	if !protocol.IsBundle(frames) {
		return c.deliver(frames)
	}
	if c.bundle == nil {
		c.bundle = new(protocol.Bundle)
	}
	broken := protocol.Unbundle(frames, func(frames []string) {
		if err == nil {
			err = c.deliver(frames)
		}
	})
	if broken != nil {
		return fmt.Errorf("%w: %w", errLost, broken)
	}
	return err
}

// deliver goes on sending while it waits for the reader, who may be sending too.
func (c *Conn) deliver(frames []string) error {
	if c.lossy && len(c.received) == cap(c.received) {
		return nil
	}
	for {
		select {
		case c.received <- frames:
			return nil
		case <-c.kick:
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
}
