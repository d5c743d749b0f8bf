package sim

import (
	"fmt"
	"time"
)

// A conn is one TCP connection to the broker, with an identity of its own. Messages
// stay in order, and once one to the broker is lost, so are all that follow.
type conn struct {
	*world
	peer    string
	life    int      // of the broker that took it
	machine *machine // nil for a client
	receive func(frames []string, e *execution)

	closed     bool // at the peer's end
	lossy      bool // nothing more arrives
	answered   bool // the broker has sent something
	unroutable bool // the broker knows that it is gone
	in, out    pipe // to the broker, and from it

	heard      time.Duration // on the host's awake clock
	capacities []announced
	holds      []string      // the outputs that the broker knows to be on its worker
	evals      []*submission // that wait for their verdicts
}

// dial returns nil while the broker is down.
func (w *world) dial(name string, m *machine, receive func([]string, *execution)) *conn {
	if w.host.core == nil {
		return nil
	}
	c := &conn{world: w, peer: fmt.Sprint(name, "~", w.next()), life: w.host.life, machine: m, receive: receive, heard: w.host.awake}
	if m != nil {
		c.in.rate, c.out.rate = m.upRate, m.downRate
	}
	w.host.conns[c.peer] = c
	return c
}

// alive says whether the peer takes the connection, which may be nil, to be there.
func (c *conn) alive() bool { return c != nil && !c.closed && c.life == c.host.life }

// close hangs up. What is on its way to the broker may still arrive, unless a slow link
// has a large message left to carry.
func (c *conn) close() {
	if c == nil || c.closed {
		return
	}
	c.closed = true
	c.lossy = c.lossy || c.in.rate > 0 && c.in.carriesLarge()
	if !c.lossy {
		c.after(c.backlog()+c.between(0, 5*ms), func() { c.unroutable = true })
	}
}

func (c *conn) cut() {
	c.close()
	c.lossy = true
}

// toBroker sends a message. Just before the core reads it, it calls heard, if not nil.
func (c *conn) toBroker(frames []string, heard func()) {
	c.arrive(frames, func() {
		c.ledger.hear(c)
		if heard != nil {
			heard()
		}
		if c.machine != nil {
			c.host.core.FromWorker(c.peer, frames, "")
		} else {
			c.host.core.FromClient(c.peer, frames, "")
		}
	})
}

func (c *conn) arrive(frames []string, read func()) {
	c.carry(&c.in, frames, func() {
		if !c.lossy {
			c.host.post(c.life, func() {
				c.show(">", frames)
				read()
			})
		}
	})
}

// fromBroker sends a message, and says whether ZeroMQ took it.
func (c *conn) fromBroker(frames []string, e *execution) bool {
	c.show("<", frames)
	if c.unroutable {
		return false
	}
	// A full send queue, which the first message cannot meet. Only a drop is never made
	// up for, until the next reconnect.
	first := !c.answered
	if c.answered = true; !first && c.weather.badNetwork && c.stormy() && frames[0] != "drop" && c.chance(0.02) {
		c.sawIf(e == nil, "lost message")
		if c.machine != nil {
			c.machine.upset(c.now)
		}
		return false
	}
	c.carry(&c.out, frames, func() {
		if c.lossy || c.closed {
			c.sawIf(e != nil, "lost dispatch")
		} else {
			c.receive(frames, e)
		}
	})
	return true
}

func (c *conn) show(direction string, frames []string) {
	if c.trace != nil {
		c.logf("%s %s %q", c.peer, direction, abridged(frames))
	}
}

// disturb does harm to a machine's connection.
func (m *machine) disturb() {
	c := m.conn
	if !c.alive() {
		return
	}
	switch m.rand.IntN(4) {
	case 0:
		m.saw("cut connection")
		c.cut()
		m.upset(m.now)
	case 1:
		m.saw("dark connection")
		c.lossy, m.cutOffUntil = true, m.spell(time.Second, 15*time.Second)
		m.upset(m.cutOffUntil)
	default:
		m.saw("late messages")
		p := pick(m.world, &c.in, &c.out)
		p.due = max(p.due, m.spell(100*ms, 7*time.Second))
		m.upset(p.due)
	}
}
