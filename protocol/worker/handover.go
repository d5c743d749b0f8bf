package worker

import (
	"errors"
	"io/fs"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// A handover moves the outputs that only this worker holds to the broker's file store, one at
// a time. The broker names them to a worker that is drained, or that asks because it leaves.
type handover struct {
	queue    []string
	queued   map[string]bool // in the queue, or being uploaded
	uploaded chan upshot     // nil unless an upload is running
	warned   string          // the last failure, which is not logged twice in a row

	// The rest is for a worker that leaves.
	tried    map[string]error // how each output's upload ended
	asked    bool
	began    time.Time
	waited   time.Duration // with no upload running, since an output was last tried for the first time
	finished bool
}

// An upshot is how the upload of one output ended.
type upshot struct {
	sum string
	err error
}

// takeHandover queues the outputs that the broker lists.
func (s *session) takeHandover(m protocol.Handover) {
	h := &s.handover
	if h.queued == nil {
		h.queued, h.tried = map[string]bool{}, map[string]error{}
	}
	hopeless := 0
	for _, sum := range m.Sums {
		switch {
		case h.asked && h.tried[sum] != nil:
			hopeless++
		case !h.queued[sum]:
			h.queue, h.queued[sum] = append(h.queue, sum), true
		}
	}
	h.finished = h.finished || h.asked && hopeless == len(m.Sums)
	s.uploadNext()
}

func (s *session) uploadNext() {
	h := &s.handover
	if h.uploaded != nil || len(h.queue) == 0 || s.jobs.Err() != nil {
		return
	}
	sum, uploaded := h.queue[0], make(chan upshot, 1)
	h.queue, h.uploaded = h.queue[1:], uploaded
	go func() {
		uploaded <- upshot{sum, s.broker.withStore(s.jobs, func(store *transfer.Store) error {
			if _, err := store.Limit(); err != nil {
				return err
			}
			return s.files.cache.HandOver(s.jobs, sum, store)
		})}
	}()
}

func (s *session) takeUpshot(u upshot) {
	h := &s.handover
	h.uploaded = nil
	delete(h.queued, u.sum)
	if u.err != nil && !errors.Is(u.err, fs.ErrNotExist) && s.jobs.Err() == nil && u.err.Error() != h.warned {
		h.warned = u.err.Error()
		s.log.Warn().Str("output", protocol.SumPrefix+u.sum).Err(u.err).Msg("cannot hand an output over to the broker's file store")
	}
	_, repeated := h.tried[u.sum]
	if h.asked {
		h.tried[u.sum] = u.err
	}
	switch {
	case !errors.Is(u.err, transfer.ErrStoreAway):
	case h.asked: // The others would each take as long to fail.
		for _, sum := range h.queue {
			h.tried[sum] = u.err
		}
		h.queue = nil
		clear(h.queued)
	default: // A worker that stays has the time to try again.
		h.queue, h.queued[u.sum] = append(h.queue, u.sum), true
	}
	s.uploadNext()
	if h.asked && !repeated {
		h.waited = 0
		s.askForHandover()
	}
}

// hasHandedOver says whether a worker whose jobs are all recorded may go. The first call
// starts the asking, unless there is nothing to hand over or nobody to take it.
func (s *session) hasHandedOver() bool {
	h := &s.handover
	if !h.asked && !h.finished {
		_, refusal := s.broker.store.Load().Limit()
		h.finished = !s.welcomed || refusal != nil || s.files.cache.IsEmpty()
		h.asked, h.began = !h.finished, time.Now()
		s.askForHandover()
	}
	return h.finished
}

func (s *session) askForHandover() {
	if h := &s.handover; h.asked && !h.finished && h.uploaded == nil && s.welcomed {
		s.uplink.send(protocol.Handover{})
	}
}

// interruptHandover runs when the connection ends. A broker that goes just as the hand-over
// begins was stopped together with this worker, so it is not waited for.
func (s *session) interruptHandover() {
	h, terms := &s.handover, s.broker.terms.Load()
	switch {
	case !h.asked || h.finished || !s.welcomed:
	case time.Since(h.began) < terms.PingInterval:
		s.log.Warn().Msg("the broker has gone too; leaving, and the outputs that it has not taken stay in the work directory")
		h.finished = true
	default:
		s.log.Warn().Msgf("waiting up to %v for the broker, to hand outputs over", terms.Grace-h.waited)
	}
}

// followHandover runs at each tick. An upload may take any time while the broker is there.
func (s *session) followHandover() {
	h, terms := &s.handover, s.broker.terms.Load()
	if !h.asked || h.finished || h.uploaded != nil && s.welcomed {
		return
	}
	if h.waited += terms.PingInterval; h.waited > terms.Grace {
		s.log.Warn().Msgf("leaving with outputs that the broker did not take within %v", terms.Grace)
		h.finished = true
	}
	s.askForHandover()
}

// endHandover waits for an upload, which must not touch the work directory after Run.
func (s *session) endHandover() {
	s.killJobs()
	if s.handover.uploaded != nil {
		<-s.handover.uploaded
	}
}
