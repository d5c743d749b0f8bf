package archive

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	tables          once
}

// The ways to write a file.
const (
	lasting  = "_journal_mode=WAL&_synchronous=FULL"
	passing  = "_journal_mode=WAL&_synchronous=OFF"
	drafting = "_journal_mode=DELETE&_synchronous=FULL" // one long transaction, which a log would write twice
)

// Open opens the archive in a store's directory, whose lock the caller holds. It refuses a file
// that is not an archive. What a full disk keeps it from making is made at a later use.
func Open(dir string) (*Archive, error) { return openFile(filepath.Join(dir, FileName), lasting) }

// OpenTemporary is [Open] for a directory that goes with the process, and syncs nothing.
func OpenTemporary(dir string) (*Archive, error) {
	return openFile(filepath.Join(dir, FileName), passing)
}

func openFile(path, writing string) (*Archive, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	e := &sqliteEngine{path: path}
	e.writer = connect(path, "mode=rw&_txlock=immediate&_cache_size=-8192&_auto_vacuum=incremental&"+writing, 1,
		`PRAGMA journal_size_limit = 16777216; PRAGMA wal_autocheckpoint = 2000`)
	e.readers = connect(path, "mode=rw&_query_only=true&_cache_size=-2048", readers, "")
	err = e.prepare(context.Background())
	if errors.Is(err, store.ErrDamaged) || errors.Is(err, fs.ErrPermission) {
		return nil, errors.Join(err, e.close())
	}
	return &Archive{engine: e}, nil
}

// openReadOnly returns nil if there is no such file.
func openReadOnly(path string) (*Archive, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	options := "mode=ro"
	if _, err := os.Stat(path + "-wal"); errors.Is(err, fs.ErrNotExist) {
		options += "&immutable=1" // SQLite then makes no log
	}
	db := connect(path, options, 1, "")
	return &Archive{engine: &sqliteEngine{path: path, writer: db, readers: db}}, nil
}

func (e *sqliteEngine) prepare(ctx context.Context) error {
	return e.tables.do(ctx, func() error {
		// SQLite would let everyone read a new file. It gives its log the file's mode.
		file, err := os.OpenFile(e.path, os.O_CREATE|os.O_EXCL, 0o600)
		switch {
		case err == nil:
			err = errors.Join(file.Close(), syncDirectory(filepath.Dir(e.path)))
		case errors.Is(err, fs.ErrExist):
			err = os.NewSyscallError("access "+e.path, unix.Access(e.path, unix.R_OK|unix.W_OK))
		}
		if err != nil {
			return err
		}
		return e.transact(ctx, e.writer, func(s session) error { return s.exec(schemaSQL) })
	})
}

func (e *sqliteEngine) read(ctx context.Context, f func(session) error) error {
	if err := e.prepare(ctx); err != nil {
		return err
	}
	return e.transact(ctx, e.readers, f)
}

func (e *sqliteEngine) snapshot(ctx context.Context, f func(session) error) error {
	return e.transact(ctx, e.readers, func(s session) error {
		var found bool
		if err := s.each(`SELECT count(*) > 0 FROM sqlite_schema`, nil, []any{&found}, nil); !found {
			return err
		}
		return f(s)
	})
}

func (e *sqliteEngine) write(ctx context.Context, f func(session) error) error {
	if err := e.prepare(ctx); err != nil {
		return err
	}
	return e.transact(ctx, e.writer, f)
}

func (e *sqliteEngine) transact(ctx context.Context, db *sql.DB, f func(session) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return e.named(err)
	}
	defer conn.Close()
	tx, err := conn.BeginTx(context.Background(), nil)
	if err != nil {
		return e.named(err)
	}
	defer tx.Rollback() //nolint:errcheck // it fails after a commit, and after SQLite's own rollback
	if err := f(sqliteSession{ctx, tx}); err != nil || db == e.readers {
		return e.named(err)
	}
	return e.named(tx.Commit())
}

// checkPages tells found of the first faults in the file's trees, and of indexes that differ from their tables.
func (e *sqliteEngine) checkPages(ctx context.Context, found func(finding string) error) error {
	var finding string
	err := e.snapshot(ctx, func(s session) error {
		return s.each(`PRAGMA integrity_check(10)`, nil, []any{&finding}, func() error {
			if finding == "ok" {
				return nil
			}
			return found(FileName + ": " + strings.Join(strings.Fields(finding), " "))
		})
	})
	if cause, ok := errors.AsType[damage](err); ok {
		return found(string(cause))
	}
	return err
}

// asDamage marks the errors with which SQLite meets a damaged file.
func asDamage(err error) error {
	if cause, ok := errors.AsType[sqlite3.Error](err); ok && (cause.Code == sqlite3.ErrCorrupt || cause.Code == sqlite3.ErrNotADB) {
		return damage(fmt.Sprintf("%s: %v", FileName, err))
	}
	return err
}

// named says which file an error of SQLite's is about.
func (e *sqliteEngine) named(err error) error {
	if err = asDamage(err); errors.As(err, new(sqlite3.Error)) {
		return fmt.Errorf("%s: %w", e.path, err)
	}
	return err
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
