"""SQLite as a source: what its triggers catch, and what they must not disturb."""

import os
import random
import shutil
import sqlite3
import threading
from collections import Counter
from contextlib import suppress

import pytest

from databases import SqliteDatabase, quote
from portable import repeating
from product import assert_mentions

USERS = """CREATE TABLE u (id INTEGER PRIMARY KEY, mail TEXT UNIQUE COLLATE NOCASE, n);
           INSERT INTO u VALUES (1, 'a', 0), (2, 'b', 0), (3, 'c', 0)"""


@pytest.fixture
def app(tmp_path):
    return SqliteDatabase(tmp_path / "app.db")


def contents(database, tables):
    """Each value with its storage class; text as bytes, since it need not be UTF-8."""
    with database.connect() as session:
        session.text_factory = lambda data: ("text", data)
        return {table: Counter(map(repr, session.execute(f"SELECT * FROM {quote(table)}")))
                for table in tables}


def assert_mirrored(app, mirror):
    assert app.tables() and contents(mirror, app.tables()) == contents(app, app.tables())


def schema(database):
    return database.sql("SELECT type, name, sql FROM sqlite_master WHERE name NOT LIKE 'lockstep%' "
                        "AND tbl_name NOT LIKE 'lockstep%' ORDER BY 1, 2")


def log_of(app):
    return min(set(app.own_tables()) - {"lockstep_chose_wal"}, key=len)


