"""Schemas and surroundings that are rare, but real."""

import pytest

from databases import assert_same
from product import assert_mentions
from workloads import ITEMS

UPDATABLE = {
    "domain_over_enum_as_key": """
        CREATE TYPE e AS ENUM ('a', 'b'); CREATE DOMAIN d AS e;
        CREATE TABLE t (k d PRIMARY KEY, v int); INSERT INTO t VALUES ('a', 1), ('b', 2)""",
    "unique_index_finer_than_equality": """
        CREATE EXTENSION citext; CREATE TABLE t (k citext NOT NULL, v int);
        CREATE UNIQUE INDEX ON t (k text_pattern_ops); INSERT INTO t VALUES ('a', 1), ('A', 2)""",
    "rows_older_than_a_domains_constraint": """
        CREATE DOMAIN d AS int; CREATE TABLE t (k int PRIMARY KEY, x d, v int);
        INSERT INTO t VALUES (1, -1, 1); ALTER DOMAIN d ADD CHECK (VALUE > 0) NOT VALID""",
}


@pytest.mark.parametrize("case", UPDATABLE)
def test_updates_arrive_with(lockstep, source, pg_target, case):
    source.sql(UPDATABLE[case])
    lockstep.catch_up(source, pg_target)
    for update in "UPDATE t SET v = 9 WHERE v = 1", "UPDATE t SET v = v + 1":
        source.sql(update)
        lockstep.catch_up()
        assert_same(source, pg_target)


@pytest.mark.parametrize("kind, column, value", [
    ("DOMAIN m AS numeric(10, {})", "m[]", "'{1.2345}'"),
    ("TYPE m AS (p numeric(10, {}))", "m", "ROW(1.2345)")])
def test_the_targets_type_of_the_same_name_does_not_round(
        lockstep, source, pg_target, kind, column, value):
    source.sql(f"""CREATE {kind.format(4)}; CREATE TABLE t (x {column});
                   INSERT INTO t VALUES ({value})""")
    pg_target.sql(f"CREATE {kind.format(2)}")
    assert_mentions(lockstep.fails("copy", source, pg_target), "public.m", "replace")
    lockstep("copy", source, pg_target, "--if-exists", "replace")
    assert "1.2345" in pg_target.value("SELECT x::text FROM t")


def test_a_lock_on_another_table_holds_nothing_up(lockstep, source, sqlite_target):
    source.sql(f"{ITEMS}; CREATE TABLE other (id int DEFAULT 1)")
    with source.connect(autocommit=False) as locker:
        locker.execute("LOCK other")
        lockstep("copy", source, sqlite_target, "--table", "items")
    assert sqlite_target.count("items") == 3


def test_a_folder_with_someone_elses_files_is_left_alone(lockstep, items, sqlite_target, tmp_path):
    theirs = tmp_path / "theirs/dirprm/extract.prm"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("EXTRACT mine\n")
    assert_mentions(lockstep.fails("sync", items, sqlite_target, "--home", tmp_path / "theirs"),
                    "--home")
    assert theirs.read_text() == "EXTRACT mine\n" and not items.slots()


@pytest.mark.parametrize("kills", [0, 3])
def test_a_long_backlog_arrives_once(lockstep, source, sqlite_target, kills):
    """It is long enough to be read in several windows."""
    source.sql("CREATE TABLE log (n int, pad text)")
    lockstep.catch_up(source, sqlite_target)
    source.each(*[f"INSERT INTO log SELECT {n}, repeat('x', 60) FROM generate_series(1, 25000)"
                  for n in range(12)])
    for _ in range(kills):
        before = sqlite_target.count("log")
        sync = lockstep.start("sync")
        sync.until(lambda: sqlite_target.count("log") > min(before, 299999))
        sync.kill()
    lockstep.catch_up()
    assert sqlite_target.sql("SELECT n, count(*) FROM log GROUP BY n") == [
        (n, 25000) for n in range(12)]
