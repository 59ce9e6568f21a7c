"""Reading the binlog of MySQL and MariaDB: its events, its statements and its positions."""

import signal

import pytest

from databases import assert_same
from mysql_databases import MysqlDatabase
from product import assert_mentions

TABLE = "CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 7, s text)"


@pytest.fixture
def shop(mysql_source):
    """The source, as a user who may change any setting."""
    mysql_source.sql(TABLE + "; INSERT INTO t VALUES (1, 1, 'one')")
    return mysql_source.admin


@pytest.fixture
def begun(shop, mysql_source, sqlite_target, lockstep):
    """The same, with a pipeline that has loaded it and is stopped."""
    lockstep.catch_up(mysql_source, sqlite_target)
    return shop


def only_on(source, flavour):
    if source.is_mariadb != (flavour == "mariadb"):
        pytest.skip(f"only {flavour} has this")


def ids(target):
    return target.column("SELECT id FROM t ORDER BY id")


def run(source, *statements):
    """In one session, with autocommit."""
    with source.connect() as session:
        session.execute(";".join(statements))


def stop_message(lockstep):
    return lockstep.fails("sync", "--until-caught-up")


def reset(source):
    renamed = not source.is_mariadb and source.cluster.version >= (8, 2)
    source.sql("RESET BINARY LOGS AND GTIDS" if renamed else "RESET MASTER")


def purge(source):
    """MariaDB keeps a file until it has made a checkpoint, and MySQL while it is being read."""
    source.sql("FLUSH BINARY LOGS")
    while len(files := source.column("SHOW BINARY LOGS")) > 1:
        source.end_sessions("command LIKE 'Binlog Dump%'")
        source.sql(f"PURGE BINARY LOGS TO '{files[-1]}'")


@pytest.mark.parametrize("image", ["MINIMAL", "NOBLOB"])
def test_columns_missing_from_row_images(begun, sqlite_target, lockstep, image):
    begun.each(f"SET binlog_row_image = {image}", "UPDATE t SET n = 2",
               "INSERT INTO t(id) VALUES (2), (3)", "UPDATE t SET id = 4 WHERE id = 1",
               "UPDATE t SET s = 'two' WHERE id = 2", "DELETE FROM t WHERE id = 3")
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT * FROM t ORDER BY id") == [(2, 7, "two"), (4, 2, "one")]


def test_a_default_that_the_log_lacks_is_not_guessed(shop, sqlite_target, lockstep):
    shop.sql("CREATE TABLE f (id int PRIMARY KEY, ratio float DEFAULT 7.654321)")
    lockstep.catch_up(shop, sqlite_target)
    shop.each("SET binlog_row_image = MINIMAL", "INSERT INTO f(id) VALUES (1)")
    assert_mentions(stop_message(lockstep), "ratio of table f", "binlog_row_image = FULL")


@pytest.mark.parametrize("write", [
    "UPDATE t SET n = n + 1", "USE mysql; /* x */ INSERT INTO `shop`.t(id) VALUES (5)",
    "USE mysql; DELETE x FROM shop.t AS x WHERE id = 1"])
def test_a_write_logged_as_a_statement_stops(begun, lockstep, write):
    begun.each("SET binlog_format = STATEMENT", write)
    assert_mentions(stop_message(lockstep), r"shop\.t as a statement", "binlog_format = ROW")