# The schema, then what the application does once the pipeline exists.
CASES = {
    "replace": (USERS, """REPLACE INTO u VALUES (1, 'B', 1); REPLACE INTO u (mail) VALUES ('C');
        INSERT INTO u VALUES (7, 'x', 0), (8, 'y', 0); UPDATE OR REPLACE u SET id = 7, mail = 'b'
        WHERE id = 8"""),
    "recursive": (USERS, "PRAGMA recursive_triggers = 1; REPLACE INTO u VALUES (1, 'B', 1)"),
    "ignored": (USERS, """INSERT OR IGNORE INTO u VALUES (1, 'b', 1), (9, 'z', 1), (10, 'c', 1);
        UPDATE OR IGNORE u SET mail = 'a', n = 5; INSERT INTO u VALUES (11, 'b', 0)
        ON CONFLICT (mail) DO UPDATE SET n = n + 1, id = 20"""),
    "delete_all": (USERS, "DELETE FROM u; INSERT INTO u (mail) VALUES ('a')"),
    "swap": (USERS, """UPDATE u SET mail = 't' WHERE id = 1; UPDATE u SET mail = 'a' WHERE id = 2;
        UPDATE u SET mail = 'b' WHERE id = 1"""),
    "odd_indexes": ("""CREATE TABLE t (id INTEGER PRIMARY KEY, a, b, live, g AS (b * 2),
            d NOT NULL ON CONFLICT REPLACE DEFAULT word UNIQUE ON CONFLICT REPLACE);
        CREATE UNIQUE INDEX e ON t (lower(a) /* , */ DESC, substr(a, 1, 1) IS NULL)
            WHERE t.live = 1 AND a <> "no,)" -- why
        ; CREATE UNIQUE INDEX gi ON t (g);
        INSERT INTO t VALUES (1, 'a', 1, 1, 1), (2, 'A', 2, 0, 2), (3, 'c', 3, 1, 'word'),
            (4, 'd', 4, 1, 4), (5, 'e', 5, 1, 5)""",
                    """INSERT INTO t VALUES (6, 'f', 6, 1, NULL);
        UPDATE OR REPLACE t SET live = 1 WHERE id = 2;
        UPDATE OR REPLACE t SET b = 4 WHERE id = 5"""),
    "through_rowid": ("""CREATE TABLE t (k TEXT PRIMARY KEY NOT NULL, v); CREATE TABLE n (v);
        INSERT INTO t VALUES ('a', 1), ('b', 2); INSERT INTO n VALUES (1), (2), (3)""",
                      """REPLACE INTO t (rowid, k) VALUES (1, 'z'); REPLACE INTO t VALUES ('b', 3);
        REPLACE INTO n (rowid, v) VALUES (1, 9); UPDATE OR REPLACE n SET rowid = 2 WHERE v = 3"""),
    "without_rowid": ("""CREATE TABLE t (a TEXT, b, v UNIQUE, PRIMARY KEY (a COLLATE NOCASE, b))
        WITHOUT ROWID; INSERT INTO t VALUES ('a', 1, 1), ('b', 1, 2), ('c', 1, 3)""",
                      """REPLACE INTO t VALUES ('A', 1, 2); UPDATE t SET b = 1.0 WHERE a = 'c';
        UPDATE t SET a = 'C' WHERE v = 3"""),
    "null_keys": ("""CREATE TABLE t (k TEXT PRIMARY KEY, v);
        INSERT INTO t VALUES (NULL, 1), (NULL, 1), (NULL, 2), ('a', 3)""",
                  """INSERT INTO t VALUES (NULL, 4); DELETE FROM t WHERE v = 2;
        UPDATE t SET k = 'b' WHERE rowid = 1; UPDATE t SET k = NULL WHERE k = 'a';
        UPDATE t SET v = 5 WHERE v = 3"""),
    "vacuum": ("CREATE TABLE t (v); INSERT INTO t VALUES (0), (1), (1.0), ('1'), (1), (7)",
               """DELETE FROM t WHERE rowid IN (1, 3); UPDATE t SET v = 2 WHERE rowid = 2;
        INSERT INTO t VALUES (8); VACUUM; UPDATE t SET v = 3 WHERE rowid = 2;
        DELETE FROM t WHERE rowid = 3; INSERT INTO t VALUES (9)"""),
    "foreign_keys": ("""CREATE TABLE p (id INTEGER PRIMARY KEY, up REFERENCES p ON UPDATE CASCADE
            ON DELETE SET NULL, u UNIQUE);
        CREATE TABLE c (p REFERENCES p ON DELETE CASCADE ON UPDATE CASCADE);
        INSERT INTO p VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3), (6, 6, 6);
        INSERT INTO c VALUES (1), (2), (2)""",
                     """PRAGMA foreign_keys = 1; UPDATE p SET id = 10 WHERE id = 1;
        REPLACE INTO p VALUES (4, NULL, 2); -- A swap follows, so that apply must go row by row.
        UPDATE p SET u = 0 WHERE id = 6; UPDATE p SET u = 6 WHERE id = 3;
        UPDATE p SET u = 3 WHERE id = 6"""),
    "before_trigger_makes_the_conflict": (USERS + """; CREATE TRIGGER b BEFORE INSERT ON u BEGIN
        UPDATE u SET mail = NEW.mail WHERE id = 2; END""", "REPLACE INTO u VALUES (9, 'new', 0)"),
    "triggers_that_run_first": (USERS + """; CREATE TABLE k (v);
        CREATE TABLE s (k TEXT PRIMARY KEY, v); INSERT INTO s VALUES ('a', 0)""", """
        CREATE TEMP TRIGGER i AFTER INSERT ON u BEGIN UPDATE u SET n = 'seen' WHERE id = NEW.id;
            DELETE FROM u WHERE id = NEW.id AND mail = 'spam'; END;
        CREATE TEMP TRIGGER j AFTER INSERT ON k BEGIN
            UPDATE k SET v = -v WHERE rowid = NEW.rowid; END;
        CREATE TEMP TRIGGER d AFTER DELETE ON s BEGIN
            INSERT INTO s VALUES (OLD.k, 'back'); END;
        INSERT INTO u (mail) VALUES ('x'), ('spam'); REPLACE INTO u VALUES (0, 'a', 0);
        INSERT INTO k VALUES (1), (2); INSERT INTO s VALUES ('b', 0);
        DELETE FROM s WHERE k = 'a'"""),
    "names": ('''CREATE TABLE new (id, noted UNIQUE, slot, "a""b", v1, fact, rowid);
        CREATE TABLE "o'ld %s" (old INTEGER PRIMARY KEY); INSERT INTO new (noted) VALUES (1)''',
              '''REPLACE INTO new VALUES (1, 1, 1, 1, 1, 1, 1); UPDATE new SET rowid = 2;
        INSERT INTO "o'ld %s" VALUES (NULL)'''),
    "many_tables": ("".join(f'''CREATE TABLE "t ""{n}" (id INTEGER PRIMARY KEY, u UNIQUE);
        INSERT INTO "t ""{n}" VALUES (1, 'a'), (2, 'b');
        CREATE TRIGGER [on {n}] BEFORE INSERT ON main.'T "{n}' BEGIN
            UPDATE "t ""{n}" SET u = NEW.u WHERE id = 2; END;''' for n in range(15)),
                    "".join(f'''REPLACE INTO "t ""{n}" VALUES (3, 'c');''' for n in range(15))),
    "widest": (f"CREATE TABLE t ({', '.join(f'c{i} DEFAULT {i}' for i in range(2000))});"
               "INSERT INTO t (c0) VALUES (1), (2)",
               "INSERT INTO t (c0) VALUES (3); UPDATE t SET c1999 = c0;"
               "DELETE FROM t WHERE c0 = 1"),
    "utf16": ("PRAGMA encoding = 'UTF-16be'; CREATE TABLE t (k TEXT PRIMARY KEY, v);"
              "INSERT INTO t VALUES ('é😀', x'00d8')",
              "INSERT INTO t VALUES ('ж', 'a' || char(0) || 'b'); UPDATE t SET k = k || '€'"),
    "large": ("CREATE TABLE t (id INTEGER PRIMARY KEY, b BLOB)",
              """INSERT INTO t VALUES (0, randomblob(20000000)); WITH RECURSIVE n(i) AS
        (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
        INSERT INTO t SELECT i, NULL FROM n"""),
}


