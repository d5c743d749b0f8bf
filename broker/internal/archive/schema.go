package archive

// schemaSQL is part of the store's format. Times are microseconds since 1970, and users' text is
// bytes. A plain run is in three trees: the table, and the indexes of IDs and of outcomes.
//
// The long columns of a run come last, so that SQLite does not read them for a list. An index of
// SQLite's ends with the table's key by itself. PostgreSQL gets it from the comment in its place.
const schemaSQL = `
CREATE TABLE IF NOT EXISTS evalbroker_history (
	one       INTEGER PRIMARY KEY CHECK (one = 1),
	epoch     INTEGER NOT NULL DEFAULT 0,
	runs      INTEGER NOT NULL DEFAULT 0,
	bytes     INTEGER NOT NULL DEFAULT 0,
	last_seq  INTEGER NOT NULL DEFAULT 0,
	forgotten INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS evalbroker_runs (
	seq          INTEGER PRIMARY KEY,
	finished     INTEGER NOT NULL,
	bytes        INTEGER NOT NULL,
	id           BLOB NOT NULL,
	class        BLOB,
	priority     INTEGER,
	failure      INTEGER,
	tenant       BLOB,
	batch        BLOB,
	result_rank  INTEGER,
	request      BLOB NOT NULL,
	status       BLOB NOT NULL,
	progress     BLOB,
	long_request BLOB,
	long_status  BLOB
);
CREATE INDEX IF NOT EXISTS evalbroker_runs_id ON evalbroker_runs (id /*, seq*/);
CREATE INDEX IF NOT EXISTS evalbroker_runs_finished ON evalbroker_runs (finished /*, seq*/);
CREATE INDEX IF NOT EXISTS evalbroker_runs_failure ON evalbroker_runs (failure /*, seq*/) WHERE failure IS NOT NULL;
CREATE INDEX IF NOT EXISTS evalbroker_runs_failure_finished ON evalbroker_runs (failure, finished /*, seq*/) WHERE failure IS NOT NULL;
CREATE INDEX IF NOT EXISTS evalbroker_runs_tenant ON evalbroker_runs (tenant /*, seq*/) WHERE tenant IS NOT NULL;
CREATE INDEX IF NOT EXISTS evalbroker_runs_tenant_finished ON evalbroker_runs (tenant, finished /*, seq*/) WHERE tenant IS NOT NULL;
CREATE INDEX IF NOT EXISTS evalbroker_runs_batch ON evalbroker_runs (batch /*, seq*/) WHERE batch IS NOT NULL;
CREATE INDEX IF NOT EXISTS evalbroker_runs_batch_finished ON evalbroker_runs (batch, finished /*, seq*/) WHERE batch IS NOT NULL;
CREATE INDEX IF NOT EXISTS evalbroker_runs_result ON evalbroker_runs (tenant, result_rank, finished) WHERE result_rank IS NOT NULL;
CREATE TABLE IF NOT EXISTS evalbroker_ties (
	seq     INTEGER NOT NULL,
	earlier BLOB NOT NULL,
	PRIMARY KEY (seq, earlier)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS evalbroker_ties_earlier ON evalbroker_ties (earlier, seq);
CREATE TABLE IF NOT EXISTS evalbroker_tenants (
	name  BLOB PRIMARY KEY,
	runs  INTEGER NOT NULL,
	bytes INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS evalbroker_batches (
	name      BLOB PRIMARY KEY,
	tenant    BLOB,
	first_seq INTEGER NOT NULL,
	arrived   INTEGER NOT NULL,
	finished  INTEGER NOT NULL,
	succeeded INTEGER NOT NULL,
	failed    INTEGER NOT NULL,
	cancelled INTEGER NOT NULL,
	forgotten INTEGER NOT NULL,
	ran       INTEGER NOT NULL,
	emptied   INTEGER
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS evalbroker_batches_first ON evalbroker_batches (first_seq);
CREATE INDEX IF NOT EXISTS evalbroker_batches_emptied ON evalbroker_batches (emptied) WHERE emptied IS NOT NULL;
CREATE TABLE IF NOT EXISTS evalbroker_tombstones (
	number INTEGER PRIMARY KEY,
	hash   INTEGER NOT NULL,
	reason INTEGER NOT NULL,
	batch  BLOB,
	state  INTEGER,
	ran    INTEGER
);
CREATE INDEX IF NOT EXISTS evalbroker_tombstones_hash ON evalbroker_tombstones (hash);
INSERT INTO evalbroker_history (one) VALUES (1) ON CONFLICT DO NOTHING`
