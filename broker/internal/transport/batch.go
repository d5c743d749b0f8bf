package transport

// #cgo pkg-config: libzmq
// #include <stdlib.h>
// #include <zmq.h>
// #include "batch.h"
import "C"

import (
	"encoding/binary"
	"unsafe"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// A batch is small enough that a flood on one socket delays another's messages
// by a few milliseconds at most. Its bytes may be bundles of small messages.
const (
	batchMessages = 256
	batchBytes    = 64 << 10
)

// word is the size of a number in a batch, whose layout is in batch.h.
const word = 4

// copyOnReceive makes libzmq copy each frame out of its read buffer. Otherwise
// every read takes a new buffer of over 8 KB, which one small frame then pins.
// The option is a draft, so the header may not name it, and it is no harm if a
// libzmq refuses it.
func copyOnReceive(c *zmq.Context) error {
	const zeroCopyRecv = 10 // ZMQ_ZERO_COPY_RECV
	handle, err := handleOf(c, "ctx")
	if err == nil {
		C.zmq_ctx_set(handle, zeroCopyRecv, 0)
	}
	return err
}

// An inbox receives batches, with one call into C and one allocation for each.
type inbox struct {
	c      *C.inbox
	frames []string
}

func newInbox(limits config.Limits) inbox {
	return inbox{c: &C.inbox{
		max_frames:      C.size_t(limits.Frames),
		max_bytes:       C.size_t(limits.MessageBytes),
		max_frame_bytes: C.size_t(limits.FrameBytes),
		batch_messages:  batchMessages,
		batch_bytes:     batchBytes,
	}}
}

func (in *inbox) free() {
	C.free(unsafe.Pointer(in.c.data))
	in.c.data, in.c.capacity = nil, 0
}

func (in *inbox) receive(from *socket, origin byte, handle func(peer string, frames []string, tooLarge string)) (n int) {
	var greeting string
	var keyed, screened C.int
	if from.connections != nil {
		if greeting = from.connections.greeting[0]; from.connections.keyed {
			keyed = 1
		}
		if from.connections.screen != nil {
			screened = 1
		}
	}
	text := (*C.char)(unsafe.Pointer(unsafe.StringData(greeting)))
	from.ready = C.batch_receive(from.handle, C.char(origin), keyed, screened, text, C.size_t(len(greeting)), in.c) == 0
	batch := string(unsafe.Slice((*byte)(unsafe.Pointer(in.c.data)), in.c.size))
	for ; batch != ""; n++ {
		count, mark := number(batch), number(batch[word:])
		batch = batch[2*word:]
		frames := in.frames[:0]
		for range count {
			end := word + number(batch)
			frames, batch = append(frames, batch[word:end]), batch[end:]
		}
		message, admitted := frames[1:], true
		if mark&C.SENDER_NAMED != 0 {
			sender, descriptor := credentials(message[len(message)-1]), mark>>C.DESCRIPTOR_SHIFT-1
			message = message[:len(message)-1]
			if admitted = screened == 0 || from.connections.admits(from, sender, descriptor); admitted {
				from.connections.note(from, frames[0], message, sender, descriptor)
			}
		}
		switch tooLarge := passedLimit(mark & (C.SENDER_NAMED - 1)); {
		case !admitted:
		case tooLarge == "" && protocol.IsBundle(message):
			unbundle(frames[0], message, int(in.c.max_frames), handle)
		default:
			handle(frames[0], message, tooLarge)
		}
		clear(frames)
		in.frames = frames
	}
	return n
}

func number(text string) int { return int(binary.NativeEndian.Uint32([]byte(text[:word]))) }

func passedLimit(mark int) string {
	switch mark {
	case C.MARK_FRAMES:
		return "limits.frames"
	case C.MARK_FRAME:
		return "limits.frame_bytes"
	case C.MARK_BYTES:
		return "limits.message_bytes"
	}
	return ""
}

// An outbox gathers messages for one socket, and sends them in one call into C.
type outbox struct {
	batch  []byte
	tagged []receipt
}

// A receipt is a message whose sender wants to know if it could not be sent.
type receipt struct {
	offset int // of its record
	side   Side
	peer   string
	tag    uint64
}

// add appends a message whose first frame is a routing ID or a topic.
func (out *outbox) add(first string, rest ...string) {
	out.addRecord(C.MARK_NONE, nil, first, rest)
}

// addCharged also puts the message's size on a meter, for as long as it is held.
func (out *outbox) addCharged(m meter, size int64, first string, rest []string) {
	m.Add(size)
	charge := C.charge{meter: (*C.int64_t)(unsafe.Pointer(m.Int64)), bytes: C.int64_t(size)}
	out.addRecord(C.MARK_CHARGED, unsafe.Slice((*byte)(unsafe.Pointer(&charge)), unsafe.Sizeof(charge)), first, rest)
}

func (out *outbox) addRecord(mark uint32, charge []byte, first string, rest []string) {
	b := binary.NativeEndian.AppendUint32(out.batch, uint32(1+len(rest)))
	b = appendFrame(append(binary.NativeEndian.AppendUint32(b, mark), charge...), first)
	for _, frame := range rest {
		b = appendFrame(b, frame)
	}
	out.batch = b
}

func appendFrame(batch []byte, frame string) []byte {
	return append(binary.NativeEndian.AppendUint32(batch, uint32(len(frame))), frame...)
}

// flush empties the outbox. It returns how many messages the socket refused,
// and appends the receipts of those to undelivered.
func (out *outbox) flush(to *socket, undelivered []receipt) (refused int, _ []receipt) {
	if len(out.batch) == 0 {
		return 0, undelivered
	}
	to.unsure = true
	refused = int(C.batch_send(to.handle, (*C.char)(unsafe.Pointer(&out.batch[0])), C.size_t(len(out.batch))))
	for _, r := range out.tagged {
		if binary.NativeEndian.Uint32(out.batch[r.offset+word:]) == C.MARK_REFUSED {
			undelivered = append(undelivered, r)
		}
	}
	clear(out.tagged)
	out.batch, out.tagged = out.batch[:0], out.tagged[:0]
	if cap(out.batch) > 16*batchBytes {
		out.batch = nil // one burst must not hold memory for ever
	}
	return refused, undelivered
}
