package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A Term is one broker's time as the leader, and its [store.Store] meanwhile.
type Term struct {
	win
	db *DB

	ctx  context.Context // ends with the term, for a cause that wraps store.ErrDeposed
	end  context.CancelCauseFunc
	once sync.Once

	keeper     link // keep's, and then Close's
	kept       chan struct{}
	expires    atomic.Pointer[time.Time] // on this process's clock
	renewalErr atomic.Pointer[error]

	writing sync.Mutex
	writer  link
	serial  int64 // of the last write that was sent
	landed  int64 // of the last one that is known to have landed
}

func (db *DB) startTerm(w win) *Term {
	t := &Term{win: w, db: db, kept: make(chan struct{})}
	t.expires.Store(new(w.asked.Add(db.lease)))
	t.ctx, t.end = context.WithCancelCause(context.Background())
	t.keeper = link{db: db}
	t.writer = link{db: db, prepare: t.settle}
	go t.keep()
	return t
}

// Unbroken says whether the records are as this broker's last term left them, with
// every commit that it was sure of. What that term could not commit is then still true.
func (t *Term) Unbroken() bool { return t.unbroken }

// Deposed is closed once another broker may lead. The term is then over for
// good: close it, and call [DB.Lead] again.
func (t *Term) Deposed() <-chan struct{} { return t.ctx.Done() }

func (t *Term) depose(cause error) {
	t.once.Do(func() {
		t.end(cause)
		t.db.log.Warn().Err(t.db.named(cause)).Msg("deposed")
	})
}

// during runs f with a context that also ends with the term.
func (t *Term) during(ctx context.Context, f func(context.Context) error) error {
	if !t.Holds() {
		return t.db.named(context.Cause(t.ctx))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	err := f(ctx)
	if errors.Is(err, store.ErrDeposed) {
		t.depose(err)
	}
	if err != nil && t.ctx.Err() != nil {
		err = context.Cause(t.ctx)
	}
	return t.db.named(err)
}

// Load reads the records in one statement, on a connection of its own.
func (t *Term) Load(ctx context.Context, visit func(store.Record) error) error {
	var refusal error
	err := t.during(ctx, func(ctx context.Context) error {
		return t.db.with(ctx, func(conn *pgx.Conn) error {
			return scan(ctx, conn, func(r store.Record) error { refusal = visit(r); return refusal }, store.Damaged)
		})
	})
	if refusal != nil {
		return err
	}
	return marked(err)
}

// Commit applies the batch in one transaction and one round trip. A connection may have
// broken long ago while it was idle, so a failure on an old one is tried on a new one.
func (t *Term) Commit(ctx context.Context, batch []store.Record) error {
	t.writing.Lock()
	defer t.writing.Unlock()
	const slowestBytesPerSecond = 1 << 20
	c := columnsOf(batch)
	timeout := patience + time.Duration(c.bytes/slowestBytesPerSecond)*time.Second
	return marked(t.during(ctx, func(ctx context.Context) error {
		write := func(ctx context.Context, conn *pgx.Conn) error { return t.write(ctx, conn, c) }
		old := t.writer.conn != nil
		err := t.writer.do(ctx, timeout, write)
		if old && err != nil && ctx.Err() == nil && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, store.ErrDeposed) {
			err = t.writer.do(ctx, timeout, write)
		}
		return err
	}))
}

// The delete goes by row address so that its only plan is an index probe a key.
const commitSQL = `
WITH fence AS (
	UPDATE evalbroker_store SET serial = $2 WHERE epoch = $1 AND serial < $2 AND serial >= $3 RETURNING 1
), gone AS (
	DELETE FROM evalbroker_records WHERE EXISTS (SELECT FROM fence) AND ctid = ANY (ARRAY(
		SELECT (SELECT ctid FROM evalbroker_records r WHERE r.kind = d.kind AND r.key = d.key)
		FROM unnest($4::smallint[], $5::bigint[]) AS d (kind, key)))
), put AS (
	INSERT INTO evalbroker_records (kind, key, checksum, value)
	SELECT * FROM unnest($6::smallint[], $7::bigint[], $8::integer[], $9::bytea[]) WHERE EXISTS (SELECT FROM fence)
	ON CONFLICT (kind, key) DO UPDATE SET checksum = excluded.checksum, value = excluded.value
)
SELECT EXISTS (SELECT FROM fence)`

var errRolledBack = fmt.Errorf("%w: the database has lost commits that it had confirmed, as after a failover without synchronous replication", store.ErrDeposed)

const unreplicated = "unreplicated"

// noteUnreplicated marks a connection whose wait for a replica was cancelled, as by
// pg_cancel_backend. The server then gives a warning, and confirms the commit anyway.
func noteUnreplicated(conn *pgconn.PgConn, notice *pgconn.Notice) {
	if notice.Routine == "SyncRepWaitForLSN" {
		conn.CustomData()[unreplicated] = true
	}
}

func (t *Term) write(ctx context.Context, conn *pgx.Conn, c *columns) error {
	t.serial++
	var passed bool
	err := durable.query(commitSQL, t.epoch, t.serial, t.landed,
		c.goneKinds, c.goneKeys, c.kinds, c.keys, c.checksums, c.values).scan(ctx, conn, &passed)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("a commit got no answer, as when a synchronous replica is missing: %w", err)
	case err != nil:
		return err
	case conn.PgConn().CustomData()[unreplicated] != nil:
		return errUnreplicated
	case passed:
		t.landed = t.serial
		return nil
	}
	var epoch int64 // only for the message: the term is over either way
	if durable.query(`SELECT epoch FROM evalbroker_store`).scan(ctx, conn, &epoch) == nil && epoch <= t.epoch {
		return errRolledBack
	}
	return errLeaseLost
}

// settle starts each of the writer's connections. After the first, it ends the
// session that may still run an earlier commit, and raises the serial with an
// empty one. From then on the earlier commit has either landed or never will.
func (t *Term) settle(ctx context.Context, conn *pgx.Conn) error {
	if err := planCommits(ctx, conn); err != nil || t.serial == 0 {
		return err
	}
	err := local.query(evictSQL+` AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'evalbroker_store'::regclass)
		AND (SELECT epoch = $2 AND expires > clock_timestamp() FROM evalbroker_lease)`, time.Duration(0), t.epoch).exec(ctx, conn)
	if err != nil {
		return err
	}
	return t.write(ctx, conn, &columns{})
}

// Close ends the term and releases the lease, so that a standby leads at once.
// If the database cannot be reached, the lease is left to expire.
func (t *Term) Close() error {
	t.once.Do(func() { t.end(store.ErrDeposed) })
	<-t.kept
	t.writing.Lock()
	defer t.writing.Unlock()
	t.writer.drop()
	defer t.keeper.drop()
	if t.CutOff() != nil {
		return nil
	}
	if err := t.setLease(context.Background(), t.db.lease/2, 0); err != nil && !errors.Is(err, store.ErrDeposed) {
		t.db.log.Warn().Err(t.db.named(err)).Msg("cannot release the lease; it will expire")
	}
	return nil
}
