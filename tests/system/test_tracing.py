"""What PostgreSQL and SQLite sources make of schema changes: each is replayed if that is sound, and
otherwise its table is loaded again. Every case has a table of its own, which is named after it."""

import re
import sqlite3

import pytest

from databases import SqliteDatabase, assert_same
from portable import repeating
from product import assert_mentions, wait_until
from workloads import SLOW_LOAD, let_grow, start_slow_load, writing

ALTER = "ALTER TABLE {t} "


def run_cases(database, cases):
    """Steps that start with a lower-case word alter the table; a row is written after each."""
    for table, steps in cases.items():
        for number, step in enumerate(["SELECT 1", *steps.split("; ")]):
            database.each(((ALTER if step[0].islower() else "") + step).format(t=table),
                          f"INSERT INTO {table} (id) VALUES ({100 + number})")


def reloaded(command):
    return set(re.findall(r"table (?:public\.)?(\w+) will be loaded again", command.err))


PG_TABLE = """CREATE TYPE {t}_mood AS ENUM ('sad', 'glad'); CREATE TYPE {t}_pair AS (x int);
    CREATE TABLE {t} (id int PRIMARY KEY, m {t}_mood, p {t}_pair, v varchar(10), a int, b int);
    INSERT INTO {t} VALUES (1, 'sad', '(1)', 'one', 2, 3), (2, 'glad', NULL, NULL, 4, 5);"""
PG_REPLAYED = {
    "added": "add c int NOT NULL DEFAULT 7; UPDATE {t} SET c = 8 WHERE id = 1; add d text",
    "fills": "add c bool DEFAULT true, ADD d int[] DEFAULT '{{1,2}}', ADD e text DEFAULT ''; "
             "add f timestamptz DEFAULT now(), ADD g bytea DEFAULT '\\x00ff'",
    "default_changed": "add c int DEFAULT 7; alter c SET DEFAULT 8",
    "dropped": "drop a; UPDATE {t} SET b = id",
    "dropped_and_added": "drop a; add c int DEFAULT 1",
    "renamed": "rename a TO c; UPDATE {t} SET c = id",
    "widened": "alter v TYPE varchar(20); alter v TYPE text; UPDATE {t} SET v = repeat('x', 30)",
    "passing_column": "add c int DEFAULT 1; drop c",
    "label_added": "ALTER TYPE {t}_mood ADD VALUE 'meh' BEFORE 'glad'; UPDATE {t} SET m = 'meh'",
    "constrained": "UPDATE {t} SET a = id; CREATE UNIQUE INDEX ON {t} (a); alter b SET DEFAULT 1",
    "vacuumed": "GRANT SELECT (a) ON {t} TO PUBLIC; VACUUM FULL {t}; TRUNCATE {t}",
    "added_after_a_rewrite": "VACUUM FULL {t}; add c int DEFAULT 7",
    "full_identity": "replica identity FULL; UPDATE {t} SET a = 0",
}
PG_RELOADED = {
    "volatile": "add c float8 DEFAULT random()",
    "missing_value_cleared": "add c int DEFAULT 7; alter c DROP DEFAULT; VACUUM FULL {t}",
    "values_rewritten": "alter a TYPE int USING a * 100",
    "retyped": "alter a TYPE bigint",
    "replaced": "drop b; add b int",
    "impersonated": "drop b; add b int DEFAULT 1; UPDATE {t} SET b = 9; rename b TO c",
    "added_twice": "add c int; UPDATE {t} SET c = 1; drop c; add c int",
    "names_swapped": "rename a TO c; rename b TO a; rename c TO b",
    "renamed_and_back": "rename a TO c; UPDATE {t} SET c = 0; rename c TO a",
    "passing_name": "add c int; UPDATE {t} SET c = 1; rename c TO d",
    "label_renamed": "ALTER TYPE {t}_mood RENAME VALUE 'sad' TO 'blue'",
    "passing_label": "ALTER TYPE {t}_mood ADD VALUE 'x'; UPDATE {t} SET m = 'x'; "
                     "ALTER TYPE {t}_mood RENAME VALUE 'x' TO 'y'",
    "attribute_added": "ALTER TYPE {t}_pair ADD ATTRIBUTE y int",
    "key_dropped": "drop CONSTRAINT {t}_pkey; INSERT INTO {t} SELECT * FROM {t}",
    "keyless_for_a_while": "drop CONSTRAINT {t}_pkey; add PRIMARY KEY (id)",
    "made_ordinary": "add c int GENERATED ALWAYS AS (a + 1) STORED; alter c DROP EXPRESSION",
    "unlogged_for_a_while": "ALTER PUBLICATION @ DROP TABLE {t}; set UNLOGGED; set LOGGED; "
                            "ALTER PUBLICATION @ ADD TABLE {t}",
}


