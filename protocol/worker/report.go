package worker

import (
	"cmp"
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// repeatTicks is how long the broker has to record a done that it has read. One whose
// store is in trouble records nothing, and needs the done again afterwards.
const repeatTicks = 3

// A delivery is how far an attempt's done has come on the current connection.
type delivery struct {
	end        int64 // its position in the uplink; 0 until it is sent
	repeated   bool
	unrecorded int // ticks since the broker was known to have read it
}

// report sends an attempt's done, or has it wait for room on the link.
func (s *session) report(a *attempt) {
	if s.conn == nil {
		return
	}
	if d := a.done; len(d.Result)+len(d.Message)+len(d.Log.Stdout)+len(d.Log.Stderr) <= smallBytes || a.Token == 0 {
		s.sendDone(a)
		return
	}
	s.unsent = append(s.unsent, a)
	s.sendUnsent(windowBytes)
}

// sendUnsent sends the waiting results in order, while less than window is on its way.
func (s *session) sendUnsent(window int64) {
	for len(s.unsent) > 0 {
		if s.uplink.unread() >= window {
			s.uplink.askForReceipt()
			return
		}
		a := s.unsent[0]
		s.unsent[0], s.unsent = nil, s.unsent[1:]
		if s.attempts[a.Attempt] == a {
			s.sendDone(a)
		}
	}
}

func (s *session) sendDone(a *attempt) {
	if s.conn.Err() != nil { // The next connection carries it.
		return
	}
	if !a.cancelled {
		for _, step := range a.steps {
			s.uplink.sendSoon(protocol.Progress{ID: a.ID, Step: []string{step}})
		}
	}
	send := s.uplink.send
	if a.ahead && s.line.mayDelay() {
		send = s.uplink.sendSoon
	}
	a.steps, a.delivery.end = nil, send(*a.done)
	if a.Token == 0 { // The ReCodEx broker acknowledges nothing.
		s.forget(a)
	}
}

// finished returns the attempts that have a done, oldest first.
func (s *session) finished() (finished []*attempt) {
	for _, a := range s.attempts {
		if a.done != nil {
			finished = append(finished, a)
		}
	}
	slices.SortFunc(finished, func(a, b *attempt) int { return cmp.Compare(a.Token, b.Token) })
	return finished
}

// reportAll starts every delivery afresh, for a new connection.
func (s *session) reportAll() {
	for _, a := range s.finished() {
		a.delivery = delivery{}
		s.report(a)
	}
}

// followDeliveries runs at each tick. It repeats only a done that the broker has read
// and left unrecorded, never one that may still be on its way.
func (s *session) followDeliveries() {
	s.uplink.tick()
	wantsReceipt := s.welcomed && s.uplink.unread() > backlogBytes
	for _, a := range s.finished() {
		switch d := &a.delivery; {
		case d.end == 0:
		case !s.uplink.hasRead(d.end):
			wantsReceipt = true
		case d.unrecorded+1 < repeatTicks:
			d.unrecorded++
		default:
			*d = delivery{repeated: true}
			s.report(a)
		}
	}
	if wantsReceipt {
		s.uplink.askForReceipt()
	}
}