@pytest.mark.parametrize("case", CASES)
def test_changes_arrive(case, app, sqlite_target, lockstep):
    definition, changes = CASES[case]
    app.each(definition)
    lockstep.catch_up(app, sqlite_target)
    assert schema(sqlite_target) == schema(app)
    app.each("PRAGMA trusted_schema = OFF", changes)
    lockstep.catch_up()
    assert_mirrored(app, sqlite_target)
    lockstep("verify")


def test_every_value_keeps_its_storage_class(app, sqlite_target, lockstep):
    types = ["", "INT", "TEXT", "BLOB", "REAL", "NUMERIC(10,2)", "DECIMAL", "BOOLEAN", "DATE",
             "DATETIME", "TIME", "STRING"]
    marker = b"\xff\xfe\x9d\x00\xc1misfit\xf7\x83\x1b\xe6\x00\x05text"
    chance = random.Random(1)
    values = [None, 0, 1, 7, -2**63, 2**63 - 1, 1.0, -0.0, 1.5, 0.1 + 0.2, 5e-324, 1e308, -2.0**63,
              2.0**63, float("inf"), "", "1", "007", "abc", "NaN", "Infinity", "a\0b", b"", b"1",
              marker, "2009-01-01", "2009-01-01 00:00:00", "2009-01-01T10:00:00.500Z", "10:00",
              "10:00:00", *(chance.random() * 10.0**chance.randint(-99, 99) for _ in range(200))]
    columns = ", ".join(f"c{i} {name}" for i, name in enumerate(types))

    def fill(table):
        with app.connect() as session:
            insert = f"INSERT INTO {table} VALUES ({', '.join(['?1'] * len(types))})"
            session.executemany(insert, [(value,) for value in values])
            session.execute(insert.replace("?1", "CAST(?1 AS TEXT)"), (marker,))

    app.each(*(f"CREATE TABLE {name} ({columns})" for name in ("loaded", "logged", "emptied")))
    fill("loaded"), fill("emptied")
    lockstep.catch_up(app, sqlite_target)
    fill("logged"), app.sql("DELETE FROM emptied")
    lockstep.catch_up()
    assert_mirrored(app, sqlite_target)
    lockstep("verify")


