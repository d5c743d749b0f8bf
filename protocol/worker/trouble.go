package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// Trouble marks an error as a fault of the worker's surroundings, such as a device or a
// service that it needs and has lost. The job goes back to the broker at no cost in
// attempts. The worker takes no jobs for a while, and then until [Config.Check] passes.
func Trouble(err error) error {
	if err == nil {
		return nil
	}
	return troubleError{internalError{err}}
}

type troubleError struct{ error }

func (e troubleError) Unwrap() error { return e.error }

func isTrouble(err error) bool { return errors.As(err, new(troubleError)) }

// internalOrTrouble is for the errors of the worker's own work on files.
func internalOrTrouble(err error) error {
	if transfer.IsLocalFault(err) {
		return Trouble(err)
	}
	return Internal(err)
}

const (
	firstCheckPause   = 250 * time.Millisecond
	longestCheckPause = 15 * time.Second
	reasonBytes       = 1000
)

// A trouble is a fault in the surroundings that keeps the worker from taking jobs.
type trouble struct {
	reason  string        // empty while there is none
	pause   time.Duration // before the latest check; it grows until a job gets through
	checked chan error    // nil unless a check is due or running
}

// noteEnding starts a trouble if a job has met one. The checks keep its reason up to date.
func (s *session) noteEnding(err error) {
	switch {
	case s.trouble.reason != "":
	case isTrouble(err):
		s.suspend(err)
	default:
		s.trouble.pause = 0
	}
}

// suspend tells the broker to send no more jobs, and plans a check.
func (s *session) suspend(fault error) {
	if reason := cut(fault.Error(), reasonBytes); reason != s.trouble.reason {
		s.trouble.reason = reason
		s.log.Error().Str("reason", reason).Msg("taking no jobs until this fault of the worker's surroundings is gone")
		s.register()
	}
	s.trouble.pause = min(max(2*s.trouble.pause, firstCheckPause), longestCheckPause)
	s.trouble.checked = make(chan error, 1)
	go s.check(s.jobs, s.trouble.pause, s.trouble.checked)
}

// check runs on its own goroutine.
func (s *session) check(ctx context.Context, after time.Duration, checked chan<- error) {
	err := errors.New("the check ended its goroutine without returning")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the check panicked: %v", cause)
		}
		checked <- err
	}()
	pause(ctx, after)
	if ctx.Err() != nil {
		err = ctx.Err()
		return
	}
	if fault := s.files.checkDisk(); fault != nil || s.config.Check == nil {
		err = fault
		return
	}
	err = s.config.Check(ctx)
}

func (s *session) takeCheck(fault error) {
	s.trouble.checked = nil
	switch {
	case s.jobs.Err() != nil:
	case fault != nil:
		s.suspend(fault)
	case !s.stopping:
		s.trouble.reason = ""
		s.log.Info().Msg("taking jobs again")
		s.register()
	}
}

// endCheck waits for a check, which must not touch the work directory after Run.
func (s *session) endCheck() {
	s.killJobs()
	if s.trouble.checked != nil {
		s.takeCheck(<-s.trouble.checked)
	}
}
