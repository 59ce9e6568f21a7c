"""Bad input gets the cause and the fix, and leaves nothing behind."""

import os
import re
from urllib.parse import quote

import pytest

from databases import PostgresDatabase, SqliteDatabase, assert_same
from product import assert_mentions, wait_until
from servers import free_port
from workloads import ITEMS

PASSWORD = "s3cr@t/ &'word"


def assert_refused(lockstep, source, target, *patterns, arguments=None):
    """`check` and `sync` both refuse, and neither database nor the home shows a trace."""
    before = source.footprint(), target.tables(), target.own_tables()
    for command in "check", "sync":
        assert_mentions(lockstep.fails(command, *(arguments or (source, target))), *patterns)
    assert (source.footprint(), target.tables(), target.own_tables()) == before
    assert os.listdir(lockstep.folder) == []


@pytest.fixture
def keyless(items):
    items.sql("CREATE TABLE log (n int); INSERT INTO log VALUES (1)")
    return items


def test_check_changes_nothing_and_hides_nothing(lockstep, keyless, target):
    keyless.sql("""CREATE UNLOGGED TABLE scratch (n int); SELECT lo_from_bytea(0, 'abc');
                   CREATE MATERIALIZED VIEW summary AS SELECT count(*) FROM items""")
    before = keyless.footprint()
    assert_mentions(lockstep("check", keyless, target).out, "CREATE PUBLICATION", "slot",
                    r'ALTER TABLE \S*( \S*)?log"? REPLICA IDENTITY FULL',
                    "scratch", "unlogged", "large object", "summary")
    assert (keyless.footprint(), target.tables(), target.own_tables()) == (before, [], [])
    assert os.listdir(lockstep.folder) == []
    assert target.engine != "sqlite" or not target.path.exists()


def test_an_unlogged_table_does_not_stop_the_others(lockstep, items, target):
    items.sql("CREATE UNLOGGED TABLE scratch (n int); INSERT INTO scratch VALUES (1)")
    assert_mentions(lockstep.catch_up(items, target).text, "unlogged")
    assert_same(items, target)
    assert items.column("DELETE FROM scratch RETURNING n") == [1]


@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
def test_a_wrong_address_or_login_is_explained(lockstep, keyless, pg_target, side):
    database = (keyless, pg_target)[side]
    database.admin.sql("CREATE ROLE guarded LOGIN PASSWORD 'right'")
    closed = free_port()
    for url, *patterns in [
            (database.url + "x", database.name + "x", "does not exist.*CREATE DATABASE"),
            (database.as_user("nobody").url, "nobody", "does not exist"),
            (database.as_user("guarded:wr0ng").url, "password", "guarded"),
            (database.as_user("guarded").url, "password", "PGPASSWORD|pgpass|URL"),
            (f"postgres://app@127.0.0.1:{closed}/shop", str(closed), "refused")]:
        arguments = [keyless, pg_target]
        arguments[side] = url
        assert_refused(lockstep, keyless, pg_target, *patterns, arguments=arguments)
    assert "wr0ng" not in "".join(command.text for command in lockstep.commands)


@pytest.mark.parametrize("url", [
    "shop", "postgress://app:hunter2@127.0.0.1:1/shop", "postgres://app:hunter2@[::1/shop",
    "postgres://app:hunter2%zz@127.0.0.1:1/shop", "sqlite:",
    "postgres://127.0.0.1:1/shop?password=hunter2&nonsense=1"])
def test_a_malformed_url_is_refused_without_being_echoed(lockstep, url):
    refusal = lockstep("sync", url, "sqlite:mirror.db", status=None)
    assert refusal.process.returncode in (1, 2)
    assert_mentions(refusal.err, r"URL|URI|\bpostgres\b|sqlite:")
    assert "hunter2" not in refusal.text
    assert os.listdir(lockstep.folder) == []