def test_what_concerns_no_replicated_row_is_passed(begun, sqlite_target, lockstep):
    timed = "SET STATEMENT max_statement_time = 9 FOR " * begun.is_mariadb
    begun.each(
        "CREATE DATABASE other", "CREATE TABLE other.t LIKE t", "CREATE TABLE copy SELECT * FROM t",
        f"{timed}ALTER TABLE copy ADD t int COMMENT 'DROP TABLE t'", "TRUNCATE copy",
        "RENAME TABLE copy TO tt", "DROP TABLE tt", "CREATE VIEW v AS SELECT * FROM t",
        "CREATE INDEX a ON t(n)", "ALTER TABLE t ADD INDEX b (n, id), DROP INDEX a, COMMENT 'x'",
        "ANALYZE TABLE t", "OPTIMIZE TABLE t", "ALTER TABLE t ENGINE = InnoDB",
        "CREATE TABLE IF NOT EXISTS t (x int)", "GRANT SELECT ON t TO app", "FLUSH BINARY LOGS",
        "INSERT INTO t(id) VALUES (2)", "SET binlog_format = STATEMENT",
        "INSERT INTO other.t(id) SELECT id FROM t", "USE other", "UPDATE t SET n = 3",
        "ALTER TABLE t ADD z int", "TRUNCATE t", "DROP DATABASE other", "FLUSH BINARY LOGS")
    lockstep.catch_up()
    assert ids(sqlite_target) == [1, 2]


def test_truncate_is_a_change(begun, sqlite_target, lockstep):
    begun.each("SET sql_mode = 'ANSI_QUOTES'", "USE mysql", 'TRUNCATE /*!50100 TABLE */ "shop"."t"',
               "INSERT INTO shop.t(id) VALUES (2)")
    lockstep.catch_up()
    assert ids(sqlite_target) == [2]


def test_compressed_events_and_full_metadata(begun, sqlite_target, lockstep):
    begun.each("SET GLOBAL binlog_row_metadata = FULL",
               "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10"
               if begun.is_mariadb else "SET binlog_transaction_compression = ON",
               "TRUNCATE TABLE shop.t",
               "INSERT INTO t VALUES (2, 2, REPEAT('x', 60000)), (3, 3, 'three')",
               "UPDATE t SET n = 9; SAVEPOINT a; DELETE FROM t WHERE id = 3")
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT * FROM t") == [(2, 9, "x" * 60000)]


def test_checksums_switched_and_an_event_of_several_packets(shop, sqlite_target, lockstep):
    shop.sql("CREATE TABLE big (id int PRIMARY KEY, b longblob)")
    shop.sql("SET GLOBAL max_allowed_packet = 67108864")
    lockstep.follow(shop, sqlite_target)
    shop.each("SET GLOBAL binlog_checksum = NONE", "INSERT INTO t(id) VALUES (2)",
              "SET GLOBAL binlog_checksum = CRC32",
              "INSERT INTO big VALUES (1, REPEAT('ab', 9000000))")
    lockstep.wait()
    assert ids(sqlite_target) == [1, 2]
    assert sqlite_target.value("SELECT b FROM big") == b"ab" * 9000000


def test_savepoints_and_rollbacks_in_the_log(begun, sqlite_target, lockstep):
    """A temporary table makes MariaDB log what was rolled back."""
    bulk = "; ".join(f"INSERT INTO t VALUES ({n}, 0, REPEAT('x', 60000))" for n in range(100, 112))
    temporary = "CREATE TEMPORARY TABLE scratch{} (x int)".format
    begun.each(
        f"""INSERT INTO t(id) VALUES (2); SAVEPOINT a; INSERT INTO t(id) VALUES (3);
            SAVEPOINT `B b`; {bulk}; {temporary(1)}; ROLLBACK TO `b B`;
            INSERT INTO t(id) VALUES (4); SAVEPOINT a;
            DELETE FROM t; {temporary(2)}; ROLLBACK TO a; {bulk}; DELETE FROM t WHERE id > 100""",
        f"INSERT INTO t(id) VALUES (5); {temporary(3)}; ROLLBACK",
        f"SAVEPOINT a; INSERT INTO t(id) VALUES (6); {temporary(4)}; ROLLBACK TO a;"
        "INSERT INTO t(id) VALUES (7)")
    lockstep.catch_up()
    assert ids(sqlite_target) == [1, 2, 3, 4, 7, 100]


def prepare_xa(source, name, row):
    run(source, f"XA START {name}", f"INSERT INTO t(id) VALUES ({row})", f"XA END {name}",
        f"XA PREPARE {name}")