def test_postgres_changes_made_while_stopped(lockstep, source, target):
    cases = {**PG_REPLAYED, **PG_RELOADED}
    source.sql("".join(PG_TABLE.format(t=table) for table in cases))
    lockstep.catch_up(source, target)
    [name] = source.slots()
    run_cases(source, {table: steps.replace("@", name) for table, steps in cases.items()})
    assert reloaded(lockstep.catch_up()) == set(PG_RELOADED)
    assert_same(source, target)
    source.each(*(f"UPDATE {table} SET id = -id WHERE id < 101" for table in cases))
    assert not reloaded(lockstep.catch_up())
    assert_same(source, target)


BUSY = """CREATE TYPE mood AS ENUM ('sad');
    CREATE TABLE keyed (id serial PRIMARY KEY, n int, old int, v varchar(5), m mood);
    CREATE TABLE log (n int, old int); CREATE TABLE swapped (id serial PRIMARY KEY, n int);
    CREATE TABLE events (day int, n int) PARTITION BY LIST (day);
    CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
    CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2); INSERT INTO events VALUES (2, 2)"""
WORK = "INSERT INTO events VALUES (1, 0); UPDATE events SET n = 1 WHERE n = 0;" + "".join(
    f"INSERT INTO {table} (n) VALUES (1); UPDATE {table} SET n = n + 1 WHERE n < 3;"
    for table in ("keyed", "log", "swapped"))


def test_postgres_changes_under_writes(lockstep, source, pg_target):
    source.sql(BUSY)
    before = source.footprint()
    sync = lockstep.follow(source, pg_target)
    with writing(source, WORK):
        for change in (
                "ALTER TABLE keyed ADD c int NOT NULL DEFAULT 7; UPDATE keyed SET c = id",
                "ALTER TABLE log ADD c text DEFAULT 'x'; ALTER TABLE keyed RENAME old TO new",
                "ALTER TABLE log DROP old; ALTER TABLE keyed ALTER v TYPE text",
                "ALTER TYPE mood ADD VALUE 'meh'", "UPDATE keyed SET m = 'meh', v = 'much longer'"):
            source.sql(change)
            if "RENAME" in change:
                assert not reloaded(sync.kill())
                sync = lockstep.start("sync")
            let_grow(pg_target, "keyed", 3)
        lockstep.wait()
        assert not reloaded(sync)

        source.each(
            "ALTER TABLE keyed ALTER c TYPE int USING c * 100",
            """LOCK swapped; CREATE TABLE fresh (LIKE swapped INCLUDING ALL, extra int DEFAULT 5);
               INSERT INTO fresh SELECT * FROM swapped; ALTER SEQUENCE swapped_id_seq OWNED BY NONE;
               DROP TABLE swapped; ALTER TABLE fresh RENAME TO swapped""",
            "CREATE TABLE filled AS SELECT 3 AS day, 0 AS n FROM generate_series(1, 2)",
            "ALTER TABLE events ATTACH PARTITION filled FOR VALUES IN (3)",
            "CREATE TABLE events_4 PARTITION OF events FOR VALUES IN (4)",
            "INSERT INTO events VALUES (4, 0)", "ALTER TABLE events DETACH PARTITION events_2")
        lockstep.wait()
        source.sql("INSERT INTO events VALUES (4, 0), (3, 0); INSERT INTO events_2 VALUES (2, 5)")
        let_grow(pg_target, "swapped", 3)
    lockstep.wait()
    assert reloaded(sync) == {"keyed", "swapped"}
    assert_same(source, pg_target)
    everything = "SELECT * FROM events ORDER BY 1, 2"
    assert pg_target.sql(everything) == source.sql(everything)

    lockstep("remove-table", "log")
    sync.until(lambda: "log d" in source.footprint())
    sync.stop()
    lockstep("teardown", "--yes")
    assert source.footprint() == sorted([*before, "events_4 d", "filled d"])


