package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/link"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// A subject is what an answer is about. Answers on one subject come in the
// order of their requests, which is all that pairs them.
type subject struct {
	kind int
	id   string
}

const (
	aboutVerdict = iota
	aboutCommand
	aboutStats
	aboutState
	aboutOutcome
	aboutOutput
)

// A reply has room for its one answer, so a caller that has left blocks nobody.
type reply chan protocol.Message

// A session hands the answers on one connection to those who asked.
type session struct {
	conn     *link.Conn
	patience time.Duration
	ended    chan struct{} // closed after the last answer is handed over
	refusal  atomic.Pointer[turnedAwayError]
	astray   atomic.Bool // it has reached a workers port
	silent   atomic.Bool // it was closed for want of an answer
	greeted  atomic.Bool // a hello has been sent
	limits   atomic.Pointer[limits]
	store    atomic.Pointer[transfer.Store]
	pace     pace

	mu      sync.Mutex
	pending map[subject][]reply // a nil reply stands for a checkpoint
	held    []protocol.Message  // in order, until there is credit
	queued  int                 // messages since the last checkpoint
	credit  int

	renewal    int             // the number that renewals now carry
	askedAgain map[subject]int // the last number used before an outcome was asked for again
}

// stride is the distance between checkpoints, which are requests for statistics
// whose answers prove that the broker has read so far. At most two strides are
// unread, however many goroutines share a client. That keeps clear of a broker's
// full receive queue, in which state a ZMTP ping can abort libzmq.
const stride = 2000

func newSession(conn *link.Conn, patience time.Duration) *session {
	s := &session{
		conn: conn, patience: patience, ended: make(chan struct{}), pace: pace{conn: conn},
		pending: map[subject][]reply{}, credit: 2 * stride, renewal: 1, askedAgain: map[subject]int{},
	}
	go s.listen()
	return s
}

func (s *session) listen() {
	defer close(s.ended)
	defer s.keepStore(nil)
	looks := time.NewTicker(lookInterval)
	defer looks.Stop()
	for {
		select {
		case <-looks.C:
			s.pace.look()
		case frames, open := <-s.conn.Received():
			if !open {
				return
			}
			s.pace.received(frames)
			// What cannot be read may come from a later version.
			if m, err := protocol.ParseToClient(frames); err == nil {
				s.route(m)
			} else if slices.Equal(frames, protocol.Intro{}.Frames()) && !s.astray.Swap(true) {
				go s.conn.Close()
			}
		}
	}
}

func (s *session) close() {
	s.conn.Close()
	<-s.ended
}

func (s *session) request(m protocol.Message, about subject) reply {
	r := make(reply, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[about] = append(s.pending[about], r)
	if job, isJob := m.(protocol.Eval); isJob {
		s.pace.sentJob(job)
	}
	s.enqueue(m)
	return r
}

func (s *session) enqueue(m protocol.Message) {
	s.held = append(s.held, m)
	if s.queued++; s.queued == stride-1 {
		about := subject{kind: aboutStats}
		s.held, s.queued, s.pending[about] = append(s.held, protocol.GetStats{}), 0, append(s.pending[about], nil)
	}
	s.flush()
}

func (s *session) flush() {
	for ; len(s.held) > 0 && s.credit > 0; s.credit-- {
		_ = s.conn.Send(s.held[0]) // The callers see the connection end.
		s.held[0], s.held = nil, s.held[1:]
	}
}

// forget is for outcomes, and for what will get no answer. Other replies must keep their place in line.
func (s *session) forget(about subject, r reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keep(about, slices.DeleteFunc(s.pending[about], func(other reply) bool { return other == r }))
}

// await gives up on a broker that is connected but silent, and closes the
// session: once an answer is missing, the later ones would go to the wrong callers.
func (s *session) await(ctx context.Context, r reply) (protocol.Message, error) {
	began := time.Now()
	for len(r) == 0 {
		left := time.Until(s.pace.deadline(began, s.patience))
		if left <= 0 {
			s.silent.Store(true)
			s.close()
		}
		select {
		case m := <-r:
			return m, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(min(left, time.Second)): // The deadline moves either way.
		case <-s.ended:
			if len(r) == 0 {
				return nil, s.whyEnded()
			}
		}
	}
	return <-r, nil
}

// A turnedAwayError ends a session with a broker that is cut off from its database,
// and so has acted on none of its requests.
type turnedAwayError struct {
	reason string
	at     time.Time
}

func (e *turnedAwayError) Error() string { return e.reason }

func turnedAway(err error) bool { return errors.As(err, new(*turnedAwayError)) }

func (s *session) whyEnded() error {
	if refusal := s.refusal.Load(); refusal != nil {
		return refusal
	}
	if s.astray.Load() {
		return fmt.Errorf("no broker answers clients at %s: that is a workers port; give the clients port, which is 9658 by default", s.conn.Address())
	}
	return errLost
}

// fellSilent says whether the session has ended for want of an answer, and not by a hang-up.
func (s *session) fellSilent() bool {
	return s.silent.Load() || errors.Is(s.conn.Err(), link.ErrSilent)
}

func (s *session) route(m protocol.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch m := m.(type) {
	case protocol.Ack:
		s.answer(subject{kind: aboutCommand}, m)
	case protocol.Accept:
		s.answer(subject{kind: aboutVerdict}, m)
	case protocol.Pong:
		s.pace.ponged()
	case protocol.Ended:
		s.askAgain(m)
	case protocol.Reject:
		if !strings.HasPrefix(m.Reason, protocol.NoDatabase) {
			_ = s.answer(subject{kind: aboutVerdict}, m) || s.answer(subject{kind: aboutCommand}, m)
		} else if s.refusal.CompareAndSwap(nil, &turnedAwayError{m.Reason, time.Now()}) {
			go s.conn.Close()
		}
	case protocol.Stats:
		s.answer(subject{kind: aboutStats}, m)
	case protocol.JobState:
		s.answer(subject{aboutState, m.ID}, m)
	case protocol.Located:
		s.answer(subject{aboutOutput, m.ID}, m)
	case protocol.Outcome:
		about := subject{aboutOutcome, m.ID}
		for _, r := range s.pending[about] {
			r <- m
		}
		s.keep(about, nil)
	}
}

// answer hands m to the first in line, and says whether there was one.
func (s *session) answer(about subject, m protocol.Message) bool {
	line := s.pending[about]
	if len(line) == 0 {
		return false
	}
	if about.kind == aboutVerdict {
		s.pace.gotVerdict()
	}
	if line[0] != nil {
		line[0] <- m
	} else {
		s.credit += stride
		s.flush()
	}
	s.keep(about, line[1:])
	return true
}

func (s *session) keep(about subject, line []reply) {
	if len(line) == 0 {
		delete(s.pending, about)
		delete(s.askedAgain, about)
	} else {
		s.pending[about] = line
	}
}
