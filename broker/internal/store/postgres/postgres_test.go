package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/bolt"
	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// longLease never expires during a test.
const longLease = 10 * time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), pgtest.Password) {
		t.Fatalf("got %v, want an error with %q and no password", err, want)
	}
}

func open(t testing.TB, url string, lease time.Duration) *DB {
	t.Helper()
	db, err := Open(t.Context(), url, lease, zerolog.Nop())
	must(t, err)
	return db
}

func lead(t testing.TB, url string, lease time.Duration) *Term {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	term, err := open(t, url, lease).Lead(ctx)
	must(t, err)
	t.Cleanup(func() { must(t, term.Close()) })
	return term
}

func eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	deadline := time.After(time.Minute)
	for tick := time.Tick(10 * time.Millisecond); !ok(); {
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// TestPostgres shares one server, because making one takes seconds.
func TestPostgres(t *testing.T) {
	server := pgtest.Start(t)
	t.Run("contract", func(t *testing.T) {
		url := server.NewDatabase(t)
		storetest.Run(t, func(t *testing.T) storetest.Opener {
			db := open(t, url, longLease)
			pgtest.Exec(t, url, "DELETE FROM evalbroker_records")
			return func() (store.Store, error) { return db.Lead(t.Context()) }
		})
	})
	t.Run("restart", func(t *testing.T) { databaseRestart(t, server) })
	for name, test := range map[string]func(*testing.T, string){
		"start together": startTogether, "newer format": newerFormat, "damage": damage,
		"wrong URL": wrongURL, "unbroken": unbroken, "paused": paused, "always synchronous": alwaysSynchronous,
		"renewal and handover": renewalAndHandover, "fence": fence, "cut off": cutOff, "frozen in a commit": frozenInACommit,
		"late commit": lateCommit, "lost commits": lostCommits, "idle connection": idleConnectionBroken, "silent server": silentFirstServer,
		"transaction timeout": transactionTimeout,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.NewDatabase(t))
		})
	}
	for name, test := range map[string]func(*testing.T, string){
		"start together": startTogether, "fence": fence, "frozen in a commit": frozenInACommit, "lost commits": lostCommits,
	} {
		t.Run("pooled "+name, func(t *testing.T) {
			t.Parallel()
			test(t, server.NewPooler(t, server.NewDatabase(t), 8))
		})
	}
	for name, test := range map[string]func(*testing.T, *pgtest.Server){
		"shared session": sharedSession, "contract": pooledContract, "import": pooledImport,
	} {
		t.Run("pooled "+name, func(t *testing.T) {
			t.Parallel()
			test(t, server)
		})
	}
}

func startTogether(t *testing.T, url string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var opened, brokers sync.WaitGroup
	terms := make(chan *Term, 6)
	for range cap(terms) {
		opened.Add(1)
		brokers.Go(func() {
			db, err := Open(ctx, url, longLease, zerolog.Nop())
			if err != nil {
				t.Error(err)
				opened.Done()
				return
			}
			_ = db.with(ctx, func(conn *pgx.Conn) error {
				opened.Done()
				opened.Wait()
				w, err := db.take(ctx, conn)
				if err == nil {
					terms <- db.startTerm(w)
				}
				return err
			})
		})
	}
	brokers.Wait()
	if len(terms) != 1 {
		t.Fatalf("%d brokers lead", len(terms))
	}
	must(t, (<-terms).Close())
}

func newerFormat(t *testing.T, url string) {
	standby := open(t, url, longLease)
	pgtest.Exec(t, url, "UPDATE evalbroker_store SET format = 3")
	_, err := Open(t.Context(), url, longLease, zerolog.Nop())
	expectError(t, err, "has format 3")
	_, err = standby.Lead(t.Context())
	expectError(t, err, "has format 3")
}

func damage(t *testing.T, url string) {
	term := lead(t, url, longLease)
	storetest.Commit(t, term, storetest.Requests(1, 3, 10)...)
	pgtest.Exec(t, url, `UPDATE evalbroker_records SET value = 'other' WHERE key = 2; UPDATE evalbroker_records SET key = 4 WHERE key = 3`)
	whole := 0
	count := func(store.Record) error { whole++; return nil }
	err := term.Load(t.Context(), count)
	expectError(t, err, "damaged: request 2 fails its checksum")
	if Passing(err) || Passing(term.Load(t.Context(), func(store.Record) error { return errors.New("unreadable") })) {
		t.Error("damage counts as passing")
	}
	must(t, term.Close())
	whole = 0
	findings, err := Inspect(t.Context(), url, count)
	if err != nil || whole != 1 || len(findings) != 2 {
		t.Fatalf("%d whole records, findings %q, error %v", whole, findings, err)
	}
}