def test_values_reach_postgres_in_their_kinds(app, pg_target, lockstep):
    row = "1.5, '2009-01-01T10:00', '2009-01-01 00:00:00', 1, 5000000000, 0.1, 12"
    app.each("CREATE TABLE t (id INTEGER PRIMARY KEY, u TEXT UNIQUE, n NUMERIC(10,2), s DATETIME,"
             "d DATE, b BOOLEAN, i INT, f REAL, x)", f"INSERT INTO t VALUES (1, 'a', {row})",
             "INSERT INTO t (id, u) VALUES (2, 'b')")
    lockstep.catch_up(app, pg_target)
    app.sql(f"REPLACE INTO t VALUES (3, 'b', {row})")
    lockstep.catch_up()
    rest = '1.50,"2009-01-01 10:00:00",2009-01-01,t,5000000000,0.1,12)'
    assert pg_target.column("SELECT t::text FROM t ORDER BY id") == [f"(1,a,{rest}", f"(3,b,{rest}"]
    lockstep("verify")
    app.sql("UPDATE t SET i = 'abc' WHERE id = 3")
    assert_mentions(lockstep.fails("sync", "--until-caught-up"), "id = 3", "abc", r"\bi\b")


WORKLOAD_TABLES = {
    "a": "(k INTEGER PRIMARY KEY, u TEXT UNIQUE COLLATE NOCASE, v INT, w INT, UNIQUE (v, w))",
    "b": "(k TEXT PRIMARY KEY NOT NULL, u TEXT UNIQUE, v INT, w INT)",
    "c": "(k INT PRIMARY KEY, u TEXT UNIQUE, v INT, w INT) WITHOUT ROWID",
    "d": "(k INT, u TEXT UNIQUE, v INT, w INT)",
    "e": "(k INT, u TEXT, v INT, w INT)",
}


def random_statement(chance, policies):
    table = chance.choice(list(WORKLOAD_TABLES))
    k, other, v = chance.randrange(30), chance.randrange(30), chance.randrange(6)
    u = chance.choice(["NULL", *(f"'{letter}'" for letter in "abcdefghijABCDE")])
    policy = chance.choice(policies)
    return chance.choice([
        f"INSERT OR {policy} INTO {table} VALUES ({k}, {u}, {v}, 0), ({other}, NULL, {k}, 1)",
        f"INSERT OR {policy} INTO {table} (u, v) VALUES ({u}, {v})",
        f"INSERT INTO {table} VALUES ({k}, {u}, {v}, 0) ON CONFLICT DO UPDATE SET v = v + 1",
        f"UPDATE OR {policy} {table} SET u = {u}, v = {v} WHERE k % 10 = {k % 10}",
        f"UPDATE OR {policy} {table} SET k = {other} WHERE k = {k}",
        f"DELETE FROM {table} WHERE k = {k} OR u = {u}",
        f"PRAGMA recursive_triggers = {v % 2}"])


def triggers(kind):
    return "".join(f"""
        CREATE {kind} {table}_i AFTER INSERT ON {table} WHEN NEW.v < 3 BEGIN
            UPDATE {table} SET w = w + 2 WHERE k = NEW.k; END;
        CREATE {kind} {table}_u AFTER UPDATE OF k ON {table} BEGIN
            DELETE FROM {table} WHERE k = NEW.k AND v = 1; END;
        CREATE {kind} {table}_b BEFORE INSERT ON {table} WHEN NEW.v = 4 BEGIN
            UPDATE {table} SET u = NEW.u WHERE k = NEW.k + 1; END;""" for table in WORKLOAD_TABLES)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOCKSTEP_TEST_SEEDS", 1))))
