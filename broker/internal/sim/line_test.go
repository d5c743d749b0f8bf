package sim

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// longestDelay is how long a done may wait on its worker for the next ones.
const longestDelay = 5 * ms

// A line is the jobs that a native worker holds ahead, as package worker does.
type line struct {
	waiting []*execution
	delayed []func() // they send the dones that wait for others
}

// A stay is an execution's time on its worker.
type stay struct {
	arrived, started time.Duration
	inLine           bool
}

// advanceLine runs after each event. It starts what has a slot, or gives everything back.
func (n *nativeWorker) advanceLine() {
	if len(n.waiting) == 0 || n.process != n {
		return
	}
	if expired := n.now-n.waiting[0].arrived >= protocol.AheadLimit; expired || n.leaving || n.trouble != "" {
		n.sawIf(expired, "line behind a long job")
		n.giveLineBack()
	}
	for len(n.waiting) > 0 && n.busySlots() < n.identity.Slots {
		e := n.waiting[0]
		n.waiting, e.inLine = n.waiting[1:], false
		n.ledger.checkStartFromLine(e)
		n.launch(e)
	}
}

func (n *nativeWorker) busySlots() (busy int) {
	for _, e := range n.attempts {
		if e.done == nil && !e.inLine {
			busy++
		}
	}
	return busy
}

func (n *nativeWorker) joinLine(e *execution) {
	n.waiting, e.inLine = append(n.waiting, e), true
	n.after(protocol.AheadLimit, n.advanceLine)
	if n.stormy() && n.chance(0.03) {
		n.after(n.between(0, 10*ms), n.meddle)
	}
	if n.stormy() && len(n.waiting) == 1 && n.chance(0.5) { // for a line that stands still
		n.after(n.between(20*ms, 60*ms), n.meddle)
	}
}

func (n *nativeWorker) giveLineBack() {
	for len(n.waiting) > 0 {
		n.giveBack(n.waiting[0])
	}
}

func (n *nativeWorker) giveBack(e *execution) {
	same := func(o *execution) bool { return o == e }
	n.waiting, n.attempts = slices.DeleteFunc(n.waiting, same), slices.DeleteFunc(n.attempts, same)
	n.send(protocol.Unstarted{Attempt: protocol.Attempt{Token: e.Token, ID: e.ID}}, func(c *conn) { n.ledger.hearUnstarted(c, e) })
}

// delay lets a done wait for the next ones, until half of the line is used up. It says
// whether it did. A crash loses the dones that wait.
func (n *nativeWorker) delay(e *execution, send func()) bool {
	if !e.Ahead || len(n.delayed)+1 >= len(n.waiting) {
		return false
	}
	n.saw("done that waits for the next")
	n.delayed = append(n.delayed, send)
	n.after(longestDelay, n.flush)
	return true
}

func (n *nativeWorker) flush() {
	delayed := n.delayed
	n.delayed = nil
	for _, send := range delayed {
		if n.process == n {
			send()
		}
	}
}
