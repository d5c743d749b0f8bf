package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Behind a pooler in transaction mode, each transaction may get another server session, which
// other clients have used before. So every transaction states its own settings, and leaves none behind.

// A mode is the statement that makes a transaction's settings. Modes differ in what the commit waits for.
type mode string

const (
	// durable waits for the disk and for the replicas that the URL, the role or the server name.
	// Setting a value to NULL gives the configured one, whatever this session has SET.
	durable mode = settingsSQL + `coalesce(nullif(set_config('synchronous_commit', NULL, true), 'off'), 'on'), true)`
	// local waits for the disk, but for no replica.
	local mode = settingsSQL + `'local', true)`
	// volatile waits for nothing, so a crash of the server may lose it.
	volatile mode = settingsSQL + `'off', true)`
)

const (
	beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED`
	endSQL   = `COMMIT`
)

// settingsSQL sets what the statements rely on, whatever the server's defaults, and a mode
// completes it. [noteUnreplicated] needs warnings to arrive. transaction_timeout came with
// PostgreSQL 17. A plan made while the table is small must still use the index when it is large.
const settingsSQL = `SELECT
set_config('client_min_messages', 'warning', true),
set_config('lock_timeout', '500ms', true),
set_config('statement_timeout', '0', true),
set_config('idle_in_transaction_session_timeout', '0', true),
CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL THEN set_config('transaction_timeout', '0', true) END,
set_config('plan_cache_mode', 'force_generic_plan', true),
set_config('enable_seqscan', 'off', true),
set_config('jit', 'off', true),
set_config('synchronous_commit', `

// A statement is SQL with its arguments.
type statement struct {
	mode mode
	sql  string
	args []any
}

func (m mode) query(sql string, args ...any) statement { return statement{m, sql, args} }

// opening is the start of a transaction, for one that has more than one statement.
func (m mode) opening() string { return beginSQL + ";" + string(m) }

// run sends the statement as a transaction of its own, in one round trip, and returns once that
// has committed. If the connection is in a transaction already, the statement joins it.
// After an error of the server's, the connection must be dropped.
func (s statement) run(ctx context.Context, conn *pgx.Conn, read func(pgx.Rows) error) error {
	const idle = 'I'
	alone := conn.PgConn().TxStatus() == idle
	var batch pgx.Batch
	if alone {
		batch.Queue(beginSQL)
		batch.Queue(string(s.mode))
	}
	batch.Queue(s.sql, s.args...).Query(read)
	if alone {
		batch.Queue(endSQL)
	}
	return conn.SendBatch(ctx, &batch).Close()
}

func (s statement) exec(ctx context.Context, conn *pgx.Conn) error {
	return s.run(ctx, conn, func(pgx.Rows) error { return nil })
}

// scan reads the statement's one row, or returns [pgx.ErrNoRows].
func (s statement) scan(ctx context.Context, conn *pgx.Conn, into ...any) error {
	found := false
	err := s.run(ctx, conn, func(rows pgx.Rows) error {
		if found = rows.Next(); !found {
			return nil
		}
		return rows.Scan(into...)
	})
	if err == nil && !found {
		return pgx.ErrNoRows
	}
	return err
}

// planCommits has the server keep the plans of a commit, which saves time and changes nothing
// else. It does so only if the session is this connection's own: a pooler greets a client
// with a made-up process ID.
func planCommits(ctx context.Context, conn *pgx.Conn) error {
	var pid uint32
	err := durable.query(`SELECT pg_backend_pid()`).scan(ctx, conn, &pid)
	if err != nil || pid != conn.PgConn().PID() {
		return err
	}
	for _, sql := range []string{beginSQL, string(durable), commitSQL, endSQL} {
		if _, err := conn.Prepare(ctx, sql, sql); err != nil {
			return err
		}
	}
	return nil
}
