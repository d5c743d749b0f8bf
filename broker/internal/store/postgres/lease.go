package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// How often things happen within one lease.
const (
	pollsPerLease    = 12
	renewalsPerLease = 6
)

// The clock is part of the epoch so that none is given twice, even by a
// database that was restored or failed over.
const takeSQL = `
WITH won AS (
	UPDATE evalbroker_lease SET holder = $1, expires = clock_timestamp() + $2::interval,
		epoch = greatest(epoch + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)
	WHERE expires <= clock_timestamp()
	RETURNING epoch
)
UPDATE evalbroker_store SET epoch = won.epoch, serial = 0 FROM won RETURNING won.epoch`

// evictSQL ends the sessions that have been writing to the fence or the lease
// for longer than $1. A client that stops between a statement and its Sync keeps
// its row locks, and no timeout of the server's applies to it.
const evictSQL = `
SELECT pg_terminate_backend(pid) FROM pg_stat_activity
WHERE pid <> pg_backend_pid() AND xact_start <= clock_timestamp() - $1::interval
AND pid IN (
	SELECT pid FROM pg_locks
	WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
	AND relation IN ('evalbroker_store'::regclass, 'evalbroker_lease'::regclass)
	AND mode IN ('RowShareLock', 'RowExclusiveLock')
)`

// An inUseError names the holder of a lease that has not expired.
type inUseError string

func (e inUseError) Error() string {
	return fmt.Sprintf("in use by the broker on %s; stop every broker on this database first", string(e))
}

func checkVacant(ctx context.Context, conn *pgx.Conn) error {
	var holder string
	var held bool
	err := conn.QueryRow(ctx, `SELECT holder, expires > clock_timestamp() FROM evalbroker_lease`).Scan(&holder, &held)
	if held {
		return inUseError(holder)
	}
	return err
}

// take wins the lease if it has expired, and moves the fence to the new epoch.
func (db *DB) take(ctx context.Context, conn *pgx.Conn) (epoch int64, err error) {
	if err := checkVacant(ctx, conn); err != nil {
		return 0, err
	}
	if err := checkFormat(ctx, conn); err != nil {
		return 0, err
	}
	// Young sessions are spared, or standbys would end each other's attempts.
	_, err = conn.Exec(ctx, evictSQL+` AND (SELECT expires <= clock_timestamp() FROM evalbroker_lease)`, db.lease/renewalsPerLease)
	if err != nil {
		return 0, err
	}
	err = conn.QueryRow(ctx, takeSQL, db.holder, db.lease).Scan(&epoch)
	if errors.Is(err, pgx.ErrNoRows) {
		err = inUseError("another host")
	}
	return epoch, err
}

// Lead blocks until this broker holds the lease. It outwaits a database that is
// down, and fails only when ctx ends or the store has moved to a newer format.
func (db *DB) Lead(ctx context.Context) (*Term, error) {
	l := &link{db: db}
	defer l.drop()
	var said string
	for {
		var term *Term
		var refusal error
		err := l.do(ctx, max(db.lease, time.Second), func(ctx context.Context, conn *pgx.Conn) error {
			asked := time.Now()
			epoch, err := db.take(ctx, conn)
			if errors.As(err, new(inUseError)) {
				refusal = err
				return nil
			}
			if err == nil {
				term = db.startTerm(epoch, asked)
			}
			return err
		})
		switch {
		case term != nil:
			return term, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, errNewer):
			return nil, db.named(err)
		}
		said = db.logWait(said, errors.Join(err, refusal))
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(db.lease / pollsPerLease):
		}
	}
}

// logWait says why a standby waits, when the reason has changed, and returns it.
func (db *DB) logWait(said string, reason error) string {
	if reason.Error() == said {
		return said
	}
	if leader, ok := errors.AsType[inUseError](reason); ok {
		db.log.Info().Str("leader", string(leader)).Msg("standing by")
	} else {
		db.log.Warn().Err(db.named(reason)).Msg("cannot ask for the lead; trying again")
	}
	return reason.Error()
}

var errLeaseLost = fmt.Errorf("%w: its lease has expired or gone to another", store.ErrDeposed)

// keep renews the lease until the term ends. Each lease is counted from before
// it was asked for, so it ends here no later than on the database's clock.
func (t *Term) keep(asked time.Time) {
	defer close(t.kept)
	lease := t.db.lease
	expiry := time.AfterFunc(lease-time.Since(asked), func() {
		err := fmt.Errorf("%w: it could not renew its lease for %v (store.lease)", store.ErrDeposed, lease)
		if cause := t.renewalErr.Load(); cause != nil {
			err = fmt.Errorf("%w: %w", err, *cause)
		}
		t.depose(err)
	})
	defer expiry.Stop()
	tick := time.NewTicker(lease / renewalsPerLease)
	defer tick.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-tick.C:
		}
		asked := time.Now()
		switch err := t.setLease(t.ctx, lease/2, lease); {
		case err == nil:
			t.renewalErr.Store(nil)
			expiry.Reset(lease - time.Since(asked))
		case errors.Is(err, store.ErrDeposed):
			t.depose(err)
		case t.ctx.Err() == nil:
			if t.renewalErr.Swap(&err) == nil {
				t.db.log.Warn().Err(t.db.named(err)).Msg("cannot renew the lease; trying again")
			}
		}
	}
}

// setLease makes a lease that has not expired end after the given time.
func (t *Term) setLease(ctx context.Context, timeout, left time.Duration) error {
	return t.keeper.do(ctx, timeout, func(ctx context.Context, conn *pgx.Conn) error {
		// An expired lease stays so, or a late renewal would undo a release.
		tag, err := conn.Exec(ctx, `UPDATE evalbroker_lease
			SET expires = CASE WHEN $2::interval > '0' THEN clock_timestamp() + $2::interval ELSE '-infinity' END
			WHERE epoch = $1 AND expires > clock_timestamp()`, t.epoch, left)
		if err == nil && tag.RowsAffected() == 0 {
			return errLeaseLost
		}
		return err
	})
}

// A renewal waits for no disk and no standby server, so a slow one deposes
// nobody. If a crash loses it, the fence still admits only one leader.
func prepareKeeper(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SET synchronous_commit = off`)
	return err
}
