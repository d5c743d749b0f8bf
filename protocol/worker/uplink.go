package worker

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/link"
)

const (
	// windowBytes is how much may be on its way before large results wait in the worker,
	// where an init or a ping can pass them.
	windowBytes = 1 << 20
	// smallBytes is too little to hold up other messages, even on a slow link.
	smallBytes = 4 << 10
	// backlogBytes is enough on its way to be worth a receipt.
	backlogBytes = 64 << 10
	// receiptTicks is how long a receipt is awaited before it is asked for again.
	receiptTicks = 4
)

// An uplink is the sending side of one connection. It knows how much of what it has sent
// the broker has read, which buffers and proxies on the way would otherwise hide. It is
// safe for concurrent use.
//
// It finds that out by asking for a receipt: a locate of an output that does not exist,
// whose checksum is the number of bytes sent so far. Every release of the broker answers
// that in order, with the same checksum. A pong would not do, since it may come unasked.
type uplink struct {
	conn *link.Conn

	mu      sync.Mutex
	sent    int64 // bytes
	read    int64 // those of them that the broker is known to have read
	asked   int64 // what the latest receipt will confirm
	awaited int   // ticks since the oldest receipt that has not come was asked for
}

// receiptPrefix fills a checksum's 64 digits but for the 16 of the number.
var receiptPrefix = strings.Repeat("0", 48)

// send returns the position at which the message ends. A lost connection shows on
// [link.Conn.Received].
func (u *uplink) send(m protocol.Message) (end int64) { return u.pass(m, u.conn.Send) }

// sendSoon is send for a message that can wait a few milliseconds for others.
func (u *uplink) sendSoon(m protocol.Message) (end int64) { return u.pass(m, u.conn.SendSoon) }

// framed is a message whose frames have been made already.
type framed []string

func (f framed) Frames() []string { return f }

func (u *uplink) pass(m protocol.Message, send func(protocol.Message) error) (end int64) {
	frames, size := m.Frames(), 0
	for _, frame := range frames {
		size += len(frame) + 2
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	_ = send(framed(frames))
	u.sent += int64(size)
	return u.sent
}

// askForReceipt does nothing while an earlier receipt is awaited.
func (u *uplink) askForReceipt() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.asked <= u.read {
		u.awaited = 0
		u.ask()
	}
}

// ask needs mu.
func (u *uplink) ask() {
	u.asked = u.sent
	_ = u.conn.Send(protocol.Locate{Sum: fmt.Sprintf("%s%016x", receiptPrefix, u.sent)})
}

// takeReceipt says whether the answer to a locate is a receipt, and notes it if so.
func (u *uplink) takeReceipt(m protocol.Located) bool {
	digits, isReceipt := strings.CutPrefix(m.Sum, receiptPrefix)
	position, err := strconv.ParseInt(digits, 16, 64)
	if !isReceipt || err != nil {
		return false
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.read, u.awaited = max(u.read, position), 0
	return true
}

// confirm notes that the broker has answered the message that ends at a position.
func (u *uplink) confirm(position int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.read = max(u.read, position)
}

// tick asks again now and then, since a broker whose send queue is full drops answers.
func (u *uplink) tick() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.asked <= u.read {
		return
	}
	if u.awaited++; u.awaited%receiptTicks == 0 {
		u.ask()
	}
}

// hasRead says whether the broker is known to have read up to a position.
func (u *uplink) hasRead(position int64) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return position <= u.read
}

// unread is the number of bytes that may still be on their way.
func (u *uplink) unread() int64 {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.sent - u.read
}

// isBehind says whether a receipt has been awaited for a tick or more.
func (u *uplink) isBehind() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.asked > u.read && u.awaited > 0
}

// isJammed says whether messages that may be lost should be left out.
func (u *uplink) isJammed() bool { return u.isBehind() && u.unread() > backlogBytes }
