package core

import (
	"github.com/evalbroker/evalbroker/protocol"
)

// Output is what may leave the broker now.
type Output struct {
	ToClients []Message
	ToWorkers []Message
	Progress  [][]string // for the ReCodEx monitor: a job ID, and then a step
	Events    []protocol.Event
	Reports   []Report
	Probe     bool // check the frontend, and answer with [Core.Probed]

	frames []string // backs the messages that are built here
}

// A Message is for one connection. One with a Token hands out a job, and goes
// back to [Core.Undelivered] if it cannot be sent.
type Message struct {
	Peer   string
	Frames []string
	Token  protocol.Token
}

// A Report is for the frontend, and its fate goes back to [Core.Reported]. With
// no JobID, it is an error report.
type Report struct {
	Seq     uint64
	JobID   string
	OK      bool
	Message string
}

// Output returns what has gathered. Call [Output.Reset] once it is sent.
func (c *Core) Output() *Output { return &c.out }

// Reset empties the output, and makes its slices invalid.
func (o *Output) Reset() {
	*o = Output{
		ToClients: emptied(o.ToClients), ToWorkers: emptied(o.ToWorkers), Progress: emptied(o.Progress),
		Events: emptied(o.Events), Reports: emptied(o.Reports), frames: emptied(o.frames),
	}
}

// emptied keeps a slice's room for reuse, unless a burst has made that large.
func emptied[T any](s []T) []T {
	if cap(s) > 1<<16 {
		return nil
	}
	clear(s)
	return s[:0]
}

var (
	ackFrames    = protocol.Ack{}.Frames()
	acceptFrames = protocol.Accept{}.Frames()
	pongFrames   = protocol.Pong{}.Frames()
	introFrames  = protocol.Intro{}.Frames()
)

func (c *Core) toClient(peer string, frames []string) {
	c.out.ToClients = append(c.out.ToClients, Message{Peer: peer, Frames: frames})
}

func (c *Core) toWorker(peer string, frames []string) {
	c.out.ToWorkers = append(c.out.ToWorkers, Message{Peer: peer, Frames: frames})
}

func (c *Core) emit(e protocol.Event) {
	if c.Watched {
		e.Time = c.wall.UTC()
		c.out.Events = append(c.out.Events, e)
	}
}