def test_a_dropped_key_fails_the_application_only_for_a_moment(lockstep, items, pg_target):
    sync = lockstep.follow(items, pg_target)
    items.sql("ALTER TABLE items DROP CONSTRAINT items_pkey; INSERT INTO items VALUES (1, 'one')")
    sync.until(lambda: "items f" in items.footprint())
    items.sql("UPDATE items SET name = 'x' WHERE id = 1")
    lockstep.wait()
    assert_same(items, pg_target)


def test_a_table_added_under_an_open_writer_gets_all_its_rows(lockstep, items, sqlite_target):
    items.sql("CREATE TABLE late (id int PRIMARY KEY)")
    sync = lockstep.follow(items, sqlite_target, "--table", "items")
    with items.connect(autocommit=False) as session:
        session.execute("INSERT INTO late VALUES (1)")
        adding = lockstep.start("add-table", "late")
        sync.until(lambda: items.count("pg_locks WHERE NOT granted"))
        items.sql("INSERT INTO late VALUES (4); INSERT INTO items VALUES (4)")
        sync.until(lambda: sqlite_target.count("items") == 4)
        session.execute("INSERT INTO late VALUES (2)")
    items.sql("INSERT INTO late VALUES (3)")
    adding.finish()
    lockstep.wait()
    assert_same(items, sqlite_target)


def test_a_table_rewritten_during_its_load_is_loaded_again(lockstep, source, pg_target):
    source.sql(SLOW_LOAD)
    sync = start_slow_load(lockstep, source, pg_target)
    source.sql("""SET lock_timeout = '30s'; ALTER TABLE early ADD c int DEFAULT 7;
                  ALTER TABLE slow ALTER body TYPE text USING left(body, 3), ADD c int DEFAULT 8""")
    lockstep.wait()
    assert sync.running
    assert_same(source, pg_target)


def test_a_virtual_column_does_not_leave_the_application_unable_to_update(
        lockstep, source, sqlite_target):
    if source.cluster.version < 18:
        pytest.skip("virtual generated columns came with PostgreSQL 18")
    source.sql("CREATE TABLE log (n int); INSERT INTO log VALUES (1)")
    sync = lockstep.follow(source, sqlite_target)
    source.sql("ALTER TABLE log ADD twice int GENERATED ALWAYS AS (n * 2)")
    assert_mentions(sync.finish(1).err, "log has a virtual generated column", "remove-table")
    assert source.column("UPDATE log SET n = 2 RETURNING twice") == [4]


SQLITE_TABLE = """CREATE TABLE {t} (id INTEGER PRIMARY KEY, a INT, b TEXT UNIQUE);
                  INSERT INTO {t} VALUES (1, 1, 'x'), (2, 2, 'y')"""
SQLITE_REPLAYED = {
    "added": "add c INT NOT NULL DEFAULT '7'; add d TEXT DEFAULT 5; add e REAL DEFAULT 1",
    "renamed": "rename a TO c; UPDATE {t} SET c = 5; rename b TO d; "
               "REPLACE INTO {t} VALUES (3, 3, 'x')",
    "indexed": "CREATE INDEX {t}_a ON {t} (a); VACUUM",
    "before_trigger": "CREATE TRIGGER {t}_t BEFORE DELETE ON {t} BEGIN SELECT 1;END",
}
SQLITE_RELOADED = {
    "dropped": "drop a",
    "added_and_set": "add c INT; UPDATE {t} SET c = id",
    "made_unique": "CREATE UNIQUE INDEX {t}_a ON {t} (a); REPLACE INTO {t} VALUES (3, 1, 'z')",
    "names_swapped": "rename a TO c; rename b TO a; rename c TO b",
    "rebuilt": "BEGIN;CREATE TABLE n (id INTEGER PRIMARY KEY, b TEXT);"
               "INSERT INTO n SELECT id, a FROM {t};DROP TABLE {t};"
               "ALTER TABLE n RENAME TO {t};COMMIT",
    "after_trigger": "CREATE TRIGGER {t}_t AFTER UPDATE ON {t} BEGIN SELECT RAISE(IGNORE);END; "
                     "UPDATE {t} SET a = 9",
}


