package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// columns is a batch as the arrays that one statement takes.
type columns struct {
	goneKinds, kinds []int16
	goneKeys, keys   []int64
	checksums        []int32
	values           [][]byte
	bytes            int
}

func columnsOf(batch []store.Record) *columns {
	c := &columns{}
	for _, r := range batch {
		c.add(r)
	}
	return c
}

func (c *columns) add(r store.Record) {
	const rowBytes = 100 // the work of a row, as the bytes of a value that cost as much
	c.bytes += rowBytes + len(r.Value)
	if r.Value == "" {
		c.goneKinds, c.goneKeys = append(c.goneKinds, int16(r.Kind)), append(c.goneKeys, int64(r.Key))
		return
	}
	c.kinds, c.keys = append(c.kinds, int16(r.Kind)), append(c.keys, int64(r.Key))
	c.checksums, c.values = append(c.checksums, int32(r.Checksum())), append(c.values, []byte(r.Value))
}

// scan visits the whole records. It goes on past another if damaged returns nil.
func scan(ctx context.Context, conn *pgx.Conn, visit func(store.Record) error, damaged func(finding string) error) error {
	var (
		kind     int16
		key      int64
		checksum int32
		value    []byte
	)
	check := func() error {
		r := store.Record{Kind: store.Kind(kind), Key: uint64(key), Value: string(value)}
		if r.Checksum() != uint32(checksum) {
			return damaged(fmt.Sprintf("%s fails its checksum", r.Name()))
		}
		return visit(r)
	}
	return durable.query(`SELECT kind, key, checksum, value FROM evalbroker_records ORDER BY kind, key`).run(ctx, conn, func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&kind, &key, &checksum, &value}, check)
		return err
	})
}

// Inspect visits the whole records of the store at url, in the order of a load,
// and returns what is wrong with it. It changes nothing, and refuses a store
// that is in use.
func Inspect(ctx context.Context, url string, visit func(store.Record) error) (findings []string, err error) {
	db, err := parse(url)
	if err != nil {
		return nil, err
	}
	err = db.with(ctx, func(conn *pgx.Conn) error {
		if err := checkFormat(ctx, conn); err != nil {
			return err
		}
		if err := db.checkVacant(ctx, conn); err != nil {
			return err
		}
		return scan(ctx, conn, visit, func(finding string) error {
			findings = append(findings, finding)
			return nil
		})
	})
	return findings, db.named(err)
}

// Import gives the database at url the records of another store, whole or not
// at all. It refuses a store that is in use or holds records.
func Import(ctx context.Context, url string, from store.Loader) error {
	db, err := parse(url)
	if err != nil {
		return err
	}
	return db.named(db.with(ctx, func(conn *pgx.Conn) error {
		if err := migrate(ctx, conn); err != nil {
			return err
		}
		return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: durable.opening()}, func(pgx.Tx) error {
			// A lease of no length fences off the last leader, and is free at the end.
			if _, err := db.take(ctx, conn); err != nil {
				return err
			}
			return fill(ctx, conn, from)
		})
	}))
}

func fill(ctx context.Context, conn *pgx.Conn, from store.Loader) error {
	const statementBytes = 4 << 20
	var used bool
	if err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM evalbroker_records)`).Scan(&used); err != nil {
		return err
	}
	if used {
		return store.ErrNotEmpty
	}
	var c columns
	flush := func() error {
		_, err := conn.Exec(ctx, `INSERT INTO evalbroker_records (kind, key, checksum, value)
			SELECT * FROM unnest($1::smallint[], $2::bigint[], $3::integer[], $4::bytea[])`, c.kinds, c.keys, c.checksums, c.values)
		c = columns{}
		return err
	}
	err := from.Load(ctx, func(r store.Record) error {
		c.add(r)
		if c.bytes < statementBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
