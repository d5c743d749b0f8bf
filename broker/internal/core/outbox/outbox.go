// Package outbox gathers what may leave the broker now: messages, progress, events and
// reports. It touches no socket. Whatever must wait for a commit gets here only after that.
package outbox

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/protocol"
)

// An Outbox is filled during a round, and emptied by the loop at its end.
type Outbox struct {
	ToClients []Message
	ToWorkers []Message
	Progress  [][]string // for the ReCodEx monitor: a job ID, and then a step
	Events    []protocol.Event
	Reports   []Report
	Callbacks []Callback
	Probe     bool     // the frontend is to be checked
	Lookup    []string // job IDs to look for in the archive
	Whole     []string // those of Lookup that are needed with their payloads and results
	Archive   bool     // enough finished runs have gathered to be worth a write

	// Watched says whether anyone subscribes to events. If not, none are made.
	Watched bool

	clock  *clock.Clock
	frames []string // backs Progress
}

// A Message is for one connection. One with a Token hands out a job, and the core must
// be told if it cannot be sent.
type Message struct {
	Peer   string
	Frames []string
	Token  protocol.Token
}

// A Report is for the frontend, and the core must be told what became of it. With no
// JobID, it is an error report.
type Report struct {
	Seq     uint64
	JobID   string
	OK      bool
	Message string
}

// A Callback is a report for one of the config's callbacks. Its message is the JSON to post.
type Callback struct {
	Name string
	Report
}

// New returns an empty outbox, which dates its events by the clock.
func New(c *clock.Clock) *Outbox { return &Outbox{clock: c} }

// ToClient adds a message for a client.
func (o *Outbox) ToClient(peer string, frames []string) {
	o.ToClients = append(o.ToClients, Message{Peer: peer, Frames: frames})
}

// ToWorker adds a message for a worker.
func (o *Outbox) ToWorker(peer string, frames []string) {
	o.ToWorkers = append(o.ToWorkers, Message{Peer: peer, Frames: frames})
}

// ToMonitor adds a step of a job's progress.
func (o *Outbox) ToMonitor(id string, step []string) {
	start := len(o.frames)
	o.frames = append(append(o.frames, id), step...)
	o.Progress = append(o.Progress, slices.Clip(o.frames[start:]))
}

// Emit adds an event, if anyone watches.
func (o *Outbox) Emit(e protocol.Event) {
	if o.Watched {
		e.Time = o.clock.Wall().UTC()
		o.Events = append(o.Events, e)
	}
}

// Reset empties the outbox, and makes its slices invalid.
func (o *Outbox) Reset() {
	o.ToClients, o.ToWorkers, o.Progress = Emptied(o.ToClients), Emptied(o.ToWorkers), Emptied(o.Progress)
	o.Events, o.Reports, o.frames, o.Probe = Emptied(o.Events), Emptied(o.Reports), Emptied(o.frames), false
	o.Callbacks, o.Lookup, o.Whole, o.Archive = nil, nil, nil, false
}

// Emptied keeps a slice's room for reuse, unless a burst has made that large.
func Emptied[T any](s []T) []T {
	if cap(s) > 1<<16 {
		return nil
	}
	clear(s)
	return s[:0]
}
