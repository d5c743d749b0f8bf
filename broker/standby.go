package broker

import (
	"context"
	"errors"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
)

func (b *Broker) openShared(ctx context.Context) (err error) {
	if b.shared, err = postgres.Open(ctx, b.cfg.Store.URL, b.cfg.Store.Lease, b.log); err != nil {
		return err
	}
	if replicated, err := b.shared.Replicated(ctx); err == nil && !replicated {
		b.log.Warn().Msg("PostgreSQL does not replicate commits synchronously: if it fails over or loses its disk, accepted jobs can be lost")
	}
	return nil
}

// takeTurns is a standby until it wins the lease, and a standby again once it loses that.
func (b *Broker) takeTurns(ctx context.Context) error {
	for {
		term, err := b.shared.Lead(ctx)
		if err == nil {
			err = b.lead(ctx, term)
		}
		if err == nil {
			b.log.Info().Msg("this broker leads")
			b.loop.Load().deposed = term.Deposed()
			err = b.serve(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case !errors.Is(err, store.ErrDeposed):
			return err
		}
		b.log.Warn().Msg("this broker no longer leads, and is a standby")
	}
}
