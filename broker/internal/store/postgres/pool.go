package postgres

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"
)

// A Pool runs transactions on the tables that stand beside the store's own, with the settings
// of its commits. It opens connections as they are needed, and any goroutine may use it.
type Pool struct {
	db    *DB
	term  *Term // nil if no broker is using the store
	turns chan struct{}

	mu     sync.Mutex
	idle   []*pgx.Conn
	closed bool
}

// Pool returns a pool of at most that many connections, whose transactions end with the term.
func (t *Term) Pool(connections int) *Pool {
	return &Pool{db: t.db, term: t, turns: make(chan struct{}, connections)}
}

// OpenPool returns a pool of one connection, for a store that no broker is using.
func OpenPool(url string) (*Pool, error) {
	db, err := parse(url)
	return &Pool{db: db, turns: make(chan struct{}, 1)}, err
}

// Epoch returns the number of the pool's term, which is above those of all earlier terms, or 0.
func (p *Pool) Epoch() int64 {
	if p.term == nil {
		return 0
	}
	return p.term.epoch
}

// Transact runs f in a transaction, which is as safe as a commit of records when it returns nil.
func (p *Pool) Transact(ctx context.Context, settings string, f func(context.Context, *pgx.Conn) error) error {
	return p.run(ctx, durable.opening()+";"+settings, f)
}

// Snapshot runs f in a transaction that sees one state and changes nothing.
func (p *Pool) Snapshot(ctx context.Context, settings string, f func(context.Context, *pgx.Conn) error) error {
	return p.run(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;`+string(durable)+";"+settings, f)
}

func (p *Pool) run(ctx context.Context, opening string, f func(context.Context, *pgx.Conn) error) error {
	transact := func(ctx context.Context) error {
		select {
		case p.turns <- struct{}{}:
			defer func() { <-p.turns }()
		case <-ctx.Done():
			return ctx.Err()
		}
		conn, err := p.begin(ctx, opening)
		if err != nil {
			return err
		}
		if err = f(ctx, conn); err == nil {
			err = commit(ctx, conn)
		}
		if err != nil || !p.keep(conn) {
			hangUp(conn)
		}
		return err
	}
	if p.term == nil {
		return p.db.named(transact(ctx))
	}
	return p.term.during(ctx, transact)
}

// begin passes over the connections that broke while they were idle.
func (p *Pool) begin(ctx context.Context, opening string) (_ *pgx.Conn, err error) {
	for {
		conn := p.take()
		fresh := conn == nil
		if fresh {
			if conn, err = p.db.dial(ctx); err != nil {
				return nil, err
			}
		}
		attempt, cancel := context.WithTimeout(ctx, patience)
		_, err = conn.Exec(attempt, opening)
		cancel()
		if err == nil {
			return conn, nil
		}
		hangUp(conn)
		if fresh || ctx.Err() != nil {
			return nil, err
		}
	}
}

func commit(ctx context.Context, conn *pgx.Conn) error {
	tag, err := conn.Exec(ctx, endSQL)
	switch {
	case err != nil:
		return err
	case tag.String() != endSQL:
		return pgx.ErrTxCommitRollback
	case conn.PgConn().CustomData()[unreplicated] != nil:
		return errUnreplicated
	}
	return nil
}

var errUnreplicated = errors.New("a commit's wait for a synchronous replica was cancelled")

func (p *Pool) take() (conn *pgx.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	}
	return conn
}

func (p *Pool) keep(conn *pgx.Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.idle = append(p.idle, conn)
	}
	return !p.closed
}

// Close ends the idle connections, and each of the others at the end of its transaction.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		hangUp(conn)
	}
	p.idle, p.closed = nil, true
}
