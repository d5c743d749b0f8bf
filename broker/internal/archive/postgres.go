package archive

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
)

// statementLimit bounds the wait for a server that has gone silent.
const statementLimit = time.Minute

// plansSQL has each query planned for its own values, and read in the order of an index.
const plansSQL = `SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_sort = off;
	SET LOCAL enable_bitmapscan = off; SET LOCAL max_parallel_workers_per_gather = 0`

// postgresEngine is tables beside the store's. Each write first takes the row of evalbroker_history,
// and only if no later leader has written. A deposed leader's write thus comes before all of the
// next one's, where it can do no harm, or not at all.
type postgresEngine struct {
	writer, readers *postgres.Pool
	tables          once
	alone           bool // its last write ended well, so no earlier session holds the row
}

// OpenPostgres returns the archive for a leader's term. It reaches the database at its first use.
func OpenPostgres(term *postgres.Term) *Archive {
	return &Archive{engine: &postgresEngine{writer: term.Pool(1), readers: term.Pool(readers)}}
}

func (e *postgresEngine) prepare(ctx context.Context) error {
	return e.tables.do(ctx, func() error {
		return e.writer.Transact(ctx, "", func(ctx context.Context, conn *pgx.Conn) error {
			s := postgresSession{ctx, conn}
			if found, err := s.hasTables(); found || err != nil {
				return err
			}
			return s.exec(`SELECT pg_advisory_xact_lock(hashtext('evalbroker history'));` + postgresTypes.Replace(schemaSQL))
		})
	})
}

func (s postgresSession) hasTables() (found bool, err error) {
	err = s.each(`SELECT to_regclass('evalbroker_history') IS NOT NULL`, nil, []any{&found}, nil)
	return found, err
}

func inPostgres(f func(session) error) func(context.Context, *pgx.Conn) error {
	return func(ctx context.Context, conn *pgx.Conn) error { return f(postgresSession{ctx, conn}) }
}

func (e *postgresEngine) read(ctx context.Context, f func(session) error) error {
	if err := e.prepare(ctx); err != nil {
		return err
	}
	return e.readers.Snapshot(ctx, plansSQL, inPostgres(f))
}

func (e *postgresEngine) snapshot(ctx context.Context, f func(session) error) error {
	return e.readers.Snapshot(ctx, plansSQL, func(ctx context.Context, conn *pgx.Conn) error {
		s := postgresSession{ctx, conn}
		if found, err := s.hasTables(); !found {
			return err
		}
		return f(s)
	})
}

// evictSQL ends the sessions in which a frozen leader, or a write that timed out, still holds the row.
const evictSQL = `SELECT pg_terminate_backend(pid) FROM pg_locks
	WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
	AND relation = 'evalbroker_history'::regclass AND mode = 'RowExclusiveLock' AND pid <> pg_backend_pid()
	AND (SELECT epoch = ? AND expires > clock_timestamp() FROM evalbroker_lease)`

var errLaterLeader = fmt.Errorf("%w: a later leader has written to the history", store.ErrDeposed)

func (e *postgresEngine) write(ctx context.Context, f func(session) error) error {
	if err := e.prepare(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	commitLimit := time.AfterFunc(time.Duration(1<<62), cancel)
	defer commitLimit.Stop()
	err := e.writer.Transact(ctx, plansSQL, inPostgres(func(s session) error {
		defer commitLimit.Reset(statementLimit)
		if err := e.fence(s); err != nil {
			return err
		}
		return f(s)
	}))
	e.alone = err == nil
	return err
}

func (e *postgresEngine) fence(s session) error {
	epoch := e.writer.Epoch()
	if epoch == 0 {
		return s.exec(`UPDATE evalbroker_history SET one = one`)
	}
	if !e.alone {
		if err := s.exec(evictSQL, epoch); err != nil {
			return err
		}
	}
	passed := false
	err := s.each(`UPDATE evalbroker_history SET epoch = ? WHERE epoch <= ? RETURNING true`, []any{epoch, epoch}, []any{&passed}, nil)
	if err == nil && !passed {
		return errLaterLeader
	}
	return err
}

func (*postgresEngine) space(context.Context) (space, error) { return space{}, nil }

func (*postgresEngine) shrink(context.Context) error { return errors.ErrUnsupported }

func (e *postgresEngine) close() error {
	e.writer.Close()
	e.readers.Close()
	return nil
}

var (
	postgresTypes = strings.NewReplacer("INTEGER", "bigint", "BLOB", "bytea", "WITHOUT ROWID", "", "/*", "", "*/", "")
	indexHints    = regexp.MustCompile(`INDEXED BY \w+|NOT INDEXED`)
)

// translate rewrites a statement for PostgreSQL. Users' text is never part of one.
func translate(sql string) string {
	if strings.Contains(sql, "INDEXED") {
		sql = indexHints.ReplaceAllString(sql, "")
	}
	var numbered []byte
	for i, part := range strings.Split(postgresTypes.Replace(sql), "?") {
		if i > 0 {
			numbered = strconv.AppendInt(append(numbered, '$'), int64(i), 10)
		}
		numbered = append(numbered, part...)
	}
	return string(numbered)
}

type postgresSession struct {
	ctx  context.Context
	conn *pgx.Conn
}

func (s postgresSession) exec(sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(s.ctx, statementLimit)
	defer cancel()
	_, err := s.conn.Exec(ctx, translate(sql), args...)
	return err
}

func (s postgresSession) each(sql string, args, into []any, visit func() error) error {
	ctx, cancel := context.WithTimeout(s.ctx, statementLimit)
	defer cancel()
	if visit == nil {
		visit = func() error { return nil }
	}
	rows, _ := s.conn.Query(ctx, translate(sql), args...) // the rows give its error
	_, err := pgx.ForEachRow(rows, into, visit)
	return err
}

func (s postgresSession) insert(table string, columns []string, values []any) error {
	if len(values) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, statementLimit)
	defer cancel()
	_, err := s.conn.CopyFrom(ctx, pgx.Identifier{table}, columns, pgx.CopyFromRows(slices.Collect(slices.Chunk(values, len(columns)))))
	return err
}
