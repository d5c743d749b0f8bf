package worker

import (
	"cmp"
	"slices"

	"github.com/evalbroker/evalbroker/protocol"
)

// A registration is what the broker knows of the worker on the current connection.
type registration struct {
	unanswered int    // inits with no welcome yet
	awaited    int    // ticks since the last of them
	asked      bool   // an intro has come since the last of them
	ask        uint64 // of the latest intro that had one
	welcomed   bool
	announced  bool // the broker knows what the cache holds
}

// register sends an init. It first takes the messages that have arrived, so that the
// init lists the runs among them and answers the intros.
func (s *session) register() {
	for waiting := len(s.received); waiting > 0 && s.conn != nil; waiting-- {
		s.receive(<-s.received, true)
	}
	if s.conn == nil {
		return
	}
	init, capacity := s.identity, s.capacity.Load()
	init.Slots, init.Resources, init.Units, init.Transfer = capacity.Slots, capacity.Resources, capacity.Units, s.transfer
	init.Trouble, init.Answers = s.obstacle(), s.ask
	init.Leaving = s.stopping || init.Trouble != ""
	for key := range s.attempts {
		if key.Token == 0 {
			init.CurrentJob = key.ID
		} else {
			init.Running = append(init.Running, key)
		}
	}
	slices.SortFunc(init.Running, func(a, b protocol.Attempt) int { return cmp.Compare(a.Token, b.Token) })
	s.unanswered, s.awaited, s.asked = s.unanswered+1, 0, false
	s.uplink.send(init)
}

func (s *session) intro(m protocol.Intro) {
	s.asked, s.ask = true, cmp.Or(m.Ask, s.ask)
	if m.Ask == 0 { // The broker may have forgotten this worker.
		s.announced = false
	}
}

// answerIntro lets an earlier init arrive first, so that inits do not pile up on a slow
// link. It waits no longer than the next tick.
func (s *session) answerIntro() {
	if s.asked && (s.unanswered == 0 || !s.welcomed) {
		s.register()
	}
}

func (s *session) welcome(m protocol.Welcome) {
	before := s.broker.terms.Load().PingInterval
	s.broker.agree(m)
	s.broker.useStore(m.Files, s.conn.Address())
	if interval := s.broker.terms.Load().PingInterval; interval != before {
		s.ticker.Reset(interval)
	}
	s.welcomed, s.unanswered = true, max(s.unanswered-1, 0)
	s.announce()
}

// announce lists the cache, unless it must wait for a tick at which the link has room.
func (s *session) announce() {
	if s.announced || !s.welcomed || s.uplink.isJammed() {
		return
	}
	err := s.files.cache.Announce()
	if s.announced = err == nil; err != nil {
		s.log.Error().Err(err).Msg("cannot list the stored outputs")
	}
}

// followRegistration runs at each tick.
func (s *session) followRegistration() {
	if !s.uplink.isBehind() {
		s.awaited++
	}
	// A full send queue drops even a welcome. The ReCodEx broker never sends one.
	if s.welcomed && s.unanswered > 0 && s.awaited > s.broker.terms.Load().MaxLiveness {
		s.unanswered, s.asked = 0, true
	}
	if s.asked {
		s.register()
	} else if s.unanswered == 0 {
		s.announce()
	}
}
