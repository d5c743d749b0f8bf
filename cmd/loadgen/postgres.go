//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"
)

// A database is created for one trial, so that no trial sees another's jobs, or anyone's.
type database struct {
	admin     *pgx.Conn
	name, url string
}

func createDatabase(ctx context.Context, server string) (*database, error) {
	u, err := url.Parse(server)
	if err != nil || !strings.HasPrefix(u.Scheme, "postgres") || u.Query().Has("dbname") || u.Query().Has("database") {
		return nil, errors.New("-postgres: want a URL like postgres://USER@HOST/DATABASE")
	}
	db := &database{name: "loadgen_" + strings.ToLower(rand.Text())}
	u.Path = "/" + db.name
	db.url = u.String()
	if db.admin, err = pgx.Connect(ctx, server); err != nil {
		return nil, fmt.Errorf("-postgres: %w", err)
	}
	if _, err := db.admin.Exec(ctx, "CREATE DATABASE "+db.name); err != nil {
		return nil, errors.Join(fmt.Errorf("-postgres: %w", err), db.admin.Close(ctx))
	}
	return db, nil
}

// Neither query can be cancelled: that would close the connection, and leave the database behind.

func (db *database) size() (bytes float64, err error) {
	err = db.admin.QueryRow(context.Background(), "SELECT pg_database_size($1::name)", db.name).Scan(&bytes)
	return bytes, err
}

func (db *database) drop() error {
	ctx := context.Background()
	_, err := db.admin.Exec(ctx, "DROP DATABASE "+db.name+" WITH (FORCE)")
	return errors.Join(err, db.admin.Close(ctx))
}
