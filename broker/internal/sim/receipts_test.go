package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// Today's worker sends a done once on a connection. It repeats it only if the broker is
// known to have read it, and has not recorded it. To learn what the broker has read, it
// asks for a receipt: it locates a sum that no output has.
const (
	receiptPrefix = "f"
	receiptTicks  = 4 // between requests
	recordTicks   = 3 // that it waits for a recorded after the receipt
)

// longestBacklog stands for the worker's send queue, which takes no more repeats once it is full.
const longestBacklog = 2 * time.Minute

// receipts counts in the world's serial numbers.
type receipts struct {
	readUpTo int
	askAgain int // in so many ticks, or 0 if it awaits no receipt
}

// A delivery is the latest time that a done was sent.
type delivery struct {
	serial int
	ticks  int // since it was known to be read
}

func (n *nativeWorker) report(e *execution) {
	if !n.conn.alive() {
		return
	}
	e.delivery = delivery{serial: n.next()}
	// A recorded can wait behind one large job, so a second crossing is no fault.
	if e.reports++; e.reports > 2 && n.patient() && n.undisturbedSince(e.placed) && n.over(max(n.disk.failsUntil, n.disk.slowUntil), e.placed) {
		n.require(false, "the result of %s crosses %d times, though nothing has happened to %s or its link", e.ID, e.reports, n.name)
	}
	send := func() { n.send(*e.done, func(c *conn) { n.ledger.hearDone(c, e) }) }
	if !n.delay(e, send) {
		send()
	}
}

// repeatDones is for a new connection, and for each tick of the first release's worker.
func (n *nativeWorker) repeatDones() {
	for _, e := range n.attempts {
		if e.done != nil && n.conn.backlog() < longestBacklog {
			n.saw("repeated done")
			n.report(e)
		}
	}
	// On a slow link the repeats pile up, and the worker's inits arrive minutes old.
	if n.released && n.conn.backlog() > n.window() {
		n.saw("worker that floods its own link")
		n.upset(n.conn.in.due)
	}
}

func (n *nativeWorker) followDones() {
	unread := false
	for _, e := range n.attempts {
		switch {
		case e.done == nil:
		case e.delivery.serial > n.readUpTo:
			unread = true
		case e.delivery.ticks < recordTicks:
			e.delivery.ticks++
		default:
			n.saw("done that was read and not recorded")
			n.report(e)
		}
	}
	if n.askAgain = max(n.askAgain-1, 0); unread && n.askAgain == 0 {
		n.askAgain = receiptTicks
		n.send(protocol.Locate{Sum: fmt.Sprintf("%s%063d", receiptPrefix, n.next())}, nil)
	}
}

func (r *receipts) take(m protocol.Located) {
	if digits, is := strings.CutPrefix(m.Sum, receiptPrefix); is {
		r.readUpTo, _ = strconv.Atoi(digits)
		r.askAgain = 0
	}
}