def test_an_unusable_sqlite_file_is_not_overwritten(lockstep, keyless, sqlite_target, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("These are not the bytes of a database.\n" * 20)
    for path, cause in [(notes, "not a SQLite database"),
                        (tmp_path / "no/such.db", "folder|directory")]:
        assert_refused(lockstep, keyless, sqlite_target, str(path.parent), cause,
                       arguments=[keyless, f"sqlite:{path}"])
    assert notes.read_text() == "These are not the bytes of a database.\n" * 20


def test_every_problem_is_listed_at_once(lockstep, new_cluster, pg_target):
    source = PostgresDatabase.create(new_cluster(wal_level="replica"), "shop")
    source.sql(ITEMS)
    source.admin.sql("ALTER ROLE app NOREPLICATION")
    pg_target.sql(ITEMS)
    assert_refused(lockstep, source, pg_target, r"wal_level\W+logical", "restart",
                   r'ALTER ROLE "?app"? (WITH )?REPLICATION', "--if-exists")
    lockstep("copy", source, pg_target, "--if-exists", "truncate")


@pytest.mark.parametrize("side, statement, patterns", [
    ("source", "ALTER TABLE log OWNER TO postgres; GRANT SELECT ON log TO app", ["log", "OWNER"]),
    ("source", "REVOKE SELECT ON items FROM app", ["items", "GRANT SELECT"]),
    ("source", "ALTER DATABASE shop OWNER TO postgres", ["GRANT CREATE ON DATABASE"]),
    ("source", """SELECT pg_create_physical_replication_slot('s' || g)
                  FROM generate_series(1, 20) g""", ["max_replication_slots"]),
    ("target", "ALTER DATABASE mirror OWNER TO postgres", ["GRANT CREATE ON DATABASE"]),
    ("target", "CREATE TABLE items (id int PRIMARY KEY, name text)", ["items", "GRANT"]),
], ids=["not_owner", "no_select", "no_create", "no_free_slot", "target_no_create", "no_write"])
def test_missing_rights_are_not_found_halfway(
        lockstep, keyless, pg_target, side, statement, patterns):
    (keyless if side == "source" else pg_target).admin.sql(statement)
    assert_refused(lockstep, keyless, pg_target, *patterns)


def test_lockstep_does_not_become_the_synchronous_standby(lockstep, keyless, sqlite_target):
    keyless.admin.each("ALTER SYSTEM SET synchronous_commit = local",
                       "ALTER SYSTEM SET synchronous_standby_names = '*'",
                       "SELECT pg_reload_conf()")
    wait_until(lambda: keyless.value("SHOW synchronous_standby_names") == "*")
    assert_refused(lockstep, keyless, sqlite_target, "synchronous_standby_names")


def test_a_virtual_column_does_not_break_the_applications_updates(lockstep, source, pg_target):
    if source.cluster.version < 18:
        pytest.skip("virtual columns came with PostgreSQL 18")
    source.sql("CREATE TABLE sums (a int, twice int GENERATED ALWAYS AS (a * 2) VIRTUAL)")
    assert_refused(lockstep, source, pg_target, "sums", "key")
    source.sql("ALTER TABLE sums ADD PRIMARY KEY (a); INSERT INTO sums VALUES (1)")
    lockstep.catch_up(source, pg_target)
    source.sql("UPDATE sums SET a = 2")
    lockstep.catch_up()
    assert pg_target.sql("SELECT * FROM sums") == [(2, 4)]


def test_a_database_is_not_copied_onto_itself(lockstep, keyless):
    alias = keyless.admin.url.replace("postgres://", "postgresql://") + "?connect_timeout=30"
    arguments = [keyless, alias, "--if-exists", "truncate"]
    assert_refused(lockstep, keyless, keyless, "same database", arguments=arguments)
    assert_mentions(lockstep.fails("copy", *arguments), "same database")
    assert keyless.count("items") == 3


@pytest.mark.parametrize("schema, names", [
    ('CREATE TABLE "Items" (n int)', ["Items", "--rename"]),
    ("CREATE SCHEMA a; CREATE TABLE a.b (n int); CREATE TABLE a_b (n int)", ["a_b", "--rename"]),
    ('CREATE TABLE t (size int, "SIZE" int)', ["size", "--exclude-column"]),
], ids=["case", "schema_prefix", "columns"])
def test_names_that_clash_on_the_target_are_not_merged(
        lockstep, items, sqlite_target, schema, names):
    items.sql(schema)
    assert_refused(lockstep, items, sqlite_target, *names)


def test_a_second_sync_on_one_home_does_not_disturb_the_first(lockstep, items, target):
    sync = lockstep.follow(items, target)
    for arguments in [items, target], []:
        assert_mentions(lockstep.fails("sync", *arguments), "already|running", "lockstep-home")
    items.sql("INSERT INTO items VALUES (4, 'four')")
    lockstep.wait()
    assert_same(items, target)
    sync.stop()


def test_a_home_is_not_reused_for_another_pipeline(lockstep, items, pg_target, sqlite_target):
    other = PostgresDatabase.create(items.cluster, "other")
    other.sql(ITEMS)
    lockstep.catch_up(items, pg_target)
    for arguments in ([other, pg_target], [items, sqlite_target],
                      [items, pg_target, "--exclude-column", "items.name"]):
        assert_mentions(lockstep.fails("sync", *arguments), "pipeline|home", "--home|teardown")
    assert (other.slots(), sqlite_target.path.exists()) == ([], False)
    assert lockstep.status()["state"] == "stopped"
    lockstep.catch_up()


def test_a_second_home_cannot_take_the_same_target_tables(lockstep, keyless, target):
    lockstep.catch_up(keyless, target, "--table", "items")
    before = keyless.footprint()
    assert_mentions(lockstep.fails("sync", keyless, target, "--home", "second", "--if-exists",
                                   "truncate"), "items", "pipeline", "teardown")
    assert (keyless.footprint(), os.listdir(lockstep.folder)) == (before, ["lockstep-home"])
    assert target.count("items") == 3

    lockstep.catch_up(keyless, target, "--home", "second", "--table", "log")
    lockstep("teardown", "--yes")
    keyless.sql("UPDATE log SET n = 2")
    lockstep.catch_up("--home", "second")
    assert_same(keyless, target)


@pytest.mark.parametrize("way", ["userinfo", "parameter", "PGPASSWORD", "PGPASSFILE"])
def test_a_password_is_never_shown_or_stored_in_the_open(
        lockstep, items, pg_target, way, tmp_path):
    urls, escaped = [], quote(PASSWORD, safe="")
    for database in items, pg_target:
        database.admin.sql(f"CREATE ROLE guarded LOGIN REPLICATION PASSWORD $${PASSWORD}$$ "
                           "IN ROLE app")
        urls.append(database.as_user(f"guarded:{escaped}" if way == "userinfo" else "guarded").url
                    + (f"?password={escaped}" if way == "parameter" else ""))
    passfile = tmp_path / "pgpass"
    passfile.touch(0o600)
    passfile.write_text(f"*:*:*:guarded:{PASSWORD}\n")
    env = {way: {"PGPASSWORD": PASSWORD, "PGPASSFILE": str(passfile)}.get(way, "")}

    lockstep("check", *urls, env=env)
    lockstep.catch_up(*urls, env=env)
    items.sql("INSERT INTO items VALUES (4, 'four')")
    lockstep.catch_up(env=env)
    for command in ["status"], ["status", "--json"], ["verify"]:
        lockstep(*command, status=None, env=env)
    assert_same(items, pg_target)
    assert "s3cr" not in pg_target.admin.tool("pg_dump")
    for path in lockstep.home.rglob("*"):
        if path.is_file() and b"s3cr" in path.read_bytes():
            assert (path.parent.name, path.stat().st_mode & 0o077) == ("dircrd", 0)
    lockstep("teardown", "--yes", env=env)
    assert "s3cr" not in "".join(command.text for command in lockstep.commands)


GROWTH = "INSERT INTO items SELECT g, repeat(md5(g::text), 30) FROM generate_series(10, 5000) g"


def test_a_full_home_disk_pauses_capture_and_loses_nothing(lockstep, items, pg_target, small_disk):
    env = {"LOCKSTEP_HOME": str(small_disk.folder / "home")}
    sync = lockstep.follow(items, pg_target, env=env)
    small_disk.leave(200_000)
    items.sql(GROWTH)
    sync.until(lambda: re.search("disk|space", lockstep("status", env=env, status=None).text))
    assert_mentions(lockstep("status", env=env, status=None).text, "source.*(log|WAL)")
    small_disk.leave(2 ** 30)
    lockstep("wait", "--timeout", 60, env=env)
    assert_same(items, pg_target)


def test_a_home_on_a_full_disk_leaves_nothing_on_the_source(
        lockstep, keyless, pg_target, small_disk):
    (small_disk.folder / "ballast").write_bytes(bytes(8192))
    small_disk.leave(0)
    before = keyless.footprint()
    home = small_disk.folder / "home"
    assert_mentions(lockstep.fails("sync", keyless, pg_target, "--home", home),
                    "space|full", str(home))
    assert (keyless.footprint(), pg_target.tables()) == (before, [])


@pytest.mark.parametrize("during", ["load", "follow"])
def test_a_full_target_disk_loses_nothing(lockstep, items, small_disk, during):
    target = SqliteDatabase(small_disk.folder / "mirror.db")
    if during == "follow":
        lockstep.catch_up(items, target)
    small_disk.leave(500_000)
    items.sql(GROWTH)
    sync = lockstep.start("sync", items, target)
    sync.until(lambda: re.search("full|space", sync.err))
    assert_mentions(sync.err, "mirror.db|target", "free|room")
    sync.process.terminate()
    sync.finish(None)
    small_disk.leave(2 ** 30)
    lockstep.catch_up(items, target)
    assert_same(items, target)
