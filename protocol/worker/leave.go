package worker

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

func (s *session) stop() {
	s.stopping = true
	s.log.Info().Int("jobs", s.running).Msg("leaving once the running jobs are done")
	s.register()
}

// stopIfIdle runs at each tick.
func (s *session) stopIfIdle() {
	limit := s.config.IdleTimeout
	if limit > 0 && !s.stopping && s.running == 0 && len(s.attempts) == 0 && time.Since(s.idleSince) >= limit {
		s.log.Info().Msgf("no job for %v", limit)
		s.Stop()
	}
}

// isOver waits for the answer to a leaving init, since a run may be ahead of it.
func (s *session) isOver() bool {
	answered := s.unanswered == 0 || !s.welcomed
	return s.running == 0 && (s.quitting != nil || s.stopping && len(s.attempts) == 0 && answered && s.hasHandedOver())
}

func (s *session) quit(why error) {
	s.quitting = cmp.Or(s.quitting, why)
	s.killJobs()
}

// countGrace runs at each tick. It ends a stopping worker whose outcomes no broker
// records. The time in which they are crossing the link to a live broker does not count.
func (s *session) countGrace() {
	terms := s.broker.terms.Load()
	crossing := s.welcomed && s.uplink.isBehind() && (s.silent == 0 || s.ask == 0)
	if s.running > 0 || len(s.attempts) == 0 || crossing {
		return
	}
	if s.unrecorded += terms.PingInterval; s.stopping && s.unrecorded > terms.Grace {
		s.quit(fmt.Errorf("left with %d outcomes that no broker recorded within %v; those jobs may run again", len(s.attempts), terms.Grace))
	}
}

func (s *session) hangUp(stopDialing func()) {
	stopDialing()
	if s.dialed != nil {
		if c := <-s.dialed; c.conn != nil {
			c.conn.Close()
		}
	}
	if s.conn == nil {
		return
	}
	s.sendUnsent(math.MaxInt64)
	if s.welcomed && s.uplink.unread() > smallBytes {
		s.awaitReceipt()
	}
	s.uplink.send(protocol.Bye{})
	s.conn.Close()
	s.log.Info().Msg("left the broker")
}

// awaitReceipt lets what was sent cross the link, which closing the connection would cut
// short. It gives up on a silent broker, and after the broker's grace.
func (s *session) awaitReceipt() {
	terms := s.broker.terms.Load()
	terms = &protocol.Welcome{PingInterval: terms.PingInterval, MaxLiveness: min(terms.MaxLiveness, receiptTicks), Grace: terms.Grace}
	deadline := time.After(terms.Grace)
	for s.uplink.unread() > smallBytes {
		s.uplink.askForReceipt()
		select {
		case frames, open := <-s.received:
			if !open {
				return
			}
			s.silent = 0
			message, _ := protocol.ParseToWorker(frames)
			if located, ok := message.(protocol.Located); ok {
				s.uplink.takeReceipt(located)
			}
		case <-s.ticker.C:
			if s.countSilence(terms) {
				return
			}
			s.uplink.tick()
			s.uplink.send(protocol.Ping{})
		case <-deadline:
			return
		}
	}
}
