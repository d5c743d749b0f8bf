package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

const (
	shortLease  = 2 * time.Second
	commitBytes = 15 // the last two messages of a request: Execute of its COMMIT, and Sync
)

func put(value string) store.Record { return store.Record{Kind: store.Status, Key: 1, Value: value} }

func holds(t testing.TB, url, condition string) func() bool {
	db := open(t, url, longLease)
	return func() (yes bool) {
		must(t, db.with(t.Context(), func(conn *pgx.Conn) error {
			return durable.query("SELECT "+condition).scan(t.Context(), conn, &yes)
		}))
		return yes
	}
}

// successor leads after the current lease has ended. Its own does not end.
func successor(t testing.TB, url string) *Term {
	term := lead(t, url, shortLease)
	must(t, term.Close())
	return lead(t, url, longLease)
}

func commitAside(ctx context.Context, term *Term, batch ...store.Record) <-chan error {
	result := make(chan error, 1)
	go func() { result <- term.Commit(ctx, batch) }()
	return result
}

const fenceIsLocked = `EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE datname = current_database() AND relation = 'evalbroker_store'::regclass
	AND mode = 'RowExclusiveLock' AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL)`

// freezeInACommit leaves the leader silent, with an open transaction that has
// locked the fence and a record.
func freezeInACommit(t testing.TB, term *Term, proxy *pgtest.Proxy, url string) (*pgtest.Stall, <-chan error) {
	stall := proxy.StallAt("frozen", commitBytes)
	result := commitAside(t.Context(), term, put("frozen"))
	<-stall.Began
	proxy.Cut()
	eventually(t, "the commit holds its locks", holds(t, url, fenceIsLocked))
	return stall, result
}

func renewalAndHandover(t *testing.T, url string) {
	first := lead(t, url, shortLease)
	ctx, cancel := context.WithTimeout(t.Context(), shortLease*3/2)
	defer cancel()
	if _, err := open(t, url, shortLease).Lead(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a standby beside a live leader: %v", err)
	}
	storetest.Commit(t, first, put("first"))
	must(t, first.Close())
	expectDeposed(t, first, first.Commit(t.Context(), []store.Record{put("late")}))
	must(t, lead(t, url, longLease).Close())
	storetest.Expect(t, lead(t, url, longLease), put("first")) // long before the last lease would expire
}

// The old leader's own clock tells it nothing here, so only the fence stops it.
func fence(t *testing.T, url string) {
	old := lead(t, url, longLease)
	want := append(storetest.Requests(1, 1, 5), put("old"))
	storetest.Commit(t, old, want...)
	pgtest.Exec(t, url, "UPDATE evalbroker_lease SET expires = now()")
	leader := lead(t, url, longLease)
	expectDeposed(t, old, old.Commit(t.Context(), []store.Record{put("late"), {Kind: store.Request, Key: 1}}))
	must(t, old.Close())
	storetest.Expect(t, leader, want...)
	_, err := Inspect(t.Context(), url, nil)
	expectError(t, err, "in use by the broker on") // the old leader released nothing
}

func cutOff(t *testing.T, url string) {
	proxy := pgtest.NewProxy(t, url)
	old := lead(t, proxy.URL, shortLease)
	storetest.Commit(t, old, put("old"))
	proxy.Cut()
	result := commitAside(t.Context(), old, put("cut off"))
	leader := successor(t, url)
	expectDeposed(t, old, <-result)
	storetest.Expect(t, leader, put("old"))
	proxy.Mend()
	must(t, old.Close())
	storetest.Commit(t, leader, put("new"))
	storetest.Expect(t, leader, put("new"))
}

func frozenInACommit(t *testing.T, url string) {
	proxy := pgtest.NewProxy(t, url)
	old := lead(t, proxy.URL, shortLease)
	stall, result := freezeInACommit(t, old, proxy, url)
	leader := successor(t, url)
	storetest.Expect(t, leader)
	storetest.Commit(t, leader, put("new"))
	expectDeposed(t, old, <-result)
	proxy.Mend()
	stall.Release()
	<-stall.Ended
	storetest.Expect(t, leader, put("new"))
}

// A commit is given up on, and reaches the server after its successor.
func lateCommit(t *testing.T, url string) {
	proxy := pgtest.NewProxy(t, url)
	term := lead(t, proxy.URL, longLease)
	for _, heldBack := range []int{commitBytes, 100, 1 << 16} { // the COMMIT, part of the request, all of it
		storetest.Commit(t, term, put("first"))
		ctx, cancel := context.WithCancel(t.Context())
		stall := proxy.StallAt("stale", heldBack)
		result := commitAside(ctx, term, put("stale"))
		<-stall.Began
		if heldBack == commitBytes {
			eventually(t, "the commit holds its locks", holds(t, url, fenceIsLocked))
		}
		cancel()
		if err := <-result; !errors.Is(err, context.Canceled) {
			t.Fatalf("a cancelled commit: %v", err)
		}
		storetest.Commit(t, term, put("newer"))
		stall.Release()
		<-stall.Ended
		storetest.Expect(t, term, put("newer"))
	}
}