def test_xa_waits_for_its_outcome_across_restarts(begun, sqlite_target, lockstep):
    prepare_xa(begun, "'a'", 2)
    prepare_xa(begun, "x'00ff', 'b', 7", 3)
    begun.each("INSERT INTO t(id) VALUES (4)", "FLUSH BINARY LOGS")
    run(begun, "XA START 'c'", "INSERT INTO t(id) VALUES (5)", "XA END 'c'",
        "XA COMMIT 'c' ONE PHASE")
    lockstep.catch_up()
    assert ids(sqlite_target) == [1, 4, 5]
    run(begun, "XA COMMIT x'00ff', 'b', 7")
    lockstep.catch_up()
    assert ids(sqlite_target) == [1, 3, 4, 5]
    run(begun, "XA ROLLBACK 'a'")
    prepare_xa(begun, "'a'", 6)
    lockstep.catch_up()
    run(begun, "XA COMMIT 'a'")
    lockstep.catch_up()
    assert ids(sqlite_target) == [1, 3, 4, 5, 6]


def test_xa_prepared_before_the_pipeline_is_waited_for(shop, sqlite_target, lockstep):
    prepare_xa(shop, "'early'", 2)
    sync = lockstep.start("sync", shop, sqlite_target, "--until-caught-up")
    sync.until(lambda: "waiting for prepared XA" in sync.text)
    run(shop, "XA COMMIT 'early'")
    sync.finish()
    assert ids(sqlite_target) == [1, 2]


@pytest.fixture
def gtids(shop):
    """MySQL 8 starts with them off, and they change one step at a time."""
    off = shop.sql("SHOW VARIABLES LIKE 'gtid_mode'") == [("gtid_mode", "OFF")]
    steps = [f"SET GLOBAL gtid_mode = {mode}" for mode in range(4) if off]
    shop.each(*["SET GLOBAL enforce_gtid_consistency = ON"] * off, *steps)
    shop.sql("UPDATE t SET n = 2")
    yield
    shop.each(*reversed(steps))


def test_gtids_of_several_kinds(gtids, begun, sqlite_target, lockstep):
    if not begun.is_mariadb and begun.cluster.version < (8, 3):
        pytest.skip("tags came with 8.3")
    settings = ["gtid_domain_id = 7", "server_id = 99", "gtid_domain_id = 3"] if begun.is_mariadb \
        else ["gtid_next = 'AUTOMATIC:ops'", "gtid_next = 'AUTOMATIC:a_1'",
              "gtid_next = 'ffeeddcc-0000-1111-2222-8899aabbccdd:ops:300000'"]
    for row, setting in enumerate(settings, 2):
        run(begun, f"SET {setting}", f"INSERT INTO t(id) VALUES ({row})")
        lockstep.catch_up()
    purge(begun)  # Only GTIDs can now tell that nothing is missing.
    begun.sql("INSERT INTO t(id) VALUES (5)")
    lockstep.catch_up()
    assert ids(sqlite_target) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("loss", [purge, reset])
def test_a_lost_log_is_a_gap(begun, sqlite_target, lockstep, loss):
    begun.sql("INSERT INTO t(id) VALUES (2)")
    loss(begun)
    begun.sql("INSERT INTO t(id) VALUES (3)")
    assert_mentions(stop_message(lockstep), "binlog", "must be loaded again")
    assert ids(sqlite_target) == [1]


def test_gtids_given_out_again_are_a_gap(gtids, shop, sqlite_target, lockstep):
    """As on another server at this address, whose log has passed the pipeline's file and GTID."""
    reset(shop)
    shop.sql("INSERT INTO t(id) VALUES (2)")
    lockstep.catch_up(shop, sqlite_target)
    reset(shop)
    purge(shop)
    shop.each("INSERT INTO t(id) VALUES (3)", "INSERT INTO t(id) VALUES (4)")
    assert_mentions(stop_message(lockstep), "purged or reset", "must be loaded again")
    assert ids(sqlite_target) == [1, 2]


