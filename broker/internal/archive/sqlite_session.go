package archive

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net/url"
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"
)

// A sqliteSession looks at its context only between statements. Those are short, and the driver
// would start a goroutine to watch it in each.
type sqliteSession struct {
	ctx context.Context
	db  interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (s sqliteSession) exec(query string, args ...any) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	_, err := s.db.ExecContext(context.Background(), query, args...)
	return err
}

func (s sqliteSession) each(query string, args, into []any, visit func() error) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	rows, err := s.db.QueryContext(context.Background(), query, args...)
	if err != nil {
		return asDamage(err)
	}
	defer rows.Close()
	for rows.Next() {
		err := rows.Scan(into...)
		if err == nil && visit != nil {
			err = visit()
		}
		if err != nil {
			return err
		}
	}
	return asDamage(rows.Err())
}

// insert takes rows in groups of a few sizes, so that the driver has each statement compiled already.
// OR ROLLBACK spares SQLite a journal for undoing one statement.
func (s sqliteSession) insert(table string, columns []string, values []any) error {
	columns, values = withoutNulls(columns, values)
	for _, rows := range []int{64, 8, 1} {
		size := rows * len(columns)
		if size == 0 || len(values) < size {
			continue
		}
		query := `INSERT OR ROLLBACK INTO ` + table + ` (` + strings.Join(columns, ",") + `) VALUES ` + repeated("("+repeated("?", len(columns))+")", rows)
		whole := len(values) / size * size
		for group := range slices.Chunk(values[:whole], size) {
			if err := s.exec(query, group...); err != nil {
				return err
			}
		}
		values = values[whole:]
	}
	return nil
}

// withoutNulls leaves out the columns that no row has a value for, since the driver binds each
// value in a call of its own. No column that may be left out has a default. It reuses values.
func withoutNulls(columns []string, values []any) (kept []string, rest []any) {
	used := make([]bool, len(columns))
	for row := range slices.Chunk(values, len(columns)) {
		for i, value := range row {
			used[i] = used[i] || value != nil
		}
	}
	for i, column := range columns {
		if used[i] {
			kept = append(kept, column)
		}
	}
	rest = values[:0]
	for row := range slices.Chunk(values, len(columns)) {
		for i, value := range row {
			if used[i] {
				rest = append(rest, value)
			}
		}
	}
	return kept, rest
}

// A connector opens connections to one file, and runs setup on each.
type connector struct{ name, setup string }

func connect(path, options string, connections int, setup string) *sql.DB {
	name := url.URL{Scheme: "file", Path: path, RawQuery: "_mutex=no&_stmt_cache_size=24&" + options}
	db := sql.OpenDB(connector{name.String(), setup})
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.Driver().Open(c.name) }

func (c connector) Driver() driver.Driver {
	return &sqlite3.SQLiteDriver{ConnectHook: func(conn *sqlite3.SQLiteConn) error {
		_, err := conn.Exec(`PRAGMA temp_store = MEMORY;`+c.setup, nil)
		return err
	}}
}
