package link

import (
	"sync"
	"time"
)

const (
	// SlowestRate is the speed, in bytes a second, of the slowest link that is waited for
	// when nothing shows that bytes are moving: 128 kbit/s.
	SlowestRate = 16_000

	// pingBytes is more than a ZMTP ping or its answer takes, also with CURVE.
	pingBytes = 64
)

// Crossing returns how long so many bytes may take on the slowest link.
func Crossing(bytes int64) time.Duration { return time.Duration(bytes) * (time.Second / SlowestRate) }

// traffic is what the kernel knows of a TCP connection. ZeroMQ shows only whole messages,
// so it cannot tell a large message on a slow link from silence.
type traffic struct {
	received  uint64
	delivered uint64 // sent, and acknowledged by the other host or by a proxy
	hostGone  bool   // bytes have been sent, and nothing has been acknowledged for pingTimeout
}

// A gauge tells whether a count of bytes has grown by more than ZMTP pings explain.
// Those go on while the program at the other end is stuck.
type gauge struct {
	mu    sync.Mutex
	bytes uint64
	at    time.Time
}

func (g *gauge) moved(bytes uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	pings := uint64(time.Since(g.at)/pingInterval) + 1
	moved := bytes > g.bytes+pings*pingBytes
	g.bytes, g.at = bytes, time.Now()
	return moved
}

// Receiving reports whether bytes have come from the broker since the last call, whether or
// not they make a whole message. The few bytes of ZeroMQ's own pings do not count.
func (c *Conn) Receiving() bool { return c.receiving.moved(c.sockets.traffic().received) }

// Sending reports whether the other host has taken bytes since the last call. A proxy
// on the way takes megabytes at once, and then this is false while they are still crossing.
func (c *Conn) Sending() bool { return c.sending.moved(c.sockets.traffic().delivered) }

// SetUnanswered says how many of the bytes that were sent may still be on their way. Pings
// wait behind them, so the connection then outlasts a silence that is longer by their [Crossing].
func (c *Conn) SetUnanswered(bytes int64) { c.unanswered.Store(bytes) }

// A watchdog decides when a connection is lost although nobody has hung up.
type watchdog struct {
	next     time.Time // of the next look
	received uint64
	sending  gauge
	silence  time.Duration // counted in looks, so that a pause of this process adds nothing
}

// expired may be called at any time, and looks at the connection once in each pingInterval.
func (w *watchdog) expired(s *sockets, unanswered int64) bool {
	if time.Now().Before(w.next) {
		return false
	}
	w.next = time.Now().Add(pingInterval)
	now := s.traffic()
	w.silence += pingInterval
	if w.sending.moved(now.delivered) || now.received != w.received {
		w.silence, w.received = 0, now.received
	}
	return w.silence >= pingTimeout && (now.hostGone || w.silence >= pingTimeout+Crossing(unanswered))
}
