"""libpq's ways to reach a server, and the limits and settings that a session meets there."""

import os
import signal
import socket
import subprocess

import pytest

from databases import PostgresDatabase, assert_same
from pooler import pooler
from product import assert_mentions
from servers import free_port
from workloads import ITEMS


def test_a_pooler_never_passes_locksteps_settings_to_others(lockstep, items, pg_target):
    with pooler(pg_target, shares=True) as (url, backends):
        assert_mentions(lockstep.fails("copy", items, url), "pooler", "directly")
        assert b"$user" in backends[0].ask(b"Q\0\0\0\x15SHOW search_path\0")
    with pooler(pg_target, shares=False) as (url, _):
        lockstep("copy", items, url)
    assert_same(items, pg_target)


def test_a_silent_server_does_not_keep_lockstep_from_stopping(lockstep, items, sqlite_target):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"postgres://app@127.0.0.1:{silent.getsockname()[1]}/shop?connect_timeout=0"
        copy = lockstep.start("copy", url, sqlite_target)
        with silent.accept()[0]:
            copy.process.terminate()
            assert_mentions(copy.finish(None).err, "interrupted")

    with items.connect(autocommit=False) as writer:  # The slot waits for it.
        writer.execute("INSERT INTO items VALUES (4, 'four')")
        sync = lockstep.start("sync", items, sqlite_target)
        sync.until(items.slots)
        os.kill(items.cluster.process.pid, signal.SIGSTOP)  # Nothing answers a cancel request.
        try:
            sync.stop()
        finally:
            os.kill(items.cluster.process.pid, signal.SIGCONT)


def test_service_files_tls_and_standbys_serve_every_session(lockstep, new_cluster, pg_target):
    cluster = new_cluster(default_transaction_isolation="serializable")
    source = PostgresDatabase.create(cluster, "shop")
    source.sql(ITEMS)
    source.admin.sql("CREATE ROLE guarded LOGIN REPLICATION PASSWORD 'a:b' IN ROLE app")
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "
                   "/CN=127.0.0.1 -keyout data/server.key -out data/server.crt".split(),
                   check=True, capture_output=True, **cluster.as_owner)
    cluster.settings["ssl"] = "on"
    cluster.restart()
    (lockstep.folder / ".pg_service.conf").write_text(
        f"[shop]\nhost=127.0.0.1,127.0.0.1\nport={free_port()},{cluster.port}\ndbname=shop\n"
        f"user=guarded\nsslmode=verify-full\nsslrootcert={cluster.data}/server.crt\n")
    (lockstep.folder / ".pgpass").touch(0o600)
    (lockstep.folder / ".pgpass").write_text("127.0.0.1:*:shop:guarded:a\\:b\n")
    sync = lockstep.follow("postgres://?service=shop", pg_target)
    source.sql("UPDATE items SET name = repeat(md5(name), 9999)")
    lockstep.wait()
    sync.stop()
    assert_same(source, pg_target)

    cluster.stop()
    (cluster.data / "standby.signal").touch()  # A standby runs no serializable transaction.
    cluster.start()
    lockstep("verify", "postgres://?service=shop", pg_target)


def test_a_source_made_read_only_is_still_cut_over_and_released(lockstep, source, pg_target):
    """That is how an application is kept off the old database."""
    source.sql(ITEMS + "CREATE TABLE log (n int)")
    before = source.footprint()
    lockstep.catch_up(source, pg_target)
    source.sql("ALTER DATABASE shop SET default_transaction_read_only = on")
    lockstep("cutover", "--quiet-for", 0.1)
    assert source.footprint() == before


def test_a_lack_of_sessions_or_slots_is_waited_out(lockstep, items, pg_target):
    lockstep.catch_up(items, pg_target)
    pg_target.admin.sql("ALTER ROLE app CONNECTION LIMIT 0")
    items.sql("SELECT pg_create_physical_replication_slot('s' || g) FROM generate_series(1, 19) g")
    sync = lockstep.start("sync")
    sync.until(lambda: "close other sessions" in sync.err)
    pg_target.admin.sql("ALTER ROLE app CONNECTION LIMIT -1")
    lockstep.wait()
    items.sql("CREATE TABLE late (n int); INSERT INTO late VALUES (1)")
    sync.until(lambda: "slots are in use" in sync.err)
    items.sql("SELECT pg_drop_replication_slot('s1')")  # One is enough beside its own.
    lockstep.wait()
    assert_same(items, pg_target)


def test_a_catalog_row_that_another_is_updating_is_tried_again(lockstep, items, pg_target):
    """Pipelines that share a target make the same schema and give the same grants."""
    for database in items, pg_target:
        database.admin.sql("ALTER SCHEMA public OWNER TO app")
    items.sql("GRANT USAGE ON SCHEMA public TO pg_monitor")
    with pg_target.connect(autocommit=False) as first, pg_target.connect(autocommit=False) as other:
        first.execute("CREATE SCHEMA lockstep")
        other.execute("GRANT USAGE ON SCHEMA public TO pg_signal_backend")
        sync = lockstep.start("sync", items, pg_target, "--until-caught-up")
        for rival in first, other:
            sync.until(lambda: pg_target.count(
                f"pg_stat_activity WHERE {rival.info.backend_pid} = ANY (pg_blocking_pids(pid))"))
            rival.commit()
    sync.finish()
    assert_same(items, pg_target)


def test_a_backlog_needs_no_temporary_space_on_the_source(lockstep, source, sqlite_target):
    source.sql("CREATE TABLE log (n int, pad text)")
    lockstep.catch_up(source, sqlite_target)
    source.admin.sql("ALTER ROLE app SET temp_file_limit = '100kB'")
    source.sql("INSERT INTO log SELECT g, repeat('x', 1800) FROM generate_series(1, 6000) g")
    logged = source.cluster.log.stat().st_size
    lockstep.catch_up()
    assert b"temp_file_limit" in source.cluster.log.read_bytes()[logged:]
    assert sqlite_target.sql("SELECT count(*), count(DISTINCT n) FROM log") == [(6000, 6000)]


def test_an_older_server_takes_no_infinite_interval_for_a_number(lockstep, source, new_cluster,
                                                                 monkeypatch):
    if source.cluster.version < 17:
        pytest.skip("infinite intervals came with PostgreSQL 17")
    with monkeypatch.context() as packaged:
        packaged.delenv("LOCKSTEP_TEST_PG_BIN", raising=False)
        target = PostgresDatabase.create(new_cluster(), "mirror")
    if target.cluster.version >= 17:
        pytest.skip("the packaged server has them too")
    source.sql("CREATE TABLE t (i interval); INSERT INTO t VALUES ('infinity')")
    target.sql("CREATE TABLE t (i interval)")
    assert_mentions(lockstep.fails("copy", source, target, "--data-only"), "interval", "infinity")


def test_a_not_null_that_old_rows_break_is_not_trusted(lockstep, source, sqlite_target):
    if source.cluster.version < 18:
        pytest.skip("NOT NULL can be NOT VALID from PostgreSQL 18")
    source.sql("""CREATE TABLE t (code int UNIQUE, n int);
                  INSERT INTO t VALUES (NULL, 1), (NULL, 2);
                  ALTER TABLE t ADD NOT NULL code NOT VALID""")
    lockstep.catch_up(source, sqlite_target)
    source.each("UPDATE t SET code = 5 WHERE n = 1")
    lockstep.catch_up()
    assert_same(source, sqlite_target)
