package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
)

// settleRetry is the pause after a term's first commit has failed.
const settleRetry = 250 * time.Millisecond

// A standby takes turns at leading with the other brokers on its database.
type standby struct {
	*Broker
	refuser *refuser       // nil unless this broker led last, and cannot commit
	owed    []store.Record // what the last term could not commit
}

// takeTurns is a standby until it wins the lease, and a standby again once it loses that.
func (b *Broker) takeTurns(ctx context.Context) error {
	s := &standby{Broker: b}
	b.shared.CutOff = func(cause error) {
		s.refuse(cause)
		if cause == nil {
			s.forfeit("another broker leads")
		}
	}
	defer s.refuse(nil)
	defer s.forfeit("this broker is stopping")
	for ctx.Err() == nil {
		term, err := b.shared.Lead(ctx)
		if err == nil {
			err = s.hold(ctx, term)
		}
		switch {
		case err == nil, ctx.Err() != nil && errors.Is(err, ctx.Err()):
		case errors.Is(err, store.ErrDeposed):
			b.log.Warn().Msg("this broker no longer leads, and is a standby")
		case passing(err):
			b.log.Error().Err(err).Msg("this broker cannot lead now, and is a standby")
			select { // the others go first
			case <-time.After(b.cfg.Store.Lease):
			case <-ctx.Done():
			}
		default:
			return err
		}
	}
	return nil
}

// passing says whether a later term may start where this one could not. A port may
// be held by a frozen leader on the same host, and an address may move here.
func passing(err error) bool {
	return postgres.Passing(err) || slices.ContainsFunc(
		[]error{syscall.EADDRINUSE, syscall.EADDRNOTAVAIL, syscall.EMFILE, syscall.ENFILE},
		func(cause error) bool { return errors.Is(err, cause) })
}

// hold leads for one term, and closes it.
func (s *standby) hold(ctx context.Context, term *postgres.Term) error {
	if err := s.settle(ctx, term); err != nil {
		return errors.Join(err, term.Close())
	}
	s.refuse(nil)
	if err := s.lead(ctx, term); err != nil {
		return err
	}
	s.log.Info().Msg("this broker leads")
	l := s.loop.Load()
	l.closed = func() { s.refuse(term.CutOff()) }
	err := s.serve(ctx)
	l.inbox.run() // the last answers to reports
	s.owed = l.core.Abandon()
	return err
}

// settle makes a term's first commit, however long a replica keeps it waiting. That holds
// what the last term could not commit, unless another broker has led since. A ReCodEx
// worker sends its done only once, so that job would otherwise run again.
func (s *standby) settle(ctx context.Context, term *postgres.Term) error {
	if !term.Unbroken() {
		s.forfeit("another broker has led since, or the database has lost commits")
	}
	for {
		err := term.Commit(ctx, s.owed)
		switch {
		case err == nil:
			s.owed = nil
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, store.ErrDeposed) || !postgres.Passing(err):
			return fmt.Errorf("the term's first commit: %w", err)
		}
		s.refuse(err)
		select {
		case <-time.After(settleRetry):
		case <-ctx.Done():
		}
	}
}

// forfeit gives up what the last term could not commit.
func (s *standby) forfeit(why string) {
	if len(s.owed) > 0 {
		s.log.Warn().Int("records", len(s.owed)).Str("reason", why).Msg("the last changes as the leader are not stored; a job that ended then may run again, and one that was rejected may run")
	}
	s.owed = nil
}

// refuse makes the clients' port reject jobs for a cause, or with nil closes it.
func (s *standby) refuse(cause error) {
	var err error
	switch {
	case s.refuser == nil && cause != nil:
		s.refuser, err = startRefuser(s.Broker, cause)
	case s.refuser == nil:
	case cause != nil:
		s.refuser.blame(cause)
	default:
		err, s.refuser = s.refuser.close(), nil
	}
	if err != nil {
		s.log.Error().Err(err).Msg("cannot tell clients that the database is out of reach")
	}
}
