"""The load, and the hand-over from its snapshot to the log."""

import os

import pytest

from databases import assert_same
from product import assert_mentions, sanitizer_option
from workloads import SLOW_LOAD, start_slow_load

AWKWARD_TO_SPLIT = """
    CREATE TABLE edges (id bigint PRIMARY KEY);
    INSERT INTO edges SELECT generate_series(-3000, 3000);
    INSERT INTO edges VALUES (-9223372036854775808), (9223372036854775807), (638000000000000000);
    CREATE TABLE nulls (k int UNIQUE);
    INSERT INTO nulls SELECT nullif(g, g / 2 * 2) FROM generate_series(1, 6000) g;
    CREATE TABLE parent (id int) PARTITION BY HASH (id);
    CREATE TABLE leaf0 PARTITION OF parent FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE leaf1 PARTITION OF parent FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO parent SELECT generate_series(1, 9000);
    CREATE TABLE elder (id int); CREATE TABLE kid () INHERITS (elder);
    INSERT INTO elder SELECT generate_series(1, 5000); INSERT INTO kid SELECT id FROM elder;
    CREATE TABLE stale (id int); INSERT INTO stale VALUES (0); ANALYZE stale;
    INSERT INTO stale SELECT generate_series(1, 9000); DELETE FROM stale WHERE id < 4000;
    CREATE TABLE nothing (id int PRIMARY KEY);"""


def is_blocked_by(source, session):
    return source.admin.sql("SELECT 1 FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))",
                            session.info.backend_pid)


@pytest.mark.parametrize("command", [["copy"], ["sync", "--until-caught-up"]], ids=lambda c: c[0])
def test_chunks_neither_overlap_nor_leave_gaps(lockstep, source, target, command):
    source.sql(AWKWARD_TO_SPLIT)
    lockstep(*command, source, target, "--jobs", 4, "--chunk-size", "16k")
    assert_same(source, target)


def test_one_large_table_is_not_read_by_a_single_connection(lockstep, bank, pg_target):
    copy = lockstep.start("copy", bank, pg_target, "--table", "pgbench_accounts", "--jobs", 3,
                          "--chunk-size", "2M", "--max-rate", "100k")
    copy.until(lambda: bank.count("pg_stat_activity WHERE query ~ '^COPY .*ctid'") > 1)
    assert pg_target.count("pg_indexes WHERE tablename = 'pgbench_accounts'") == 0


def test_keys_and_indexes_are_not_forgotten_after_the_load(lockstep, items, target):
    items.sql("""CREATE UNIQUE INDEX by_name ON items (name); CREATE SCHEMA other;
                 CREATE TABLE other.items (n int); CREATE INDEX by_name ON other.items (n)""")
    lockstep.catch_up(items, target)
    for row in "1, 'new'", "9, 'one'":
        with pytest.raises(Exception, match="(?i)unique"):
            target.sql(f"INSERT INTO items VALUES ({row})")
    assert target.count({"postgres": "pg_indexes WHERE indexname = 'by_name'",
                         "sqlite": "sqlite_master WHERE type = 'index' AND name LIKE '%by_name%'"
                         }[target.engine]) == 2


def test_a_transaction_open_across_the_cut_is_not_lost(lockstep, items, target):
    writer = items.connect(autocommit=False)
    writer.execute("SELECT pg_current_xact_id()")
    sync = lockstep.start("sync", items, target)
    # Each time the cut waits for a writer, another begins before that one commits.
    for number in range(10, 30):
        if sync.until(lambda: is_blocked_by(items, writer)
                      or lockstep.status().get("state") == "streaming") is True:
            break
        with writer:  # commits the one that was waited for
            writer = items.connect(autocommit=False)
            writer.execute(f"INSERT INTO items VALUES ({number})")
    assert number > 10
    with writer:
        assert target.count(f"items WHERE id = {number - 1}") == 0
    lockstep.wait()
    assert_same(items, target)


def test_a_writer_older_than_the_publication_is_not_lost(lockstep, items, target):
    with items.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO items VALUES (4)")
        sync = lockstep.start("sync", items, target)
        sync.until(lambda: is_blocked_by(items, writer))
        writer.execute("INSERT INTO items VALUES (5)")
    items.sql("INSERT INTO items VALUES (6)")
    lockstep.wait()
    assert sorted(target.column("SELECT id FROM items")) == [1, 2, 3, 4, 5, 6]


def test_waiting_for_a_lock_does_not_stall_the_application(lockstep, source, sqlite_target):
    source.sql("CREATE TABLE log (n int)")
    with source.connect(autocommit=False) as report:
        report.execute("SELECT * FROM log")
        sync = lockstep.start("sync", source, sqlite_target)
        sync.until(lambda: is_blocked_by(source, report))
        source.sql("SET statement_timeout = '50s'; INSERT INTO log VALUES (1)")
    lockstep.wait()
    assert_same(source, sqlite_target)


