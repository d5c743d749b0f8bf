package archive

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mattn/go-sqlite3"
	"golang.org/x/sys/unix"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// FileName is the name of the SQLite file in a store's directory.
const FileName = "history.db"

// readers is the most connections that read at once.
const readers = 4

// sqliteEngine is a file with a write-ahead log, in which readers and the writer never wait for each other.
type sqliteEngine struct {
	path            string
	writer, readers *sql.DB
}

// Open opens the archive in a store's directory, and makes it if it is missing. The caller
// must hold the store's lock.
func Open(dir string) (*Archive, error) { return openFile(filepath.Join(dir, FileName), "FULL") }

// OpenTemporary is [Open] for a directory that goes with the process, and syncs nothing.
func OpenTemporary(dir string) (*Archive, error) {
	return openFile(filepath.Join(dir, FileName), "OFF")
}

func openFile(path, synchronous string) (*Archive, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would let everyone read a new file. It gives its log the file's mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	e := &sqliteEngine{path: path}
	e.writer = connect(path, "_txlock=immediate&_auto_vacuum=incremental&_journal_mode=WAL&_cache_size=-8192&_synchronous="+synchronous, 1,
		`PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 2000`)
	e.readers = connect(path, "_query_only=true&_cache_size=-2048", readers, "")
	if err := e.write(context.Background(), func(s session) error { return s.exec(schemaSQL) }); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return &Archive{engine: e}, nil
}

func (e *sqliteEngine) read(ctx context.Context, f func(session) error) error {
	conn, err := e.readers.Conn(ctx)
	if err != nil {
		return e.named(err)
	}
	defer conn.Close()
	return e.named(f(sqliteSession{ctx, conn}))
}

func (e *sqliteEngine) write(ctx context.Context, f func(session) error) error {
	tx, err := e.writer.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return e.named(err)
	}
	if err := f(sqliteSession{ctx, tx}); err != nil {
		_ = tx.Rollback() // after some errors SQLite has done so already
		return e.named(err)
	}
	return e.named(tx.Commit())
}

// named says which file an error of SQLite's is about.
func (e *sqliteEngine) named(err error) error {
	cause, ours := errors.AsType[sqlite3.Error](err)
	switch {
	case !ours:
		return err
	case cause.Code == sqlite3.ErrCorrupt, cause.Code == sqlite3.ErrNotADB:
		return store.Damaged(fmt.Sprintf("%s: %v", FileName, err))
	}
	return fmt.Errorf("%s: %w", e.path, err)
}

// space is what an archive takes of its disk, in bytes.
type space struct {
	used, unused        int64 // of the file; SQLite fills its unused pages before it grows
	available, capacity int64 // of the disk
}

func (e *sqliteEngine) space(ctx context.Context) (sp space, err error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(e.path), &disk); err != nil {
		return sp, fmt.Errorf("%s: %w", e.path, err)
	}
	sp.available, sp.capacity = int64(disk.Bavail)*int64(disk.Bsize), int64(disk.Blocks)*int64(disk.Bsize) //nolint:unconvert // the types differ among systems
	err = e.writer.QueryRowContext(ctx, `SELECT (page_count - freelist_count) * page_size, freelist_count * page_size
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size`).Scan(&sp.used, &sp.unused)
	return sp, e.named(err)
}

func (e *sqliteEngine) shrink(ctx context.Context) error {
	return e.named(errors.Join(
		e.write(ctx, func(s session) error { return s.each(`PRAGMA incremental_vacuum(2048)`, nil, nil, nil) }),
		sqliteSession{ctx, e.writer}.exec(`PRAGMA wal_checkpoint(PASSIVE)`))) // only this shortens the file
}

func (e *sqliteEngine) close() error { return errors.Join(e.readers.Close(), e.writer.Close()) }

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
		return err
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
	return rows.Err()
}

// insert takes rows in groups of a few sizes, so that the driver has each statement compiled already.
// OR ROLLBACK spares SQLite a journal for undoing one statement.
func (s sqliteSession) insert(table string, columns []string, values []any) error {
	for _, rows := range []int{64, 8, 1} {
		size := rows * len(columns)
		if len(values) < size {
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

// A connector opens connections to one file, and runs setup on each.
type connector struct{ name, setup string }

func connect(path, options string, connections int, setup string) *sql.DB {
	name := url.URL{Scheme: "file", Path: path, RawQuery: "mode=rw&_mutex=no&_stmt_cache_size=24&" + options}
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
