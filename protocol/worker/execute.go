package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

const cancelledMessage = "cancelled"

// An ending is what an attempt's goroutine hands back to the session.
type ending struct {
	attempt *attempt
	result  string
	output  protocol.Output
	err     error
	unkept  error // why a failed job's output could not be kept
	cut     bool
	usage   protocol.Usage
	log     protocol.Log
}

func (s *session) newJob(ctx context.Context, run protocol.Run) *Job {
	setting := run.Setting
	job := &Job{
		ID: cmp.Or(setting.Original, run.ID), Payload: run.Payload, Units: run.Units, ResultBytes: s.broker.terms.Load().ResultBytes,
		Brokers: s.broker.clientsAt(s.config.Brokers),
		Number:  setting.Number, Index: setting.Index, Row: setting.Row, Endings: setting.Endings,
		Limits: setting.Limits, KillGrace: setting.KillGrace,
		runID: run.ID, ctx: ctx, broker: s.broker, limiter: rate.NewLimiter(jobRate, jobBurst),
		log: attemptLog{uploader: s.logs, attempt: protocol.Attempt{Token: run.Token, ID: run.ID}, started: time.Now()},
	}
	base, scratch := filepath.Join(s.files.scratch.dir.jobs, strings.ToLower(rand.Text()[:12])), s.files.scratch
	job.files = jobFiles{
		work:     folder{path: base + "-work", scratch: scratch},
		inputs:   folder{path: base + "-inputs", scratch: scratch},
		output:   folder{path: base + "-output", scratch: scratch},
		hasFiles: len(setting.Files) > 0,
	}
	return job
}

// execute takes an attempt from its inputs to its output, on its own goroutine.
func (s *session) execute(ctx context.Context, a *attempt, run protocol.Run) {
	job := s.newJob(ctx, run)
	job.Reservation = a.reservation
	end := ending{attempt: a, err: Internal(errors.New("the handler ended its goroutine without returning"))}
	defer func() {
		if cause := recover(); cause != nil {
			s.log.Error().Str("job", run.ID).Str("stack", string(debug.Stack())).Msgf("the handler panicked: %v", cause)
			end.err = Internal(fmt.Errorf("the handler panicked: %v", cause))
		}
		end.log, end.cut = job.log.close(), job.cut.Load()
		if usage := job.usage.Load(); usage != nil {
			end.usage = *usage
		}
		s.clearUp(job, &end)
		if ctx.Err() != nil && end.err != nil {
			end.err = Internal(errors.New(cancelledMessage))
		}
		s.ended <- end
	}()
	if !a.awaitUnits(ctx) {
		return
	}
	if err := s.files.supply(ctx, job, run); err != nil {
		end.err = err
		return
	}
	end.result, end.err = s.handler(ctx, job)
	switch {
	case run.Token == 0:
	case end.err == nil:
		end.output, end.err = s.files.keepOutput(ctx, job, run.Copies)
	case run.Setting.KeepOutput && !isTrouble(end.err):
		// This goes on after a cancel or a timeout, and a failure of it leaves the job's own status.
		end.output, end.unkept = s.files.keepOutput(s.jobs, job, 1)
	}
}

// clearUp removes a job's folders. It gives the job back if a cleaner or a full disk may
// have spoilt the attempt.
func (s *session) clearUp(job *Job, end *ending) {
	for _, loan := range job.files.loans {
		loan.Return()
	}
	if !slices.ContainsFunc(job.files.folders(), (*folder).exists) {
		return
	}
	lostFiles, lostEmptyFolders := s.files.scratch.release(job.files.folders()...)
	s.removeFolders(job)
	var fault error
	switch {
	case isTrouble(end.err):
	case lostFiles || lostEmptyFolders && end.err != nil:
		fault = fmt.Errorf("something cleaned %s while the job ran", s.files.scratch.dir.jobs)
	case end.err != nil:
		// The job's own files are gone by now, so it is not what fills the disk.
		fault = s.files.scratch.check()
	}
	if fault == nil {
		return
	}
	if end.output.Sum != "" {
		s.files.abandon(end.output)
	}
	if end.err != nil {
		fault = fmt.Errorf("%w; the job ended with: %w", fault, end.err)
	}
	end.result, end.cut, end.output, end.err = "", false, protocol.Output{}, Trouble(fault)
}

func (s *session) removeFolders(job *Job) {
	for _, f := range job.files.folders() {
		if !f.exists() || job.files.reusable.Load() && s.files.scratch.keep(f) {
			continue
		}
		if err := transfer.RemoveAll(f.path); err != nil {
			s.log.Warn().Str("job", job.runID).Err(err).Msg("cannot remove a job's folder")
		}
	}
}

// done returns the message that reports an ending, and the steps that go before it.
func (e ending) done(limit int64) (done protocol.Done, steps []string) {
	done = protocol.Done{ID: e.attempt.ID, Token: e.attempt.Token, Status: protocol.StatusOK, Output: e.output}
	steps = []string{stepFinished}
	if e.err != nil {
		message := e.err.Error()
		if e.unkept != nil {
			message += "; its output was not kept: " + e.unkept.Error()
		}
		done.Status, done.Message, steps = protocol.StatusFailed, cut(message, limit), []string{stepFailed, stepFinished}
	}
	if errors.As(e.err, new(internalError)) {
		done.Status, steps = protocol.StatusInternalError, []string{stepAborted}
	}
	if done.Token != 0 {
		done.Result, done.Returned = cut(e.result, limit), isTrouble(e.err)
		done.Cut, done.Usage, done.Log = e.cut || len(done.Result) < len(e.result), e.usage, e.log
		if e.err == nil && done.Cut {
			done.Message = fmt.Sprintf("the result was cut to the broker's limits.result_bytes, %d", limit)
		}
	}
	return done, steps
}

// cut shortens text to limit bytes, and leaves no half of a character.
func cut(text string, limit int64) string {
	if int64(len(text)) <= limit {
		return text
	}
	for end := limit; end >= 0 && end > limit-utf8.UTFMax; end-- {
		if utf8.RuneStart(text[end]) {
			return text[:end]
		}
	}
	return text[:limit]
}