def test_small_tables_that_share_a_transaction_keep_their_own_cuts(lockstep, source, target):
    source.sql(SLOW_LOAD + ";" + "".join(f"""CREATE TABLE t{n} (id int PRIMARY KEY);
        INSERT INTO t{n} SELECT generate_series(1, {n});""" for n in range(48)))
    sync = lockstep.start("sync", source, target, "--jobs", 1, "--max-rate", "6M")
    sync.until(lambda: lockstep.tables().get("public.slow", {}).get("rows_loaded"))
    source.sql("""TRUNCATE t20; INSERT INTO t20 SELECT generate_series(21, 40);
                  UPDATE t19 SET id = -id; UPDATE t21 SET id = -id""")
    lockstep.wait()
    assert_same(source, target)
    tables = lockstep.tables()
    assert [tables[f"public.t{n}"]["rows_loaded"] for n in range(48)] == list(range(48))


@pytest.mark.parametrize("rewrite", [
    "TRUNCATE items; INSERT INTO items VALUES (7, 'seven')", "VACUUM FULL"])
def test_a_rewrite_during_the_load_loses_no_rows(lockstep, items, target, rewrite):
    items.sql(SLOW_LOAD)
    sync = lockstep.start("sync", items, target, "--jobs", 1, "--max-rate", "6M")
    sync.until(lambda: lockstep.tables().get("public.slow", {}).get("rows_loaded"))
    items.sql(rewrite)
    lockstep.wait()
    assert_same(items, target)


def test_a_table_altered_after_the_snapshot_is_not_copied_as_empty(lockstep, items, pg_target):
    items.sql(SLOW_LOAD)
    copy = lockstep.start("copy", items, pg_target, "--jobs", 1, "--max-rate", "6M")
    copy.until(lambda: "public.slow" in pg_target.tables())
    items.sql("ALTER TABLE items ALTER id TYPE bigint")
    if copy.finish(None).process.returncode == 0:
        assert_same(items, pg_target)
    else:
        assert_mentions(copy.err, "items", "again")


def test_a_long_load_does_not_block_the_applications_ddl(lockstep, source, sqlite_target):
    source.sql(SLOW_LOAD)
    sync = start_slow_load(lockstep, source, sqlite_target)
    source.sql("SET lock_timeout = '30s'; TRUNCATE slow; INSERT INTO slow VALUES (1, 1, 'short')")
    lockstep.wait()
    assert_same(source, sqlite_target)
    sync.stop()


def test_a_long_load_does_not_hold_back_the_log(lockstep, source, target):
    source.sql(SLOW_LOAD)
    sync = start_slow_load(lockstep, source, target)
    source.sql("UPDATE slow SET n = 1")
    position = source.value("SELECT pg_current_wal_lsn()")
    sync.until(lambda: source.has_confirmed(position))
    assert lockstep.status()["state"] == "loading"
    assert_mentions(lockstep.fails("wait", "--timeout", 1), "time")
    sync.stop()
    lockstep.catch_up()
    assert_same(source, target)


def test_row_security_does_not_hide_rows_in_silence(lockstep, items, target):
    lockstep("copy", items, target, "--schema-only")
    items.sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    for command in "check", "copy", "sync", "verify":
        assert_mentions(lockstep.fails(command, items, target), "items", "BYPASSRLS")
    items.admin.sql("ALTER ROLE app BYPASSRLS")
    lockstep.catch_up(items, target)
    assert target.count("items") == 3


@pytest.mark.parametrize("command", [["copy"], ["sync", "--until-caught-up"]], ids=lambda c: c[0])
def test_server_timeouts_do_not_end_the_load(lockstep, source, pg_target, command):
    source.sql(SLOW_LOAD)
    for database in source, pg_target:
        database.each(*(f"ALTER ROLE app SET {name} = 700" for name in database.column(
            "SELECT name FROM pg_settings WHERE name ~ '(statement|session|transaction)_timeout'"
        )))
    logs = {log: log.stat().st_size for log in (source.cluster.log, pg_target.cluster.log)}
    lockstep(*command, source, pg_target, "--jobs", 2, "--max-rate", "6M")
    for log, start in logs.items():
        assert b"due to" not in log.read_bytes()[start:]
    assert_same(source, pg_target)