func wrongURL(t *testing.T, url string) {
	for wrong, want := range map[string]string{
		strings.Replace(url, "@", "x@", 1):            "password authentication failed",
		strings.Replace(url, "?", "x?", 1):            "does not exist",
		strings.Replace(url, "disable", "require", 1): "refused TLS",
		url + "&search_path=absent":                   "no schema",
		url + "&no_such_parameter=1":                  "no_such_parameter",
	} {
		_, err := Open(t.Context(), wrong, longLease, zerolog.Nop())
		expectError(t, err, want)
	}
}

func TestSynchronousReplication(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	url := server.NewDatabase(t)
	replicated := func(url string) bool {
		var log strings.Builder
		_, err := Open(t.Context(), url, longLease, zerolog.New(&log))
		must(t, err)
		return !strings.Contains(log.String(), "accepted jobs can be lost")
	}
	if replicated(url) {
		t.Error("a lone server counts as replicated")
	}
	pgtest.Exec(t, server.AdminURL(), "ALTER SYSTEM SET synchronous_standby_names = 'second'")
	server.Stop(t) // a reload would take effect in each process at its own time
	server.Resume(t)
	if !replicated(url) || replicated(url+"&synchronous_commit=local") {
		t.Error("commits count as replicated with synchronous_commit=local, or not without it")
	}
	missingReplica(t, server, url+"&client_min_messages=error")
}

func TestEachServerOfAURL(t *testing.T) {
	db, err := parse("postgres://u@a,b:5433,b:5434/jobs?sslmode=prefer")
	must(t, err)
	got := db.name
	for _, s := range db.servers {
		got += fmt.Sprintf("; %s:%d for %s, and %d more", s.Host, s.Port, s.TLSConfig.ServerName, len(s.Fallbacks))
	}
	if want := "database jobs on a,b; a:5432 for a, and 1 more; b:5433 for b, and 1 more; b:5434 for b, and 1 more"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadURLKeepsThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://u:%s/x@127.0.0.1/db":                "not valid",
		"postgres://u:%s%%zz@127.0.0.1/db":              "percent-encoded",
		"postgres://u:%s@127.0.0.1/db?sslmode=maybe":    "sslmode",
		"postgres://127.0.0.1/db?password=%s&port=high": "port",
		"host=127.0.0.1 password='%s":                   "write it as",
	} {
		_, err := parse(fmt.Sprintf(url, pgtest.Password))
		expectError(t, err, want)
	}
}

// The disk engine, in the same run, is the yardstick.
func BenchmarkChurn(b *testing.B) {
	server := pgtest.Start(b)
	for _, n := range []int{1, 32, 256} {
		b.Run(fmt.Sprint("postgres/", n), func(b *testing.B) {
			storetest.BenchmarkChurn(b, lead(b, server.NewDatabase(b), longLease), n)
		})
		b.Run(fmt.Sprint("pooled/", n), func(b *testing.B) {
			storetest.BenchmarkChurn(b, lead(b, server.NewPooler(b, server.NewDatabase(b), 4), longLease), n)
		})
		b.Run(fmt.Sprint("disk/", n), func(b *testing.B) {
			s, err := bolt.Open(b.TempDir())
			must(b, err)
			storetest.BenchmarkChurn(b, s, n)
			must(b, s.Close())
		})
	}
}

// The leader falls silent just after it took the lease, which is the worst case.
func BenchmarkTakeover(b *testing.B) {
	const lease = 3 * time.Second
	url := pgtest.Start(b).NewDatabase(b)
	for b.Loop() {
		proxy := pgtest.NewProxy(b, url)
		old := lead(b, proxy.URL, lease)
		freezeInACommit(b, old, proxy, url)
		must(b, lead(b, url, lease).Close())
		proxy.Mend()
	}
}

func expectDeposed(t testing.TB, term *Term, err error) {
	t.Helper()
	if !errors.Is(err, store.ErrDeposed) {
		t.Fatalf("got %v, want %v", err, store.ErrDeposed)
	}
	select {
	case <-term.Deposed():
	default:
		t.Fatal("Deposed is still open")
	}
}
