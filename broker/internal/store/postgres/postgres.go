// Package postgres is the engine that several brokers share. It owns three
// tables, and the lease that says which broker leads.
//
// The lease decides when a standby takes over; it is not what keeps the records
// safe. That is the fence: one row that each commit updates first, and only if
// it still holds the leader's epoch and a lower serial than the commit's own.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
)

// patience bounds a request that the lease does not bound already.
const patience = 5 * time.Second

// A DB is a database that holds a store. It keeps no connection of its own, and is
// for one goroutine at a time.
type DB struct {
	// CutOff, if set, is called by Lead while this broker is the last that it knows
	// to have led: with the cause each time that the database cannot be reached, and
	// with nil once it finds that another broker leads.
	CutOff func(cause error)

	name    string // for messages
	servers []*pgx.ConnConfig
	server  atomic.Int64 // the one to try first, modulo their number

	lease  time.Duration
	holder string // this process, for people
	log    zerolog.Logger
	ready  bool  // it has been reached, and has its tables
	last   *Term // nil before the first term, and once another broker has led
}

// Open creates the store's tables if they are missing. It refuses a newer format, and
// a URL that the server turns down. A database that is down is left for [DB.Lead].
func Open(ctx context.Context, url string, lease time.Duration, log zerolog.Logger) (*DB, error) {
	db, err := parse(url)
	if err != nil {
		return nil, err
	}
	db.lease, db.log = lease, log
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := db.with(ctx, func(conn *pgx.Conn) error { return db.prepare(ctx, conn) }); lasting(err) {
		return nil, db.named(err)
	}
	return db, nil
}

// prepare runs at the first contact with the database.
func (db *DB) prepare(ctx context.Context, conn *pgx.Conn) error {
	if db.ready {
		return nil
	}
	if err := migrate(ctx, conn); err != nil {
		return err
	}
	var replicated bool
	err := durable.query(`SELECT current_setting('synchronous_standby_names') <> ''
		AND current_setting('synchronous_commit') <> 'local'`).scan(ctx, conn, &replicated)
	if db.ready = err == nil; db.ready && !replicated {
		db.log.Warn().Msg("PostgreSQL does not replicate commits synchronously: if it fails over or loses its disk, accepted jobs can be lost")
	}
	return err
}

func parse(url string) (*DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// pgx quotes the URL, and cannot find the password in a malformed one.
		if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parseErr.ConnString = "..."
		}
		if strings.Contains(err.Error(), "failed to parse") {
			err = errors.New("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded")
		}
		return nil, fmt.Errorf("the PostgreSQL URL is not valid: %w", err)
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = patience
	}
	if config.ValidateConnect == nil {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "evalbroker"
	}
	// pgx's default names its statements, which would tie a connection to one server session.
	config.DefaultQueryExecMode, config.DescriptionCacheCapacity = pgx.QueryExecModeCacheDescribe, 64
	config.OnNotice = noteUnreplicated
	host, _ := os.Hostname() // only a label
	db := &DB{servers: byServer(config), holder: fmt.Sprintf("%s (pid %d)", host, os.Getpid())}
	var hosts []string
	for _, server := range db.servers {
		hosts = append(hosts, server.Host)
	}
	db.name = fmt.Sprintf("database %s on %s", config.Database, strings.Join(slices.Compact(hosts), ","))
	return db, nil
}

// named says which database an error is about, without the password.
func (db *DB) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", db.name, err)
}