def test_resuming_by_position(shop, sqlite_target, lockstep):
    reset(shop)  # With no GTID to start from, the pipeline keeps none.
    lockstep.catch_up(shop, sqlite_target)
    for row in 2, 3:
        shop.each(f"INSERT INTO t(id) VALUES ({row})", "FLUSH BINARY LOGS")
        lockstep.catch_up()
    assert ids(sqlite_target) == [1, 2, 3]
    shop.sql("DO SLEEP(1)")
    reset(shop)  # The new log grows past the old position.
    shop.each(*["FLUSH BINARY LOGS", "UPDATE t SET n = n + 1"] * 3)
    assert_mentions(stop_message(lockstep), "binlog", "must be loaded again")


def test_a_restarted_server_is_followed(shop, sqlite_target, lockstep):
    lockstep.follow(shop, sqlite_target)
    for row, end in enumerate([shop.cluster.stop, shop.cluster.crash], 2):
        shop.sql(f"INSERT INTO t(id) VALUES ({row})")
        end()
        shop.cluster.start()
    shop.sql("INSERT INTO t(id) VALUES (4)")
    lockstep.wait()
    assert ids(sqlite_target) == [1, 2, 3, 4]


def test_two_pipelines_do_not_evict_each_other(shop, sqlite_target, tmp_path, lockstep):
    second = type(sqlite_target)(tmp_path / "second.db")
    syncs = [lockstep.follow(shop, sqlite_target),
             lockstep.follow(shop, second, env={"LOCKSTEP_HOME": str(tmp_path / "home")})]
    shop.sql("INSERT INTO t(id) VALUES (2)")
    syncs[0].until(lambda: ids(sqlite_target) == ids(second) == [1, 2])
    assert not any("warning" in sync.stop().err for sync in syncs)


def test_a_silent_server_is_noticed(shop, sqlite_target, lockstep):
    sync = lockstep.follow(shop, sqlite_target)
    shop.cluster.process.send_signal(signal.SIGSTOP)
    try:
        sync.until(lambda: "no heartbeat" in sync.text)
    finally:
        shop.cluster.process.send_signal(signal.SIGCONT)
    shop.sql("INSERT INTO t(id) VALUES (2)")
    sync.until(lambda: ids(sqlite_target) == [1, 2])


def test_hidden_and_generated_columns(mysql_source, sqlite_target, lockstep):
    hidden = "UNIQUE (s)" if mysql_source.is_mariadb else "KEY ((n + 1))"
    mysql_source.sql(f"""CREATE TABLE t (v int AS (n + 1) VIRTUAL, id int PRIMARY KEY, secret blob,
        w int AS (n + 2) STORED, n int, s text, unseen int INVISIBLE DEFAULT 3, {hidden})""")
    lockstep.catch_up(mysql_source, sqlite_target, "--exclude-column", "t.secret")
    mysql_source.each("INSERT INTO t(id, secret, n, s) VALUES (1, 'x', 5, 'a'), (2, 'y', 6, 'b')",
                      "UPDATE t SET n = 8, unseen = 4 WHERE id = 1", "DELETE FROM t WHERE id = 2")
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT id, n, s, unseen FROM t") == [(1, 8, "a", 4)]


def test_system_versioning_is_refused(shop, sqlite_target, lockstep):
    only_on(shop, "mariadb")
    shop.sql("CREATE TABLE b (id int PRIMARY KEY) WITH SYSTEM VERSIONING")
    assert_mentions(lockstep.fails("check", shop, sqlite_target), "b is system-versioned")


