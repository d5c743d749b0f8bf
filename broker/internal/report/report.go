// Package report delivers reports over HTTP, to the frontend and to callbacks. It retries
// each until it is delivered or parked. It keeps nothing on disk, and knows nothing
// of jobs but their IDs.
package report

import (
	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

// A Report is a job's outcome, or with no JobID an error for the administrator.
type Report struct {
	Seq     uint64
	JobID   string
	OK      bool
	Message string
}

// A Result says that a report was delivered, or that it was parked and why.
type Result struct {
	Seq    uint64
	Parked bool
	Reason string
}

// A Listener is told what becomes of reports, from several goroutines.
type Listener struct {
	Log    zerolog.Logger
	Done   func(Result)                    // once for each report that is delivered or parked
	Failed func(seq uint64, reason string) // for each try after which its report is tried again
}

// A Sender delivers reports to the frontend. It is safe for concurrent use.
type Sender struct {
	*courier
	frontend *frontend
}

// New starts a Sender for a notifier that has an address.
func New(cfg config.Notifier, l Listener) *Sender { return start(cfg, l, standardPolicy) }

func start(cfg config.Notifier, l Listener, p policy) *Sender {
	f := newFrontend(cfg)
	return &Sender{startCourier("frontend", f.post, cfg.Concurrency, l, p), f}
}

// Probe finds out whether the frontend is up, which is any answer below 500 to a
// GET of its address. It calls answer from another goroutine, unless Close comes first.
func (s *Sender) Probe(answer func(up bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing.Err() != nil {
		return
	}
	s.running.Go(func() {
		if up := s.frontend.probe(s.closing); s.closing.Err() == nil {
			answer(up)
		}
	})
}

// Close starts no further request, and gives those in flight a moment to end.
// The listener is told nothing after it returns.
func (s *Sender) Close() {
	s.close()
	s.frontend.poster.CloseIdleConnections()
}
