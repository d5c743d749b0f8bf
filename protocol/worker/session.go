package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/link"
)

// A session is one call of Run. One goroutine owns all below the blank line.
type session struct {
	*Worker
	log    zerolog.Logger
	broker *broker
	files  *files
	ended  chan ending

	identity   protocol.Init // the parts of an init that are not capacity or attempts
	jobs       context.Context
	killJobs   context.CancelFunc
	attempts   map[protocol.Attempt]*attempt
	backlog    []protocol.Run // ReCodEx jobs that came while one ran
	running    int            // handlers that have not returned
	lastEnding time.Time
	quitting   error // why the jobs were killed

	connection
	dialed chan connection
	ticker *time.Ticker
}

// connection is what starts afresh at each reconnect.
type connection struct {
	conn       *link.Conn
	received   <-chan []string
	transfer   protocol.Transfer
	silent     int // ticks, not time, so that the worker's own pause is no silence
	unanswered int // inits
	awaited    int // ticks since the last of them
	heard      bool
	welcomed   bool
	announced  bool // the broker knows what the cache holds
}

var errRejected = errors.New("the broker rejected this worker")

func (s *session) run(ctx context.Context) error {
	s.jobs, s.killJobs = context.WithCancel(ctx)
	defer s.killJobs()
	s.ticker = time.NewTicker(s.broker.terms.Load().PingInterval)
	defer s.ticker.Stop()
	dialing, stopDialing := context.WithCancel(ctx)
	defer s.hangUp(stopDialing)
	for stopped, ended := s.stopped, ctx.Done(); !s.isOver(); {
		if s.conn == nil && s.dialed == nil && s.quitting == nil {
			s.dialed = make(chan connection, 1)
			go s.dial(dialing, s.dialed)
		}
		select {
		case c := <-s.dialed:
			s.connected(c)
		case frames, open := <-s.received:
			s.receive(frames, open)
		case end := <-s.ended:
			s.finish(end)
		case <-s.ticker.C:
			s.tick()
		case <-s.changed:
			s.register()
		case <-stopped:
			stopped, s.identity.Leaving = nil, true
			s.log.Info().Int("jobs", s.running).Msg("leaving once the running jobs are done")
			s.register()
		case <-ended:
			ended = nil
			s.quit(ctx.Err())
		}
	}
	return cmp.Or(s.quitting, ctx.Err())
}

// isOver waits for the answer to a leaving init, since a run may be ahead of it.
func (s *session) isOver() bool {
	answered := s.unanswered == 0 || !s.welcomed
	return s.running == 0 && (s.quitting != nil || s.identity.Leaving && len(s.attempts) == 0 && answered)
}

func (s *session) quit(why error) {
	s.quitting = cmp.Or(s.quitting, why)
	s.killJobs()
}

func (s *session) hangUp(stopDialing func()) {
	stopDialing()
	if s.dialed != nil {
		if c := <-s.dialed; c.conn != nil {
			c.conn.Close()
		}
	}
	if s.conn != nil {
		s.broker.send(protocol.Bye{})
		s.conn.Close()
		s.log.Info().Msg("left the broker")
	}
}

// dial runs on its own goroutine. Its connection is zero if ctx ends first.
func (s *session) dial(ctx context.Context, dialed chan<- connection) {
	var c connection
	defer func() { dialed <- c }()
	var last string
	s.dialer.Failed = func(err error) {
		if err.Error() != last {
			last = err.Error()
			s.log.Warn().Err(err).Msg("no broker answers; trying until one does")
		}
	}
	conn, err := s.dialer.Dial(ctx)
	if err != nil {
		return
	}
	c = connection{conn: conn, received: conn.Received()}
	if c.transfer, err = s.files.server.offer(ctx, conn.Address()); err != nil && ctx.Err() == nil {
		s.log.Error().Err(err).Msg("cannot serve outputs to other workers")
	}
}

func (s *session) connected(c connection) {
	if s.dialed, s.connection = nil, c; c.conn == nil {
		return
	}
	s.log.Info().Str("broker", c.conn.Address()).Msg("connected")
	select {
	case <-s.changed: // This init covers it.
	default:
	}
	s.register()
	s.broker.conn.Store(c.conn)
	s.repeat(0)
}