def test_check_names_settings_and_rights(new_mysql, sqlite_target, lockstep):
    server = new_mysql(binlog_format="MIXED", binlog_ignore_db="shop", log_slave_updates="OFF")
    source = MysqlDatabase.create(server, "shop", replication=False)
    source.sql(TABLE)
    assert_mentions(lockstep.fails("check", source, sqlite_target),
                    "binlog_format is MIXED", "GRANT REPLICATION SLAVE, REPLICATION CLIENT")
    source.admin.sql("SET GLOBAL gtid_slave_pos = '5-5-5'" if server.is_mariadb else
                     f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1',"
                     f" SOURCE_PORT = {server.port}")
    assert_mentions(lockstep.fails("check", source.admin, sqlite_target),
                    "binlog_ignore_db keeps database shop out", "is a replica, and with log_")
    server.settings["skip_log_bin"] = None
    server.restart()
    assert_mentions(lockstep.fails("check", source.admin, sqlite_target), "binlog is off")


FAMILY = """
    CREATE TABLE p (id int PRIMARY KEY, code varchar(9) UNIQUE);
    CREATE TABLE c (id int PRIMARY KEY, p int, code varchar(9),
        CONSTRAINT by_id FOREIGN KEY (p) REFERENCES p(id) ON DELETE CASCADE ON UPDATE CASCADE,
        CONSTRAINT by_code FOREIGN KEY (code) REFERENCES p(code)
            ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE g (id int PRIMARY KEY, c int, FOREIGN KEY (c) REFERENCES c(id) ON DELETE CASCADE);
    INSERT INTO p VALUES (1, 'abc'), (2, 'def'), (3, 'ghi'), (4, NULL);
    INSERT INTO c VALUES (10, 1, 'def'), (20, 2, 'abc'), (30, 3, NULL), (40, 4, 'def');
    INSERT INTO g VALUES (100, 10), (200, 20), (300, 30)"""


@pytest.mark.parametrize("flags", [[], ["--exclude-table", "p"]], ids=["all", "without-parent"])
def test_cascades_reach_the_target(mysql_source, sqlite_target, lockstep, flags):
    mysql_source.sql(FAMILY)
    lockstep.catch_up(mysql_source, sqlite_target, *flags)
    mysql_source.each("DELETE FROM p WHERE id = 1; INSERT INTO p VALUES (1, 'abc')",
                      "UPDATE p SET id = 5, code = 'xyz' WHERE id = 2",
                      "SET foreign_key_checks = 0; DELETE FROM p WHERE id = 3")
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT * FROM c ORDER BY id") == [
        (20, 5, None), (30, 3, None), (40, 4, "xyz")]
    assert sqlite_target.column("SELECT id FROM g ORDER BY id") == [200, 300]


@pytest.mark.parametrize("flags, words", [
    (["--exclude-table", "c"], "through table c"),
    (["--exclude-column", "c.p"], "by_id.*left out")])
def test_a_cascade_that_cannot_be_followed(mysql_source, sqlite_target, lockstep, flags, words):
    mysql_source.sql(FAMILY)
    if not mysql_source.logs_cascades:
        return assert_mentions(lockstep.fails("sync", mysql_source, sqlite_target, *flags), words)
    lockstep.catch_up(mysql_source, sqlite_target, *flags)
    mysql_source.sql("DELETE FROM p WHERE id = 1")
    lockstep.catch_up()
    assert sqlite_target.column("SELECT id FROM g ORDER BY id") == [200, 300]


def test_a_child_spelt_unlike_its_parent(mysql_source, sqlite_target, lockstep):
    mysql_source.sql(FAMILY)
    lockstep.catch_up(mysql_source, sqlite_target)
    mysql_source.sql("INSERT INTO c VALUES (50, 4, 'GHI'), (60, 4, 'DEF')")
    lockstep.catch_up()
    mysql_source.sql("DELETE FROM p WHERE id = 3")
    if mysql_source.logs_cascades:
        lockstep.catch_up()
        return assert_same(mysql_source, sqlite_target)
    assert_mentions(stop_message(lockstep), "by_code", "binary NO PAD collation")
    assert sqlite_target.count("p") == 4
    assert_mentions(lockstep.fails("check", mysql_source, "sqlite:new.db", "--home", "new"),
                    "by_code.*collation")
