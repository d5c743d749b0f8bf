package sim

import (
	"strconv"
	"strings"
	"time"
)

// Links and messages are scaled down together, so that large jobs are cheap to simulate.
// What matters is that one message can take several liveness windows to cross.
const (
	slowestRate   = 4 << 10 // bytes a second
	smallestLarge = 8 << 10
	largest       = 48 << 10
)

var padding = strings.Repeat("x", largest)

// A pipe is one direction of a connection. Bytes cross it in order, so a ping waits
// behind a large message.
type pipe struct {
	rate     int           // bytes a second, or 0 for no limit
	due      time.Duration // when the last byte that it has taken will arrive
	crossing []crossing    // the messages that have not arrived, oldest first
	arrived  time.Duration // when the latest one did
}

// A crossing is a message on its way.
type crossing struct {
	firstByte time.Duration // when that arrives
	large     bool
}

// carry takes a message, and calls arrive when its last byte is across.
func (c *conn) carry(p *pipe, frames []string, arrive func()) {
	size := sizeOf(frames)
	p.due = max(p.due, c.now+c.between(50*time.Microsecond, 5*ms))
	c.sawIf(p.rate > 0 && p.carriesLarge() && (frames[0] == "ping" || frames[0] == "pong"), "heartbeat behind a large message")
	c.sawIf(p.rate > 0 && p.carriesLarge() && frames[0] == "init", "init behind a large message")
	p.crossing = append(p.crossing, crossing{p.due, size >= smallestLarge})
	if p.rate > 0 {
		took := time.Duration(size) * time.Second / time.Duration(p.rate)
		if took > c.window() {
			c.saw(frames[0] + " that takes longer than the liveness window")
		}
		p.due += took
	}
	c.after(p.due-c.now, func() {
		p.crossing = p.crossing[:copy(p.crossing, p.crossing[1:])]
		p.arrived = c.now
		arrive()
	})
}

func (p *pipe) carriesLarge() bool {
	for _, message := range p.crossing {
		if message.large {
			return true
		}
	}
	return false
}

// movedSince says whether any byte has come out of a pipe since then.
func (c *conn) movedSince(p *pipe, then time.Duration) bool {
	return !c.lossy && (p.arrived > then || len(p.crossing) > 0 && p.crossing[0].firstByte <= c.now)
}

// backlog is how long a message to the broker would wait on a connection, which may be nil.
func (c *conn) backlog() time.Duration {
	if c == nil {
		return 0
	}
	return max(c.in.due-c.now, 0)
}

func sizeOf(frames []string) (size int) {
	for _, frame := range frames {
		size += 2 + len(frame)
	}
	return size
}

// enlarge gives a job a large payload, a large result, or both.
func (w *world) enlarge(payload []string) []string {
	size := func() int { return smallestLarge + w.rand.IntN(largest-smallestLarge) }
	sizes := pick(w, [2]int{size(), 0}, [2]int{0, size()}, [2]int{size(), size()})
	return append(payload, strconv.Itoa(sizes[0]), padding[:sizes[1]])
}

// resultOf returns the result that a native worker gives for a payload.
func resultOf(payload []string) string {
	if len(payload) <= 3 {
		return payload[2]
	}
	size, _ := strconv.Atoi(payload[3])
	return payload[2] + padding[:size]
}

// abridged returns frames for the trace, with the length of their padding in its place.
func abridged(frames []string) []string {
	short := make([]string, len(frames))
	for i, frame := range frames {
		if short[i] = frame; len(frame) >= smallestLarge {
			short[i] = strings.TrimRight(frame, "x") + "+" + strconv.Itoa(len(frame)) + " bytes"
		}
	}
	return short
}

// reload has a native worker send an init of its own accord, which can cross a job.
func (m *machine) reload() {
	if n, up := m.process.(*nativeWorker); up && m.conn.alive() {
		m.sawIf(m.conn.out.carriesLarge(), "init that crosses a large job")
		n.register()
	}
}

// stallUplink has the broker give a worker up while a large job is on its way there. The
// worker then registers again with an init that knows nothing of that job.
func (m *machine) stallUplink() {
	if c := m.conn; c.alive() && c.out.rate > 0 && c.out.carriesLarge() {
		m.saw("silence during a large job")
		c.in.due = max(c.in.due, m.spell(m.window(), 2*m.window()))
		m.upset(c.in.due)
		m.reload()
	}
}