func (s *session) disconnect() {
	s.broker.conn.Store(nil)
	s.conn.Close()
	s.connection = connection{}
}

func (s *session) register() {
	if s.conn == nil {
		return
	}
	init, capacity := s.identity, s.capacity.Load()
	init.Slots, init.Resources, init.Units, init.Transfer = capacity.Slots, capacity.Resources, capacity.Units, s.transfer
	for key := range s.attempts {
		if key.Token == 0 {
			init.CurrentJob = key.ID
		} else {
			init.Running = append(init.Running, key)
		}
	}
	slices.SortFunc(init.Running, func(a, b protocol.Attempt) int { return cmp.Compare(a.Token, b.Token) })
	s.unanswered, s.awaited = s.unanswered+1, 0
	_ = s.conn.Send(init) // A lost connection shows on received.
}

func (s *session) receive(frames []string, open bool) {
	if !open {
		s.log.Warn().Str("broker", s.conn.Address()).Err(s.conn.Err()).Msg("reconnecting")
		s.disconnect()
		return
	}
	s.silent, s.heard = 0, true
	message, err := protocol.ParseToWorker(frames)
	if err != nil && !errors.Is(err, protocol.ErrUnknownCommand) {
		s.log.Warn().Err(err).Msg("unreadable message from the broker")
	}
	switch m := message.(type) {
	case protocol.Run:
		s.start(m)
	case protocol.Recorded:
		s.recorded(m.Attempt)
	case protocol.Cancel:
		s.cancel(m.Attempt)
	case protocol.Welcome:
		s.welcome(m)
	case protocol.Intro:
		s.announced = false
		s.register()
	case protocol.Reject:
		s.quit(fmt.Errorf("%w: %s", errRejected, m.Reason))
		s.disconnect() // with no bye, for the name may be another's by now
	case protocol.Located:
		s.broker.answer(question{sum: m.Sum}, m)
	case protocol.Targets:
		s.broker.answer(question{replicate: true, sum: m.Sum}, m)
	case protocol.Drop:
		for _, sum := range m.Sums {
			s.files.cache.Drop(sum)
		}
	}
}

func (s *session) welcome(m protocol.Welcome) {
	before := s.broker.terms.Load().PingInterval
	s.broker.agree(m)
	if interval := s.broker.terms.Load().PingInterval; interval != before {
		s.ticker.Reset(interval)
	}
	s.welcomed, s.unanswered = true, max(s.unanswered-1, 0)
	if !s.announced {
		s.announced = true
		if err := s.files.cache.Announce(); err != nil {
			s.log.Error().Err(err).Msg("cannot list the stored outputs")
		}
	}
}

func (s *session) tick() {
	terms := s.broker.terms.Load()
	if s.identity.Leaving && s.running == 0 && len(s.attempts) > 0 && time.Since(s.lastEnding) > terms.Grace {
		s.quit(fmt.Errorf("left with %d outcomes that no broker recorded within %v; those jobs may run again", len(s.attempts), terms.Grace))
	}
	if s.conn == nil {
		return
	}
	if s.silent++; s.silent > terms.MaxLiveness {
		why := "the broker is silent; reconnecting"
		if !s.heard {
			why = "no broker answers workers here: check that this is its workers port; reconnecting"
		}
		s.log.Warn().Str("broker", s.conn.Address()).Msg(why)
		s.disconnect()
		return
	}
	// A full send queue drops even a welcome. The ReCodEx broker never sends one.
	if s.awaited++; s.welcomed && s.unanswered > 0 && s.awaited > terms.MaxLiveness {
		s.unanswered = 0
		s.register()
	}
	var ping protocol.Ping
	if s.welcomed {
		ping.Load = loadAverage()
	}
	s.broker.send(ping)
	s.repeat(terms.PingInterval)
}

// loadAverage is that of the last minute, or 0 on a system with no /proc.
func loadAverage() float64 {
	text, _ := os.ReadFile("/proc/loadavg")
	first, _, _ := strings.Cut(string(text), " ")
	load, _ := strconv.ParseFloat(first, 64)
	return load
}
