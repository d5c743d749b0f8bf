package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/storetest"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// watchCommits returns a function that gives the settings under which the last record was
// written. A deferred trigger notes them, so they are those at the moment of the commit.
func watchCommits(t *testing.T, url string) func() string {
	open(t, url, longLease)
	pgtest.Exec(t, url, `CREATE TABLE seen (settings text); INSERT INTO seen VALUES ('');
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			UPDATE seen SET settings = concat_ws(', ', current_setting('synchronous_commit'), current_setting('client_min_messages'),
				current_setting('transaction_isolation'), current_setting('statement_timeout'));
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON evalbroker_records INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION note()`)
	return func() string { return ask(t, url, "SELECT settings FROM seen") }
}

// ask is another client of the database, which sets nothing.
func ask(t *testing.T, url, sql string) (answer string) {
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer hangUp(conn)
	must(t, conn.QueryRow(t.Context(), sql, pgx.QueryExecModeSimpleProtocol).Scan(&answer))
	return answer
}

const safeSettings = ", warning, read committed, 0"

func alwaysSynchronous(t *testing.T, url string) {
	seen := watchCommits(t, url)
	for asked, want := range map[string]string{"off": "on", "local": "local", "remote_apply": "remote_apply"} {
		term := lead(t, url+"&client_min_messages=error&statement_timeout=1h&synchronous_commit="+asked, longLease)
		storetest.Commit(t, term, put(asked))
		if got := seen(); got != want+safeSettings {
			t.Errorf("synchronous_commit=%s gave the settings %q", asked, got)
		}
		must(t, term.Close())
	}
}

// All clients share one session here, so whatever one leaves in it reaches the others.
func sharedSession(t *testing.T, server *pgtest.Server) {
	url := server.NewDatabase(t)
	seen := watchCommits(t, url)
	pooled := server.NewPooler(t, url, 1)
	const state = `SELECT concat_ws(' ',
		(SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session' AND name <> 'application_name'),
		(SELECT string_agg(statement, ' ') FROM pg_prepared_statements),
		(SELECT string_agg(locktype, ' ') FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))`
	before := ask(t, pooled, state)
	term := lead(t, pooled, longLease)
	commit := func(after string) {
		t.Helper()
		storetest.Commit(t, term, put(after))
		if got := seen(); got != "on"+safeSettings {
			t.Errorf("after %s, a commit had the settings %q", after, got)
		}
	}
	commit("taking the lease")
	must(t, term.setLease(t.Context(), patience, longLease))
	commit("a renewal")
	if after := ask(t, pooled, state); after != before {
		t.Errorf("the session had %q, and now has %q", before, after)
	}
	for _, sql := range []string{
		"SET synchronous_commit = off", "SET synchronous_commit = local", "SET client_min_messages = error",
		"SET default_transaction_isolation = serializable", "SET statement_timeout = '1h'", "DISCARD ALL",
	} {
		pgtest.Exec(t, pooled, sql)
		commit(sql)
	}
}

func pooledContract(t *testing.T, server *pgtest.Server) {
	url := server.NewPooler(t, server.NewDatabase(t), 4)
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		db := open(t, url, longLease)
		pgtest.Exec(t, url, "DELETE FROM evalbroker_records")
		return func() (store.Store, error) { return db.Lead(t.Context()) }
	})
}

func pooledImport(t *testing.T, server *pgtest.Server) {
	const want = 100
	from := lead(t, server.NewDatabase(t), longLease)
	storetest.Commit(t, from, storetest.Requests(1, want, 10)...)
	url := server.NewPooler(t, server.NewDatabase(t), 4)
	must(t, Import(t.Context(), url, from))
	found := 0
	findings, err := Inspect(t.Context(), url, func(store.Record) error { found++; return nil })
	if err != nil || found != want || len(findings) > 0 {
		t.Errorf("%d records, findings %q, error %v", found, findings, err)
	}
}

func transactionTimeout(t *testing.T, url string) {
	if ask(t, url, "SELECT count(*)::text FROM pg_settings WHERE name = 'transaction_timeout'") == "0" {
		t.Skip("transaction_timeout needs PostgreSQL 17 or later; name such a server's bin folder in " + pgtest.BinVariable)
	}
	open(t, url, longLease)
	pgtest.Exec(t, url, `CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1.5); RETURN NEW; END $$;
		CREATE TRIGGER slow BEFORE INSERT ON evalbroker_records FOR EACH ROW EXECUTE FUNCTION slow()`)
	term := lead(t, url+"&transaction_timeout=1s", longLease)
	storetest.Commit(t, term, put("slow"))
	storetest.Expect(t, term, put("slow"))
}