def test_an_existing_partitioned_target_table_is_not_refused(lockstep, items, pg_target):
    pg_target.sql("""CREATE TABLE items (name text, id int PRIMARY KEY, note text DEFAULT 'mine')
                         PARTITION BY RANGE (id);
                     CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (3);
                     CREATE TABLE high PARTITION OF items DEFAULT""")
    lockstep.catch_up(items, pg_target)
    items.each("TRUNCATE items", "INSERT INTO items VALUES (1, 'a'), (2, 'b'), (5, 'c')")
    lockstep.catch_up()
    items.each("UPDATE items SET id = 6 WHERE id = 1", "DELETE FROM items WHERE id = 5")
    lockstep.catch_up()
    assert pg_target.sql("SELECT tableoid::regclass::text, * FROM items ORDER BY id") == [
        ("low", "b", 2, "mine"), ("high", "a", 6, "mine")]


@pytest.mark.parametrize("command", ["copy", "sync"])
def test_a_row_refused_during_the_load_is_not_skipped(lockstep, items, target, command):
    target.sql("CREATE TABLE items (id int PRIMARY KEY, name text CHECK (name <> 'two'))")
    assert_mentions(lockstep.fails(command, items, target), "items", "check")
    assert target.count("items") == 0


def test_a_very_large_value_is_not_shortened(lockstep, source, target):
    source.sql("""CREATE TABLE t (id int PRIMARY KEY, body text);
                  INSERT INTO t VALUES (1, repeat('x', 20000000) || 'end')""")
    lockstep.catch_up(source, target)
    source.sql("INSERT INTO t VALUES (2, repeat('y', 20000000) || 'end')")
    lockstep.catch_up()
    assert target.sql("SELECT length(body), substr(body, 20000000) FROM t ORDER BY id") == [
        (20000003, "xend"), (20000003, "yend")]


def test_memory_does_not_grow_with_a_table_or_a_transaction(lockstep, source, pg_target):
    megabytes = 300
    source.sql(f"""CREATE TABLE t (id int PRIMARY KEY, body text);
        INSERT INTO t SELECT g, repeat('x', 500000) FROM generate_series(1, {megabytes * 2}) g""")
    sync = lockstep.follow(source, pg_target, env=sanitizer_option("quarantine_size_mb=4"))
    source.sql("INSERT INTO t SELECT -id, body FROM t")
    lockstep.wait()
    assert pg_target.value("SELECT sum(octet_length(body)) FROM t") == megabytes * 2000000
    with open(f"/proc/{sync.process.pid}/status") as status:
        [peak] = [int(line.split()[1]) // 1000 for line in status if line.startswith("VmHWM")]
    assert peak < megabytes


def test_copy_needs_no_more_than_read_rights_and_leaves_no_trace(lockstep, items, target):
    items.sql("CREATE TABLE keyless (n int); INSERT INTO keyless VALUES (1)")
    items.admin.sql("""CREATE ROLE reader LOGIN; GRANT SELECT ON items, keyless TO reader;
                       ALTER ROLE reader SET default_transaction_read_only = on""")
    before = items.footprint()
    assert_mentions(lockstep("copy", items.as_user("reader"), target).text, "items", "keyless")
    assert_same(items, target)
    assert (items.footprint(), target.own_tables(), os.listdir(lockstep.folder)) == (before, [], [])


def test_schema_only_then_data_only_lose_nothing(lockstep, items, target):
    items.sql("CREATE TABLE a_child (id int REFERENCES items); INSERT INTO a_child VALUES (1)")
    if target.engine == "postgres":
        target.allow_replica_role()
    lockstep("copy", items, target, "--schema-only")
    assert (target.count("items"), target.count("a_child")) == (0, 0)
    lockstep("copy", items, target, "--data-only")
    assert_same(items, target)


def test_copy_leaves_no_sequence_behind(lockstep, source, pg_target):
    source.sql("""CREATE SEQUENCE free; CREATE SEQUENCE down INCREMENT -1; CREATE SEQUENCE unused;
                  CREATE TABLE t (a serial, b int GENERATED ALWAYS AS IDENTITY,
                                  c int DEFAULT nextval('free'), d int DEFAULT nextval('down'));
                  INSERT INTO t SELECT FROM generate_series(1, 3)""")
    lockstep("copy", source, pg_target)
    assert pg_target.sql("INSERT INTO t DEFAULT VALUES RETURNING *, nextval('unused')") == [
        (4, 4, 4, -4, 1)]


def test_a_snapshot_keeps_no_lock_on_the_catalogs(lockstep, source, pg_target):
    """With one, VACUUM FULL and pg_dump could wait for each other for ever."""
    source.sql(SLOW_LOAD)
    start_slow_load(lockstep, source, pg_target)
    assert source.admin.column("""
        SELECT relation::regclass::text FROM pg_locks l JOIN pg_stat_activity a USING (pid)
        WHERE relation < 16384 AND query LIKE 'COPY%'""") == []
