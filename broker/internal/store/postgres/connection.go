package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// byServer splits a URL's settings into those of each server that it lists. One
// server may have two ways in, with TLS and without.
func byServer(config *pgx.ConnConfig) (servers []*pgx.ConnConfig) {
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	var server *pgx.ConnConfig
	for _, way := range slices.Insert(slices.Clone(config.Fallbacks), 0, first) {
		if server != nil && server.Host == way.Host && server.Port == way.Port {
			server.Fallbacks = append(server.Fallbacks, way)
			continue
		}
		server = config.Copy()
		server.Host, server.Port, server.TLSConfig, server.Fallbacks = way.Host, way.Port, way.TLSConfig, nil
		servers = append(servers, server)
	}
	return servers
}

// dial tries the servers in turn, and goes on next time from where it ended. pgx always
// starts at the first, so one that is silent would use up the time of every request.
func (db *DB) dial(ctx context.Context) (*pgx.Conn, error) {
	var errs []error
	first, count := db.server.Load(), int64(len(db.servers))
	for n := first; n < first+count; n++ {
		conn, err := pgx.ConnectConfig(ctx, db.servers[n%count])
		if err == nil {
			return conn, nil
		}
		if errs = append(errs, err); !errors.Is(ctx.Err(), context.Canceled) {
			db.server.CompareAndSwap(n, n+1)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil, errors.Join(errs...)
}

func hangUp(conn *pgx.Conn) {
	if conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed even if the goodbye is not sent
}

// with runs f on a connection of its own.
func (db *DB) with(ctx context.Context, f func(*pgx.Conn) error) error {
	conn, err := db.dial(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	return f(conn)
}

// A link is a connection that is dropped at any error and made again on demand.
// It is for one goroutine at a time.
type link struct {
	db      *DB
	conn    *pgx.Conn
	prepare func(context.Context, *pgx.Conn) error // for each new connection; may be nil
}

func (l *link) do(ctx context.Context, timeout time.Duration, f func(context.Context, *pgx.Conn) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if l.conn == nil {
		if l.conn, err = l.db.dial(ctx); err == nil && l.prepare != nil {
			err = l.prepare(ctx, l.conn)
		}
	}
	if err == nil {
		err = f(ctx, l.conn)
	}
	if err != nil {
		l.drop()
	}
	return err
}

func (l *link) drop() {
	hangUp(l.conn)
	l.conn = nil
}
