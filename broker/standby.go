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

// A standby takes turns at leading with the other brokers on its database.
type standby struct {
	*Broker
	refuser *refuser       // nil unless the last term ended with the database out of reach
	owed    []store.Record // what the last term could not commit
}

// takeTurns is a standby until it wins the lease, and a standby again once it loses that.
func (b *Broker) takeTurns(ctx context.Context) error {
	s := &standby{Broker: b}
	b.shared.CutOff = s.refuse
	defer s.refuse(nil)
	for ctx.Err() == nil {
		term, err := b.shared.Lead(ctx)
		if err == nil {
			s.refuse(nil)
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
	if err := s.lead(ctx, term); err != nil {
		return err
	}
	s.log.Info().Msg("this broker leads")
	l := s.loop.Load()
	l.closed = func() { s.refuse(term.CutOff()) }
	err := s.serve(ctx)
	if errors.Is(err, store.ErrDeposed) {
		l.inbox.run() // the last answers to reports
		s.owed = l.core.Abandon()
	}
	return err
}

// settle commits what the last term could not, unless another broker has led since. A
// ReCodEx worker sends its done only once, so that job would otherwise run again.
func (s *standby) settle(ctx context.Context, term *postgres.Term) error {
	if term.Unbroken() && len(s.owed) > 0 {
		if err := term.Commit(ctx, s.owed); err != nil {
			return fmt.Errorf("storing the last term's changes: %w", err)
		}
	}
	s.owed = nil
	return nil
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