@pytest.fixture
def app(tmp_path):
    return SqliteDatabase(tmp_path / "app.db")


def assert_equal(app, target, *tables):
    for table in tables or app.tables():
        everything = f"SELECT * FROM {table} ORDER BY 1"
        assert target.sql(everything) == app.sql(everything), table


def test_sqlite_changes_made_while_stopped(lockstep, app, target):
    cases = {**SQLITE_REPLAYED, **SQLITE_RELOADED}
    app.each(*(SQLITE_TABLE.format(t=t) for t in [*cases, "moved", "restored", "narrowed", "idle"]))
    app.each("ALTER TABLE narrowed ADD c INT DEFAULT 3",
             "CREATE TABLE disguised (id INTEGER PRIMARY KEY, a INT, b INT)",
             "INSERT INTO disguised VALUES (1, 2, 3)")
    lockstep.catch_up(app, target)
    run_cases(app, {**cases, "disguised": "drop a; rename b TO x; add y INT"})
    columns = ", ".join(f"c{i} INT" for i in range(70))
    triggers = "SELECT {} FROM sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
    with pytest.raises(sqlite3.OperationalError, match="lockstep_"):
        app.sql("ALTER TABLE narrowed DROP c")
    app.each("UPDATE moved SET a = 7", "ALTER TABLE moved RENAME TO arrived",
             "DELETE FROM arrived WHERE id = 1", "CREATE UNIQUE INDEX idle_a ON idle (a)",
             "DROP TABLE restored", SQLITE_TABLE.format(t="restored"), "UPDATE restored SET a = 0",
             *app.column(triggers.format("sql"), "restored"),
             *app.column(triggers.format("'DROP TRIGGER ' || name"), "narrowed"),
             "ALTER TABLE narrowed DROP c",
             f"CREATE TABLE wide (id INTEGER PRIMARY KEY, {columns})")
    sync = lockstep.catch_up()
    assert reloaded(sync) == {*SQLITE_RELOADED, "restored", "narrowed", "disguised"}
    assert_equal(app, target)
    app.each("UPDATE added SET c = id", "REPLACE INTO idle VALUES (3, 1, 'z')",
             "INSERT INTO wide (c69) VALUES (1)",
             *(f"UPDATE {table} SET id = -id" for table in app.tables()))
    assert not reloaded(lockstep.catch_up())
    assert_equal(app, target)


def inserting(app):
    return repeating(lambda: app.sql("INSERT INTO t (a) VALUES (1)"), pause=0.005)


def test_sqlite_changes_under_writes(lockstep, app, sqlite_target):
    app.each(SQLITE_TABLE.format(t="t"), SQLITE_TABLE.format(t="other"))
    sync = lockstep.follow(app, sqlite_target)
    with inserting(app):
        for change in "ADD c INT DEFAULT 7", "RENAME b TO d":
            app.sql(f"ALTER TABLE t {change}")
            if "RENAME" in change:
                assert not reloaded(sync.kill())
                sync = lockstep.follow()
            lockstep.wait()
            app.sql("UPDATE t SET c = id")
        lockstep.wait()
        assert not reloaded(sync)
        app.each("BEGIN IMMEDIATE", "ALTER TABLE t ADD e INT", "UPDATE t SET e = -id", "COMMIT")
        lockstep("remove-table", "other")
        let_grow(sqlite_target, "t", 3)
    lockstep.wait()
    assert reloaded(sync) == {"t"}
    assert_equal(app, sqlite_target, "t")
    wait_until(lambda: not app.count("sqlite_master WHERE tbl_name = 'other' AND type = 'trigger'"))