// After a pause the clock has passed the lease, and no timer has fired yet.
func paused(t *testing.T, url string) {
	term := lead(t, url, longLease)
	held := term.Holds()
	term.expires.Store(new(time.Now()))
	if !held || term.Holds() || term.CutOff() != nil {
		t.Errorf("Holds was %t and is %t, and CutOff is %v", held, term.Holds(), term.CutOff())
	}
	expectDeposed(t, term, term.Commit(t.Context(), []store.Record{put("late")}))
}

func unbroken(t *testing.T, url string) {
	db := open(t, url, longLease)
	for _, step := range []struct {
		after   string
		between func()
		want    bool
	}{
		{"no term", func() {}, false},
		{"its own term", func() {}, true},
		{"a lease that it could not release", func() { pgtest.Exec(t, url, "UPDATE evalbroker_lease SET expires = 'infinity'") }, true},
		{"another's term", func() { must(t, lead(t, url, longLease).Close()) }, false},
		{"a lost commit", func() { pgtest.Exec(t, url, "UPDATE evalbroker_store SET serial = serial - 1") }, false},
	} {
		step.between()
		term, err := db.Lead(t.Context())
		must(t, err)
		if term.Unbroken() != step.want {
			t.Errorf("after %s, Unbroken is %t", step.after, term.Unbroken())
		}
		storetest.Commit(t, term, put(step.after))
		must(t, term.Close())
	}
}

func lostCommits(t *testing.T, url string) {
	term := lead(t, url, longLease)
	storetest.Commit(t, term, put("confirmed"))
	pgtest.Exec(t, url, "UPDATE evalbroker_store SET serial = serial - 1; DELETE FROM evalbroker_records")
	err := term.Commit(t.Context(), []store.Record{put("next")})
	expectDeposed(t, term, err)
	expectError(t, err, "lost commits")
}

// As after a quick restart of the database, or at its idle_session_timeout.
func idleConnectionBroken(t *testing.T, url string) {
	term := lead(t, url, longLease)
	storetest.Commit(t, term, put("before"))
	pid := term.writer.conn.PgConn().PID()
	pgtest.Exec(t, url, fmt.Sprintf("SELECT pg_terminate_backend(%d)", pid))
	eventually(t, "the session ends", holds(t, url, fmt.Sprintf("NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = %d)", pid)))
	storetest.Commit(t, term, put("after"))
	storetest.Expect(t, term, put("after"))
}

// The machine of the first server in the URL has died, so nothing refuses a connection.
func silentFirstServer(t *testing.T, url string) {
	proxy := pgtest.NewProxy(t, url)
	first, _, _ := strings.Cut(proxy.URL, "/store")
	_, second, _ := strings.Cut(url, "@")
	db := open(t, first+","+second, shortLease)
	proxy.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	term, err := db.Lead(ctx)
	must(t, err)
	must(t, term.Close())
	db.lease = longLease
	term, err = db.Lead(ctx)
	must(t, err)
	storetest.Commit(t, term, put("second"))
	storetest.Expect(t, term, put("second"))
	must(t, term.Close())
}

// The lease needs no replica. A commit does, even if someone cancels its wait.
func missingReplica(t *testing.T, server *pgtest.Server, url string) {
	term := lead(t, url, longLease)
	result := commitAside(t.Context(), term, put("unreplicated"))
	eventually(t, "a commit waits", holds(t, url, "count(pg_cancel_backend(pid)) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"))
	expectError(t, <-result, "wait for a synchronous replica was cancelled")
	pgtest.Exec(t, server.AdminURL(), "ALTER SYSTEM RESET synchronous_standby_names")
	pgtest.Exec(t, server.AdminURL(), "SELECT pg_reload_conf()")
	storetest.Commit(t, term, put("kept"))
	storetest.Expect(t, term, put("kept"))
}

func databaseRestart(t *testing.T, server *pgtest.Server) {
	patient := lead(t, server.NewDatabase(t), longLease)
	url := server.NewDatabase(t)
	hasty := lead(t, url, shortLease)
	want := append(storetest.Requests(1, 1, 5), put("after"))
	storetest.Commit(t, patient, want[0])
	storetest.Commit(t, hasty, want[0])

	server.Stop(t)
	expectError(t, patient.Commit(t.Context(), want[1:]), "connection refused")
	<-hasty.Deposed()
	expectError(t, hasty.Commit(t.Context(), want[1:]), "could not renew its lease")
	expectError(t, hasty.CutOff(), "connection refused")
	if err := patient.Load(t.Context(), nil); !Passing(err) {
		t.Errorf("a load with no database: %v", err)
	}
	must(t, hasty.Close())
	again := make(chan *Term, 1)
	go func() {
		term, _ := hasty.db.Lead(t.Context())
		again <- term
	}()

	server.Resume(t)
	storetest.Commit(t, patient, want[1])
	storetest.Expect(t, patient, want...)
	term := <-again
	storetest.Expect(t, term, want[0])
	must(t, term.Close())
}
