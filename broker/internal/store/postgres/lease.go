package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

const renewalsPerLease = 6

// polls returns the time of n of a standby's polls, which a long lease does not slow.
func (db *DB) polls(n int) time.Duration {
	return time.Duration(n) * min(db.lease/12, 250*time.Millisecond)
}

// takeSQL wins a lease that has expired or is of the epoch $3, and returns the new
// epoch and the fence as it was. The clock is part of the epoch so that none is given
// twice, even by a database that was restored or failed over.
const takeSQL = `
WITH won AS (
	UPDATE evalbroker_lease SET holder = $1, expires = clock_timestamp() + $2::interval,
		epoch = greatest(epoch + 1, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint)
	WHERE expires <= clock_timestamp() OR epoch = $3
	RETURNING epoch
), was AS (
	SELECT epoch, serial FROM evalbroker_store WHERE EXISTS (SELECT FROM won) FOR UPDATE
)
UPDATE evalbroker_store SET epoch = won.epoch, serial = 0, format = greatest(format, $4) FROM won, was RETURNING won.epoch, was.epoch, was.serial`

// evictSQL ends the sessions that have been writing to the fence or the lease
// for longer than $1. A client that stops between a statement and its COMMIT keeps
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

// lastEpoch is that of this broker's last term, or else of no term.
func (db *DB) lastEpoch() int64 {
	if db.last == nil {
		return -1
	}
	return db.last.epoch
}

func (db *DB) checkVacant(ctx context.Context, conn *pgx.Conn) error {
	var holder string
	var held bool
	err := durable.query(`SELECT holder, expires > clock_timestamp() AND epoch <> $1 FROM evalbroker_lease`, db.lastEpoch()).
		scan(ctx, conn, &holder, &held)
	if held {
		return inUseError(holder)
	}
	return err
}

// A win is a lease that was just taken.
type win struct {
	epoch    int64
	asked    time.Time
	unbroken bool // the records are as this broker's last term left them
}

// take wins the lease if it is vacant, moves the fence to the new epoch, and raises the store's format.
func (db *DB) take(ctx context.Context, conn *pgx.Conn) (w win, err error) {
	if err := db.checkVacant(ctx, conn); err != nil {
		return w, err
	}
	if err := checkFormat(ctx, conn); err != nil {
		return w, err
	}
	// Young sessions are spared, or standbys would end each other's attempts.
	err = local.query(evictSQL+` AND (SELECT expires <= clock_timestamp() FROM evalbroker_lease)`, db.polls(2)).exec(ctx, conn)
	if err != nil {
		return w, err
	}
	var epoch, serial int64
	w.asked = time.Now()
	// Taking the lease waits for no replica. While one is missing, as just after a restart,
	// each try would time out and still land, and no broker would know that it had won.
	err = local.query(takeSQL, db.holder, db.lease, db.lastEpoch(), format).scan(ctx, conn, &w.epoch, &epoch, &serial)
	if errors.Is(err, pgx.ErrNoRows) {
		err = inUseError("another host")
	}
	w.unbroken = epoch == db.lastEpoch() && serial >= db.last.landed
	return w, err
}

