package transport

// #include <stdlib.h>
import "C"

import (
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

// largeMessage is the size above which a message counts against limits.send_bytes.
// Verdicts stay below it, so they are never dropped from among their acks.
const largeMessage = 8 << 10

// unread bounds the bytes that wait for each peer. libzmq counts only messages, and
// a request of a few bytes can bring an answer of half a megabyte.
type unread struct {
	limit   int64
	meters  map[connection]meter
	sweepAt int // a number of meters
	log     zerolog.Logger
}

type connection struct {
	socket *socket
	id     string
}

// A meter counts the bytes of the large messages that are held for one peer. It is in
// C's memory, since libzmq's thread lowers it.
type meter struct{ *atomic.Int64 }

func newUnread(limits config.Limits, log zerolog.Logger) unread {
	return unread{limit: limits.SendBytes, meters: map[connection]meter{}, log: log}
}

// add buffers a message, unless it is large and its peer is at the limit. So one message
// of any size reaches a peer that has read the others.
func (u *unread) add(to *socket, id string, frames []string) bool {
	return u.addTo(connection{to, id}, id, frames)
}

// addTo is add for a message whose first frame does not name the connection that it is charged to.
func (u *unread) addTo(c connection, first string, frames []string) bool {
	var size int64
	for _, frame := range frames {
		size += int64(len(frame))
	}
	if size <= largeMessage {
		c.socket.out.add(first, frames...)
		return true
	}
	m := u.meter(c)
	if m.Load() >= u.limit {
		u.log.Warn().Msg("dropped a message for a peer that has limits.send_bytes unread")
		return false
	}
	c.socket.out.addCharged(m, size, first, frames)
	return true
}

func (u *unread) meter(c connection) meter {
	m, ok := u.meters[c]
	if !ok {
		if len(u.meters) >= u.sweepAt {
			u.sweep()
		}
		m = meter{(*atomic.Int64)(C.malloc(C.size_t(unsafe.Sizeof(atomic.Int64{}))))}
		m.Store(0)
		u.meters[connection{c.socket, strings.Clone(c.id)}] = m
	}
	return m
}

// sweep frees the meters that no message points to.
func (u *unread) sweep() {
	for c, m := range u.meters {
		if m.Load() == 0 {
			C.free(unsafe.Pointer(m.Int64))
			delete(u.meters, c)
		}
	}
	u.sweepAt = 2*len(u.meters) + 1
}