def test_random_workload_with_kills(seed, app, target, lockstep):
    """Each transaction moves one unit between two rows, so their sum shows a torn state."""
    app.each(*(f"CREATE TABLE {name} {rest}" for name, rest in WORKLOAD_TABLES.items()),
             "CREATE TABLE sum (id INTEGER PRIMARY KEY, n INT)",
             "INSERT INTO sum VALUES (1, 0), (2, 0)", "PRAGMA journal_mode = WAL")
    app.each(triggers("TRIGGER"))
    chance, finished = random.Random(seed), threading.Event()

    def transact(session, policies):
        session.execute("BEGIN IMMEDIATE")
        session.execute("UPDATE sum SET n = n + 1 WHERE id = 1")
        for _ in range(8):
            with suppress(sqlite3.IntegrityError):
                session.execute(random_statement(chance, ["REPLACE", "REPLACE", *policies]))
        session.execute("UPDATE sum SET n = n - 1 WHERE id = 2")
        session.execute("ROLLBACK" if chance.random() < 0.1 else "COMMIT")

    def work():
        with app.connect() as plain, app.connect() as eager:
            plain.execute("PRAGMA synchronous = OFF")
            eager.executescript(triggers("TEMP TRIGGER"))  # These run before lockstep's.
            while not finished.wait(0.004):
                transact(plain, ["IGNORE", "ABORT", "FAIL"])
                transact(eager, ["IGNORE", "ABORT"])

    worker = threading.Thread(target=work)
    worker.start()
    try:
        for _ in range(4):
            sync = lockstep.follow(app, target)
            goal = app.value("SELECT max(n) FROM sum") + 40

            def caught_up():
                [(high, total)] = target.sql("SELECT max(n), sum(n) FROM sum")
                assert total == 0
                return high >= goal

            sync.until(caught_up)
            sync.kill()
    finally:
        finished.set()
        worker.join()
    lockstep.catch_up()
    for table in app.tables():
        assert Counter(target.sql(f"SELECT * FROM {table}")) == \
            Counter(app.sql(f"SELECT * FROM {table}"))


def test_the_application_sees_no_difference(app, sqlite_target, lockstep):
    app.each(USERS, CASES["many_tables"][0], "PRAGMA journal_mode = WAL")
    with app.connect() as session:
        session.execute("UPDATE u SET n = 0")  # It has read the schema before the triggers come.
        lockstep.catch_up(app, sqlite_target)
        session.execute("REPLACE INTO u VALUES (50, 'a', 0)")
        assert session.execute("SELECT last_insert_rowid(), changes()").fetchall() == [(50, 1)]
        session.execute("UPDATE u SET n = 1")
        assert session.execute("SELECT last_insert_rowid(), changes()").fetchall() == [(50, 3)]
        with pytest.raises(sqlite3.IntegrityError, match="u.mail"):
            session.execute("INSERT OR FAIL INTO u VALUES (60, 'x', 0), (61, 'b', 0)")
    lockstep.catch_up()
    assert sqlite_target.column("SELECT id FROM u ORDER BY id") == [2, 3, 50, 60]


def test_the_log_is_pruned_and_goes_on(app, sqlite_target, lockstep):
    app.each(USERS)
    for _ in range(3):
        app.each("UPDATE u SET n = n + 1", "VACUUM")
        lockstep.catch_up(app, sqlite_target)
        assert app.count(log_of(app)) == 1
    sync = lockstep.follow()
    app.sql("WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 60000) "
            "INSERT INTO u (id) SELECT i FROM n")
    sync.until(lambda: app.count(log_of(app)) == 1)
    lockstep.wait()
    assert_mirrored(app, sqlite_target)


def test_teardown_without_a_home_spares_a_running_pipeline(app, sqlite_target, lockstep, tmp_path):
    app.each(USERS, "CREATE TRIGGER b BEFORE DELETE ON u BEGIN SELECT 1; END",
             CASES["many_tables"][0])
    before, bytes_before = schema(app), app.path.read_bytes()
    assert_mentions(lockstep("check", app, sqlite_target).text, "journal_mode = WAL",
                    "CREATE TRIGGER", "blob", "busy timeout")
    assert app.path.read_bytes() == bytes_before
    lockstep.catch_up(app, SqliteDatabase(tmp_path / "other.db"), "--home", "lost")
    sync = lockstep.follow(app, sqlite_target)
    assert_mentions(lockstep.fails("teardown", app, "--yes"), "in use")
    app.sql("REPLACE INTO u VALUES (9, 'a', 1)")
    lockstep.wait()
    assert_mirrored(app, sqlite_target)
    sync.stop()
    lockstep("teardown", app, "--yes")
    assert app.sql("SELECT type, name, sql FROM sqlite_master ORDER BY 1, 2") == before
    assert app.value("PRAGMA journal_mode") == "delete"
    assert app.value("PRAGMA integrity_check") == "ok"
    assert list(tmp_path.glob("app.db*")) == [app.path]


