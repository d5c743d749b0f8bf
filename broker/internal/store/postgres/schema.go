package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// format is raised by the broker that takes the lead, so a standby of a newer release disturbs no leader.
const format = 2

// createSQL goes as one message, which the server runs as one transaction with
// no further word from the client, so a frozen broker cannot keep the lock. The
// lease has a table of its own so that a long commit delays no renewal. The room left in
// each page of records lets a job's status change without a new index entry.
const createSQL = `
SET LOCAL lock_timeout = '30s';
SELECT pg_advisory_xact_lock(hashtext('evalbroker'));
CREATE TABLE IF NOT EXISTS evalbroker_store (
	one    boolean PRIMARY KEY DEFAULT true CHECK (one),
	format integer NOT NULL,
	epoch  bigint NOT NULL DEFAULT 0,
	serial bigint NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS evalbroker_lease (
	one     boolean PRIMARY KEY DEFAULT true CHECK (one),
	epoch   bigint NOT NULL DEFAULT 0,
	holder  text NOT NULL DEFAULT '',
	expires timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE TABLE IF NOT EXISTS evalbroker_records (
	key      bigint NOT NULL,
	checksum integer NOT NULL,
	kind     smallint NOT NULL,
	value    bytea NOT NULL,
	PRIMARY KEY (kind, key)
) WITH (vacuum_truncate = false, fillfactor = 65);
INSERT INTO evalbroker_store (format) VALUES (2) ON CONFLICT DO NOTHING;
INSERT INTO evalbroker_lease DEFAULT VALUES ON CONFLICT DO NOTHING`

var (
	errNoStore = errors.New("it holds no evalbroker store")
	errNewer   = errors.New("run a newer evalbroker")
)

// migrate makes the tables if they are missing, and refuses a newer format.
func migrate(ctx context.Context, conn *pgx.Conn) error {
	if err := checkFormat(ctx, conn); !errors.Is(err, errNoStore) {
		return err
	}
	if _, err := conn.Exec(ctx, durable.opening()+";"+createSQL+";"+endSQL); err != nil {
		return fmt.Errorf("creating the tables: %w", err)
	}
	return checkFormat(ctx, conn)
}

func checkFormat(ctx context.Context, conn *pgx.Conn) error {
	const undefinedTable = "42P01"
	var found int
	err := durable.query(`SELECT format FROM evalbroker_store`).scan(ctx, conn, &found)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == undefinedTable {
		return errNoStore // pgx has the statement described first, so no transaction has begun
	}
	if errors.Is(err, pgx.ErrNoRows) {
		return fmt.Errorf("%w: the table evalbroker_store is empty; restore a backup", store.ErrDamaged)
	}
	if found > format {
		return fmt.Errorf("the store has format %d, and this evalbroker reads format %d; %w", found, format, errNewer)
	}
	return err
}
