-- A store of format 1, which every later build must open.
CREATE TABLE evalbroker_store (
	one    boolean PRIMARY KEY DEFAULT true CHECK (one),
	format integer NOT NULL,
	epoch  bigint NOT NULL DEFAULT 0,
	serial bigint NOT NULL DEFAULT 0
);
CREATE TABLE evalbroker_lease (
	one     boolean PRIMARY KEY DEFAULT true CHECK (one),
	epoch   bigint NOT NULL DEFAULT 0,
	holder  text NOT NULL DEFAULT '',
	expires timestamptz NOT NULL DEFAULT '-infinity'
);
CREATE TABLE evalbroker_records (
	key      bigint NOT NULL,
	checksum integer NOT NULL,
	kind     smallint NOT NULL,
	value    bytea NOT NULL,
	PRIMARY KEY (kind, key)
) WITH (vacuum_truncate = false);
INSERT INTO evalbroker_store VALUES (true, 1, 3, 17);
INSERT INTO evalbroker_lease VALUES (true, 3, 'one (pid 1)', '2020-01-01 00:00+00');
INSERT INTO evalbroker_records VALUES
	(256, 2057447040, 1, '\x00ff78'),
	(65536, -34223693, 2, '\x00ff7878'),
	(16777216, -511584946, 3, '\x00ff787878'),
	(4294967296, 733836623, 4, '\x00ff78787878'),
	(1099511627776, 1171268309, 5, '\x00ff7878787878'),
	(281474976710656, -1660963168, 6, '\x00ff787878787878'),
	(72057594037927936, -1452620279, 7, '\x00ff78787878787878');