// Lead blocks until this broker holds the lease. Close the last term first. It outwaits
// a database that is down, and fails when ctx ends, when the store is damaged or has a
// newer format, and when the first answer of the database turns the URL down.
//
// Commit before the first Load, if only an empty batch. Until then the term, and the
// last commit of the one before, may be on no replica.
func (db *DB) Lead(ctx context.Context) (*Term, error) {
	l := &link{db: db, prepare: db.prepare}
	defer l.drop()
	var said string
	for down := !db.ready; ; {
		// After an outage the last leader goes first, since it may hold results that no
		// other broker has.
		yield := down && db.last == nil
		w, err := db.ask(ctx, l, yield)
		switch {
		case err == nil && !yield:
			db.last = db.startTerm(w)
			return db.last, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case unusable(err) || !db.ready && lasting(err):
			return nil, db.named(err)
		}
		down = err != nil && !errors.As(err, new(inUseError))
		pause := db.polls(6)
		if err != nil {
			said, pause = db.logWait(said, err), db.polls(1)
			db.tell(down, err)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// ask tries once for the lease. With yield, it only looks whether the lease is vacant.
func (db *DB) ask(ctx context.Context, l *link, yield bool) (w win, err error) {
	timeout := patience
	if db.ready {
		timeout = max(db.polls(12), time.Second)
	}
	var refusal error // is no reason to drop the connection
	err = l.do(ctx, timeout, func(ctx context.Context, conn *pgx.Conn) (err error) {
		if yield {
			err = db.checkVacant(ctx, conn)
		} else {
			w, err = db.take(ctx, conn)
		}
		if errors.As(err, new(inUseError)) {
			refusal, err = err, nil
		}
		return err
	})
	return w, cmp.Or(err, refusal)
}

// tell passes on why the last leader did not win again.
func (db *DB) tell(down bool, why error) {
	if db.last == nil {
		return
	}
	if !down {
		db.last, why = nil, nil
	}
	if db.CutOff != nil {
		db.CutOff(db.named(why))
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
func (t *Term) keep() {
	defer close(t.kept)
	lease := t.db.lease
	expiry := time.AfterFunc(time.Until(*t.expires.Load()), t.lapse)
	defer expiry.Stop()
	tick := time.NewTicker(lease / renewalsPerLease)
	defer tick.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-tick.C:
		}
		expires := time.Now().Add(lease)
		switch err := t.setLease(t.ctx, lease/2, lease); {
		case !t.Holds(): // an error that only a pause of this process caused is not kept
		case err == nil:
			t.renewalErr.Store(nil)
			t.expires.Store(&expires)
			expiry.Reset(time.Until(expires))
		case errors.Is(err, store.ErrDeposed):
			t.depose(err)
		default:
			if t.renewalErr.Swap(&err) == nil {
				t.db.log.Warn().Err(t.db.named(err)).Msg("cannot renew the lease; trying again")
			}
		}
	}
}

func (t *Term) lapse() {
	err := fmt.Errorf("%w: it could not renew its lease for %v (store.lease)", store.ErrDeposed, t.db.lease)
	if cause := t.renewalErr.Load(); cause != nil {
		err = fmt.Errorf("%w: %w", err, *cause)
	}
	t.depose(err)
}

// Holds says whether the term still lasts. It reads the clock, so it is false at
// once in a process that was stopped for longer than the lease.
func (t *Term) Holds() bool {
	if t.ctx.Err() == nil && time.Until(*t.expires.Load()) <= 0 {
		t.lapse()
	}
	return t.ctx.Err() == nil
}

// CutOff returns why the database could not be reached, if the lease lapsed for that.
func (t *Term) CutOff() error {
	if cause := t.renewalErr.Load(); cause != nil && errors.Is(context.Cause(t.ctx), *cause) {
		return t.db.named(*cause)
	}
	return nil
}

// setLease makes a lease that has not expired end after the given time. It waits for no disk and
// no replica, so a slow one deposes nobody. If a crash loses it, the fence still admits only one leader.
func (t *Term) setLease(ctx context.Context, timeout, left time.Duration) error {
	return t.keeper.do(ctx, timeout, func(ctx context.Context, conn *pgx.Conn) error {
		// An expired lease stays so, or a late renewal would undo a release.
		err := volatile.query(`UPDATE evalbroker_lease
			SET expires = CASE WHEN $2::interval > '0' THEN clock_timestamp() + $2::interval ELSE '-infinity' END
			WHERE epoch = $1 AND expires > clock_timestamp() RETURNING true`, t.epoch, left).scan(ctx, conn, new(bool))
		if errors.Is(err, pgx.ErrNoRows) {
			return errLeaseLost
		}
		return err
	})
}
