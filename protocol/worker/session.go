package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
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
	logs   *uploader
	ended  chan ending

	identity   protocol.Init // the parts of an init that never change
	jobs       context.Context
	killJobs   context.CancelFunc
	attempts   map[protocol.Attempt]*attempt
	backlog    []protocol.Run // ReCodEx jobs that came while one ran
	line       line
	running    int // attempts whose goroutines have not returned
	units      unitLocks
	reserved   reservations
	trouble    trouble
	handover   handover
	idleSince  time.Time // when the worker started, or last ended a job
	stopping   bool
	unrecorded time.Duration // how long outcomes have waited since a job ended or was recorded
	quitting   error         // why the jobs were killed

	connection
	dialed chan connection
	ticker *time.Ticker
}

// connection is what starts afresh at each reconnect.
type connection struct {
	conn     *link.Conn
	uplink   *uplink
	received <-chan []string
	transfer protocol.Transfer
	unsent   []*attempt // whose large results wait for room on the link
	silent   int        // ticks, not time, so that the worker's own pause is no silence
	heard    bool
	registration
}

var errRejected = errors.New("the broker rejected this worker")

func (s *session) run(ctx context.Context) error {
	s.jobs, s.killJobs = context.WithCancel(ctx)
	defer s.endCheck()
	defer s.endHandover()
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
		case <-s.line.expiry.C:
			s.line.armed = false
		case <-s.changed:
			s.register()
		case <-stopped:
			stopped = nil
			s.stop()
		case fault := <-s.trouble.checked:
			s.takeCheck(fault)
		case u := <-s.handover.uploaded:
			s.takeUpshot(u)
		case <-ended:
			ended = nil
			s.quit(ctx.Err())
		}
		s.advanceLine()
		s.answerIntro()
		s.sendUnsent(windowBytes)
	}
	return cmp.Or(s.quitting, ctx.Err())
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
	c = connection{conn: conn, uplink: &uplink{conn: conn}, received: conn.Received()}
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
	if s.conn != nil {
		s.broker.uplink.Store(c.uplink)
		s.reportAll()
	}
}

func (s *session) disconnect() {
	s.broker.uplink.Store(nil)
	s.giveLineBack()
	s.interruptHandover()
	s.conn.Close()
	s.connection = connection{}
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
	case protocol.Recall:
		s.advanceLine() // The broker counts those that have a slot as started.
		s.giveLineBack()
	case protocol.Welcome:
		s.welcome(m)
	case protocol.Intro:
		s.intro(m)
	case protocol.Reject:
		s.quit(fmt.Errorf("%w: %s", errRejected, m.Reason))
		s.disconnect() // with no bye, for the name may be another's by now
	case protocol.Located:
		if !s.uplink.takeReceipt(m) {
			s.broker.answer(question{sum: m.Sum}, m)
		}
	case protocol.Targets:
		s.broker.answer(question{replicate: true, sum: m.Sum}, m)
	case protocol.Drop:
		for _, sum := range m.Sums {
			s.files.drop(sum)
		}
	case protocol.Reservations:
		s.reserved.keepOnly(m.Names)
	case protocol.Handover:
		s.takeHandover(m)
	}
}

func (s *session) tick() {
	s.countGrace()
	s.stopIfIdle()
	s.followHandover()
	if s.conn == nil {
		return
	}
	if s.countSilence(s.broker.terms.Load()) {
		why := "the broker is silent; reconnecting"
		if !s.heard {
			why = "no broker answers workers here: check that this is its workers port; reconnecting"
		}
		s.log.Warn().Str("broker", s.conn.Address()).Msg(why)
		s.disconnect()
		return
	}
	var ping protocol.Ping
	if s.welcomed {
		ping.Load = loadAverage()
	}
	s.uplink.send(ping)
	s.followDeliveries()
	s.followRegistration()
}

// countSilence counts one tick, and says whether the broker has been silent for too long.
func (s *session) countSilence(terms *protocol.Welcome) bool {
	if s.conn.Receiving() {
		s.silent = 0
	}
	// A broker that numbers its intros also sends pongs while a large message reaches it.
	// An older one says nothing until it has the whole of it.
	var crossing int64
	if unread := s.uplink.unread(); s.welcomed && s.ask == 0 && unread > backlogBytes {
		crossing = unread
	}
	s.conn.SetUnanswered(crossing)
	s.silent++
	return s.silent > terms.MaxLiveness+int(link.Crossing(crossing)/terms.PingInterval)
}

// loadAverage is that of the last minute, or 0 on a system with no /proc.
func loadAverage() float64 {
	text, _ := os.ReadFile("/proc/loadavg")
	first, _, _ := strings.Cut(string(text), " ")
	load, _ := strconv.ParseFloat(first, 64)
	return load
}
