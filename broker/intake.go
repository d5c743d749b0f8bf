package broker

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core"
)

const (
	smallJob = 16 << 10 // the size up to which a lone job never waits in the intake

	// A sender's turn ends after so many bytes, or one larger message.
	turnBytes = 256 << 10

	// roundMessages is how many messages one round takes from the intake.
	roundMessages = 1024

	// With so many messages in the intake, the loop leaves further ones to ZeroMQ.
	mostWaiting = 50_000
)

// The intake holds jobs back while the next commit is full, so that no commit grows until it
// is late and its jobs are rejected. Leaving them unread would hold up every client alike.
// Here each sender has a line of its own, and the lines take turns.
type intake struct {
	core  *core.Core
	lines map[string][]request // by peer
	turns []string             // the peers that have a line, the next one first
	count int
	bytes int64
}

// A request is a message that waits, and what hands it to the core.
type request struct {
	bytes int64
	pass  func()
}

func sizeOf(frames []string) (bytes int64) {
	for _, frame := range frames {
		bytes += int64(len(frame))
	}
	return bytes
}

// fromClient passes a message on, now or later. One peer's messages stay in order.
func (in *intake) fromClient(peer string, frames []string, tooLarge string) {
	isJob := len(frames) > 1 && frames[0] == "eval"
	if in.count == 0 && (!isJob || !in.core.BatchFull()) {
		in.core.FromClient(peer, frames, tooLarge)
		return
	}
	size := sizeOf(frames)
	switch {
	case in.lines[peer] == nil && (!isJob || size <= smallJob && !in.core.Owes(peer)):
		in.core.FromClient(peer, frames, tooLarge)
	case isJob && size > smallJob && in.bytes+size > in.core.QueueRoom():
		// It would not fit in the queue, so only its refusal needs to wait for its turn.
		peer, id := strings.Clone(peer), strings.Clone(frames[1][:min(len(frames[1]), smallJob)])
		in.hold(peer, request{int64(len(id)), func() { in.core.RefuseForRoom(peer, id) }})
	default:
		frames := slices.Clone(frames)
		in.hold(peer, request{size, func() { in.core.FromClient(peer, frames, tooLarge) }})
	}
}

// fromHTTP calls submit, now or later. The jobs of all HTTP requests share one line.
func (in *intake) fromHTTP(frames []string, submit func()) {
	size := sizeOf(frames)
	if size <= smallJob || in.count == 0 && !in.core.BatchFull() {
		submit()
	} else {
		in.hold("", request{size, submit})
	}
}

func (in *intake) hold(peer string, r request) {
	if in.lines == nil {
		in.lines = map[string][]request{}
	}
	if in.lines[peer] == nil {
		in.turns = append(in.turns, peer)
	}
	in.lines[peer] = append(in.lines[peer], r)
	in.count++
	in.bytes += r.bytes
}

// ready says whether release has something to do.
func (in *intake) ready() bool { return in.count > 0 && !in.core.BatchFull() }

func (in *intake) overflowing() bool { return in.count >= mostWaiting }

// release passes on what the next commit has room for.
func (in *intake) release() {
	for passed := 0; passed < roundMessages && in.ready(); {
		peer := in.turns[0]
		line := in.lines[peer]
		for bytes := int64(0); len(line) > 0 && bytes < turnBytes && passed < roundMessages; passed++ {
			r := line[0]
			line[0], line = request{}, line[1:]
			in.count--
			in.bytes -= r.bytes
			bytes += r.bytes
			r.pass()
		}
		in.turns[0], in.turns = "", in.turns[1:]
		if len(line) == 0 {
			delete(in.lines, peer)
		} else {
			in.lines[peer], in.turns = line, append(in.turns, peer)
		}
	}
}
