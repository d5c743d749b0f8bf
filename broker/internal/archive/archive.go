// Package archive owns the finished runs that have left the core: their rows, their indexes, the
// counts of their batches, and the limits of the history settings. One body of SQL serves two
// engines, SQLite and PostgreSQL. It never calls the core.
//
// Every run of an ID is kept, and the latest is the one with the highest Seq. One goroutine
// writes, with [Archive.Put] and [Archive.Prune]. Any number read, and never hold it up.
package archive

import (
	"context"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
)

// An Archive is the history of one store.
type Archive struct {
	engine engine
	// No run without a tenant ended before this time, as far as pruning has seen. Such runs have
	// no index of their own, so this saves passing the other tenants' older runs at each step.
	untenantedFrom int64
}

// Close ends the archive's connections.
func (a *Archive) Close() error { return a.engine.close() }

// A Run is a finished run as it is read back.
type Run struct {
	records.Finished
	// Outcome is Status, decoded. It is Slim if the reading left out a large result.
	Outcome *records.Status
	// PayloadOmitted says that the reading left a large payload out of Request.
	PayloadOmitted bool

	bytes int64 // that it counts for against history.max_bytes
}

// An engine runs SQL that is written for SQLite.
type engine interface {
	// read runs a few short queries on one state.
	read(ctx context.Context, f func(session) error) error
	// snapshot runs f on one state, and does not run it if the tables were never made.
	snapshot(ctx context.Context, f func(session) error) error
	// write runs f as one transaction, which is durable when it returns nil.
	write(ctx context.Context, f func(session) error) error
	// space says what the archive takes of a local disk. It is zero if there is none.
	space(ctx context.Context) (space, error)
	// shrink gives some unused room back to the disk.
	shrink(ctx context.Context) error
	close() error
}

// A session is one connection, for the length of a read or a write.
type session interface {
	exec(sql string, args ...any) error
	// each scans every row of a query into the same places, and calls visit, which may be nil.
	each(sql string, args, into []any, visit func() error) error
	// insert adds rows, whose values follow each other in the order of columns.
	insert(table string, columns []string, values []any) error
}

// listLength is the most values in one IN list.
const listLength = 250

// numbers returns the inside of an IN list.
func numbers(list []uint64) string {
	var text []byte
	for _, n := range list {
		text = append(strconv.AppendUint(text, n, 10), ',')
	}
	return string(text[:len(text)-1])
}

// repeated returns n copies of a piece of SQL, with commas between.
func repeated(sql string, n int) string { return strings.Repeat(sql+",", n-1) + sql }

// orNull keeps an empty text out of the partial indexes.
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return []byte(text)
}

// blobs returns texts as the arguments of a statement.
func blobs(texts []string) []any {
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = []byte(text)
	}
	return args
}

func selectSQL(table string, columns []string) string {
	return `SELECT ` + strings.Join(columns, ", ") + ` FROM ` + table
}