@pytest.mark.parametrize("backup_has_log", [False, True])
def test_a_restored_file_is_a_gap(backup_has_log, app, sqlite_target, lockstep, tmp_path):
    app.each(USERS)
    if backup_has_log:
        lockstep.catch_up(app, sqlite_target)
    app.sql("VACUUM INTO ?", str(tmp_path / "backup"))
    app.sql("UPDATE u SET n = 1")
    lockstep.catch_up(app, sqlite_target)
    app.sql("PRAGMA journal_mode = DELETE")
    shutil.copy(tmp_path / "backup", app.path)
    app.each(*["UPDATE u SET n = 2"] * 10)
    assert_mentions(lockstep.fails("sync", "--until-caught-up"), "replaced", "loaded again")
    assert sqlite_target.column("SELECT DISTINCT n FROM u") == [1]


def test_a_file_replaced_while_in_use_is_a_gap(app, sqlite_target, lockstep, tmp_path):
    app.each(USERS)
    sync = lockstep.follow(app, sqlite_target)
    app.sql("VACUUM INTO ?", str(tmp_path / "backup"))
    (tmp_path / "backup").rename(app.path)
    assert_mentions(sync.finish(1).err, "replaced while in use", "loaded again")


def test_a_schema_change_stops_a_pipeline_that_was_told_to(app, sqlite_target, lockstep):
    app.each(USERS)
    sync = lockstep.follow(app, sqlite_target, "--on-schema-change", "stop")
    app.each("VACUUM")
    lockstep.wait()
    app.each("ALTER TABLE u ADD x", "INSERT INTO u (id, x) VALUES (4, 4)")
    assert_mentions(sync.finish(1).err, "table u", "--on-schema-change once")
    assert sqlite_target.count("u") == 3


def test_copy_changes_nothing_and_lists_what_stays_behind(app, sqlite_target, lockstep):
    app.each("""CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, v CHECK (v > 0));
        INSERT INTO t VALUES (1, 1), (9, 1); DELETE FROM t WHERE id = 9;
        CREATE TABLE r (id INTEGER PRIMARY KEY, d DATETIME, secret); INSERT INTO r VALUES (1, 5, 1);
        CREATE TABLE c (r REFERENCES R);
        CREATE VIRTUAL TABLE search USING fts5(v); CREATE VIEW shown AS SELECT v FROM t;
        CREATE TRIGGER feed AFTER INSERT ON t BEGIN INSERT INTO search VALUES (NEW.v); END""")
    app.path.chmod(0o444)
    before = app.path.read_bytes()
    copy = lockstep("copy", app, sqlite_target, "--rename", "r=s", "--exclude-column", "r.secret")
    assert app.path.read_bytes() == before
    assert_mentions(copy.text, "virtual table search", "trigger feed")
    assert sqlite_target.tables() == ["c", "s", "t"]
    assert sqlite_target.column("SELECT \"table\" FROM pragma_foreign_key_list('c')") == ["s"]
    assert sqlite_target.sql("SELECT * FROM s, shown") == [(1, 5, 1)]
    assert sqlite_target.sql("INSERT INTO t (v) VALUES (2) RETURNING id") == [(10,)]


def test_the_catalog_is_read_as_of_one_moment(lockstep, app):
    app.each("PRAGMA journal_mode = WAL", *(f"CREATE TABLE t{n} (a)" for n in range(100)),
             "CREATE TABLE x (moving)")
    renames = "ALTER TABLE x RENAME TO y", "ALTER TABLE y RENAME TO x"
    with repeating(lambda: app.each(*renames), pause=0):
        for _ in range(15):
            assert lockstep("ddl", app.url, "--dialect", "postgres").out.count("moving") == 1
